"""A task as training and evaluation step it: pure functions of one environment."""

import copy
import enum
import functools
from collections.abc import Callable, Hashable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from numpy.typing import NDArray

from mcpjax.config.catalogue import TaskConfig
from mcpjax.physics.engine import Engine, Inputs, Physics
from mcpjax.spaces import PRIVILEGED, Group, Observation, Spaces
from mcpjax.task.mirror import Mirror

Observed = tuple[Any, Observation]
"""One environment's state, which only its `Environment` looks into, and its observation."""


class Pool(enum.IntEnum):
    """Each purpose has its own pool, so no policy is evaluated on what it has learnt from.

    The value is the random seed that the pool is drawn with.
    """

    TRAINING = 0
    VALIDATION = 101
    """For the evaluations during training, which choose the best policy."""
    TEST = 102
    """For everything that plays a trained policy."""


class TimeStep(NamedTuple):
    """What one step gave."""

    obs: Observation
    reward: Float[Array, ""]
    terminated: Bool[Array, ""]
    """The episode ended by the task's own rules, and nothing follows it."""
    truncated: Bool[Array, ""]
    """The episode was stopped, although it could have gone on."""
    metrics: dict[str, Float[Array, ""]]
    """The terms of the reward, which are called `reward_*`, the `cost`, and the task's metrics."""
    diverged: Bool[Array, ""]
    """The simulation blew up, or a number from this step cannot be used."""
    overflowed: Bool[Array, ""]
    """The engine dropped contacts."""
    unconverged: Bool[Array, ""]
    """A constraint solve did not converge."""
    faults: dict[str, Bool[Array, ""]]
    """For each of a user's methods: whether it, and not the physics, is why this `diverged`."""
    counts: dict[str, Array]
    """What the step adds to the counts for the shared state."""


class Context(NamedTuple):
    """What all environments of a batch have in common. It is an argument of compiled programs."""

    arrays: dict[str, Any]
    """Arrays that never change: the task's data and settings, and starts prepared ahead."""
    shared: dict[str, Array]
    """The state that training changes once in each update."""
    progress: Any = np.float32(1)
    """The share of its steps that training has taken."""
    goal: Any = None
    """The goal of every episode, if the caller chooses it."""


class Demonstrations(NamedTuple):
    """States from a teacher's episodes. In `Context.arrays`, they replace some of the starts."""

    states: Any
    share: Float[Array, ""]


class Simulation(NamedTuple):
    """How a task steps its physics, so that the same step can be checked against MuJoCo C."""

    engine: Engine
    inputs: Callable[[Any], Inputs]
    """It gives the arguments of the engine's step, for one environment's state."""
    layout: Hashable
    """The structure of those arguments, which says what varies between environments."""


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
    gait: dict[str, Array] | None = None
    """What the task's `draw_gait` gives."""
    ghost: Float[Array, " nq"] | None = None
    """The `qpos` of a translucent copy of the robot."""


class Plane(NamedTuple):
    """The two coordinates of a task's `position`, cut into cells. Coverage is measured on it."""

    labels: tuple[str, str] = ("x, m", "y, m")
    cell: tuple[float, float] = (1.0, 1.0)
    origin: tuple[float, float] = (0.0, 0.0)
    cells: tuple[int, int] | None = None
    """How many there are along each axis, if the plane is bounded."""


