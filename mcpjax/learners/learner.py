"""What a learner is."""

from collections.abc import Iterator
from typing import Any, Protocol

from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.agents.rollout import Metrics, Rollout
from mcpjax.config.phases import Phase
from mcpjax.networks.module import Weights
from mcpjax.objectives.objective import Objectives, Optimisers, Setting

LearnerState = Any
"""All that it carries besides `params`, such as an optimiser. Checkpoints store its fields."""


class Learner(Protocol):
    """It trains one layer on the rewards of its objectives, and has those learn beside it.

    `params` are all of a run's arrays, as a stored policy has them.
    """

    def __init__(self, phase: Phase, setting: Setting, objectives: Objectives) -> None: ...

    def arrays(self, key: PRNGKeyArray) -> Weights:
        """The first values of the layer's arrays, and of its own, such as a critic's."""
        ...

    def init(self, params: Weights, objectives: Optimisers) -> LearnerState: ...

    def warm_up(
        self, params: Weights, state: LearnerState, rollout: Rollout, last: Array
    ) -> tuple[Weights, LearnerState]:
        """Take in a rollout of random actions, and learn nothing from it."""
        ...

    def update(
        self,
        params: Weights,
        state: LearnerState,
        rollout: Rollout,
        updates_left: Float[Array, ""],
        keys: Iterator[PRNGKeyArray],
    ) -> tuple[Weights, LearnerState, Metrics]: ...
