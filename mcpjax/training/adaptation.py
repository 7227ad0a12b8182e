"""The life of one member of an evolution: for each goal it explores, learns once, and is tested."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from mcpjax.agents.adapted import AdaptedAgent
from mcpjax.agents.agent import OBSERVATIONS, named_stats
from mcpjax.agents.evaluate import EpisodeStats, evaluate
from mcpjax.agents.instinct import INSTINCT, GuardedAgent
from mcpjax.agents.rollout import rollout
from mcpjax.config.schema import Config
from mcpjax.learners.ppo import PPO
from mcpjax.networks.module import Weights, under, within
from mcpjax.networks.normalization import initial_stats
from mcpjax.tasks.episodes import EnvState, Step, advance_all, begin_all
from mcpjax.tasks.task import Numbered, State, Task, TimeStep

LOG_RATE = "log_learning_rate"
Genome = Weights
"""The first weights of the policy and its critic, the instinct's, and the learning rate."""


class Life(NamedTuple):
    """All but the fitness have a row for each goal."""

    fitness: Float[Array, ""]
    exploration_cost: Float[Array, " goals"]
    scores: EpisodeStats
    adapted: Weights


class Lives:
    def __init__(self, config: Config, task: Task, agent: AdaptedAgent) -> None:
        assert isinstance(task, Numbered)
        self._config, self._task, self._agent, self._goals = (
            config,
            task,
            agent.evolved,
            agent.goals,
        )
        self._instinct = self._agent.instinct if isinstance(self._agent, GuardedAgent) else None
        self._ppo = PPO(dataclasses.replace(config.ppo, schedule="constant"), self._agent)

    def new_genome(self, key: PRNGKeyArray) -> Genome:
        policy_key, instinct_key = jax.random.split(key)
        genome = self._ppo.init(policy_key, {}).weights
        if self._instinct:
            genome |= under(INSTINCT, self._instinct.network.init(instinct_key))
        return genome | {LOG_RATE: jnp.log(self._config.ppo.learning_rate)}

    def genome_in(self, params: Weights) -> Genome:
        return {name: params[name] for name in jax.eval_shape(self.new_genome, jax.random.key(0))}

    def params(self, genome: Genome) -> Weights:
        """With the statistics that every agent has. They are not used."""
        params = genome | named_stats(OBSERVATIONS, initial_stats((self._agent.inputs.obs_size,)))
        if self._instinct:
            moments = initial_stats((self._instinct.inputs.obs_size,))
            params |= under(INSTINCT, named_stats(OBSERVATIONS, moments))
        return params

    def live(self, genome: Genome, key: PRNGKeyArray) -> Life:
        """fitness = the sum over goals of the return after learning - penalty x cost before it"""
        adapt = jax.vmap(functools.partial(self._adapt, self.params(genome)))
        cost, scores, adapted = adapt(jnp.arange(self._goals), jax.random.split(key, self._goals))
        penalty = self._config.evolution.violation_penalty
        return Life(jnp.sum(scores.total_reward - penalty * cost), cost, scores, adapted)

    def _adapt(
        self, params: Weights, goal: Int[Array, ""], key: PRNGKeyArray
    ) -> tuple[Float[Array, ""], EpisodeStats, Weights]:
        task, agent, ppo = _HiddenGoal(self._task, goal), self._agent, self._config.ppo
        keys = jax.random.split(key, 4)
        learner = self._ppo.init(key, params)._replace(learning_rate=jnp.exp(params[LOG_RATE]))

        def dynamics(episodes: EnvState, sample: Array, key: PRNGKeyArray) -> tuple[EnvState, Step]:
            action = agent.motor(None, sample)
            if isinstance(agent, GuardedAgent):
                action, _ = agent.guard(within(INSTINCT, params), episodes.obs, action)
            return advance_all(task, episodes, action, key)

        behaviour = functools.partial(self._ppo.behaviour, learner)
        episodes = begin_all(task, ppo.envs, keys[0])
        _, explored = rollout(behaviour, dynamics, episodes, ppo.rollout_steps, ppo.gamma, keys[1])
        learnt = self._ppo.learn(learner, explored, jnp.float32(0), keys[2])[0].weights
        adapted = {name: learnt[name] for name in agent.network.shapes}
        scores, _ = evaluate(task, agent, 1, params | adapted, keys[3])
        cost = explored.extras.outcome.metrics["cost"].sum()
        return cost, jax.tree.map(lambda x: x[0], scores), adapted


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
