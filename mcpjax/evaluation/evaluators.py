"""Deterministic scores, for `mcpjax eval` and for choosing a run's best policy."""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from mcpjax.agents.adapted import AdaptedAgent
from mcpjax.agents.agent import Agent
from mcpjax.agents.evaluate import EpisodeStats, evaluate
from mcpjax.agents.instinct import GuardedAgent
from mcpjax.config.schema import Config
from mcpjax.config.tasks import TaskConfig
from mcpjax.errors import UsageError
from mcpjax.evaluation.coverage import coverage, knn_entropy
from mcpjax.networks.module import Weights
from mcpjax.objectives.skills.discovery import Rewarder
from mcpjax.physics.choice import compiler_options, device_for
from mcpjax.policy import skill_rows
from mcpjax.spaces import Spaces
from mcpjax.tasks.registry import make_task
from mcpjax.tasks.task import Located, State
from mcpjax.training.adaptation import Lives


class Evaluator:
    """The same seed gives the same starts and goals."""

    def __init__(
        self,
        agent: Agent,
        config: TaskConfig,
        engine: str,
        episodes: int,
        skills: NDArray[np.int32] | None = None,
    ) -> None:
        """An agent that has skills needs one for each episode."""
        self._device = device_for(engine)
        with self._computing():
            self.task, options = make_task(config, engine), compiler_options(engine)
        check_fit(agent.spaces, self.task.spaces)
        play = functools.partial(evaluate, self.task, agent, episodes)
        play = functools.partial(play, skill=skills, probe=self.probe)
        self._evaluate = jax.jit(play, compiler_options=options)

    def __call__(self, params: Weights, seed: int) -> dict[str, float]:
        return summary(self.play(params, seed)[0])

    def rank(self, figures: dict[str, float]) -> float:
        """What makes one policy of a run better than another."""
        return figures["return_mean"]

    def play(self, params: Weights, seed: int) -> tuple[EpisodeStats, Any]:
        """The scores of each episode, and what `probe` kept of each step."""
        with self._computing():
            return jax.device_get(self._evaluate(params, jax.random.PRNGKey(np.uint32(seed))))

    def probe(self, state: State, obs: Any) -> Any:
        return None

    @contextlib.contextmanager
    def _computing(self) -> Iterator[None]:
        with jax.default_device(self._device), jax.default_matmul_precision("highest"):
            yield


def summary(scores: EpisodeStats) -> dict[str, float]:
    totals = {
        "success_rate" if name == "success" else f"{name}_mean": float(total.mean())
        for name, total in scores.totals.items()
    }
    return {
        "return_mean": float(scores.total_reward.mean()),
        "return_std": float(scores.total_reward.std()),
        "length_mean": float(scores.length.mean()),
        "episodes": len(scores.length),
        "diverged": int(scores.diverged.sum()),
        **totals,
    }


def check_fit(policy: Spaces, task: Spaces) -> None:
    if policy.action_size != task.action_size:
        raise UsageError(
            f"The policy gives actions of size {policy.action_size}, "
            f"and the task takes {task.action_size}."
        )
    if policy.obs_size != task.obs_size:
        raise UsageError(
            f"The policy takes observations of size {policy.describe()}, "
            f"and the task gives {task.describe()}."
        )


class CostEvaluator(Evaluator):
    """A policy under an instinct also plays the same episodes without it."""

    def __init__(self, config: Config, agent: Agent, engine: str, episodes: int) -> None:
        super().__init__(agent, config.task, engine, episodes)
        self._limit, self._unguarded = config.safety.cost_limit, None
        if isinstance(agent, GuardedAgent):
            self._unguarded = Evaluator(agent.unguarded, config.task, engine, episodes)

    def __call__(self, params: Weights, seed: int) -> dict[str, float]:
        figures = super().__call__(params, seed)
        if self._unguarded:
            alone = self._unguarded(params, seed)
            figures |= {f"unguarded_{name}": alone[name] for name in ("return_mean", "cost_mean")}
        return figures

    def rank(self, figures: dict[str, float]) -> float:
        return figures["return_mean"] - max(figures["cost_mean"] - self._limit, 0)


class EvolutionEvaluator(Evaluator):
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


class Visits(NamedTuple):
    """A row for each step of every episode."""

    skill: NDArray[np.int32]
    points: NDArray[np.float32]
    """On the task's plane. For a task without one, the features."""
    named: NDArray[np.int32] | None
    """The skill that the critic takes the state for, if the objective has a critic."""


class SkillEvaluator(Evaluator):
    def __init__(
        self, config: Config, agent: Agent, engine: str, skills: NDArray[np.int32]
    ) -> None:
        super().__init__(agent, config.task, engine, len(skills), skills)
        self._skills, self._rewarder = skills, Rewarder(config, self.task)
        self.plane = self.task.plane if isinstance(self.task, Located) else None
        self._has_critic = config.discovery.objective == "mi"
        self._name = jax.jit(jax.vmap(self._rewarder.named_skills, in_axes=(None, 0)))

    def __call__(self, params: Weights, seed: int) -> dict[str, float]:
        scores, visits = self.visit(params, seed)
        figures = summary(scores)
        if self.plane:
            figures |= coverage(self.plane, visits.points)
        else:
            figures["state_entropy"] = knn_entropy(visits.points)
        if visits.named is not None:
            figures["skill_accuracy"] = float(np.mean(visits.named == visits.skill))
        return figures

    def rank(self, figures: dict[str, float]) -> float:
        """Skills that cover much but all do the same are of little use."""
        spread = figures["coverage_cells"] if self.plane else math.exp(figures["state_entropy"])
        return spread * figures.get("skill_accuracy", 1)

    def visit(self, params: Weights, seed: int) -> tuple[EpisodeStats, Visits]:
        scores, (features, points) = self.play(params, seed)
        played = np.arange(len(points))[:, None] < scores.length[None]
        with self._computing():
            named = np.asarray(self._name(params, features))[played] if self._has_critic else None
        skill = np.broadcast_to(self._skills, played.shape)
        return scores, Visits(skill[played], points[played], named)

    def probe(self, state: State, obs: Any) -> Any:
        features = self._rewarder.task.features.read(state, obs)
        return features, self.task.locate(state) if isinstance(self.task, Located) else features


def make_evaluator(
    config: Config, agent: Agent, engine: str, episodes: int, skill: Any = None
) -> Evaluator:
    """On `config.task` as it is. The episodes take the skills in turn, unless one is given."""
    if skill is None and agent.skills:
        skill = np.arange(episodes) % agent.skills
    if (skills := skill_rows(agent, skill, episodes)) is not None:
        return SkillEvaluator(config, agent, engine, skills)
    if isinstance(agent, AdaptedAgent):
        return EvolutionEvaluator(config, agent, engine, episodes)
    if config.task.has_cost:
        return CostEvaluator(config, agent, engine, episodes)
    return Evaluator(agent, config.task, engine, episodes)
