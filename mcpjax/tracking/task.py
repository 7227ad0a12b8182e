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
from mcpjax.tracking.reference import MOST_STEPS, Tables, reference_tables, steps_of

MOST_BINS = 128
"""Failures are counted for each second of the clips, or in so many equal parts of them."""
LEAD_SECONDS = 1.0
"""A fall is noticed late, so an episode starts up to this long before the place that it drew."""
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
    policy's primitives can serve tasks that have no clip."""
    episode_steps, training_episode_steps, stagger_episodes = MOST_STEPS, 250, True
    goal_groups = ("reference", "base_error")

    max_error: Positive = 0.25
    """An episode fails once a body's height is off by so many metres. It scales the reward too."""
    start_anywhere: bool = True
    """Start episodes all along the clips. Evaluations start at a clip's first frame."""
    scoring_settings = {"start_anywhere": False}  # noqa: RUF012

    def make_clips(self) -> list[Clip]:
        """Return the motions to follow. JAX does not trace this method."""
        raise UsageError(f"{type(self).__name__} must define make_clips.")

    def load_data(self, random: np.random.Generator) -> dict[str, Any]:
        return self._tables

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
        return jnp.asarray(_row(state, "ctrl") + self._action_scales * action)

    def observe(self, state: State) -> dict[str, Any]:
        obs, base, angles = super().observe(state), self.base(state), self._hinges.angles
        if self.residual_actions:
            del obs["joints_from_home"]
            obs["joint_errors"] = state.qpos[angles] - _row(state, "qpos")[angles]
        offset = ((_row(state, "base_pos") - base.pos) @ base.mat).clip(-0.5, 0.5)
        turn = base.mat.T @ _row(state, "base_mat")
        push = state.xfrc_applied[self._base, :2] @ base.mat[:2, :2]
        clean = [obs[name] for name in ("velocity", "angular_velocity", "gravity")]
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
        turn = 3 - jnp.sum(base.mat * _row(after, "base_mat", 1))
        terms = {
            "bodies": _kernel(bodies, 0.3 * unit),
            "joints": _kernel((after.qpos - _row(after, "qpos", 1))[angles, None], 0.2),
            "place": 0.5 * _kernel(drift, 1.2 * unit),
            "turn": 0.75 * jnp.exp(-turn / 0.25**2),
            "velocity": 0.5 * _kernel(base.linvel - _row(after, "base_linvel", 1), 2 * unit),
            "alive": 2.0,
            "jerk": -1.5 * jnp.mean((action - before.action) ** 2),
        }
        if self.feet:
            feet = after.site(self.feet).pos - _row(after, "feet", 1) - level
            terms["feet"] = 0.5 * _kernel(feet * np.array([[1, 1, 3]]), 0.4 * unit)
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
        scales = {"action_scales": self._action_scales, "clips": [x.name for x in self._clips]}
        return super().export_metadata() | scales

    def export_arrays(self) -> dict[str, Any]:
        names = ("qpos", "qvel", "ctrl", "preview", "base_pos", "base_mat", "clip")
        return {name: self._tables[name] for name in names}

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
        return reference_tables(self._clips, self.model, self.dt, self._bodies, self.feet)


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
    """Return exp(-e / scale^2), where e is the mean of the rows' squared lengths."""
    return jnp.exp(-jnp.mean(jnp.sum(errors**2, axis=-1)) / scale**2)
