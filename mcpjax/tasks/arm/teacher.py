"""A script that stacks the arm's bricks. It has no memory, so it can act in any state."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from mcpjax import Teacher, UsageError
from mcpjax.tasks.arm.kinematics import pinch_jacobian, rotate
from mcpjax.tasks.arm.model import BRICK_HEIGHT, TOP_SPEEDS
from mcpjax.tasks.arm.rewards import GRIP, Point, Scalar

REACH, GRASP, LIFT, CARRY, RELEASE = range(5)
GAIN = 6.0
"""Per second, from an error of the pose to a velocity."""
BRAKING = 0.5
"""In m/s^2."""
MOST_CHANGE = (0.22, 0.14, 0.2, 0.12, 0.12, 0.12)
"""Of each joint's speed in a step."""
OPEN, SHUT = 1.0, 1.15
"""The fingers' angles. On a brick they stop near 1.13."""
UP = (0.0, 0.0, 1.0)


class Pose(NamedTuple):
    centre: Point
    across: Point
    """Level: a brick's short axis, or the line that the fingers close along."""

    def above(self) -> "Pose":
        return self._replace(centre=self.centre.at[2].add(BRICK_HEIGHT))

    def turn_to(self, other: "Pose") -> Scalar:
        """About the vertical. A brick is the same after a half turn."""
        angle = jnp.arctan2(jnp.cross(self.across, other.across)[2], self.across @ other.across)
        return (angle + jnp.pi / 2) % jnp.pi - jnp.pi / 2

    def beside(self, other: "Pose") -> Scalar:
        """How far it is from being over or under the other."""
        shift = jnp.linalg.norm((other.centre - self.centre)[:2])
        return shift + 0.025 * jnp.abs(self.turn_to(other))

    def off(self, other: "Pose") -> Scalar:
        return self.beside(other) + jnp.abs(other.centre - self.centre)[2]


class Move(NamedTuple):
    brick: Pose
    goal: Pose
    clearance: Scalar
    """The height at which the hand passes over all else."""


class ArmScript(Teacher, name="arm"):
    skills = ("reach", "grasp", "lift", "carry", "release")

    def act(self, obs: Mapping[str, Array]) -> Float[Array, " 9"]:
        scene = _Situation(obs)
        return scene.action(scene.skill())

    def perform(self, obs: Mapping[str, Array], skill: Array) -> Float[Array, " 9"]:
        return _Situation(obs).action(skill)


