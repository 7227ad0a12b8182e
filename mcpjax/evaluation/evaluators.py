"""Deterministic scores, for `mcpjax eval` and for choosing a run's best policy."""

import contextlib
import functools
import math
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from mcpjax.agents.agent import AdaptedAgent, Agent
from mcpjax.agents.evaluate import EpisodeStats, evaluate
from mcpjax.config.schema import Config
from mcpjax.config.tasks import TaskConfig
from mcpjax.errors import warn
from mcpjax.evaluation.coverage import coverage, knn_entropy
from mcpjax.evaluation.fit import check_fit
from mcpjax.networks.module import Weights
from mcpjax.objectives.skills.discovery import standardize
from mcpjax.objectives.skills.mutual_information import MutualInformation
from mcpjax.physics.choice import compiler_options, device_for
from mcpjax.tasks.custom.scoring import Scoring
from mcpjax.tasks.faults import accusation
from mcpjax.tasks.pools import Pool
from mcpjax.tasks.registry import make_task
from mcpjax.tasks.task import Located, State
from mcpjax.tasks.with_skills import Features
from mcpjax.training.adaptation import InnerLoop

UNSEEN = 2**32
"""A seed that no run can have, so its episodes chose no policy."""


class Evaluator:
    """The same seed gives the same starts and goals."""

    def __init__(
        self,
        agent: Agent,
        config: TaskConfig,
        engine: str,
        episodes: int,
        skills: NDArray[np.int32] | None = None,
        pool: Pool = Pool.TEST,
    ) -> None:
        """An agent that has skills needs one for each episode."""
        self._device, self._blamed = device_for(engine), set[str]()
        with self._computing():
            self.task, options = make_task(config, engine, pool), compiler_options(engine)
        check_fit(agent.spaces, self.task.spaces)
        self._scoring: Scoring | None = getattr(self.task, "scoring", None)
        play = functools.partial(evaluate, self.task, agent, episodes)
        # JAX keeps a program while its function lives, so the function must not hold its owner.
        owner: Any = weakref.proxy(self)
        probe = functools.partial(type(self).probe, owner)
        play = functools.partial(play, skill=skills, probe=probe)
        self._evaluate = jax.jit(play, compiler_options=options)

    def __call__(self, params: Weights, seed: int) -> dict[str, float]:
        return self.summary(self.play(params, seed)[0])

    def summary(self, scores: EpisodeStats) -> dict[str, float]:
        logged = self._scoring.metrics if self._scoring else ()
        summed = {name: x for name, x in scores.totals.items() if name not in logged}
        means = {f"{x}_mean": float((scores.totals[x] / scores.length).mean()) for x in logged}
        ends = {"terminated_rate": float(scores.terminated.mean())} if logged else {}
        returns = with_blow_ups_charged(scores, self.task.episode_steps)
        return summary(scores._replace(total_reward=returns, totals=summed)) | means | ends

    def rank(self, metrics: dict[str, float]) -> float:
        """What makes one policy of a run better than another."""
        return self._scoring.rank(metrics) if self._scoring else metrics["return_mean"]

    def play(self, params: Weights, seed: int) -> tuple[EpisodeStats, Any]:
        """The scores of each episode, and what `probe` kept of each step."""
        with self._computing():
            stats, readings = jax.device_get(self._evaluate(params, _key(seed)))
        counts = {method: int(x.sum()) for method, x in (stats.faults or {}).items() if x.any()}
        if counts.keys() - self._blamed:
            self._blamed |= counts.keys()
            warn(
                f"{accusation(counts)}, which ended {sum(counts.values())} of the "
                f"{len(stats.length)} episodes that were scored. `mcpjax check` tells more."
            )
        return stats, readings

    def probe(self, state: State, obs: Any) -> Any:
        return None

    @contextlib.contextmanager
    def _computing(self) -> Iterator[None]:
        with jax.default_device(self._device), jax.default_matmul_precision("highest"):
            yield


def with_blow_ups_charged(scores: EpisodeStats, episode_steps: int) -> Any:
    """Return each episode's return, such that blowing up escapes no negative rewards.

    If the mean reward of a step is negative, an episode pays it for each step that it missed.
    """
    played = scores.length - scores.diverged
    usual = min(float(scores.total_reward.sum()) / max(int(played.sum()), 1), 0.0)
    return scores.total_reward + np.float32(usual * (episode_steps - played) * scores.diverged)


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
        "overflowed": int(scores.overflowed.sum()),
        **totals,
    }


class WithCost:
    """A policy under an instinct also plays the same episodes without it."""

    def __init__(self, whole: Evaluator, unguarded: Evaluator | None, limit: float) -> None:
        self._whole, self._unguarded, self._limit = whole, unguarded, limit
        self.task = whole.task

    def __call__(self, params: Weights, seed: int) -> dict[str, float]:
        metrics = self._whole(params, seed)
        if self._unguarded:
            alone = self._unguarded(params, seed)
            metrics |= {f"unguarded_{name}": alone[name] for name in ("return_mean", "cost_mean")}
        return metrics

    def rank(self, metrics: dict[str, float]) -> float:
        return self._whole.rank(metrics) - max(metrics["cost_mean"] - self._limit, 0)


