"""dm_control's rewards, and the hand's way to a brick. A brick is its origin and its quaternion."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from mcpjax.tasks.arm.kinematics import Hand, rotate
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


def to_brick(hand: Hand, brick: Brick) -> Point:
    """From where the hand would hold it to where it is."""
    middle = brick[:3] + jnp.array([0, 0, BRICK_HEIGHT / 2])
    return middle - hand.pos - hand.mat @ jnp.array(GRIP)


def alignment(hand: Hand, brick: Brick) -> Float[Array, " 2"]:
    """The cosine and sine from the line that the fingers close along to the brick's short axis."""
    closing, short = hand.mat[:, 0], rotate(brick[3:], jnp.array([1.0, 0, 0]))
    return jnp.array([jnp.sum(closing * short), jnp.cross(closing, short)[2]])


SCALES = (0.12, 0.02, 0.004)
"""In metres. Each offset is observed on every scale, so that even a millimetre stands out."""


def way_to_brick(hand: Hand, brick: Brick) -> Float[Array, " 14"]:
    return _way(to_brick(hand, brick), alignment(hand, brick))


def way_onto(upper: Brick, lower: Brick) -> Float[Array, " 14"]:
    mine, theirs = (rotate(x[3:], jnp.array([1.0, 0, 0])) for x in (upper, lower))
    shift = lower[:3].at[2].add(BRICK_HEIGHT) - upper[:3]
    return _way(shift, jnp.array([jnp.sum(mine * theirs), jnp.cross(mine, theirs)[2]]))


def way_into_cradle(hand: Hand, brick: Brick, cradle: Point) -> Float[Array, " 11"]:
    reach = to_brick(hand, brick)
    ways = jnp.concatenate([reach / 0.15, reach / 0.02, (cradle - brick[:3]) / 0.1])
    return 2 * jnp.concatenate([jnp.tanh(ways), _doubled(alignment(hand, brick))])


def _way(shift: Point, turn: Float[Array, " 2"]) -> Float[Array, " 14"]:
    turn, level = _doubled(turn), jnp.linalg.norm(shift[:2])
    sizes = jnp.array([turn[1] / 0.25, level / 0.02, level / 0.005])
    return jnp.concatenate([*(jnp.tanh(shift / x) for x in SCALES), turn, jnp.tanh(sizes)]) * 2


def _doubled(turn: Float[Array, " 2"]) -> Float[Array, " 2"]:
    """The cosine and sine of twice the angle, since a brick is the same after a half turn."""
    cos, sin = turn
    return jnp.array([cos**2 - sin**2, 2 * cos * sin])