class _Situation:
    def __init__(self, obs: Mapping[str, Array]) -> None:
        if "brick1_position" not in obs:
            raise UsageError(
                "The scripted teacher 'arm' is for stack-2-bricks and reassemble-3-bricks only."
            )
        self.obs, self.fingers = obs, obs["finger_angles"]
        self.pinch, self.rotation = obs["pinch_position"], obs["pinch_rotation"].reshape(3, 3)
        self.hand = Pose(self.pinch + self.rotation @ jnp.array(GRIP), _level(self.rotation[:, 0]))
        self.move, self.finished = self._plan()

    def skill(self) -> Array:
        """Fingers that have begun to close go on, while the brick stays between them."""
        brick, closing = self.move.brick, self.fingers.mean() > OPEN + 0.04
        # An open finger may stand on the floor or on another brick. It slides off as it closes.
        stalled = self._around(brick) & (jnp.abs(self.obs["joint_velocities"]).max() < 0.03)
        grasps = (self.hand.off(brick) < 0.005) | stalled | (closing & self._around(brick))
        return jnp.where(self._holds(brick), CARRY, jnp.where(grasps, GRASP, REACH))

    def action(self, skill: Array) -> Float[Array, " 9"]:
        """With nothing left to move, every skill lets go and leaves."""
        move, skill = self.move, jnp.where(self.finished, RELEASE, skill)
        carries = (skill == CARRY) & self._holds(move.brick)
        here = _either(carries, move.brick, self.hand)
        there = _either(carries, move.goal, move.brick)
        shift, yaw = _approach(here, there, move.clearance, jnp.where(carries, 0.004, 0.025))
        height = jnp.where(skill == LIFT, move.clearance + 0.01, 0.16)
        rises, up = (skill == LIFT) | (skill == RELEASE), jnp.array(UP)
        shift = jnp.where(rises, (height - here.centre[2]) * up, shift)
        # No faster than it can brake from.
        shift *= jnp.minimum(1, jnp.sqrt(2 * BRAKING / (jnp.linalg.norm(shift) + 1e-9)) / GAIN)
        turn = jnp.cross(self.rotation[:, 2], -up) + ~rises * jnp.clip(yaw, -0.14, 0.14) * up
        twist = GAIN * jnp.append(shift + jnp.cross(turn, self.pinch - here.centre), turn)
        opens = (skill == REACH) | (skill == RELEASE)
        # Low down, the hand waits for its fingers. It stays where it is to grasp, or if empty.
        free = jnp.clip((1.1 - self.fingers.mean()) / 0.04, 0, 1)
        free = jnp.where(self.hand.centre[2] > move.clearance + 0.03, 1, free)
        moves = carries | (skill == LIFT) | ((skill == GRASP) & self._around(move.brick))
        twist *= jnp.where(opens, free, moves)
        grip = jnp.clip(10 * (jnp.where(opens, OPEN, SHUT) - self.fingers), -2, 2)
        return jnp.append(joint_speeds(self.obs, twist), grip)

    def _plan(self) -> tuple[Move, Bool[Array, ""]]:
        bricks = [self._brick(i) for i in range(2 + ("brick2_position" in self.obs))]
        if len(bricks) == 2:
            move = Move(bricks[1], bricks[0].above(), jnp.float32(0.04))
            return move, self._is_made(move)
        # The middle brick is put aside with the top one riding on it, which saves a move.
        base, along = bricks[0], jnp.cross(jnp.array(UP), bricks[0].across)
        side = jnp.where(along @ base.centre < 0, 0.075, -0.075)
        first = Move(
            bricks[1], base._replace(centre=base.centre + side * along), jnp.float32(0.036)
        )
        second = Move(bricks[2], base.above(), jnp.float32(0.04))
        third = Move(bricks[1], bricks[2].above(), jnp.float32(0.06))
        aside = bricks[1].centre[2] < base.centre[2] + 0.003
        stacked = self._is_made(second)
        move = _either(stacked, third, _either(aside, second, first))
        return move, stacked & self._is_made(third)

    def _is_made(self, move: Move) -> Bool[Array, ""]:
        """A brick may shift a little as it is let go."""
        return move.brick.off(move.goal) < jnp.where(self._holds(move.brick), 0.002, 0.0045)

    def _brick(self, index: int) -> Pose:
        short = rotate(self.obs[f"brick{index}_orientation"], jnp.array([1.0, 0, 0]))
        return Pose(self.obs[f"brick{index}_position"], _level(short))

    def _around(self, brick: Pose) -> Bool[Array, ""]:
        gap = brick.centre - self.hand.centre
        return (jnp.linalg.norm(gap[:2]) < 0.025) & (gap[2] > -0.02) & (gap[2] < 0.01)

    def _holds(self, brick: Pose) -> Bool[Array, ""]:
        between = self._around(brick) & (self.hand.centre[2] - brick.centre[2] < 0.012)
        return between & (self.fingers.mean() > 1.12)


def _approach(here: Pose, there: Pose, clearance: Scalar, margin: Scalar) -> tuple[Point, Scalar]:
    """The hand comes down a funnel to the spot, and while it is low and elsewhere goes only up."""
    off, safe = here.beside(there), jnp.maximum(clearance, there.centre[2] + margin)
    rise = jnp.clip((off - 0.003) / 0.012, 0, 1) * (safe + 0.01 - there.centre[2])
    sideways = jnp.where(off > 0.015, jnp.clip((here.centre[2] - safe) / 0.006 + 1, 0, 1), 1)
    shift = there.centre - here.centre
    return jnp.append(sideways * shift[:2], shift[2] + rise), sideways * here.turn_to(there)


def joint_speeds(obs: Mapping[str, Array], twist: Float[Array, " 6"]) -> Float[Array, " 6"]:
    """What to ask of the servos, for that velocity and spin of the pinch."""
    angles, now = jnp.arctan2(*obs["joint_angles"].reshape(6, 2).T), obs["joint_velocities"]
    jacobian = pinch_jacobian(angles)
    speeds = jacobian.T @ jnp.linalg.solve(jacobian @ jacobian.T + 1e-5 * jnp.eye(6), twist)
    speeds /= jnp.maximum(1, jnp.abs(speeds / jnp.array(TOP_SPEEDS[:6])).max())
    # A joint at its torque limit would fall behind the others, and pull the hand off its line.
    excess = jnp.abs((speeds - now) / jnp.array(MOST_CHANGE)).max()
    speeds = now + (speeds - now) / jnp.maximum(1, excess)
    # A velocity servo sags under a load, by the torque over its gain.
    load = jnp.sign(obs["joint_torques"]) * jnp.expm1(jnp.abs(obs["joint_torques"]))
    friction = jnp.array([2, 2, 2, 1, 1, 1]) * jnp.tanh(speeds / 0.002)
    return speeds + (load + friction) / 500


def _either(condition: Array, first: Any, second: Any) -> Any:
    return jax.tree.map(lambda x, y: jnp.where(condition, x, y), first, second)


def _level(axis: Point) -> Point:
    return axis.at[2].set(0) / (jnp.linalg.norm(axis[:2]) + 1e-9)
