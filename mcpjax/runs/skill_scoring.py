"""Scores of skills: how widely they spread, and whether their critic can tell them apart."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from mcpjax.config.schema import Config
from mcpjax.policies.agent import Agent
from mcpjax.policies.network import Weights
from mcpjax.ppo.evaluation import Scores
from mcpjax.runs.scoring import Scorer, summary
from mcpjax.skills.coverage import coverage, knn_entropy
from mcpjax.skills.rewarder import Rewarder
from mcpjax.tasks.task import Located, State


class Visits(NamedTuple):
    """A row for each step of every episode."""

    skill: NDArray[np.int32]
    points: NDArray[np.float32]
    """On the task's plane. For a task without one, the features."""
    named: NDArray[np.int32] | None
    """The skill that the critic takes the state for, if the objective has a critic."""


class SkillScorer(Scorer):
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

    def visit(self, params: Weights, seed: int) -> tuple[Scores, Visits]:
        scores, (features, points) = self.play(params, seed)
        played = np.arange(len(points))[:, None] < scores.length[None]
        with self._computing():
            named = np.asarray(self._name(params, features))[played] if self._has_critic else None
        skill = np.broadcast_to(self._skills, played.shape)
        return scores, Visits(skill[played], points[played], named)

    def probe(self, state: State, obs: Any) -> Any:
        features = self._rewarder.task.features.read(state, obs)
        return features, self.task.locate(state) if isinstance(self.task, Located) else features
