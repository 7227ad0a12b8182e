"""Episodes that start along a teacher's (Popov et al. 2017, arXiv 1704.03073)."""

import copy
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from mcpjax.config.imitation import ImitationConfig
from mcpjax.errors import UsageError
from mcpjax.tasks.episodes import EnvState, begin_all, take_step
from mcpjax.tasks.faults import WILDEST
from mcpjax.tasks.task import State, Task
from mcpjax.teachers.advice import Advice

EPISODES, MOMENTS = 128, 32
"""The teacher plays so many episodes, the same for every seed, and each gives that many starts."""


def with_demonstrated_starts(task: Task, advice: Advice, config: ImitationConfig) -> Task:
    """The same task, but for its `reset`. The time limit counts from the new start."""
    shown = _demonstrations(task, advice, config.horizon or task.episode_steps)

    def reset(key: PRNGKeyArray, *previous: State) -> tuple[State, Array]:
        own_key, choice_key = jax.random.split(key)
        own, (chance, which) = task.reset(own_key, *previous), jax.random.uniform(choice_key, (2,))
        index = (which * len(shown.obs)).astype(jnp.int32)
        state, obs = jax.tree.map(lambda x: jnp.asarray(x)[index], (shown.state, shown.obs))
        if getattr(task, "remembers", False):
            state = state._replace(progress=own[0].progress, persistent=own[0].persistent)
        either = functools.partial(jnp.where, chance < config.starts)
        state, obs = jax.tree.map(either, (state, obs), own)
        return state, obs

    changed = copy.copy(task)
    vars(changed)["reset"] = reset
    return changed


def _demonstrations(task: Task, advice: Advice, horizon: int) -> EnvState:
    """States at random steps up to the horizon, from episodes that had not ended by then."""
    moments = np.random.RandomState(0).randint(1, horizon + 1, (MOMENTS, EPISODES))

    def step(loop: Any, key: PRNGKeyArray) -> tuple[Any, Array]:
        episodes, carry, going, kept, sound = loop
        action, carry = advice.act(carry, episodes.obs, episodes.length == 0)
        calm = jnp.abs(episodes.obs).max(axis=1) <= WILDEST
        failed = jnp.any(jnp.isnan(action).any(axis=1) & going & calm)
        advance = jax.vmap(functools.partial(take_step, task))
        episodes, taken = advance(episodes, action, jax.random.split(key, EPISODES))
        going &= ~taken.outcome.terminated
        now = (moments == episodes.length[None]) & going[None]
        keep = jax.vmap(jax.vmap(jnp.where), in_axes=(0, None, 0))
        kept = jax.tree.map(functools.partial(keep, now), episodes, kept)
        return (episodes, carry, going, kept, sound | now), failed

    @jax.jit
    def play(keys: PRNGKeyArray) -> Any:
        first = begin_all(task, EPISODES, keys[0])
        blank = jax.tree.map(lambda x: jnp.broadcast_to(x, (MOMENTS, *x.shape)), first)
        going, sound = jnp.ones(EPISODES, bool), jnp.zeros(moments.shape, bool)
        start = first, advice.initial_carry(EPISODES), going, blank, sound
        (*_, kept, sound), failed = jax.lax.scan(step, start, keys[1:])
        if hasattr(task, "with_clock_reset"):
            state, obs = jax.vmap(jax.vmap(task.with_clock_reset))(kept.state, kept.obs)
            kept = kept._replace(state=state, obs=obs)
        return kept, sound, failed.any()

    with jax.default_matmul_precision("highest"):
        keys = jax.random.split(jax.random.PRNGKey(0), horizon + 1)
        kept, sound, failed = jax.device_get(play(keys))
    if failed:
        raise UsageError(f"{advice.name}.act gave NaN. Make it finite for every observation.")
    if not sound.any():
        raise UsageError(
            f"{advice.name} ended all of its episodes at once, so it has no starts to give. "
            "Lower imitation.horizon."
        )
    return EnvState(*jax.tree.map(lambda x: x[sound], kept))
