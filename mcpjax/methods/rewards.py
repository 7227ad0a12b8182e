"""Additions to the reward: the user's own objective, and a bonus for new places."""

from collections.abc import Iterable

import jax
import jax.numpy as jnp
from jaxtyping import Array

from mcpjax.agents.dense import Weights
from mcpjax.config.schema import Config
from mcpjax.config.settings import Settings
from mcpjax.errors import UsageError
from mcpjax.extensions import OBJECTIVES, Objective, Steps, require_imported
from mcpjax.learning.collector import CELLS
from mcpjax.learning.rollout import Metrics
from mcpjax.learning.trainer import Course
from mcpjax.methods.scheme import Method, Requirement, Uses

VISITS = "visits"


class OwnObjective(Method):
    @classmethod
    def is_used(cls, config: Config) -> bool:
        return bool(config.objective)

    def requires(self, explicit: Settings) -> Iterable[Requirement]:
        require_imported("objective", self.config.objective, OBJECTIVES)
        return ()

    def uses(self) -> Uses:
        return {"objective": (self.scheme.trains_policy, "a policy that trains")}

    def plan(self, course: Course) -> None:
        require_imported("objective", self.config.objective, OBJECTIVES)
        kind = OBJECTIVES[self.config.objective]
        self.scheme.add_objective(course, "custom", kind(), "takeover")
        course.classes += kind.__mro__


class VisitBonus(Method):
    logs = ("visit_bonus", "visited_cells")

    @classmethod
    def is_used(cls, config: Config) -> bool:
        return bool(config.visit_bonus)

    def uses(self) -> Uses:
        return {"visit_bonus": (self.scheme.trains_policy, "a policy that trains")}

    def plan(self, course: Course) -> None:
        if not course.env.plane:
            raise UsageError(
                "visit_bonus counts visits to the cells of a plane, but this task has no position. "
                "A task of your own needs a method called position."
            )
        self.scheme.add_objective(course, "visits", CountBonus(self.config.visit_bonus), "cell")


class CountBonus(Objective):
    """reward = r + bonus / sqrt(n), after n decisions in the same cell (Strehl and Littman 2008)"""

    prefix = ""

    def __init__(self, bonus: float) -> None:
        self._bonus = bonus

    def initial_statistics(self) -> Weights:
        return {VISITS: jnp.zeros(CELLS * CELLS)}

    def update_statistics(self, weights: Weights, steps: Steps) -> Weights:
        new = jnp.zeros(CELLS * CELLS).at[steps.cell].add(1)
        return {VISITS: weights[VISITS] + jax.lax.psum(new, self.axis_name)}

    def rewards(self, weights: Weights, steps: Steps) -> tuple[Array, Metrics]:
        bonus = self._bonus / jnp.sqrt(jnp.maximum(weights[VISITS][steps.cell], 1))
        visited = jnp.sum(weights[VISITS] > 0, dtype=jnp.float32)
        return steps.reward + bonus, {"visit_bonus": bonus.mean(), "visited_cells": visited}
