"""The rewards that make a quadruped trot and a biped walk."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mcpjax.config.values import NonNegative
from mcpjax.errors import UsageError
from mcpjax.legged.joystick import Joystick
from mcpjax.task.state import State

SWING = 0.4
"""The share of a biped's stride for which each foot is in the air."""


class Quadruped(Joystick):
    """A joystick task that teaches a four-legged robot to trot, without a gait clock.

    List the two front feet in `feet` first, and then the two hind feet. Both pairs must be in the
    same order, such as FR, FL, RR, RL.
    """

    pose_weights: Any = 0.3
    """The weight with which the reward keeps each joint near its angle in the keyframe. Like
    `action_scale`, it is one number or a dictionary of patterns."""
    swing_height: Any = 0.09
    """The target height of a swinging foot above the ground, in metres."""
    trot_shaping: Any = 5.0
    """The weight of a dense reward for lifting diagonal feet together. Without this reward, some
    policies learn to bound instead of trot."""
    velocity_shaping: Any = 6.0
    """The weight of a reward that falls linearly with the velocity error. The main reward for
    velocity is flat far from the command, so without this one some robots only step in place."""
    steering_limits = (1.5, 0.8, 1.2)

    fall_penalty: NonNegative = 0.0
    """The penalty for a fall, in addition to the rewards that the robot loses when the episode
    ends. For comparison, a good step of the Go1 earns about 3.5."""

    def check_settings(self) -> None:
        super().check_settings()
        _require_feet(self, 4)

    def reward(self, before: State, action: Array, after: State) -> dict[str, Any]:
        base, command = self.base(after), after.extras["command"]
        down, held = self.footfalls(after)
        error, moving = self.velocity(after) - command, jnp.abs(command).max() > 0.1
        from_home, heights = self.joints_from_home(after), self.foot_heights(after)
        foot_speed = jnp.linalg.norm(after.site(self.feet).linvel[:, :2], axis=1)
        # One diagonal pair carries the robot, and earns more the longer it has, up to 0.25 s.
        diagonal = jnp.abs(down[0] * down[3] - down[1] * down[2]) * (down.sum() == 2)
        trot = diagonal * (held.max() < 0.26) * (0.3 + 4 * held.min())
        stand = down.prod() - 15 * (heights - self.foot_height).clip(0).sum()
        sag = self.base_height(after) - self.standing_height
        # On a slope, the body should lean with the ground.
        tilt = jnp.sum(base.mat[2, :2] ** 2) * (1 if self.terrain == "flat" else 0.3)
        terms = {
            "velocity": 2 * jnp.exp(-4 * jnp.sum(error[:2] ** 2)),
            "turning": jnp.exp(-4 * error[2] ** 2),
            "alive": 1,
            "gait": jnp.where(moving, trot, stand - 0.2 * jnp.abs(from_home).sum()),
            "pose": 0.5 * self.pose_reward(after),
            "tilt": -5 * tilt - 0.03 * jnp.sum(after.qvel[3:5] ** 2),
            "bounce": -0.5 * base.linvel[2] ** 2 - 20 * sag**2,
            "clearance": -2 * jnp.abs(heights - self.swing_height) @ jnp.sqrt(foot_speed),
            "slip": -0.1 * down @ foot_speed**2,
            "power": -0.001 * self.power(after),
            "jerk": -0.03 * jnp.sum((action - before.action) ** 2),
        }
        if self.trot_shaping:
            a, b, c, d = heights
            swings = moving & (jnp.max(held * (1 - down)) < 0.26)
            in_step = swings * jnp.abs(a + d - b - c).clip(max=0.1) - abs(a - d) - abs(b - c)
            terms["diagonals"] = self.trot_shaping * in_step
        if self.velocity_shaping:
            terms["progress"] = self.velocity_shaping * (1 - jnp.linalg.norm(error[:2]))
        if self.fall_penalty:
            terms["fall"] = -self.fall_penalty * self.terminated(after)
        return terms

    def terminated(self, state: State) -> Array:
        is_low = self.base_height(state) < 12 / 29 * self.standing_height
        return is_low | (self.base(state).mat[2, 2] < 0.3)


