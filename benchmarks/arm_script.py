"""A scripted controller for the arm's tasks. It reads the observation, and gives the nine actions.

It works through a list of moves, each in four phases: reach, close, carry and open.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from mcpjax.tasks.arm.model import TOP_SPEEDS, rotate
from mcpjax.tasks.arm.model import BRICK_HEIGHT
from mcpjax.tasks.arm.rewards import GRIP
from mcpjax.tasks.arm.teacher import joint_speeds

REACH, CLOSE, CARRY, OPEN = range(4)
GAIN = 7.0
"""Per second, from an error of the pose to a velocity."""
BRAKING = 0.5
"""In m/s^2."""
FINGERS_OPEN, FINGERS_SHUT, FINGERS_TOGETHER = 1.0, 1.14, 1.28
ROOM = 0.14
"""A brick nearer than about this to the cradle's axis is dragged out first."""
UP = jnp.array([0, 0, 1.0])


class Memory(NamedTuple):
    move: jax.Array = jnp.int32(0)
    phase: jax.Array = jnp.int32(REACH)
    age: jax.Array = jnp.int32(0)


class Move(NamedTuple):
    """Take the brick that is at `centre` to `goal`, with the hand above `clearance` on the way."""

    centre: jax.Array
    across: jax.Array
    """The brick's short axis, which the fingers close along."""
    goal: jax.Array
    goal_across: jax.Array
    clearance: jax.Array
    tolerance: jax.Array
    lean: jax.Array = jnp.zeros(3)
    """Metres to the side for each metre up, to keep the palm clear of the cradle."""
    drags: jax.Array = False
    """Press on it with shut fingers, and slide it. There is no room to grasp it where it is."""


def moves(name, obs):
    count = (len(obs) - 42) // 13
    bricks = obs[42 : 42 + 13 * count].reshape(count, 13)
    centre = bricks[:, 10:]
    across = [_level(rotate(brick[6:10], jnp.array([1.0, 0, 0]))) for brick in bricks]

    def onto(upper, lower, clearance):
        goal = centre[lower] + BRICK_HEIGHT * UP
        return Move(centre[upper], across[upper], goal, across[lower], clearance, 0.0005)

    if name == "stack-2-bricks":
        return [onto(1, 0, 0.04)]
    if name == "place-cradle":
        outward = (centre[0] - obs[-3:]).at[2].set(0)
        gap = jnp.linalg.norm(outward)
        lean = jnp.clip((ROOM - gap) / 0.12, 0, 0.4) * outward / gap
        goal = obs[-3:] + 0.035 * UP
        lift = Move(centre[0], across[0], goal, across[0], goal[2] + 0.01, 0.015, lean)
        clear = centre[0] + jnp.maximum(ROOM - gap, 0) * outward / gap
        return [lift._replace(goal=clear, drags=True), lift]
    # The middle brick is put aside with the top one riding on it, which saves a move.
    along = jnp.cross(UP, across[0])
    aside = centre[0] - 0.075 * along * jnp.where(along @ centre[0] < 0, -1, 1)
    return [
        Move(centre[1], across[1], aside, across[0], 0.036, 0.005),
        onto(2, 0, 0.04),
        onto(1, 2, 0.06),
    ]


