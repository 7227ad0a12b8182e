"""What a task is."""

from typing import Any, NamedTuple, Protocol

from jaxtyping import Array, Bool, Float, PRNGKeyArray

from mcpjax.spaces import Spaces

State = Any
"""A pytree that holds one environment. Only its task looks inside."""


class Outcome(NamedTuple):
    """What one step gave."""

    obs: Float[Array, " obs"]
    reward: Float[Array, ""]
    terminated: Bool[Array, ""]
    """The episode ended by the task's own rules. The time limit is not the task's concern."""
    metrics: dict[str, Float[Array, ""]]
    """Named figures, such as the reward's terms. Their means per step are logged."""
    diverged: Bool[Array, ""] | bool = False
    """The simulation blew up."""
    overflowed: Bool[Array, ""] | bool = False
    """The engine dropped contacts."""


class Task(Protocol):
    """Under `vmap` a reset is computed at every step, so it must be cheap: no physics."""

    spaces: Spaces
    episode_steps: int

    def reset(self, key: PRNGKeyArray) -> tuple[State, Float[Array, " obs"]]:
        """A new episode's first state and observation."""
        ...

    def step(
        self, state: State, action: Float[Array, " action"], key: PRNGKeyArray
    ) -> tuple[State, Outcome]:
        """One control step. `action` is within its bounds."""
        ...
