"""Rewards from 0 to 1 that rise as the hand reaches a brick, grips it, carries it and leaves it.

`fingers` are their angles, and `squeeze` the speeds that were asked of them. On a brick they stop
near 1.13 rad, and on nothing near 1.32.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from mcpjax.tasks.arm.kinematics import Hand, rotate
from mcpjax.tasks.arm.model import BRICK_HALF_SIZE, BRICK_HEIGHT
from mcpjax.tasks.arm.rewards import (
    GRIP,
    Brick,
    Point,
    Scalar,
    alignment,
    gaussian,
    long_tail,
    to_brick,
)

Fingers = Float[Array, " 3"]


class Errand(NamedTuple):
    brick: Brick
    goal: Point
    placed: Bool[Array, ""]
    off: Scalar
    """How far the brick is from lying as it should, in metres."""


def staged(hand: Hand, fingers: Fingers, squeeze: Fingers, errand: Errand) -> Scalar:
    """Each finger is always drawn to an angle, and the hand comes down a funnel."""
    brick, goal, placed, off = errand
    middle = brick[:3] + rotate(brick[3:], jnp.array([0, 0, BRICK_HEIGHT / 2]))
    way = middle - hand.pos - hand.mat @ jnp.array(GRIP)
    gap, (cos, sin) = jnp.linalg.norm(way), alignment(hand, brick)
    beside = jnp.linalg.norm(way[:2]) + 0.02 * jnp.abs(sin)
    funnel = jnp.linalg.norm(way.at[2].add(0.04 * _ramp(beside, 0.015, 0.04)))
    reach = long_tail(funnel, 0.6) + long_tail(funnel, 0.15) + long_tail(gap, 0.06)
    reach *= _downward(hand) * (2 + cos**2) / 3
    near = gaussian(gap - 0.01, 0.015)
    posed = 1 - jnp.abs(fingers - 0.95 - 0.2 * near).mean() / 0.85
    shut = _ramp(fingers, 0.95, 1.1).mean() * _ramp(fingers.max(), 1.3, 1.2)
    grip = near * shut * (1 + _ramp(squeeze, -0.3, 0.6).mean()) / 2
    # Of its lowest corner, so that tipping it over earns nothing.
    up = rotate(brick[3:] * jnp.array([1, -1, -1, -1]), jnp.array([0, 0, 1.0]))
    height = middle[2] - jnp.abs(up) @ jnp.array(BRICK_HALF_SIZE)
    nearing = 2 * long_tail(jnp.linalg.norm(brick[:3] - goal), 0.4) + long_tail(off, 0.1)
    # A brick that hangs from two fingers swings round, and falls.
    carry = gaussian(gap - 0.015, 0.02) * _ramp(height, 0, 0.015) * (1 + shut + up[2] ** 2) / 3
    carry *= 1 + _ramp(height, 0, jnp.maximum(goal[2], 0.015)) + nearing
    centred, away = long_tail(off - 0.01, 0.06), _ramp(gap, 0.01, 0.1)
    leave = centred * (2 + 1.5 * _opening(fingers, squeeze, gap) + 3 * away) + 2 * away
    working = reach + 2 * posed + grip + carry
    return _gentle(squeeze) * jnp.where(placed, 10 + leave, working) / 20


def dense(hand: Hand, fingers: Fingers, squeeze: Fingers, errand: Errand) -> Scalar:
    """At the brick, nothing here opens a finger that has closed too far."""
    brick, goal, placed, _ = errand
    gap = jnp.linalg.norm(to_brick(hand, brick))
    across = alignment(hand, brick)[0] ** 2
    reach = _downward(hand) * (2 + across) / 3 * sum(long_tail(gap, m) for m in (0.6, 0.15, 0.06))
    shut = _ramp(fingers, 0.8, 1.08).mean() * _ramp(fingers.max(), 1.3, 1.2)
    near = gaussian(gap - 0.012, 0.015)
    grip, ready = near * shut, (1 - near) * 0.4 * _ramp(fingers, 1.35, 0.8).mean()
    nearing = 1 + 2 * long_tail(jnp.linalg.norm(brick[:3] - goal), 0.4)
    carry = grip * _ramp(brick[2], 0, 0.015) * nearing
    centred = long_tail(jnp.linalg.norm((brick[:3] - goal)[:2]) - 0.01, 0.08)
    leave = centred * (0.5 + _opening(fingers, squeeze, gap)) + 5.5 * _ramp(gap, 0.01, 0.1)
    return _gentle(squeeze) * jnp.where(placed, 6 + leave, reach + ready + grip + carry) / 14


SHAPINGS = {"dense": dense, "staged": staged}


def _downward(hand: Hand) -> Scalar:
    return ((1 - hand.mat[2, 2]) / 2) ** 2


def _opening(fingers: Fingers, squeeze: Fingers, gap: Scalar) -> Scalar:
    """From 0 to 2."""
    opening = _ramp(squeeze, 1, -0.3).mean() + _ramp(fingers, 1.35, 0.9).mean()
    return jnp.maximum(opening, 2 * _ramp(gap, 0.02, 0.05))


def _gentle(squeeze: Fingers) -> Scalar:
    """Nothing else tells a policy that squeezes ever harder how far it is from letting go."""
    return 1 - 0.1 * _ramp(jnp.abs(squeeze), 0.5, 3).mean()


def _ramp(x: Array, zero_at: float, one_at: float | Array) -> Array:
    return jnp.clip((x - zero_at) / (one_at - zero_at), 0, 1)
