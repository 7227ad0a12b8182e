"""A selector, trained by PPO, over frozen skills."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from mcpjax.config.schema import Config
from mcpjax.methods.flat import Flat
from mcpjax.policies.network import Weights
from mcpjax.policies.selector import HierarchyAgent
from mcpjax.ppo.learner import PPO
from mcpjax.tasks.episodes import Episode, Step, advance_all
from mcpjax.tasks.task import Task

_Loop = tuple[Episode, Bool[Array, " envs"]]


class Hierarchy(Flat):
    """PPO sees a decision as one step, with the discounted sum of its k rewards and gamma^k."""

    agent: HierarchyAgent

    def __init__(
        self, config: Config, task: Task, agent: HierarchyAgent, axis_name: str | None = None
    ) -> None:
        super().__init__(config, task, agent, axis_name)
        # The rollout discounts by the steps really taken. This gamma only scales the rewards.
        per_decision = dataclasses.replace(config.ppo, gamma=config.ppo.gamma**config.skill_steps)
        self.ppo = PPO(per_decision, agent, axis_name)

    def dynamics(
        self, frozen: Weights, episodes: Episode, skill: Int[Array, " envs"], key: PRNGKeyArray
    ) -> tuple[Episode, Step]:
        """An environment whose episode ends waits at its next start for the next decision."""

        def step(loop: _Loop, key: PRNGKeyArray) -> tuple[_Loop, Any]:
            episodes, ended = loop
            action = self.agent.perform(frozen, episodes.obs, skill)
            following, taken = advance_all(self.task, episodes, action, key)
            waiting = functools.partial(jax.vmap(jnp.where), ended)
            return (jax.tree.map(waiting, episodes, following), ended | taken.done), (taken, ~ended)

        start = (episodes, jnp.zeros(len(skill), bool))
        keys = jax.random.split(key, self.agent.skill_steps)
        (episodes, _), taken = jax.lax.scan(step, start, keys)
        merge = functools.partial(as_one_step, self.config.ppo.gamma)
        return episodes, jax.vmap(merge, in_axes=1)(*taken)


def as_one_step(gamma: float, steps: Step, counted: Bool[Array, " time"]) -> Step:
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