def act(name, memory, obs):
    """The next memory, and the action."""
    joints = {"joint_angles": obs[:12], "joint_torques": obs[12:18], "joint_velocities": obs[18:24]}
    fingers = obs[24:27]
    pinch, rotation = obs[30:33], obs[33:42].reshape(3, 3)
    plan = moves(name, obs)
    finished = memory.move >= len(plan)
    move = jax.tree.map(
        lambda *each: jnp.array(each)[jnp.minimum(memory.move, len(plan) - 1)], *plan
    )

    holding = memory.phase >= CARRY
    here = jnp.where(holding, move.centre, pinch + rotation @ jnp.array(GRIP))
    there = jnp.where(holding, move.goal, move.centre + move.drags * 0.012 * UP)
    lean = move.lean * jnp.where(holding, jnp.clip((move.clearance - here[2]) / 0.04, 0, 1), 1)
    pointing = (UP + lean) / jnp.linalg.norm(UP + lean)
    there += jnp.where(holding, 0, lean * jnp.clip(here[2] - there[2], 0, 0.088))
    facing = jnp.where(holding, move.across, rotation[:, 0])
    yaw = _least_turn(facing, jnp.where(holding, move.goal_across, move.across))
    off = jnp.linalg.norm((there - here)[:2]) + 0.03 * jnp.abs(yaw)

    # The hand comes down a funnel to the spot, and while it is low and elsewhere it goes only up.
    safe = jnp.maximum(move.clearance, there[2] + jnp.where(holding, 0.004, 0.025))
    rise = jnp.clip((off - 0.002) / 0.012, 0, 1)
    height = there[2] + rise * (safe + 0.01 - there[2])
    sideways = jnp.where(off > 0.015, jnp.clip((here[2] - safe) / 0.006 + 1, 0, 1), 1)
    shift = jnp.append(sideways * (there - here)[:2], height - here[2])
    shift += lean * jnp.clip(shift[2], -0.03, 0.03) * (here[2] < 0.1)
    sliding = 0.025 * move.lean / (jnp.linalg.norm(move.lean) + 1e-9) - 0.0004 * UP
    shift = jnp.where(move.drags & holding, sliding, shift)
    shift = jnp.where(finished, (move.goal[2] + 0.25 - pinch[2]) * UP, shift)
    # No faster than it can brake from.
    shift *= jnp.minimum(1, jnp.sqrt(2 * BRAKING / (jnp.linalg.norm(shift) + 1e-9)) / GAIN)
    turn = jnp.cross(rotation[:, 2], -pointing) + jnp.clip(sideways * yaw, -0.12, 0.12) * UP
    twist = jnp.append(shift + jnp.cross(turn, pinch - here), jnp.where(finished, 0, turn))
    twist = jnp.where(memory.phase == OPEN, 0, GAIN * twist)

    shut = (memory.phase == CLOSE) | (memory.phase == CARRY)
    grip = jnp.where(move.drags, FINGERS_TOGETHER, jnp.where(shut, FINGERS_SHUT, FINGERS_OPEN))
    grip = 10 * (grip - fingers)
    action = jnp.append(joint_speeds(joints, twist), grip)

    error = off + jnp.abs(there - here)[2]
    # An open finger may stand on the floor or on another brick. It slides off as it closes.
    stalled = (error < 0.025) & (jnp.abs(obs[18:24]).max() < 0.03)
    ends = [(error < 0.004) | stalled, memory.age >= 7, error < move.tolerance, memory.age >= 2]
    over = jnp.array(ends)[memory.phase] & ~finished
    dropped = (memory.phase == CARRY) & (jnp.linalg.norm(move.centre - pinch) > 0.04)
    needless = move.drags & (jnp.linalg.norm(move.goal - move.centre) < move.tolerance)
    following = Memory(
        memory.move + (needless | over & (memory.phase == OPEN)),
        jnp.where(dropped | needless, REACH, (memory.phase + over) % 4),
        jnp.where(over, 0, memory.age + 1),
    )
    return following, jnp.clip(action, -jnp.array(TOP_SPEEDS), jnp.array(TOP_SPEEDS))


def play(name, task, key):
    """One episode: each step's memory and outcome."""

    def step(loop, _):
        state, obs, memory = loop
        memory, action = act(name, memory, obs)
        state, outcome = task.step(state, action, key)
        return (state, outcome.obs, memory), (memory, outcome)

    return jax.lax.scan(step, (*task.reset(key), Memory()), length=task.episode_steps)[1]


def _level(axis):
    return axis.at[2].set(0) / jnp.linalg.norm(axis[:2])


def _least_turn(start, end):
    """About the vertical. A brick is the same after a half turn."""
    angle = jnp.arctan2(jnp.cross(start, end)[2], start[:2] @ end[:2])
    return (angle + jnp.pi / 2) % jnp.pi - jnp.pi / 2
