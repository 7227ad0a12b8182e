"""Meta-learned instincts (Grbic and Risi 2020). An update is a generation, in one vmap."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from evosax.algorithms import Open_ES, SimpleGA
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.agents.agent import AdaptedAgent, adapted_name
from mcpjax.agents.rollout import TOTAL_COST, Metrics
from mcpjax.config.schema import Config
from mcpjax.networks.module import Weights, under
from mcpjax.tasks.task import Task
from mcpjax.training.adaptation import LOG_RATE, Adaptation, Genome, InnerLoop
from mcpjax.training.sharding import DEVICES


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

    def __init__(
        self, config: Config, task: Task, agent: AdaptedAgent, mesh: Mesh | None = None
    ) -> None:
        self.agent, self.steps_per_update, self._mesh = agent, config.steps_per_update, mesh
        self._inner, self._config = InnerLoop(config, task, agent), config.evolution
        shapes = jax.eval_shape(self._inner.new_genome, jax.random.key(0))
        blank = {name: jnp.zeros(x.shape) for name, x in shapes.items()}
        size, std = self._config.population, self._decaying(self._config.mutation_std)
        if self._config.algorithm == "es":
            adam = optax.adam(self._decaying(self._config.learning_rate))
            self._search = Open_ES(size, blank, optimizer=adam, std_schedule=std)
        else:
            self._search = SimpleGA(size, blank, std_schedule=std)
            self._search.elite_ratio = self._config.elite_share

    def init(self, key: PRNGKeyArray, given: Weights) -> EvolutionState:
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
        self, state: EvolutionState, updates_left: Float[Array, ""]
    ) -> tuple[EvolutionState, Metrics]:
        ask_key, adapt_key, tell_key, key = jax.random.split(state.key, 4)
        best, settings = self._best(state.search), self._search.default_params
        population, search = self._search.ask(ask_key, state.search, settings)
        members = {k: jnp.concatenate([best[k][None], x]) for k, x in population.items()}
        results = self._adapt(members, adapt_key)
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

    def _adapt(self, members: Genome, key: PRNGKeyArray) -> Adaptation:
        """All meet the same noise, so that they differ in their genes alone."""
        adapt = jax.vmap(self._inner.adapt, in_axes=(0, None))
        if self._mesh is None:
            return adapt(members, key)
        count, split = self._config.population + 1, PartitionSpec(DEVICES)
        # Some are taken twice, to give every device as many.
        padded = jnp.arange(count + -count % self._mesh.size) % count
        results = jax.shard_map(
            adapt,
            mesh=self._mesh,
            in_specs=(split, PartitionSpec()),
            out_specs=split,
            check_vma=False,
        )({name: x[padded] for name, x in members.items()}, key)
        return jax.tree.map(lambda x: x[:count], results)

    def _decaying(self, start: float) -> Callable[[Array], Array]:
        half_life = self._config.half_life or math.inf
        return lambda generation: jnp.float32(start * 0.5 ** (generation / half_life))

    def _best(self, search: Any) -> Genome:
        if self._config.algorithm == "es":
            return dict(self._search.get_mean(search))
        fittest = search.fitness.argmin()
        return {name: x[fittest] for name, x in self._search.get_population(search).items()}
