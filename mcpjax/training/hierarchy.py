"""A selector, trained by PPO, over frozen skills."""

import dataclasses

from jaxtyping import Array, Int, PRNGKeyArray

from mcpjax.agents.selector import HierarchyAgent
from mcpjax.config.schema import Config
from mcpjax.learners.ppo import PPO
from mcpjax.networks.module import Weights
from mcpjax.tasks.episodes import EnvState, Step, advance_all
from mcpjax.tasks.task import Task
from mcpjax.training.flat import Flat
from mcpjax.training.holding import hold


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
        self, frozen: Weights, episodes: EnvState, skill: Int[Array, " envs"], key: PRNGKeyArray
    ) -> tuple[EnvState, Step]:
        def perform(episodes: EnvState, key: PRNGKeyArray) -> tuple[EnvState, Step]:
            action = self.agent.perform(frozen, episodes.obs, skill)
            return advance_all(self.task, episodes, action, key)

        return hold(perform, episodes, self.agent.skill_steps, self.config.ppo.gamma, key)
