"""The tracking task, after DeepMimic (Peng et al. 2018) and BeyondMimic (Liao et al. 2025)."""

import functools
from collections.abc import Sequence
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mcpjax.config.inputs import Files
from mcpjax.config.values import NonNegative, Positive
from mcpjax.errors import UsageError, unknown
from mcpjax.legged import robot
from mcpjax.legged.servo_robot import ServoRobot
from mcpjax.task.state import State
from mcpjax.tracking.clips import Clip, JointOrder, Layout, QuaternionOrder, read_clips
from mcpjax.tracking.reference import MOST_STEPS, Parts, Tables, reference_tables, steps_of

MOST_BINS = 128
"""Failures are counted for each second of the clips, or in so many equal parts of them."""
LEAD_SECONDS = 1.0
"""A fall is noticed late, so an episode starts up to this long before the place that it drew."""
RETURN_SECONDS = 1.0
"""The time in which the base should make up for its drift from the clip."""
_CLIP_FILES = Files(".csv", ".npz")


class Tracking(ServoRobot):
    """A robot follows the motion clips that `make_clips` returns. One policy learns them all.

    Training starts anywhere along the clips, and more often where the policy fails. An evaluation
    plays a clip from its start, and succeeds if the robot follows it to its end.
    """

    bodies: Sequence[str] = ()
    """The bodies that must follow the clip. By default they are all of the robot's named ones."""
    residual_actions: Any = True
    """Whether an action of zero holds the clip's pose. If not, it holds the keyframe, so that the
    policy's primitives can serve tasks that have no clip. If so, a joint whose `action_scale` is 0
    follows the clip by its servo alone, and is no part of the action or of the observation."""
    episode_steps, training_episode_steps, stagger_episodes = MOST_STEPS, 250, True
    goal_groups = ("reference", "base_error")

    max_error: Positive = 0.25
    """An episode fails once a body's height is off by so many metres. It scales the reward too."""
    alive_bonus: NonNegative = 4.0
    """The reward for each step without a failure. Following the clip exactly earns 7 more."""
    start_anywhere: bool = True
    """Start episodes all along the clips. Evaluations start at a clip's first frame."""
    scoring_settings = {"start_anywhere": False}  # noqa: RUF012

    def make_clips(self) -> list[Clip]:
        """Return the motions to follow. JAX does not trace this method."""
        raise UsageError(f"{type(self).__name__} must define make_clips.")

    def load_data(self, random: np.random.Generator) -> dict[str, Any]:
        return self._tables

    @property
    def action_size(self) -> int:
        return len(self._driven)

    @property
    def longest_episode(self) -> int:
        return max(steps_of(clip, self.dt) for clip in self._clips)

    def start(self, state: State, key: Array) -> State:
        state, (frame_key, noise_key) = super().start(state, key), jax.random.split(key)
        frame = self._first_frame(state, frame_key)
        noise = jax.random.uniform(noise_key, state.qvel.shape, minval=-0.2, maxval=0.2)
        return state.replace(
            qpos=state.data["qpos"][frame],
            qvel=state.data["qvel"][frame] + self.noise * noise,
            extras=state.extras | {"frame": frame},
        )

    def actuate(self, state: State, action: Array) -> Array:
        if not self.residual_actions:
            return super().actuate(state, action)
        return _row(state, "ctrl").at[self._driven].add(self._action_scales[self._driven] * action)

    def observe(self, state: State) -> dict[str, Any]:
        obs, base, angles = super().observe(state), self.base(state), self._hinges.angles
        if self.residual_actions:
            del obs["joints_from_home"]
            obs["joint_errors"] = (state.qpos - _row(state, "qpos"))[angles][self._observed]
            obs["joint_velocities"] = obs["joint_velocities"][self._observed]
        offset = ((_row(state, "base_pos") - base.pos) @ base.mat).clip(-0.5, 0.5)
        turn = base.mat.T @ _row(state, "base_mat")
        push = state.xfrc_applied[self._base, :2] @ base.mat[:2, :2]
        clean = [obs[name] for name in ("velocity", "angular_velocity", "gravity")]
        clean.append((base.linvel - _row(state, "base_linvel")) @ base.mat)
        if self.feet:
            feet = state.site(self.feet)
            clean += [((feet.pos - base.pos[None]) @ base.mat).ravel(), feet.pos[:, 2]]
            clean.append(feet.pos[:, 2] - _row(state, "feet")[:, 2])
        return obs | {
            "reference": _row(state, "preview"),
            "base_error": jnp.concatenate([offset, turn[:, 0], turn[:, 2]]),
            "privileged": jnp.concatenate([*clean, push, base.pos[2:]]),
        }

    def noise_scales(self, state: State) -> dict[str, Any]:
        scales = super().noise_scales(state) | {"base_error": 0.03 * self.noise}
        if self.residual_actions:
            scales["joint_errors"] = scales.pop("joints_from_home")
        return scales

    def reward(self, before: State, action: Array, after: State) -> dict[str, Any]:
        base, unit, angles = self.base(after), self.max_error, self._hinges.angles
        drift = base.pos - _row(after, "base_pos", 1)
        # Heights count from the floor, and the rest from the base.
        level = (drift * np.array([1, 1, 0]))[None]
        bodies = self._body_errors(after) - level
        turn = (base.mat - _row(after, "base_mat", 1)).ravel() / np.sqrt(2)
        # Far from its place, the robot is asked only to head back there.
        wanted = _row(after, "base_linvel", 1) - drift.clip(-unit, unit) / RETURN_SECONDS
        joints = (after.qpos - _row(after, "qpos", 1))[angles]
        terms = {
            "bodies": 1.5 * _kernel(bodies, 0.4 * unit),
            "joints": _kernel(joints / np.sqrt(len(joints)), 0.25),
            "turn": _kernel(turn, 0.3),
            "velocity": 2 * _kernel(base.linvel - wanted, 2.4 * unit),
            "alive": self.alive_bonus,
            "jerk": -jnp.mean((action - before.action) ** 2),
        }
        if self.feet:
            feet = after.site(self.feet).pos - _row(after, "feet", 1) - level
            terms["feet"] = 1.5 * _kernel(feet * np.array([[1, 1, 3]]), 0.6 * unit)
        return terms

    def terminated(self, state: State) -> Array:
        tilt = self.base(state).mat[2] @ _row(state, "base_mat", 1)[2]
        return (jnp.abs(self._body_errors(state)[:, 2]).max() > self.max_error) | (tilt < 0.5)

    def truncated(self, state: State) -> Array:
        return jnp.asarray(state.extras["frame"] + 1 >= _row(state, "last"))

    def update(self, state: State, key: Array) -> State:
        frame = jnp.minimum(state.extras["frame"] + 1, _row(state, "last"))
        state = super().update(state, key)
        return state.replace(extras=state.extras | {"frame": frame})

    def initial_shared(self) -> dict[str, Any]:
        return {"failures": jnp.ones(self._bins)}

    def count_shared(self, state: State) -> dict[str, Any]:
        place = state.extras["frame"] * self._bins // len(state.data["last"])
        return {"failures": jax.nn.one_hot(place, self._bins) * self.terminated(state)}

    def update_shared(self, shared: dict[str, Array], counts: dict[str, Array]) -> dict[str, Any]:
        return {"failures": 0.98 * shared["failures"] + counts["failures"] + 1e-3}

    def log_metrics(self, state: State) -> dict[str, Any]:
        drift = self.base(state).pos - _row(state, "base_pos", 1)
        return {
            "success": self.truncated(state) & ~self.terminated(state),
            "body_error": jnp.linalg.norm(self._body_errors(state) - drift[None], axis=1).mean(),
            "base_error": jnp.linalg.norm(drift),
        } | ({"clip": _row(state, "clip")} if self._reports_each_clip else {})

    @property
    def metric_reductions(self) -> dict[str, str]:
        return {"success": "final"} | ({"clip": "group"} if self._reports_each_clip else {})

    def rank_scores(self, scores: dict[str, float]) -> float:
        """One centimetre of error counts as much as one episode in a hundred that fails."""
        return scores["success_rate"] - scores["body_error_mean"]

    def draw_ghost(self, state: State) -> Array:
        return _row(state, "qpos")

    def export_metadata(self) -> dict[str, Any]:
        joints = {"action_scales": self._action_scales, "observed_joints": self._observed}
        return super().export_metadata() | joints | {"clips": [x.name for x in self._clips]}

    def export_arrays(self) -> dict[str, Any]:
        names = ("qpos", "qvel", "ctrl", "preview", "base_pos", "base_mat", "clip")
        return {name: self._tables[name] for name in names if name in self._tables}

    def _first_frame(self, state: State, key: Array) -> Array:
        """Half of the starts are uniform, and half follow the recent failures."""
        first, (place, within, lead) = state.data["first"], jax.random.uniform(key, (3,))
        if not self.start_anywhere:
            starts = np.unique(self._tables["first"])
            return jnp.asarray(starts)[(place * len(starts)).astype(int)]
        failures = state.shared["failures"]
        shares = jnp.cumsum(0.5 / self._bins + 0.5 * failures / failures.sum())
        frame = ((jnp.sum(shares[:-1] < place) + within) * len(first) / self._bins).astype(int)
        frame = jnp.minimum(frame, len(first) - 1)
        earlier = frame - 1 - (lead * LEAD_SECONDS / self.dt).astype(int)
        return jnp.maximum(earlier, first[frame])

    def _body_errors(self, state: State) -> Array:
        """Return how far each body is from its place after the step that is being judged."""
        return jnp.asarray(state.body(self._bodies).pos - _row(state, "bodies", 1))

    @property
    def _driven(self) -> Any:
        """The actuators that have an entry in the action."""
        return np.flatnonzero((self._action_scales != 0) | (not self.residual_actions))

    @property
    def _observed(self) -> Any:
        """The hinges that the policy observes, counted from the first."""
        scales = self.per_joint(self.action_scale, "action_scale")
        return np.flatnonzero((scales != 0) | (not self.residual_actions))

    @property
    def _bins(self) -> int:
        return int(np.clip(len(self._tables["last"]) * self.dt, 1, MOST_BINS))

    @property
    def _reports_each_clip(self) -> bool:
        return False

    @functools.cached_property
    def _bodies(self) -> list[str]:
        model = self.model
        own = np.flatnonzero(model.body_rootid == robot.base_of(model))[1:]
        named = [name for index in own if (name := model.body(index).name)]
        for name in set(self.bodies) - set(named):
            raise unknown("body under the base", name, named)
        return list(self.bodies or named)

    @functools.cached_property
    def _clips(self) -> list[Clip]:
        return self.make_clips()

    @functools.cached_property
    def _tables(self) -> Tables:
        parts = Parts(self._bodies, self.feet, self._observed)
        return reference_tables(self._clips, self.model, self.dt, parts, self.residual_actions)


