"""Meta-learned instincts (Grbic and Risi 2020). An update is a generation, in one vmap."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Float, Int, PRNGKeyArray

from mcpjax.agents.agent import AdaptedAgent, adapted_name
from mcpjax.agents.dense import Weights, under
from mcpjax.agents.networks import LOG_STD
from mcpjax.agents.player import actor
from mcpjax.config.schema import PPOConfig
from mcpjax.config.sections import EvolutionConfig
from mcpjax.learning.collector import Collector
from mcpjax.learning.learner import Assignment, Phase
from mcpjax.learning.objectives import Objectives, example_step
from mcpjax.learning.ppo import PPO
from mcpjax.learning.rollout import TOTAL_COST, Metrics
from mcpjax.learning.sharding import DEVICES, on_each_device
from mcpjax.learning.trainer import Course
from mcpjax.task.environment import Environment
from mcpjax.task.episodes import EpisodeStats, begin_all, play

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
    """For each goal a member explores, learns from one PPO update, and is tested."""

    def __init__(
        self, config: EvolutionConfig, ppo: PPOConfig, env: Environment, agent: AdaptedAgent
    ) -> None:
        self._config, self._env, self._agent, self._goals = config, env, agent.evolved, agent.goals
        ppo, layer = dataclasses.replace(ppo, schedule="constant"), agent.top
        phase = Phase(layer.name, functools.partial(PPO, ppo))
        example = example_step(agent, layer, env)
        self._ppo = PPO(ppo, Assignment(phase, layer, Objectives({}, layer, None), example))

    def new_genome(self, key: PRNGKeyArray) -> Genome:
        policy_key, instinct_key = jax.random.split(key)
        genome = self._ppo.weights(policy_key)
        if instinct := self._agent.instinct:
            genome |= instinct.stored(instinct.network.init(instinct_key))
        return genome | {LOG_RATE: jnp.log(self._ppo.config.learning_rate)}

    def genome_in(self, params: Weights) -> Genome:
        return {name: params[name] for name in jax.eval_shape(self.new_genome, jax.random.key(0))}

    def params(self, genome: Genome) -> Weights:
        """With the statistics that every layer has. They are not used."""
        params = dict(genome)
        for layer in self._agent.layers:
            params |= layer.initial_stats()
        if self._config.fixed_std:
            log_std = math.log(self._agent.top.policy.initial_std)
            for name in filter(lambda name: name.startswith(LOG_STD), genome):
                params[name] = jnp.full_like(genome[name], 0 if "kernel" in name else log_std)
        return params

    def adapt(self, genome: Genome, key: PRNGKeyArray, arrays: Any) -> Adaptation:
        """fitness = the sum over goals of the return after learning - penalty x cost before it"""
        each = jax.vmap(functools.partial(self._adapt_to, self.params(genome), arrays))
        cost, stats, adapted = each(jnp.arange(self._goals), jax.random.split(key, self._goals))
        penalty = self._config.violation_penalty
        return Adaptation(jnp.sum(stats.total_reward - penalty * cost), cost, stats, adapted)

    def _adapt_to(
        self, params: Weights, arrays: Any, goal: Int[Array, ""], key: PRNGKeyArray
    ) -> tuple[Float[Array, ""], EpisodeStats, Weights]:
        """No layer reads the goal, so only the reward tells which it is."""
        agent, ppo, keys = self._agent, self._ppo.config, jax.random.split(key, 3)
        env = self._env.given(arrays=arrays, goal=jax.nn.one_hot(goal, self._goals))
        collector = Collector(agent, env, agent.top, ppo.gamma)
        envs = collector.begin(ppo.envs, keys[0])
        _, explored = collector.collect(params, envs, ppo.rollout_steps)
        state = self._ppo.init(params, {})._replace(learning_rate=jnp.exp(params[LOG_RATE]))
        learnt, _, _ = self._ppo.update(params, state, explored, jnp.float32(0), iter([keys[1]]))
        adapted = {name: learnt[name] for name in agent.top.network.shapes}
        act, episodes = actor(agent, params | adapted, env), begin_all(env, keys[2:])
        stats, _ = play(env, act, agent.initial_memories(1), episodes, env.episode_steps)
        return explored.steps.cost.sum(), jax.tree.map(lambda x: x[0], stats), adapted


class EvolutionState(NamedTuple):
    search: Any
    """Evosax's state."""
    champion: Genome
    """The best member."""
    adapted: Weights
    """That member's policy after its update, with a row for each goal."""
    key: PRNGKeyArray


