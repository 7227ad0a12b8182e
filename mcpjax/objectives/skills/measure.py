"""What a measure of skills is."""

from typing import NamedTuple, Protocol

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.networks.module import Weights


class SkillTransitions(NamedTuple):
    """Steps as a measure sees them. Features are standardised, and no step spans a reset."""

    before: Float[Array, "rows features"]
    after: Float[Array, "rows features"]
    skill: Float[Array, "rows skills"]
    """One-hot, or for continuous skills a unit vector."""
    action_change: Float[Array, "rows action"]


class Measure(Protocol):
    def init(self, key: PRNGKeyArray) -> Weights:
        """The weights that it learns, if any."""
        ...

    def rewards(
        self, weights: Weights, steps: SkillTransitions
    ) -> tuple[Float[Array, " rows"], dict[str, Array]]:
        """The reward of each step, and metrics to log."""
        ...

    def loss(self, weights: Weights, steps: SkillTransitions) -> Float[Array, ""]: ...


class Unmeasured:
    """For skills that a teacher defines. They need no reward."""

    def init(self, key: PRNGKeyArray) -> Weights:
        return {}

    def rewards(
        self, weights: Weights, steps: SkillTransitions
    ) -> tuple[Float[Array, " rows"], dict[str, Array]]:
        return jnp.zeros(len(steps.skill)), {}

    def loss(self, weights: Weights, steps: SkillTransitions) -> Float[Array, ""]:
        return jnp.float32(0)
