"""One policy trained on the task's own reward: an MLP, an MCP, or a gate over frozen primitives."""

import functools
from typing import Any, NamedTuple

import distrax
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.config.schema import Config
from mcpjax.policies.agent import Agent
from mcpjax.policies.network import Weights
from mcpjax.ppo.learner import PPO, Learner
from mcpjax.ppo.metrics import Metrics
from mcpjax.ppo.rollout import Transitions, rollout, rollout_metrics
from mcpjax.tasks.episodes import Episode, Step, advance, begin
from mcpjax.tasks.stacked import Stacked
from mcpjax.tasks.task import Task


class FlatState(NamedTuple):
    learner: Learner
    episodes: Episode
    key: PRNGKeyArray


class Flat:
    def __init__(
        self, config: Config, task: Task, axis_name: str | None = None, agent: Agent | None = None
    ) -> None:
        self.agent = agent or Agent(config.policy, config.normalize, task.spaces)
        self.ppo = PPO(config.ppo, self.agent, axis_name)
        self.steps_per_update = config.ppo.batch_size
        self._warm_ups = config.warm_up_steps // self.steps_per_update
        frames = config.normalize.frames
        self._task = Stacked(task, frames) if frames > 1 else task

    def init(self, key: PRNGKeyArray, given: Weights | None = None) -> FlatState:
        learner_key, episode_key, key = jax.random.split(key, 3)
        learner = self.ppo.init(learner_key, given or {})
        if self._warm_ups:
            warm_up_key, key = jax.random.split(key)
            learner = self._warm_up(learner, warm_up_key)
        return FlatState(learner, self._begin(episode_key), key)

    def update(self, state: FlatState, updates_left: Float[Array, ""]) -> tuple[FlatState, Metrics]:
        rollout_key, learn_key, key = jax.random.split(state.key, 3)
        episodes, transitions = self.collect(state, rollout_key)
        learner, metrics = self.ppo.learn(state.learner, transitions, updates_left, learn_key)
        return FlatState(learner, episodes, key), rollout_metrics(transitions.extras) | metrics

    def params(self, state: FlatState) -> Weights:
        return self.ppo.params(state.learner)

    def collect(self, state: FlatState, key: PRNGKeyArray) -> tuple[Episode, Transitions]:
        def dynamics(episodes: Episode, sample: Array, key: PRNGKeyArray) -> tuple[Episode, Step]:
            context = self.agent.context(state.learner.frozen, episodes.obs)
            return self._advance(episodes, self.agent.motor(context, sample), key)

        config, behaviour = self.ppo.config, functools.partial(self.ppo.behaviour, state.learner)
        return rollout(behaviour, dynamics, state.episodes, config.rollout_steps, config.gamma, key)

    def _warm_up(self, learner: Learner, key: PRNGKeyArray) -> Learner:
        """Gather statistics from uniformly random actions, in episodes of their own."""
        config, spaces = self.ppo.config, self.agent.spaces
        bounds = (jnp.array([x] * config.envs) for x in (spaces.action_low, spaces.action_high))
        uniform = distrax.Independent(distrax.Uniform(*bounds), 1)

        def gather(carry: tuple[Learner, Episode], key: PRNGKeyArray) -> tuple[Any, None]:
            episodes, transitions = rollout(
                lambda _: uniform, self._advance, carry[1], config.rollout_steps, config.gamma, key
            )
            return (self.ppo.observe(carry[0], transitions), episodes), None

        keys = jax.random.split(key, self._warm_ups + 1)
        (warm, _), _ = jax.lax.scan(gather, (learner, self._begin(keys[0])), keys[1:])
        return warm._replace(running_return=learner.running_return)

    def _begin(self, key: PRNGKeyArray) -> Episode:
        keys = jax.random.split(key, self.ppo.config.envs)
        return jax.vmap(functools.partial(begin, self._task))(keys)

    def _advance(
        self, episodes: Episode, action: Float[Array, "envs action"], key: PRNGKeyArray
    ) -> tuple[Episode, Step]:
        keys = jax.random.split(key, len(action))
        return jax.vmap(functools.partial(advance, self._task))(episodes, action, keys)
