"""Scores on a task with hazards."""

import jax
import numpy as np

from mcpjax.config.schema import Config
from mcpjax.methods.life import Lives
from mcpjax.policies.adapted import AdaptedAgent
from mcpjax.policies.agent import Agent
from mcpjax.policies.instinct import GuardedAgent
from mcpjax.policies.network import Weights
from mcpjax.runs.scoring import Scorer


class CostScorer(Scorer):
    """A policy under an instinct also plays the same episodes without it."""

    def __init__(self, config: Config, agent: Agent, engine: str, episodes: int) -> None:
        super().__init__(agent, config.task, engine, episodes)
        self._limit, self._unguarded = config.safety.cost_limit, None
        if isinstance(agent, GuardedAgent):
            self._unguarded = Scorer(agent.unguarded, config.task, engine, episodes)

    def __call__(self, params: Weights, seed: int) -> dict[str, float]:
        figures = super().__call__(params, seed)
        if self._unguarded:
            alone = self._unguarded(params, seed)
            figures |= {f"unguarded_{name}": alone[name] for name in ("return_mean", "cost_mean")}
        return figures

    def rank(self, figures: dict[str, float]) -> float:
        return figures["return_mean"] - max(figures["cost_mean"] - self._limit, 0)


class EvolutionScorer(Scorer):
    """The stored policies play as any agent does. The evolved weights also live new lives."""

    def __init__(self, config: Config, agent: AdaptedAgent, engine: str, episodes: int) -> None:
        super().__init__(agent, config.task, engine, episodes)
        self._lives, self._count = Lives(config, self.task, agent), episodes
        self._live = jax.jit(jax.vmap(self._lives.live, in_axes=(None, 0)))

    def __call__(self, params: Weights, seed: int) -> dict[str, float]:
        with self._computing():
            keys = jax.random.split(jax.random.PRNGKey(np.uint32(seed)), self._count)
            lives = jax.device_get(self._live(self._lives.genome_in(params), keys))
        figures = {
            "fitness_mean": lives.fitness.mean(),
            "exploration_cost_mean": lives.exploration_cost.sum(axis=1).mean(),
            **{f"worst_{k}_mean": x.max(axis=1).mean() for k, x in lives.scores.totals.items()},
        }
        return super().__call__(params, seed) | {name: float(x) for name, x in figures.items()}

    def rank(self, figures: dict[str, float]) -> float:
        return figures["fitness_mean"]
