"""The classes to subclass for a new reward, policy network or teacher. Ours use them too."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from mcpjax.errors import NotImported, UsageError, unknown

if TYPE_CHECKING:
    from collections.abc import Mapping

    from jax import Array

OBJECTIVES: dict[str, type[Objective]] = {}
NETWORKS: dict[str, type[Network]] = {}
TEACHERS: dict[str, type[Teacher]] = {}
SHIPPED_NETWORKS, SHIPPED_TEACHERS = ("mlp", "mcp"), ("arm",)
"""Their modules need JAX, so they register only when they are first used."""


class Steps(NamedTuple):
    """A batch of experience, with a row for each step, in no particular order.

    A field is None if the run has no use for it.
    """

    obs: Array
    """The inputs of the layer that is learning, before they are standardised."""
    action: Array
    """That layer's output: an action, or a selector's skill as a vector."""
    reward: Array
    """The task's reward, or that of the objective before this one."""
    next_obs: Array
    """The inputs after the step. Where an episode ended, they are its final ones."""
    discount: Array
    """The weight of the value of `next_obs`: 0 after a termination, and otherwise gamma."""
    diverged: Array
    """Whether the simulation blew up in the step."""
    cost: Any = None
    """The step's cost, if the task has one."""
    takeover: Any = None
    """The share of the action that an instinct replaced."""
    privileged: Any = None
    """The part of the observation that only critics see."""
    next_privileged: Any = None
    """The same after the step."""
    features: Any = None
    """In skill discovery, the values that tell the skills apart."""
    next_features: Any = None
    """The same after the step."""
    action_change: Any = None
    """In skill discovery, the task's action minus the one before it."""
    cell: Any = None
    """With a `visit_bonus`, the index of the cell that holds the task's `position`."""
    sound: Any = None
    """In `update_statistics`: False for the steps that led up to a blow-up."""
    episode_cost: Any = None
    """In `update_statistics`: the total cost of an episode that ended here, and otherwise NaN."""


class Objective:
    """A reward of your own, which may learn. `class Mine(Objective, name="mine")` adds one.

    `--objective mine` then trains on it, with any learner and any stack of layers.
    """

    learning_rate: float = 1e-3
    """Adam's step size for `loss`."""
    prefix: ClassVar[str] = "objective"
    """Its arrays are stored under this name, for each layer. With "", all layers share them."""
    obs_size: int
    """The size of `steps.obs`. The next two are also set before any method is called."""
    action_size: int
    """The size of `steps.action`."""
    axis_name: Any
    """Give this to `jax.lax.psum` to add over all devices in `update_statistics`."""

    def __init_subclass__(cls, name: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        _register(OBJECTIVES, name, cls)

    def init(self, key: Array) -> dict[str, Array]:
        """Return the initial weights that `loss` trains, if there are any."""
        return {}

    def rewards(self, weights: dict[str, Array], steps: Steps) -> Any:
        """Return the reward of each step, or a pair of that and named metrics to log."""
        raise NotImplementedError

    def loss(self, weights: dict[str, Array], steps: Steps) -> Array | float:
        """Return what the weights minimise, on the same steps that the learner learns from."""
        return 0.0

    def initial_statistics(self) -> dict[str, Array]:
        """Return arrays that no gradient changes, such as counts. They join `weights`."""
        return {}

    def update_statistics(self, weights: dict[str, Array], steps: Steps) -> dict[str, Array]:
        """Return the new statistics. It is called once for each rollout, before `rewards`."""
        return {}


class Network:
    """A Gaussian policy of your own. `class Mine(Network, name="mine")` adds one.

    `--policy.kind mine` then trains it. Import it before loading a run that has it.
    """

    prefix: ClassVar[str] = "network"
    """Its arrays are stored under this name."""
    obs_size: int
    """The size of an observation. The next three are also set before any method is called."""
    action_size: int
    """The size of an action."""
    is_goal: Any
    """A NumPy mask of the observation's entries that belong to a goal or a skill."""
    settings: Any
    """The run's `policy.*`, such as `settings.hidden`."""

    def __init_subclass__(cls, name: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        _register(NETWORKS, name, cls, SHIPPED_NETWORKS)

    def init(self, key: Array) -> dict[str, Array]:
        """Return the initial weights."""
        raise NotImplementedError

    def __call__(self, weights: dict[str, Array], obs: Array) -> tuple[Array, Array]:
        """Return the action's mean and log-std, for standardised observations with a row each."""
        raise NotImplementedError


class Teacher:
    """A script to learn from. `class Mine(Teacher, name="mine")` adds one.

    `--imitation.script mine` then uses it. JAX traces its methods, which are about one environment.
    They have no memory, since they must also act in the states that a student gets into.
    """

    skills: tuple[str, ...] = ()
    """The names of what it can `perform`, if anything."""

    def __init_subclass__(cls, name: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        _register(TEACHERS, name, cls, SHIPPED_TEACHERS)

    def act(self, obs: Mapping[str, Array]) -> Array:
        """The action, for the named parts of the task's observation. Each of those is flat."""
        raise UsageError(f"{type(self).__name__} must define the method act.")

    def perform(self, obs: Mapping[str, Array], skill: Array) -> Array:
        """The action of the skill with that number."""
        raise UsageError(f"{type(self).__name__} names skills, so it must define perform.")


def is_shipped(kind: type) -> bool:
    """Return whether the class is one of ours, which a release may change."""
    return kind.__module__.startswith("mcpjax.")


def require_imported(key: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        error = unknown(key, name, known) if known else f"There is no {key} called '{name}'."
        raise NotImported(f"{error} If it is your own, import it first, or give --import FILE.")


def _register(
    known: dict[str, Any], name: str | None, kind: type, shipped: Collection[str] = ()
) -> None:
    """A class without a name is only a base. One with a name replaces an earlier definition."""
    if name is None:
        return
    if not re.fullmatch(r"\w[\w-]*", name):
        raise UsageError(f"The name of {kind.__name__} takes letters, digits, - and _: {name!r}.")
    if name in shipped and not is_shipped(kind):
        raise UsageError(f"mcpjax already uses the name {name}. Give {kind.__name__} another one.")
    known[name] = kind
