"""What the host loop knows of a method."""

from typing import Any, Protocol

from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.agents.agent import Agent
from mcpjax.agents.rollout import Metrics
from mcpjax.networks.module import Weights

TrainingState = Any
"""One pytree of arrays. A checkpoint of it is all that an exact resume needs."""


class Method(Protocol):
    steps_per_update: int
    """In simulator control steps."""

    @property
    def agent(self) -> Agent: ...

    def init(self, key: PRNGKeyArray, given: Weights) -> TrainingState:
        """`given` has the arrays that come from other runs."""
        ...

    def update(
        self, state: TrainingState, updates_left: Float[Array, ""]
    ) -> tuple[TrainingState, Metrics]:
        """Pure. The count of steps stays on the host, where it cannot overflow."""
        ...

    def params(self, state: TrainingState) -> Weights:
        """The arrays that `agent` acts with."""
        ...
