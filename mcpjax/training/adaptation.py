"""The inner loop of an evolution: for each goal a member explores, learns once, and is tested."""

import dataclasses
import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from mcpjax.agents.agent import AdaptedAgent
from mcpjax.agents.environment import LayerEnv, new_envs
from mcpjax.agents.evaluate import EpisodeStats, evaluate
from mcpjax.config.phases import Phase
from mcpjax.config.schema import Config
from mcpjax.learners.ppo import PPO
from mcpjax.networks.mlp import LOG_STD
from mcpjax.networks.module import Weights
from mcpjax.objectives.objective import Objectives, Setting
from mcpjax.tasks.episodes import begin_all
from mcpjax.tasks.task import Numbered, State, Task, TimeStep

LOG_RATE = "log_learning_rate"
Genome = Weights
"""The first weights of the policy and its critic, the instinct's, and the learning rate."""


class Adaptation(NamedTuple):
    """All but the fitness have a row for each goal."""

    fitness: Float[Array, ""]
    exploration_cost: Float[Array, " goals"]
    stats: EpisodeStats
    adapted: Weights


class InnerLoop:
    def __init__(self, config: Config, task: Task, agent: AdaptedAgent) -> None:
        assert isinstance(task, Numbered)
        ppo = dataclasses.replace(config.ppo, schedule="constant")
        self._config, self._task = dataclasses.replace(config, ppo=ppo), task
        self._agent, self._goals = agent.evolved, agent.goals
        setting = Setting(self._config, task, agent.top)
        self._ppo = PPO(Phase(agent.top.name), setting, Objectives((), setting))

    def new_genome(self, key: PRNGKeyArray) -> Genome:
        policy_key, instinct_key = jax.random.split(key)
        genome = self._ppo.weights(policy_key)
        if instinct := self._agent.instinct:
            genome |= instinct.stored(instinct.network.init(instinct_key))
        return genome | {LOG_RATE: jnp.log(self._config.ppo.learning_rate)}

    def genome_in(self, params: Weights) -> Genome:
        return {name: params[name] for name in jax.eval_shape(self.new_genome, jax.random.key(0))}

    def params(self, genome: Genome) -> Weights:
        """With the statistics that every layer has. They are not used."""
        params = dict(genome)
        for layer in self._agent.layers:
            params |= layer.initial_stats()
        if self._config.evolution.fixed_std:
            log_std = math.log(self._config.policy.initial_std)
            for name in filter(lambda name: name.startswith(LOG_STD), genome):
                params[name] = jnp.full_like(genome[name], 0 if "kernel" in name else log_std)
        return params

    def adapt(self, genome: Genome, key: PRNGKeyArray) -> Adaptation:
        """fitness = the sum over goals of the return after learning - penalty x cost before it"""
        each = jax.vmap(functools.partial(self._adapt_to, self.params(genome)))
        cost, stats, adapted = each(jnp.arange(self._goals), jax.random.split(key, self._goals))
        penalty = self._config.evolution.violation_penalty
        return Adaptation(jnp.sum(stats.total_reward - penalty * cost), cost, stats, adapted)

    def _adapt_to(
        self, params: Weights, goal: Int[Array, ""], key: PRNGKeyArray
    ) -> tuple[Float[Array, ""], EpisodeStats, Weights]:
        task, agent, ppo = _HiddenGoal(self._task, goal), self._agent, self._config.ppo
        keys, env = jax.random.split(key, 4), LayerEnv(agent, task, agent.top, ppo.gamma)
        envs = new_envs(agent, begin_all(task, ppo.envs, keys[0]))
        _, explored = env.collect(params, envs, ppo.rollout_steps, keys[1])
        state = self._ppo.init(params, {})._replace(learning_rate=jnp.exp(params[LOG_RATE]))
        learnt, _, _ = self._ppo.update(params, state, explored, jnp.float32(0), iter([keys[2]]))
        adapted = {name: learnt[name] for name in agent.top.network.shapes}
        stats, _ = evaluate(task, agent, 1, params | adapted, keys[3])
        return explored.batch.totals["cost"].sum(), jax.tree.map(lambda x: x[0], stats), adapted


class _HiddenGoal:
    """Only the reward tells which goal it is."""

    def __init__(self, task: Numbered, goal: Int[Array, ""]) -> None:
        self.spaces, self.episode_steps = task.spaces.without_goal(), task.episode_steps
        self._task, self._goal = task, goal

    def reset(self, key: PRNGKeyArray) -> tuple[State, Float[Array, " obs"]]:
        state, obs = self._task.reset_for(key, self._goal)
        return state, obs[: self.spaces.obs_size]

    def step(
        self, state: State, action: Float[Array, " action"], key: PRNGKeyArray
    ) -> tuple[State, TimeStep]:
        state, outcome = self._task.step(state, action, key)
        return state, outcome._replace(obs=outcome.obs[: self.spaces.obs_size])
