"""A reward for being where training has seldom been (Strehl and Littman 2008)."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from mcpjax.agents.rollout import Batch, Metrics, Rollout
from mcpjax.errors import UsageError
from mcpjax.networks.module import Weights
from mcpjax.objectives.objective import Objective
from mcpjax.tasks.task import Located, State, Task
from mcpjax.tasks.traits import unwrapped

VISITS = "visits"
SIDE = 64
"""Cells that are this many apart along an axis share a count."""


class Visits(Objective, name="visits"):
    """reward = r + visit_bonus / sqrt(n), where n decisions were made in the same cell"""

    def start(self, params: Weights) -> Weights:
        return {VISITS: jnp.zeros(SIDE * SIDE)}

    def observe(self, params: Weights, rollout: Rollout) -> tuple[Weights, Metrics]:
        new = jnp.zeros(SIDE * SIDE).at[rollout.batch.cell].add(1)
        counts = params[VISITS] + jax.lax.psum(new, self.axis_name or ())
        return {VISITS: counts}, {"visited_cells": jnp.sum(counts > 0, dtype=jnp.float32)}

    def label(self, params: Weights, rows: Batch) -> tuple[Float[Array, " rows"], Metrics]:
        bonus = self.config.visit_bonus / jnp.sqrt(jnp.maximum(params[VISITS][rows.cell], 1))
        return rows.reward + bonus, {"visit_bonus": bonus.mean()}


def cell_finder(task: Task) -> Callable[[State], Int[Array, ""]]:
    """It takes the task's state, or that of a task that wraps it."""
    if not isinstance(task, Located):
        raise UsageError(
            "visit_bonus counts visits to the cells of a plane, and this task has none. "
            "A task of your own needs a method called position."
        )

    def cell(state: State) -> Int[Array, ""]:
        place = task.locate(unwrapped(state))
        scaled = (place - jnp.array(task.plane.origin)) / jnp.array(task.plane.cell)
        column, row = jnp.floor(scaled).astype(jnp.int32) % SIDE
        return row * SIDE + column

    return cell