class EvolutionEvaluator(Evaluator):
    """The stored policies play as any agent does. The evolved weights also adapt anew."""

    def __init__(self, config: Config, agent: AdaptedAgent, engine: str, episodes: int) -> None:
        super().__init__(agent, config.task, engine, episodes)
        self._inner, self._count = InnerLoop(config, self.task, agent), episodes
        self._adapt = jax.jit(jax.vmap(self._inner.adapt, in_axes=(None, 0)))

    def __call__(self, params: Weights, seed: int) -> dict[str, float]:
        with self._computing():
            keys = jax.random.split(_key(seed), self._count)
            results = jax.device_get(self._adapt(self._inner.genome_in(params), keys))
        metrics = {
            "fitness_mean": results.fitness.mean(),
            "exploration_cost_mean": results.exploration_cost.sum(axis=1).mean(),
            **{f"worst_{k}_mean": x.max(axis=1).mean() for k, x in results.stats.totals.items()},
        }
        return super().__call__(params, seed) | {name: float(x) for name, x in metrics.items()}

    def rank(self, metrics: dict[str, float]) -> float:
        return metrics["fitness_mean"]


class Visits(NamedTuple):
    """A row for each step of every episode."""

    skill: NDArray[np.int32]
    points: NDArray[np.float32]
    """On the task's plane. For a task without one, the features."""
    named: NDArray[np.int32] | None
    """The skill that the discriminator takes the state for, if there is one."""


class SkillEvaluator(Evaluator):
    def __init__(
        self,
        config: Config,
        agent: Agent,
        engine: str,
        skills: NDArray[np.int32],
        pool: Pool = Pool.TEST,
    ) -> None:
        super().__init__(agent, config.task, engine, len(skills), skills, pool)
        self._skills, self._features = skills, Features(self.task, config.discovery.features)
        self.plane = self.task.plane if isinstance(self.task, Located) else None
        self._name = None
        if config.discovery.objective == "mi":
            discriminator = MutualInformation(config.discovery, self._features.size).discriminator

            def name(params: Weights, features: Any) -> Any:
                return discriminator(params)(standardize(params, features)).argmax(axis=1)

            self._name = jax.jit(jax.vmap(name, in_axes=(None, 0)))

    def __call__(self, params: Weights, seed: int) -> dict[str, float]:
        scores, visits = self.visit(params, seed)
        metrics = self.summary(scores)
        if self.plane:
            metrics |= coverage(self.plane, visits.points)
        else:
            metrics["state_entropy"] = knn_entropy(visits.points)
        if visits.named is not None:
            metrics["skill_accuracy"] = float(np.mean(visits.named == visits.skill))
        return metrics

    def rank(self, metrics: dict[str, float]) -> float:
        """Skills that cover much but all do the same are of little use."""
        spread = metrics["coverage_cells"] if self.plane else math.exp(metrics["state_entropy"])
        return spread * metrics.get("skill_accuracy", 1)

    def visit(self, params: Weights, seed: int) -> tuple[EpisodeStats, Visits]:
        scores, (features, points) = self.play(params, seed)
        played = np.arange(len(points))[:, None] < scores.length[None]
        with self._computing():
            named = np.asarray(self._name(params, features))[played] if self._name else None
        skill = np.broadcast_to(self._skills, played.shape)
        return scores, Visits(skill[played], points[played], named)

    def probe(self, state: State, obs: Any) -> Any:
        features = self._features.read(state, obs)
        return features, self.task.locate(state) if isinstance(self.task, Located) else features


def make_evaluator(
    config: Config,
    agent: Agent,
    engine: str,
    episodes: int,
    skill: Any = None,
    pool: Pool = Pool.TEST,
) -> Evaluator | WithCost:
    """On `config.task` as it is. The episodes take the skills in turn, unless one is given."""
    if skill is None and agent.skills:
        skill = np.arange(episodes) % agent.skills
    skills, safety = agent.skill_rows(skill, episodes), config.safety
    if isinstance(agent, AdaptedAgent):
        return EvolutionEvaluator(config, agent, engine, episodes)
    if skills is None:
        whole = Evaluator(agent, config.task, engine, episodes, pool=pool)
    else:
        whole = SkillEvaluator(config, agent, engine, skills, pool)
    if not config.limits_cost:
        return whole
    bare = None
    if agent.instinct:
        bare = Evaluator(agent.without_instinct(), config.task, engine, episodes, skills, pool)
    return WithCost(whole, bare, safety.cost_limit)


def _key(seed: int) -> NDArray[np.uint32]:
    """As `jax.random.PRNGKey` would give it in 64 bits."""
    return np.array(divmod(seed, 2**32), np.uint32)