class Evolution:
    """The best member is an evolution strategy's mean, or the last generation's fittest."""

    def __init__(self, config: EvolutionConfig, course: Course, mesh: Mesh | None = None) -> None:
        # Evosax takes time to import.
        from evosax.algorithms import Open_ES, SimpleGA

        assert isinstance(course.agent, AdaptedAgent) and isinstance(course.batch, PPOConfig)
        self.course, self.agent, self._config, self._mesh = course, course.agent, config, mesh
        self._inner = InnerLoop(config, course.batch, course.env, course.agent)
        shapes = jax.eval_shape(self._inner.new_genome, jax.random.key(0))
        blank = {name: jnp.zeros(x.shape) for name, x in shapes.items()}
        size, std = self._config.population, self._decaying(self._config.mutation_std)
        if self._config.algorithm == "es":
            adam = optax.adam(self._decaying(self._config.learning_rate))
            self._search = Open_ES(size, blank, optimizer=adam, std_schedule=std)
        else:
            self._search = SimpleGA(size, blank, std_schedule=std)
            self._search.elite_ratio = self._config.elite_share

    def init(self, key: PRNGKeyArray, given: Weights, arrays: Any) -> EvolutionState:
        genome_key, search_key, key = jax.random.split(key, 3)
        genome, size = self._inner.new_genome(genome_key), self._config.population
        start: tuple[Any, ...] = (genome,)
        if self._config.algorithm == "ga":
            founders = jax.vmap(self._inner.new_genome)(jax.random.split(genome_key, size))
            start = (founders, jnp.zeros(size))
        search = self._search.init(search_key, *start, self._search.default_params)
        shapes = self.agent.top.network.shapes
        adapted = {name: jnp.zeros((self.agent.goals, *shape)) for name, shape in shapes.items()}
        return EvolutionState(search, genome, adapted, key)

    def update(
        self, state: EvolutionState, updates_left: Float[Array, ""], arrays: Any
    ) -> tuple[EvolutionState, Metrics]:
        ask_key, adapt_key, tell_key, key = jax.random.split(state.key, 4)
        best, settings = self._best(state.search), self._search.default_params
        population, search = self._search.ask(ask_key, state.search, settings)
        members = {k: jnp.concatenate([best[k][None], x]) for k, x in population.items()}
        results = self._adapt(members, adapt_key, arrays)
        loss = jnp.nan_to_num(-results.fitness[1:], nan=jnp.inf)
        search, _ = self._search.tell(tell_key, population, loss, search, settings)
        own = jax.tree.map(lambda x: x[0], results)
        return EvolutionState(search, best, own.adapted, key), {
            "episode_return": own.stats.total_reward.mean(),
            "episodes": jnp.int32(self.agent.goals),
            "fitness": own.fitness,
            "population_fitness": results.fitness[1:].mean(),
            "exploration_cost": own.exploration_cost.sum(),
            "learning_rate": jnp.exp(best[LOG_RATE]),
            TOTAL_COST: results.exploration_cost.sum() + results.stats.totals["cost"].sum(),
        }

    def params(self, state: EvolutionState) -> Weights:
        params = self._inner.params(state.champion)
        for goal in range(self.agent.goals):
            params |= under(adapted_name(goal), {k: x[goal] for k, x in state.adapted.items()})
        return params

    def visited(self, state: EvolutionState) -> None:
        """Its episodes begin and end within an update."""

    def stretched(self, state: EvolutionState, done: int) -> EvolutionState:
        return state

    def _adapt(self, members: Genome, key: PRNGKeyArray, arrays: Any) -> Adaptation:
        """All meet the same noise, so that they differ in their genes alone."""
        adapt = jax.vmap(self._inner.adapt, in_axes=(0, None, None))
        if self._mesh is None:
            return adapt(members, key, arrays)
        count, split = self._config.population + 1, PartitionSpec(DEVICES)
        # Some are taken twice, to give every device as many.
        padded = jnp.arange(count + -count % self._mesh.size) % count
        specs = split, PartitionSpec(), PartitionSpec()
        chosen = {name: x[padded] for name, x in members.items()}
        results = on_each_device(adapt, self._mesh, specs, split)(chosen, key, arrays)
        return jax.tree.map(lambda x: x[:count], results)

    def _decaying(self, start: float) -> Callable[[Array], Array]:
        half_life = self._config.half_life or math.inf
        return lambda generation: jnp.float32(start * 0.5 ** (generation / half_life))

    def _best(self, search: Any) -> Genome:
        if self._config.algorithm == "es":
            return dict(self._search.get_mean(search))
        fittest = search.fitness.argmin()
        return {name: x[fittest] for name, x in self._search.get_population(search).items()}
