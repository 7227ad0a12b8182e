"""A decision that holds for several control steps, as one step of PPO's."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PRNGKeyArray

from mcpjax.tasks.episodes import EnvState, Step

_Loop = tuple[EnvState, Bool[Array, " envs"]]


def hold(
    advance: Callable[[EnvState, PRNGKeyArray], tuple[EnvState, Step]],
    episodes: EnvState,
    steps: int,
    gamma: float,
    key: PRNGKeyArray,
) -> tuple[EnvState, Step]:
    """The reward is the discounted sum of the k that were earned, and the duration is k.

    An environment whose episode ends waits at its next start for the next decision.
    """

    def step(loop: _Loop, key: PRNGKeyArray) -> tuple[_Loop, Any]:
        episodes, ended = loop
        following, taken = advance(episodes, key)
        waiting = functools.partial(jax.vmap(jnp.where), ended)
        return (jax.tree.map(waiting, episodes, following), ended | taken.done), (taken, ~ended)

    start = (episodes, jnp.zeros(len(episodes.obs), bool))
    (episodes, _), taken = jax.lax.scan(step, start, jax.random.split(key, steps))
    return episodes, jax.vmap(functools.partial(_as_one_step, gamma), in_axes=1)(*taken)


def _as_one_step(gamma: float, steps: Step, counted: Bool[Array, " time"]) -> Step:
    """The steps of one decision. Figures, the plain `reward` among them, are means per step."""
    duration, outcomes = counted.sum(), steps.outcome
    last = jax.tree.map(lambda x: x[duration - 1], steps)
    figures = outcomes.metrics | {"reward": outcomes.reward}
    outcome = last.outcome._replace(
        reward=jnp.sum(gamma ** jnp.arange(len(counted)) * outcomes.reward, where=counted),
        metrics={name: jnp.mean(x, where=counted) for name, x in figures.items()},
        overflowed=jnp.sum(outcomes.overflowed, where=counted),
    )
    return last._replace(outcome=outcome, duration=duration)
