"""dm_control's rewards, and a shaped one. A brick is its origin and its quaternion."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from mcpjax.tasks.arm.kinematics import Pose, rotate
from mcpjax.tasks.arm.model import BRICK_HEIGHT

Brick = Float[Array, " 7"]
Point = Float[Array, " 3"]
Scalar = Float[Array, ""]

CLOSE, CLICK = 0.01, 0.001
TARGET_RADIUS = 0.05
GRIP = (0.0, -0.013, 0.0)
"""The middle of a held brick, in the pinch's frame."""
_CORNERS = ((-0.008, -0.024), (0.008, 0.024))
_HOLE_DEPTH = 0.0046


def gaussian(beyond: Scalar, margin: float) -> Scalar:
    """1 within the bound, and 0.1 at a margin beyond it: 0.1^(x^2)"""
    return 0.1 ** (jnp.maximum(beyond, 0) / margin) ** 2


def long_tail(beyond: Scalar, margin: float) -> Scalar:
    """The same with 1 / (1 + 9 x^2)"""
    return 1 / (1 + 9 * (jnp.maximum(beyond, 0) / margin) ** 2)


def stud_distance(lower: Brick, upper: Brick) -> Scalar:
    """From two corner studs to their holes, summed; the smaller over a half turn."""

    def corners(brick: Brick, height: float) -> Float[Array, "2 3"]:
        return jnp.stack([brick[:3] + rotate(brick[3:], jnp.array([*c, height])) for c in _CORNERS])

    studs, holes = corners(lower, BRICK_HEIGHT + _HOLE_DEPTH), corners(upper, _HOLE_DEPTH)
    return jnp.minimum(*(jnp.linalg.norm(s - holes, axis=1).sum() for s in (studs, studs[::-1])))


def click(distance: Scalar) -> Scalar:
    return gaussian(distance - CLICK, CLICK)


def stacking(distance: Scalar) -> Scalar:
    """(0.1 close + click) / 1.1"""
    return (0.1 * gaussian(distance - CLOSE, 10 * CLOSE) + click(distance)) / 1.1


def placing(pinch: Point, brick: Point, target: Point) -> Scalar:
    """(grasp (1 - in) + away in + 10 in) / 11"""
    grasp = long_tail(jnp.linalg.norm(pinch - brick) - TARGET_RADIUS, TARGET_RADIUS)
    placed = long_tail(jnp.linalg.norm(brick - target) - TARGET_RADIUS, TARGET_RADIUS)
    away = long_tail(4 * TARGET_RADIUS - jnp.linalg.norm(pinch - target), 3 * TARGET_RADIUS)
    return (grasp * (1 - placed) + away * placed + 10 * placed) / 11


def to_brick(hand: Pose, brick: Brick) -> Point:
    """From where the hand would hold it to where it is."""
    middle = brick[:3] + jnp.array([0, 0, BRICK_HEIGHT / 2])
    return middle - hand.position - hand.rotation @ jnp.array(GRIP)


def alignment(hand: Pose, brick: Brick) -> Float[Array, " 2"]:
    """The cosine and sine from the line that the fingers close along to the brick's short axis."""
    closing, short = hand.rotation[:, 0], rotate(brick[3:], jnp.array([1.0, 0, 0]))
    return jnp.array([jnp.sum(closing * short), jnp.cross(closing, short)[2]])


def carrying(
    hand: Pose,
    fingers: Float[Array, " 3"],
    squeeze: Float[Array, " 3"],
    brick: Brick,
    goal: Point,
    placed: Bool[Array, ""],
) -> Scalar:
    """From 0 to 1, as the open hand reaches down to a brick, grips it, carries it and leaves it.

    `fingers` are their angles, and `squeeze` the speeds that were asked of them.
    """
    gap = jnp.linalg.norm(to_brick(hand, brick))
    downward = ((1 - hand.rotation[2, 2]) / 2) ** 2
    across = alignment(hand, brick)[0] ** 2
    reach = downward * (2 + across) / 3 * sum(long_tail(gap, m) for m in (0.6, 0.15, 0.06))
    # On a brick they stop near 1.13 rad, and on nothing near 1.32.
    shut = _ramp(fingers, 0.8, 1.08).mean() * _ramp(fingers.max(), 1.3, 1.2)
    near = gaussian(gap - 0.012, 0.015)
    grip, ready = near * shut, (1 - near) * 0.4 * _ramp(fingers, 1.35, 0.8).mean()
    nearing = 1 + 2 * long_tail(jnp.linalg.norm(brick[:3] - goal), 0.4)
    carry = grip * _ramp(brick[2], 0, 0.015) * nearing
    centred = long_tail(jnp.linalg.norm((brick[:3] - goal)[:2]) - 0.01, 0.08)
    opening = _ramp(squeeze, 1, -0.3).mean() + _ramp(fingers, 1.35, 0.9).mean()
    leave = centred * (0.5 + jnp.maximum(opening, 2 * _ramp(gap, 0.02, 0.05)))
    leave += 5.5 * _ramp(gap, 0.01, 0.1)
    # Nothing else tells a policy that squeezes ever harder how far it is from letting go.
    gentle = 1 - 0.1 * _ramp(jnp.abs(squeeze), 0.5, 3).mean()
    return gentle * jnp.where(placed, 6 + leave, reach + ready + grip + carry) / 14


def _ramp(x: Array, zero_at: float, one_at: float) -> Array:
    return jnp.clip((x - zero_at) / (one_at - zero_at), 0, 1)
