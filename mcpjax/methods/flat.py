"""One policy, an MLP or an MCP, trained on the task's own reward."""

import functools
from typing import NamedTuple

import jax
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.config.schema import Config
from mcpjax.policies.agent import Agent
from mcpjax.policies.network import Weights
from mcpjax.ppo.learner import PPO, Learner
from mcpjax.ppo.metrics import Metrics
from mcpjax.ppo.rollout import Transitions, rollout, rollout_metrics
from mcpjax.tasks.episodes import Episode, Step, advance, begin
from mcpjax.tasks.task import Task


class FlatState(NamedTuple):
    learner: Learner
    episodes: Episode
    key: PRNGKeyArray


class Flat:
    def __init__(self, config: Config, task: Task, axis_name: str | None = None) -> None:
        self.agent = Agent(config.policy, config.normalize, task.spaces)
        self.ppo = PPO(config.ppo, self.agent, axis_name)
        self.steps_per_update = config.ppo.batch_size
        self._task = task

    def init(self, key: PRNGKeyArray) -> FlatState:
        learner_key, episode_key, key = jax.random.split(key, 3)
        episode_keys = jax.random.split(episode_key, self.ppo.config.envs)
        episodes = jax.vmap(functools.partial(begin, self._task))(episode_keys)
        return FlatState(self.ppo.init(learner_key), episodes, key)

    def update(self, state: FlatState, updates_left: Float[Array, ""]) -> tuple[FlatState, Metrics]:
        rollout_key, learn_key, key = jax.random.split(state.key, 3)
        episodes, transitions = self.collect(state, rollout_key)
        learner, metrics = self.ppo.learn(state.learner, transitions, updates_left, learn_key)
        return FlatState(learner, episodes, key), rollout_metrics(transitions.extras) | metrics

    def params(self, state: FlatState) -> Weights:
        return self.ppo.params(state.learner)

    def collect(self, state: FlatState, key: PRNGKeyArray) -> tuple[Episode, Transitions]:
        config, behaviour = self.ppo.config, functools.partial(self.ppo.behaviour, state.learner)
        return rollout(
            behaviour, self._dynamics, state.episodes, config.rollout_steps, config.gamma, key
        )

    def _dynamics(
        self, episodes: Episode, action: Float[Array, "envs action"], key: PRNGKeyArray
    ) -> tuple[Episode, Step]:
        keys = jax.random.split(key, len(action))
        step = jax.vmap(functools.partial(advance, self._task))
        return step(episodes, self.agent.bound(action), keys)
