"""One policy trained on the task's own reward: an MLP, an MCP, or a gate over frozen primitives."""

import functools
from typing import NamedTuple

import jax
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.agents.agent import Agent
from mcpjax.agents.rollout import Metrics, Transitions, penalised, rollout, rollout_metrics
from mcpjax.config.schema import Config
from mcpjax.learners.lagrangian import LagrangianPPO
from mcpjax.learners.ppo import PPO, Learner
from mcpjax.networks.module import Weights
from mcpjax.tasks.episodes import EnvState, Step, advance_all, begin_all, begin_staggered
from mcpjax.tasks.stacked import stacked
from mcpjax.tasks.task import Task
from mcpjax.training.warm_up import warm_up


class FlatState(NamedTuple):
    learner: Learner
    episodes: EnvState
    key: PRNGKeyArray


class Flat:
    def __init__(
        self, config: Config, task: Task, agent: Agent | None = None, axis_name: str | None = None
    ) -> None:
        self.agent = agent or Agent(config.policy, config.normalize, task.spaces)
        self.ppo = PPO(config.ppo, self.agent, axis_name)
        if config.safety.method == "lagrangian":
            self.ppo = LagrangianPPO(config, self.agent, axis_name)
        self.config, self.steps_per_update = config, config.steps_per_update
        self.task = stacked(task, config.normalize.frames)

    def init(self, key: PRNGKeyArray, given: Weights | None = None) -> FlatState:
        learner_key, episode_key, key = jax.random.split(key, 3)
        learner = self.ppo.init(learner_key, given or {})
        if self.config.warm_up_steps:
            warm_up_key, key = jax.random.split(key)
            warm = warm_up(self.config, self.task, self.ppo.observe, learner, warm_up_key)
            learner = warm._replace(running_return=learner.running_return)
        begin = begin_staggered if self.config.task.staggered else begin_all
        return FlatState(learner, begin(self.task, self.config.ppo.envs, episode_key), key)

    def update(self, state: FlatState, updates_left: Float[Array, ""]) -> tuple[FlatState, Metrics]:
        rollout_key, learn_key, key = jax.random.split(state.key, 3)
        episodes, transitions = self.collect(state, rollout_key)
        if self.config.safety.method == "penalty" and self.config.safety.penalty:
            transitions = penalised(transitions, cost=self.config.safety.penalty)
        learner, metrics = self.ppo.learn(state.learner, transitions, updates_left, learn_key)
        return FlatState(learner, episodes, key), rollout_metrics(transitions.extras) | metrics

    def params(self, state: FlatState) -> Weights:
        return self.ppo.params(state.learner)

    def collect(self, state: FlatState, key: PRNGKeyArray) -> tuple[EnvState, Transitions]:
        behaviour = functools.partial(self.ppo.behaviour, state.learner)
        dynamics, ppo = functools.partial(self.dynamics, state.learner.frozen), self.config.ppo
        return rollout(behaviour, dynamics, state.episodes, ppo.rollout_steps, ppo.gamma, key)

    def dynamics(
        self, frozen: Weights, episodes: EnvState, sample: Array, key: PRNGKeyArray
    ) -> tuple[EnvState, Step]:
        action = self.agent.motor(self.agent.context(frozen, episodes.obs), sample)
        return advance_all(self.task, episodes, action, key)
