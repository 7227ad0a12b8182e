"""What a skill objective is."""

from typing import NamedTuple, Protocol

from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.networks.module import Weights


class SkillTransitions(NamedTuple):
    """Steps as an objective sees them. Features are standardised, and no step spans a reset."""

    before: Float[Array, "rows features"]
    after: Float[Array, "rows features"]
    skill: Float[Array, "rows skills"]
    """One-hot."""
    action_change: Float[Array, "rows action"]


class Objective(Protocol):
    def init(self, key: PRNGKeyArray) -> Weights:
        """The weights that it learns, if any."""
        ...

    def rewards(
        self, weights: Weights, moves: SkillTransitions
    ) -> tuple[Float[Array, " rows"], dict[str, Array]]:
        """The reward of each step, and figures to log."""
        ...

    def loss(self, weights: Weights, moves: SkillTransitions) -> Float[Array, ""]: ...
