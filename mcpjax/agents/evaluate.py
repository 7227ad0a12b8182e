"""Scoring an agent on the bare task."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from mcpjax.agents.agent import Agent, Carry
from mcpjax.networks.module import Weights
from mcpjax.tasks.episodes import EnvState, advance_each, begin_all
from mcpjax.tasks.task import State, Task, TimeStep

Probe = Callable[[State, Float[Array, " obs"]], Any]
"""What to keep of one environment before each of its steps."""


class EpisodeStats(NamedTuple):
    total_reward: Float[Array, " episodes"]
    length: Int[Array, " episodes"]
    diverged: Bool[Array, " episodes"]
    ended: Bool[Array, " episodes"]
    totals: dict[str, Float[Array, " episodes"]]
    """The sums of the task's own metrics."""
    faults: dict[str, Bool[Array, " episodes"]] | None
    terminated: Bool[Array, " episodes"]
    overflowed: Bool[Array, " episodes"]
    """The engine dropped contacts in some step."""


class _Loop(NamedTuple):
    episodes: EnvState
    carry: Carry
    stats: EpisodeStats
    trace: Any
    time: Int[Array, ""]
    key: PRNGKeyArray


def evaluate(
    task: Task,
    agent: Agent,
    count: int,
    params: Weights,
    key: PRNGKeyArray,
    skill: Int[Array, " episodes"] | None = None,
    probe: Probe = lambda state, obs: None,
) -> tuple[EpisodeStats, Any]:
    """Play `count` deterministic episodes. The probe's readings come with the axes time, episode.

    Each environment plays exactly one. Taking the first to end would favour short episodes.
    """

    def step(loop: _Loop) -> _Loop:
        episodes, keys = loop.episodes, jax.random.split(loop.key, count + 1)
        readings = jax.vmap(probe)(episodes.state, episodes.obs)
        trace = jax.tree.map(lambda all, now: all.at[loop.time].set(now), loop.trace, readings)
        first = episodes.length == 0
        action, carry, _ = agent.act(params, loop.carry, episodes.obs, first, None, skill)
        episodes, taken = advance_each(task, episodes, action, keys[1:])
        outcome, stats = taken.outcome, loop.stats
        totals = {name: total + outcome.metrics[name] for name, total in stats.totals.items()}
        diverged = jnp.asarray(outcome.diverged)
        latest = EpisodeStats(
            taken.total_reward,
            taken.length,
            diverged,
            taken.done,
            totals,
            outcome.faults,
            outcome.terminated,
            stats.overflowed | outcome.overflowed,
        )
        stats = jax.tree.map(functools.partial(jnp.where, stats.ended), stats, latest)
        return _Loop(episodes, carry, stats, trace, loop.time + 1, keys[0])

    start_key, key = jax.random.split(key)
    episodes = begin_all(task, count, start_key)
    no = jnp.zeros(count, bool)
    like = _outcome_shapes(task, key)
    totals = {name: jnp.zeros(count) for name in like.metrics if not name.startswith("reward_")}
    faults = jax.tree.map(lambda _: no, like.faults)
    stats = EpisodeStats(episodes.total_reward, episodes.length, no, no, totals, faults, no, no)
    readings = jax.vmap(probe)(episodes.state, episodes.obs)
    trace = jax.tree.map(lambda x: jnp.zeros((task.episode_steps, *x.shape), x.dtype), readings)
    start = _Loop(episodes, agent.initial_carry(count), stats, trace, jnp.int32(0), key)
    end = jax.lax.while_loop(lambda loop: ~loop.stats.ended.all(), step, start)
    return end.stats, end.trace


def _outcome_shapes(task: Task, key: PRNGKeyArray) -> TimeStep:
    state, _ = jax.eval_shape(task.reset, key)
    _, outcome = jax.eval_shape(task.step, state, jnp.zeros(task.spaces.action_size), key)
    return TimeStep(*outcome)
