"""Skill discovery with SAC: a replayed step gets its reward from the objective as it is now."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.agents.agent import Agent
from mcpjax.agents.rollout import Metrics, Transitions, as_rows, rollout_metrics
from mcpjax.config.schema import Config
from mcpjax.learners.sac import SAC, Experience, Memory, Replay, SoftLearner
from mcpjax.networks.module import Weights
from mcpjax.objectives.skills.discovery import Rewarder, RewarderState
from mcpjax.objectives.skills.practice import practise
from mcpjax.tasks.episodes import EnvState, begin_staggered
from mcpjax.tasks.task import Task
from mcpjax.training.warm_up import warm_up


class SoftDiscoveryState(NamedTuple):
    learner: SoftLearner
    rewarder: RewarderState
    memory: Memory
    episodes: EnvState
    key: PRNGKeyArray


_Trained = tuple[SoftLearner, RewarderState]


class SoftDiscovery:
    def __init__(self, config: Config, task: Task, agent: Agent) -> None:
        self.config, self.agent, self.steps_per_update = config, agent, config.steps_per_update
        self.sac = SAC(config.sac, agent)
        self.rewarder = Rewarder(config, task)
        self.task, self.replay = self.rewarder.task, Replay(config.sac)

    def init(self, key: PRNGKeyArray, given: Weights) -> SoftDiscoveryState:
        learner_key, rewarder_key, episode_key, warm_up_key, key = jax.random.split(key, 5)
        state = SoftDiscoveryState(
            self.sac.init(learner_key, given),
            self.rewarder.init(rewarder_key),
            self.replay.init(self.task.spaces),
            begin_staggered(self.task, self.config.sac.envs, episode_key),
            key,
        )
        if not self.config.warm_up_steps:
            return state
        return warm_up(self.config, self.task, self._remember, state, warm_up_key)

    def update(
        self, state: SoftDiscoveryState, updates_left: Float[Array, ""]
    ) -> tuple[SoftDiscoveryState, Metrics]:
        rollout_key, learn_key, key = jax.random.split(state.key, 3)
        episodes, transitions = self._collect(state, rollout_key)
        state = self._remember(state, transitions)
        keys = jax.random.split(learn_key, (self.config.sac.gradient_steps, 2))
        step = functools.partial(self._replay_once, state.memory)
        (learner, rewarder), figures = jax.lax.scan(step, (state.learner, state.rewarder), keys)
        metrics = rollout_metrics(transitions.extras) | jax.tree.map(jnp.mean, figures)
        return SoftDiscoveryState(learner, rewarder, state.memory, episodes, key), metrics

    def params(self, state: SoftDiscoveryState) -> Weights:
        return self.sac.params(state.learner) | self.rewarder.params(state.rewarder)

    def _collect(
        self, state: SoftDiscoveryState, key: PRNGKeyArray
    ) -> tuple[EnvState, Transitions]:
        behaviour = functools.partial(self.sac.behaviour, state.learner)
        sizes = self.config.sac
        episodes, taken = practise(self.task, self.agent, behaviour, sizes, state.episodes, key)
        actions = jax.vmap(functools.partial(self.agent.motor, None))(taken.action)
        return episodes, taken._replace(action=actions)

    def _remember(self, state: SoftDiscoveryState, taken: Transitions) -> SoftDiscoveryState:
        new = Experience(*map(as_rows, (taken.obs, taken.action, taken.discount, taken.next_obs)))
        return state._replace(
            learner=self.sac.observe(state.learner, self.task.split(new.obs).inputs),
            rewarder=self.rewarder.observe(state.rewarder, new.obs),
            memory=self.replay.add(state.memory, new),
        )

    def _replay_once(
        self, memory: Memory, trained: _Trained, keys: PRNGKeyArray
    ) -> tuple[_Trained, dict[str, Array]]:
        learner, rewarder = trained
        batch = self.replay.sample(memory, keys[0])
        rewards, figures = self.rewarder.rewards(rewarder, batch.obs, batch.next_obs)
        obs, next_obs = (self.task.split(x).inputs for x in (batch.obs, batch.next_obs))
        seen = batch._replace(obs=obs, next_obs=next_obs)
        learner, losses = self.sac.learn(learner, seen, rewards, keys[1])
        rewarder = self.rewarder.learn(rewarder, batch.obs, batch.next_obs)
        return (learner, rewarder), losses | figures