class Biped(Joystick):
    """A joystick task that teaches a two-legged robot to walk in time with a gait clock.

    The policy observes the phase of the clock as the group `clock`.
    """

    swing_pose: Any = {"*knee*": 0.6, "*": 0.0}  # noqa: RUF012
    """How far a leg's joints should bend from the keyframe at mid-swing, in radians."""
    swing_height: Any = 0.08
    """The target height of a foot at mid-swing, in metres."""
    stride_seconds: Any = 0.7
    """The duration of one stride, in which each foot takes one step, in seconds."""
    push = 40.0
    # Most falls follow a sudden stop or a reversal, so training has many of them.
    command_seconds = 2.0
    _command_shares, _kept_share, _shove = (0.85, 0.4, 0.5), 0.0, 0.2

    def check_settings(self) -> None:
        super().check_settings()
        _require_feet(self, 2)

    def start(self, state: State, key: Array) -> State:
        state, phase = super().start(state, key), jax.random.uniform(jax.random.fold_in(key, 4))
        return state.replace(extras=state.extras | {"phase": phase})

    def observe(self, state: State) -> dict[str, Any]:
        angle = 2 * np.pi * state.extras["phase"]
        clock = _is_moving(state) * jnp.array([jnp.cos(angle), jnp.sin(angle)])
        return super().observe(state) | {"clock": clock}

    def reward(self, before: State, action: Array, after: State) -> dict[str, Any]:
        base, feet, (down, _) = self.base(after), after.site(self.feet), self.footfalls(after)
        error = self.velocity(after) - after.extras["command"]
        speed_error, from_home = jnp.linalg.norm(error[:2]), self.joints_from_home(after)
        phase = (after.extras["phase"] + np.array([0, 0.5])) % 1
        swing = (phase < SWING) & _is_moving(after)
        lift = swing * jnp.sin(np.pi * phase / SWING)
        load = (feet.contact_force[:, 2] / (9.81 * self.model.body_mass.sum())).clip(0, 1)
        # Without a dense reward for unloading and bending the swinging leg, it only stands.
        bends = self.per_joint(self.swing_pose, "swing_pose") * self._legs
        unbent = np.square(bends).sum(axis=0) / 0.18 @ (from_home - lift @ bends) ** 2
        heights = self.foot_heights(after) - self.foot_height
        apart = jnp.abs((feet.pos[0] - feet.pos[1]) @ base.mat[:, 1])
        sag = self.base_height(after) - self.standing_height
        # A robot that should stand may take any steps that it needs to catch itself.
        strict = jnp.where(_is_moving(after), 1, (1 - 3 * speed_error).clip(0))
        missed = 1.5 * jnp.any(down == swing) + 2 * swing @ load
        off_path = jnp.abs(heights - self.swing_height * lift).sum().clip(max=0.12)
        return {
            "velocity": 2 + 4 * jnp.exp(-4 * speed_error**2) - 3 * speed_error,
            "turning": 2 * jnp.exp(-4 * error[2] ** 2) - jnp.abs(error[2]),
            "alive": 5,
            "gait": 1.5 - strict * missed,
            "clearance": 1.5 - 25 * strict * off_path,
            "bend": 1 - strict * unbent,
            "pose": 0.8 * self.pose_reward(after),
            "tilt": -10 * jnp.sum(base.mat[2, :2] ** 2) - 0.05 * jnp.sum(after.qvel[3:5] ** 2),
            "bounce": -0.5 * base.linvel[2] ** 2 - 10 * sag**2,
            "flat_feet": -jnp.sum(feet.mat[:, 2, :2] ** 2),
            "stance": -10 * jnp.maximum(0.22 * self.standing_height - apart, 0),
            "slip": -0.3 * down @ jnp.sum(feet.linvel[:, :2] ** 2, axis=1),
            "power": -0.0005 * self.power(after),
            "jerk": -0.03 * jnp.sum((action - before.action) ** 2),
        }

    def terminated(self, state: State) -> Array:
        is_low = self.base_height(state) < 2 / 3 * self.standing_height
        return is_low | (self.base(state).mat[2, 2] < 0.6)

    def update(self, state: State, key: Array) -> State:
        return _later(super().update(state, key), self.dt / self.stride_seconds)

    def mirror_observation(self, obs: dict[str, Array]) -> dict[str, Any]:
        return super().mirror_observation(obs) | {"clock": -obs["clock"]}

    def mirror_state(self, state: State) -> State:
        return _later(super().mirror_state(state), 0.5)

    def export_metadata(self) -> dict[str, Any]:
        clock = {"seconds": self.stride_seconds, "least_command": _LEAST_COMMAND}
        return super().export_metadata() | {"clock": clock}

    @property
    def _legs(self) -> Any:
        """For each foot, whether each hinge moves it."""
        model, legs = self.model, np.zeros((2, self.model.njnt), bool)
        for leg, foot in zip(legs, self.feet, strict=True):
            body = model.site(foot).bodyid[0]
            while body:
                leg |= model.jnt_bodyid == body
                body = model.body_parentid[body]
        return legs[:, 1:]


_LEAST_COMMAND = 0.05
"""With smaller commands, a biped stands still and its clock reads zero."""


def _is_moving(state: State) -> Array:
    return jnp.abs(state.extras["command"]).max() > _LEAST_COMMAND


def _later(state: State, strides: float) -> State:
    return state.replace(extras=state.extras | {"phase": (state.extras["phase"] + strides) % 1})


def _require_feet(task: Joystick, count: int) -> None:
    if isinstance(task.feet, str) or len(task.feet) != count:
        raise UsageError(f"{type(task).__name__}.feet must name {count} sites, geoms or bodies.")