class ClipTracking(Tracking):
    """A robot follows the motion clips in a file or a folder, which `task.clip` names."""

    clip: Annotated[str, _CLIP_FILES] = ""
    """A motion as a .csv or an .npz file, or a folder of them. The run keeps a copy."""
    fps: NonNegative = 0.0
    """The frames in a second, for files that do not say, such as a CSV file."""
    quaternion_order: QuaternionOrder = "usual"
    """The order of the base's quaternion. The usual one is xyzw in a CSV and wxyz in an npz."""
    joint_order: JointOrder = "model"
    """The order of the joints in a file that does not name them. Isaac Lab's is breadth_first."""
    check_clip: bool = True
    """Refuse a clip that passes the joints' ranges, leaves the floor, or slides over it."""

    def check_settings(self) -> None:
        if not self.clip:
            raise UsageError(
                "This task needs a motion to follow. Give --task.clip FILE or a folder, and for "
                "a CSV file its frame rate, as in --task.fps 60."
            )

    def make_clips(self) -> list[Clip]:
        layout = Layout(self.fps, self.quaternion_order, self.joint_order, self.check_clip)
        return read_clips(_CLIP_FILES.at(self.clip), self.model, layout)

    @property
    def _reports_each_clip(self) -> bool:
        return len(self._clips) > 1


def _row(state: State, table: str, ahead: int = 0) -> Array:
    return jnp.asarray(state.data[table][state.extras["frame"] + ahead])


def _kernel(errors: Array, scale: Any) -> Array:
    """Return exp(-d / scale), where d is the mean length of the rows.

    With the usual squared error, a robot that is far off gets no hint of the way back.
    """
    return jnp.exp(-jnp.mean(jnp.linalg.norm(errors, axis=-1)) / scale)
