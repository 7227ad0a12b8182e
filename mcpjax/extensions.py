"""The classes to subclass for a new reward, policy network or teacher. Ours use them too."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from mcpjax.errors import IMPORT_IT, NotImported, UsageError, unknown

if TYPE_CHECKING:
    from collections.abc import Mapping

    from jax import Array

OBJECTIVES: dict[str, type[Objective]] = {}
NETWORKS: dict[str, type[Network]] = {}
TEACHERS: dict[str, type[Teacher]] = {}
SHIPPED_NETWORKS, SHIPPED_TEACHERS = ("mlp", "mcp"), ("arm",)
"""Their modules need JAX, so they register only when they are first used."""


class Steps(NamedTuple):
    """A batch of transitions, which the methods of an `Objective` receive.

    Each field has a row for each step, and the rows are in no particular order. A field is None if
    the run does not use it.
    """

    obs: Array
    """The inputs of the layer that is learning, before they are standardised. A layer is one policy
    in a stack, such as a selector or the skills below it."""
    action: Array
    """The output of the layer that is learning: an action, or a selector's skill as a vector."""
    reward: Array
    """The task's reward, or the reward from the previous objective if there is one."""
    next_obs: Array
    """The layer's inputs after the step. If the episode ended, they are its final inputs."""
    discount: Array
    """The discount on the value of `next_obs`. It is 0 after a termination, and otherwise gamma to
    the power of the number of control steps that the step lasted."""
    diverged: Array
    """Whether the simulation diverged in this step."""
    cost: Any = None
    """The step's cost, if the task has one."""
    takeover: Any = None
    """The strength of an instinct's intervention: the fraction of the action that it replaced."""
    privileged: Any = None
    """The privileged observation, which by default only critics see."""
    next_privileged: Any = None
    """The privileged observation after the step."""
    features: Any = None
    """In skill discovery, the features that tell the skills apart."""
    next_features: Any = None
    """In skill discovery, the features after the step."""
    action_change: Any = None
    """In skill discovery, the action that the task received minus the previous action."""
    cell: Any = None
    """With a `visit_bonus`, the index of the cell that holds the task's `position`."""
    sound: Any = None
    """Whether the step is safe to use in statistics. It is False for the steps that led up to a
    divergence. Use it in `update_statistics`."""
    episode_cost: Any = None
    """The total cost of the episode if it ended in this step, and otherwise NaN. Use it in
    `update_statistics`."""


class Objective:
    """The base class of a custom reward, which may have weights of its own that learn.

    `class Mine(Objective, name="mine")` registers an objective, and `--objective mine` then trains
    on its reward. It works with any learner and any stack of layers. mcpjax sets `obs_size`,
    `action_size` and `axis_name` before it calls any method.
    """

    learning_rate: float = 1e-3
    """The learning rate with which Adam minimises `loss`."""
    prefix: ClassVar[str] = "objective"
    """The name under which the objective's arrays are stored. Each layer that trains has its own
    copy of them, unless the prefix is ""."""
    obs_size: int
    """The size of a row of `steps.obs`."""
    action_size: int
    """The size of a row of `steps.action`."""
    axis_name: Any
    """The axis name to pass to `jax.lax.psum` in `update_statistics`, to sum over all devices."""

    def __init_subclass__(cls, name: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        _register(OBJECTIVES, name, cls)

    def init(self, key: Array) -> dict[str, Array]:
        """Return the initial weights that `loss` trains, by name. By default there are none."""
        return {}

    def rewards(self, weights: dict[str, Array], steps: Steps) -> Any:
        """Return each step's reward, or a pair of the rewards and a dict of metrics to log."""
        raise NotImplementedError

    def loss(self, weights: dict[str, Array], steps: Steps) -> Array | float:
        """Return the loss that trains the weights, on the steps that the policy learns from."""
        return 0.0

    def initial_statistics(self) -> dict[str, Array]:
        """Return the initial values of arrays that gradients do not change, such as counts.

        The other methods find these arrays in `weights`.
        """
        return {}

    def update_statistics(self, weights: dict[str, Array], steps: Steps) -> dict[str, Array]:
        """Return the updated statistics. This is called once per rollout, before `rewards`."""
        return {}


class Network:
    """The base class of a custom network for a Gaussian policy.

    `class Mine(Network, name="mine")` registers a network, and `--policy.kind mine` then trains it.
    Import the class before you load a run that uses it. mcpjax sets `obs_size`, `action_size`,
    `is_goal` and `settings` before it calls any method.
    """

    prefix: ClassVar[str] = "network"
    """The name under which the network's arrays are stored."""
    obs_size: int
    """The size of an observation."""
    action_size: int
    """The size of an action."""
    is_goal: Any
    """A NumPy mask of the observation's entries that belong to a goal or a skill."""
    settings: Any
    """The run's `policy.*` settings as attributes, such as `settings.hidden`."""

    def __init_subclass__(cls, name: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        _register(NETWORKS, name, cls, SHIPPED_NETWORKS)

    def init(self, key: Array) -> dict[str, Array]:
        """Return the initial weights, by name."""
        raise NotImplementedError

    def __call__(self, weights: dict[str, Array], obs: Array) -> tuple[Array, Array]:
        """Return the mean and log-std of the action for a batch of standardised observations."""
        raise NotImplementedError


class Teacher:
    """The base class of a scripted controller that a policy can learn from.

    `class Mine(Teacher, name="mine")` registers a teacher, and `--imitation.script mine` then uses
    it. Write its methods for one environment, in code that JAX can trace. A teacher has no memory,
    because it must also act in whatever state the student reaches.
    """

    skills: tuple[str, ...] = ()
    """The names of the skills that `perform` implements, if the teacher has any."""

    def __init_subclass__(cls, name: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        _register(TEACHERS, name, cls, SHIPPED_TEACHERS)

    def act(self, obs: Mapping[str, Array]) -> Array:
        """Return the teacher's action for one observation.

        Args:
            obs: The groups of the task's observation, by name. Each group is a flat array.
        """
        raise UsageError(f"{type(self).__name__} must define the method act.")

    def perform(self, obs: Mapping[str, Array], skill: Array) -> Array:
        """Return the action of one of the teacher's skills.

        Args:
            obs: The groups of the task's observation, as in `act`.
            skill: The index of the skill in `skills`.
        """
        raise UsageError(f"{type(self).__name__} names skills, so it must define perform.")


def is_shipped(kind: type) -> bool:
    """Return whether the class is one of ours, which a release may change."""
    return kind.__module__.startswith("mcpjax.")


def require_imported(key: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        none = f"There is no {key} called '{name}'. {IMPORT_IT}"
        raise NotImported(str(unknown(key, name, known, IMPORT_IT)) if known else none)


def _register(
    known: dict[str, Any], name: str | None, kind: type, shipped: Collection[str] = ()
) -> None:
    """A class without a name is only a base. One with a name replaces an earlier definition."""
    if name is None:
        return
    if not re.fullmatch(r"\w[\w-]*", name):
        raise UsageError(
            f"{kind.__name__} cannot have the name {name!r}. Use only letters, digits, - and _."
        )
    if name in shipped and not is_shipped(kind):
        raise UsageError(f"mcpjax already uses the name {name}. Give {kind.__name__} another one.")
    known[name] = kind