class Environment:
    """The base of a built `mcpjax.Task`, and of another library's environment."""

    config: TaskConfig
    definition: type
    """The class whose code it runs."""
    spaces: Spaces
    episode_steps: int
    context: Context
    model: Any = None
    """The `MjModel` to draw, if there is one."""
    control_step: Any = None
    """In seconds, if there is a model."""
    plane: Plane | None = None
    simulation: Simulation | None = None
    ctrl_range: Any = None
    """The `ctrl` at the bounds of each entry of the action, if that mapping is linear."""
    privileged_size = 0
    mirror: Mirror | None = None
    steering_limits: tuple[float, ...] = ()
    """If the goal is a velocity command that `aimed` can set, the largest values of that."""
    reductions: Mapping[str, str] = MappingProxyType({})
    """For the cost and each of the task's metrics: "mean", "sum", "final" or "group"."""
    resets_with_physics = False
    """Whether a reset is too slow to compute in environments that do not need one."""
    staggered = False
    has_gait = False
    """Whether its views have a `gait`."""
    takes_goal = False
    """Whether `context.goal` may be given."""
    ends_at_success = True
    """Skills have no goal, so for them a termination with the metric `success` is ignored."""
    ranks_policies = True
    """It is False if evaluations see only the first level of a curriculum."""
    program_key: str | None = None
    """Environments with the same key differ only in `context.arrays`, and can share programs."""

    def given(self, **changes: Any) -> Self:
        """Return a copy with those fields of the context changed."""
        env = copy.copy(self)
        env.context = self.context._replace(**changes)
        return env

    def spaces_with(self, privileged: bool) -> Spaces:
        """Return the spaces, if asked with the privileged observation as the last group."""
        size = self.privileged_size if privileged else 0
        return self.spaces.extended(Group(PRIVILEGED, size)) if size else self.spaces

    def for_skills(self) -> Self:
        """Return a copy whose episodes go on after a success."""
        env = copy.copy(self)
        env.ends_at_success = False
        return env

    def reset(self, key: PRNGKeyArray, previous: Any = None) -> Observed:
        """Begin an episode. `previous` is the last episode's final state, if there was one."""
        start_key, choice_key, noise_key = jax.random.split(key, 3)
        state = self.start(start_key, previous)
        if shown := self.context.arrays.get("demonstrations"):
            chance, which = jax.random.uniform(choice_key, (2,))
            drawn = jax.tree.map(lambda x: x[(which * len(x)).astype(jnp.int32)], shown.states)
            state = select(chance < shown.share, self.resume(drawn, state), state)
        return self.observe(state, noise_key)

    def start(self, key: PRNGKeyArray, previous: Any) -> Any:
        """Return the first state of an episode, as the task itself draws it."""
        raise NotImplementedError

    def observe(self, state: Any, key: PRNGKeyArray) -> Observed:
        raise NotImplementedError

    def step(self, state: Any, action: Array, key: PRNGKeyArray) -> tuple[Any, TimeStep]:
        """Take one control step. `action` is within its bounds."""
        raise NotImplementedError

    def aimed(self, state: Any, goal: Array) -> Any:
        """Return the state with another goal. The environment must be one that `takes_goal`."""
        raise NotImplementedError

    def resume(self, start: Any, own: Any) -> Any:
        """Return a state from the middle of an episode as a start, in place of the start `own`."""
        return start

    def next_shared(self, counts: dict[str, Array]) -> dict[str, Array]:
        """Return the shared state after an update whose steps gave those counts in all."""
        return self.context.shared

    def view(self, state: Any, obs: Observation) -> View:
        raise NotImplementedError

    def home(self) -> NDArray[np.float64]:
        """Return the `qpos` that the task is built around."""
        raise NotImplementedError

    def export_arrays(self) -> dict[str, Array]:
        """Return the task's arrays for an ONNX file."""
        return {}

    def export_metadata(self) -> dict[str, Any]:
        """Return what a robot's driver needs to know of the task, as plain JSON."""
        return {}

    def digests(self) -> dict[str, str]:
        """Return hashes of what the user's code computes. A library's own code has none."""
        return {}

    def rank(self, scores: Mapping[str, float]) -> float:
        """Return what makes one policy of a run better than another."""
        return scores["return_mean"]


def score_name(metric: str, reduction: str) -> str:
    """Return what an evaluation calls the mean over episodes of a task's metric."""
    return "success_rate" if metric == "success" and reduction != "mean" else f"{metric}_mean"


def select(condition: Any, chosen: Any, other: Any) -> Any:
    """Return one of two pytrees."""
    return jax.tree.map(functools.partial(jnp.where, condition), chosen, other)
