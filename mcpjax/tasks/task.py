"""What a task is."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, runtime_checkable

import mujoco
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from mcpjax.physics.engine import Engine, Inputs, Physics
from mcpjax.spaces import Spaces

State = Any
"""A pytree that holds one environment. Only its task looks inside."""


class TimeStep(NamedTuple):
    """What one step gave."""

    obs: Float[Array, " obs"]
    reward: Float[Array, ""]
    terminated: Bool[Array, ""]
    """The episode ended by the task's own rules. The time limit is not the task's concern."""
    metrics: dict[str, Float[Array, ""]]
    """Named metrics, whose means per step are logged.

    Those that are not terms of the reward, `reward_*`, are also scored, by their sum per episode,
    or by their mean if a user logs them. The one named `cost` is what the safety methods keep low.
    """
    diverged: Bool[Array, ""] | bool = False
    """The simulation blew up, or a number from this step cannot be used."""
    overflowed: Bool[Array, ""] | bool = False
    """The engine dropped contacts."""
    unconverged: Bool[Array, ""] | bool = False
    """A constraint solve did not converge."""
    faults: dict[str, Bool[Array, ""]] | None = None
    """For each of a user's methods: whether it, and not the physics, is why this `diverged`."""


class Task(Protocol):
    """Under `vmap` a reset is computed at every step, so it should be cheap.

    A task whose reset is not sets `resets_with_physics`. `traits` has what else it may have.
    A class that draws its starts ahead sets `has_pool`, and is built with a `Pool`.
    """

    spaces: Spaces
    episode_steps: int

    def reset(self, key: PRNGKeyArray) -> tuple[State, Float[Array, " obs"]]:
        """A new episode's first state and observation."""
        ...

    def step(
        self, state: State, action: Float[Array, " action"], key: PRNGKeyArray
    ) -> tuple[State, TimeStep]:
        """One control step. `action` is within its bounds."""
        ...


class Simulation(NamedTuple):
    """How a task steps its physics, so that the same step can be checked against MuJoCo C.

    A task that has an engine keeps this as its `simulation`.
    """

    engine: Engine
    inputs: Callable[[State], Inputs]
    """It gives the arguments of the engine's step, for one environment's state."""


class View(NamedTuple):
    """What plots and videos show of one environment."""

    physics: Physics
    position: Float[Array, " 2"]
    """Where the robot is on the task's plane; without one, seen from above."""
    heading: Float[Array, " 2"] | None = None
    """The unit vector of the way that it should go."""
    target: Float[Array, " 2"] | None = None
    """The point that it should reach."""
    hazards: Float[Array, "hazards corners 2"] | None = None
    """The outlines of the places that it should keep out of."""
    markers: Float[Array, "markers 14"] | None = None
    """For each shape to draw: its `mjtGeom`, 3 sizes, the points from and to, and a colour."""


@runtime_checkable
class Visible(Task, Protocol):
    """A task that can be drawn."""

    model: mujoco.MjModel
    control_step: float
    """In seconds."""

    def view(self, state: State) -> View: ...


class Plane(NamedTuple):
    """Two coordinates of a task's state, cut into cells. Coverage is measured on it."""

    labels: tuple[str, str]
    cell: tuple[float, float]
    origin: tuple[float, float] = (0.0, 0.0)
    side: int = 0
    """The cells along each axis, or 0 for a plane without bounds."""
    feature: str = ""
    """If the observation lacks the coordinates, the name that a skill critic sees them by."""

    @classmethod
    def grid(
        cls, labels: tuple[str, str], low: tuple[float, float], high: tuple[float, float], side: int
    ) -> "Plane":
        return cls(labels, ((high[0] - low[0]) / side, (high[1] - low[1]) / side), low, side)


FLOOR = Plane(("x, m", "y, m"), cell=(1.0, 1.0), feature="xy")


@runtime_checkable
class Located(Protocol):
    """A task whose states lie on a plane."""

    plane: Plane

    def locate(self, state: State) -> Float[Array, " 2"]: ...


@runtime_checkable
class Steerable(Protocol):
    """A task whose goal is a heading."""

    def reset_towards(
        self, key: PRNGKeyArray, degrees: Float[Array, ""]
    ) -> tuple[State, Float[Array, " obs"]]: ...


@runtime_checkable
class Numbered(Task, Protocol):
    """A task with a few goals, whose observation ends with the one-hot of the present one."""

    def reset_for(
        self, key: PRNGKeyArray, goal: Int[Array, ""]
    ) -> tuple[State, Float[Array, " obs"]]: ...
