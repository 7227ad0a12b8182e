"""Observations that follow from the others, and that a small network would be slow to find."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from mcpjax.tasks.arm import rewards
from mcpjax.tasks.arm.kinematics import Pose, rotate
from mcpjax.tasks.arm.model import BRICK_HEIGHT
from mcpjax.tasks.arm.rewards import Brick, Point

SCALES = (0.12, 0.02, 0.004)
"""In metres. A way is shown on each, so that both a decimetre and a millimetre stand out."""


def to_brick(hand: Pose, brick: Brick) -> Float[Array, " 14"]:
    return _way(rewards.to_brick(hand, brick), rewards.alignment(hand, brick))


def onto(upper: Brick, lower: Brick) -> Float[Array, " 14"]:
    mine, theirs = (rotate(x[3:], jnp.array([1.0, 0, 0])) for x in (upper, lower))
    shift = lower[:3].at[2].add(BRICK_HEIGHT) - upper[:3]
    return _way(shift, jnp.array([jnp.sum(mine * theirs), jnp.cross(mine, theirs)[2]]))


def into_cradle(hand: Pose, brick: Brick, cradle: Point) -> Float[Array, " 11"]:
    reach = rewards.to_brick(hand, brick)
    ways = jnp.concatenate([reach / 0.15, reach / 0.02, (cradle - brick[:3]) / 0.1])
    return 2 * jnp.concatenate([jnp.tanh(ways), _doubled(rewards.alignment(hand, brick))])


def _way(shift: Point, turn: Float[Array, " 2"]) -> Float[Array, " 14"]:
    turn, level = _doubled(turn), jnp.linalg.norm(shift[:2])
    sizes = jnp.array([turn[1] / 0.25, level / 0.02, level / 0.005])
    return jnp.concatenate([*(jnp.tanh(shift / x) for x in SCALES), turn, jnp.tanh(sizes)]) * 2


def _doubled(turn: Float[Array, " 2"]) -> Float[Array, " 2"]:
    """The cosine and sine of twice the angle, since a brick is the same after a half turn."""
    cos, sin = turn
    return jnp.array([cos**2 - sin**2, 2 * cos * sin])
