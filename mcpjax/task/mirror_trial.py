"""Checking a task's mirror: pairs of episodes on MuJoCo C must stay each other's mirror image."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from mcpjax import digests
from mcpjax.hardware import cpu
from mcpjax.physics.choice import unoptimised
from mcpjax.task.environment import select
from mcpjax.task.episodes import episode_keys
from mcpjax.task.mirror import Mirror
from mcpjax.waits import waiting

TRIALS, STEPS = 128, 4
"""The pairs of episodes, and the steps of random actions in each."""
_PASSED: set[str] = set()
"""Training builds a task several times, and checks it once."""


def check_mirror(make_env: Callable[[], Any], mirror: Mirror, code: str | None) -> None:
    """Raise if the mirror disagrees with the simulator. `code` is a digest of the whole task.

    The episodes leave out the task's noise and its `update`, whose draws have no mirror image.
    """
    key = digests.digest(code, *(x.tobytes() for x in (*mirror.observation, *mirror.action)))
    if code and key in _PASSED:
        return
    with waiting("Checking the task's mirror"), jax.default_device(cpu()):
        env = make_env()
        obs, rewards = _play_pairs(env, mirror)
    mirror.require_agreement(type(env.calls.task).__name__, obs, rewards)
    _PASSED.add(key)


def _play_pairs(env: Any, mirror: Mirror) -> Any:
    """Return the last observations and rewards, of the episodes and then of their images."""
    low, high = mirror.spaces.action_low, mirror.spaces.action_high
    # Gentle actions keep the episodes from the chaos of a fall.
    shares = np.random.default_rng(0).uniform(0.25, 0.75, (TRIALS * STEPS, len(low)))
    actions: Any = np.float32(low + np.subtract(high, low) * shares)
    both = np.reshape([actions, mirror.action(actions)], (2, TRIALS, STEPS, -1))

    def play(key: PRNGKeyArray, is_image: Array, actions: Array, arrays: Any) -> Any:
        own = env.given(arrays=arrays)

        def step(states: Any, action: Array) -> Any:
            return (states[1], own.move(states[1], action)[0]), None

        start = own.start(key, None)
        start = select(is_image, own.mirrored(start), start)
        before, after = map(own.shown, jax.lax.scan(step, (start, start), actions)[0])
        return own.calls.observe(after), own.calls.reward(before, actions[-1], after)

    pairs = jax.vmap(jax.vmap(play, (0, None, 0, None)), (None, 0, 0, None))
    arguments = episode_keys(0, TRIALS), np.array([False, True]), both, env.context.arrays
    return jax.device_get(
        jax.jit(pairs, compiler_options=unoptimised())(*jax.device_get(arguments))
    )
