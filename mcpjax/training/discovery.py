"""Skill discovery with PPO: a rollout gets its rewards from the objective once it is over."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.agents.agent import Agent
from mcpjax.agents.rollout import Metrics, Transitions, as_rows, rollout_metrics
from mcpjax.config.schema import Config
from mcpjax.learners.ppo import PPO, Learner
from mcpjax.networks.module import Weights
from mcpjax.objectives.skills.discovery import Rewarder, RewarderState
from mcpjax.objectives.skills.masks import diversify_init
from mcpjax.objectives.skills.practice import practise
from mcpjax.tasks.episodes import EnvState, begin_staggered
from mcpjax.tasks.task import Task
from mcpjax.training.warm_up import warm_up


class DiscoveryState(NamedTuple):
    learner: Learner
    rewarder: RewarderState
    episodes: EnvState
    key: PRNGKeyArray


class Discovery:
    def __init__(
        self, config: Config, task: Task, agent: Agent, axis_name: str | None = None
    ) -> None:
        self.config, self.agent, self.steps_per_update = config, agent, config.steps_per_update
        self.ppo = PPO(config.ppo, agent, axis_name)
        self.rewarder = Rewarder(config, task, axis_name)
        self.task = self.rewarder.task

    def init(self, key: PRNGKeyArray, given: Weights) -> DiscoveryState:
        learner_key, rewarder_key, episode_key, warm_up_key, key = jax.random.split(key, 5)
        learner = self.ppo.init(learner_key, given)
        if self.config.discovery.objective == "masks" and not given:
            learner = learner._replace(weights=diversify_init(learner.weights, self.agent.skills))
        state = DiscoveryState(
            learner,
            self.rewarder.init(rewarder_key),
            begin_staggered(self.task, self.config.ppo.envs, episode_key),
            key,
        )
        if not self.config.warm_up_steps:
            return state
        return warm_up(self.config, self.task, self._observe, state, warm_up_key)

    def update(
        self, state: DiscoveryState, updates_left: Float[Array, ""]
    ) -> tuple[DiscoveryState, Metrics]:
        rollout_key, learn_key, rewarder_key, key = jax.random.split(state.key, 4)
        episodes, transitions = self.collect(state, rollout_key)
        rewarder = self.rewarder.observe(state.rewarder, as_rows(transitions.obs))
        # Before it learns from this rollout, so that no reward comes from having memorised it.
        relabelled, figures = self.relabel(rewarder, transitions)
        learner, metrics = self.ppo.learn(state.learner, relabelled, updates_left, learn_key)
        rewarder = self._train_rewarder(rewarder, transitions, rewarder_key)
        metrics = rollout_metrics(transitions.extras) | metrics | figures
        return DiscoveryState(learner, rewarder, episodes, key), metrics

    def params(self, state: DiscoveryState) -> Weights:
        return self.ppo.params(state.learner) | self.rewarder.params(state.rewarder)

    def collect(self, state: DiscoveryState, key: PRNGKeyArray) -> tuple[EnvState, Transitions]:
        behaviour = functools.partial(self.ppo.behaviour, state.learner)
        return practise(self.task, self.agent, behaviour, self.config.ppo, state.episodes, key)

    def relabel(
        self, rewarder: RewarderState, transitions: Transitions
    ) -> tuple[Transitions, dict[str, Array]]:
        """The rollout as PPO sees it: the policy's own inputs, and the objective's rewards."""
        obs, next_obs = transitions.obs, transitions.next_obs
        diverged = transitions.extras.outcome.diverged
        rewards, figures = self.rewarder.rewards(rewarder, as_rows(obs), as_rows(next_obs))
        return transitions._replace(
            obs=self.task.split(obs).inputs,
            next_obs=self.task.split(next_obs).inputs,
            reward=jnp.where(diverged, 0.0, rewards.reshape(transitions.reward.shape)),
        ), figures

    def _train_rewarder(
        self, state: RewarderState, transitions: Transitions, key: PRNGKeyArray
    ) -> RewarderState:
        """One pass over the rollout, in as many minibatches as PPO's."""
        steps = self.config.ppo.minibatches

        def step(state: RewarderState, batch: tuple[Array, ...]) -> tuple[RewarderState, None]:
            return self.rewarder.learn(state, *batch), None

        rows = jax.random.permutation(key, self.config.ppo.batch_size).reshape(steps, -1)
        obs, next_obs = (as_rows(x)[rows] for x in (transitions.obs, transitions.next_obs))
        return jax.lax.scan(step, state, (obs, next_obs))[0]

    def _observe(self, state: DiscoveryState, transitions: Transitions) -> DiscoveryState:
        obs = as_rows(transitions.obs)
        learner = self.ppo.count_observations(state.learner, self.task.split(obs).inputs)
        return state._replace(learner=learner, rewarder=self.rewarder.observe(state.rewarder, obs))
