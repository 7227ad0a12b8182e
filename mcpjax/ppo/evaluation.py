"""Scoring an agent on the bare task."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from mcpjax.policies.agent import Agent, Carry
from mcpjax.policies.network import Weights
from mcpjax.tasks.episodes import Episode, advance, begin
from mcpjax.tasks.task import Task


class Scores(NamedTuple):
    total_reward: Float[Array, " episodes"]
    length: Int[Array, " episodes"]
    diverged: Bool[Array, " episodes"]
    ended: Bool[Array, " episodes"]
    totals: dict[str, Float[Array, " episodes"]]
    """The sums of the task's own figures."""


_Loop = tuple[Episode, Carry, Scores, PRNGKeyArray]


def evaluate(task: Task, agent: Agent, count: int, params: Weights, key: PRNGKeyArray) -> Scores:
    """Play `count` deterministic episodes.

    Each environment plays exactly one. Taking the first to end would favour short episodes.
    """

    def step(loop: _Loop) -> _Loop:
        episodes, carry, scores, key = loop
        keys = jax.random.split(key, count + 1)
        action, carry, _ = agent.act(params, carry, episodes.obs, episodes.length == 0, None)
        episodes, taken = jax.vmap(functools.partial(advance, task))(episodes, action, keys[1:])
        outcome = taken.outcome
        totals = {name: total + outcome.metrics[name] for name, total in scores.totals.items()}
        diverged = jnp.asarray(outcome.diverged)
        latest = Scores(taken.total_reward, taken.length, diverged, taken.done, totals)
        scores = jax.tree.map(functools.partial(jnp.where, scores.ended), scores, latest)
        return episodes, carry, scores, keys[0]

    start_key, key = jax.random.split(key)
    episodes = jax.vmap(functools.partial(begin, task))(jax.random.split(start_key, count))
    no = jnp.zeros(count, bool)
    totals = {name: jnp.zeros(count) for name in _scored_figures(task, key)}
    scores = Scores(episodes.total_reward, episodes.length, diverged=no, ended=no, totals=totals)
    start = (episodes, agent.initial_carry(count), scores, key)
    return jax.lax.while_loop(lambda loop: ~loop[2].ended.all(), step, start)[2]


def _scored_figures(task: Task, key: PRNGKeyArray) -> list[str]:
    state, _ = jax.eval_shape(task.reset, key)
    _, outcome = jax.eval_shape(task.step, state, jnp.zeros(task.spaces.action_size), key)
    return [name for name in outcome.metrics if not name.startswith("reward_")]
