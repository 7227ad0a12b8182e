"""What a user subclasses to add a reward, a policy network or a teacher."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any, NamedTuple

from mcpjax.errors import UsageError

if TYPE_CHECKING:
    from collections.abc import Mapping

    from jax import Array

OBJECTIVES: dict[str, type[Objective]] = {}
NETWORKS: dict[str, type[Network]] = {}
TEACHERS: dict[str, type[Teacher]] = {}
SHIPPED_NETWORKS = ("mlp", "mcp")
SHIPPED_TEACHER = "arm"


class Steps(NamedTuple):
    """Each array has a row for each step, in no particular order."""

    obs: Array
    """The inputs of the layer that is learning, before they are standardised."""
    action: Array
    """What that layer gave: an action, or a selector's skill as a vector."""
    reward: Array
    """The task's, or in skill discovery the skill's."""
    next_obs: Array
    """As `obs`, after the step."""


class Objective:
    """Rewards of your own, which may learn. `class Mine(Objective, name="mine")` adds one.

    `--objective mine` then trains on it, with any learner and any stack of layers.
    """

    learning_rate: float = 1e-3
    """Adam's step size for `loss`."""
    obs_size: int
    action_size: int
    """It and `obs_size` are set before any method is called."""

    def __init_subclass__(cls, name: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        _register(OBJECTIVES, name, cls)

    def init(self, key: Array) -> dict[str, Array]:
        """The first weights, if it has any."""
        return {}

    def rewards(self, weights: dict[str, Array], steps: Steps) -> Array:
        """What the learner gets for each step, in place of `steps.reward`."""
        raise NotImplementedError

    def loss(self, weights: dict[str, Array], steps: Steps) -> Array | float:
        """What the weights minimise, on the same steps that the learner learns from."""
        return 0.0


class Network:
    """A Gaussian policy of your own. `class Mine(Network, name="mine")` adds one.

    `--policy.kind mine` then trains it. Import it before loading a run that has it.
    """

    obs_size: int
    action_size: int
    settings: Any
    """The run's `policy.*`, such as `settings.hidden`. `obs_size` and `action_size` are set too."""

    def __init_subclass__(cls, name: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if name in SHIPPED_NETWORKS:
            raise UsageError(f"mcpjax has a network called {name}. Give yours another name.")
        _register(NETWORKS, name, cls)

    def init(self, key: Array) -> dict[str, Array]:
        """The first weights."""
        raise NotImplementedError

    def __call__(self, weights: dict[str, Array], obs: Array) -> tuple[Array, Array]:
        """The mean and the log-std of the action, for standardised observations with a row each."""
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
        _register(TEACHERS, name, cls)

    def act(self, obs: Mapping[str, Array]) -> Array:
        """The action, for the named parts of the task's observation. Each of those is flat."""
        raise UsageError(f"{type(self).__name__} must define the method act.")

    def perform(self, obs: Mapping[str, Array], skill: Array) -> Array:
        """The action of the skill with that number."""
        raise UsageError(f"{type(self).__name__} names skills, so it must define perform.")


def _register(known: dict[str, Any], name: str | None, kind: type) -> None:
    """Without a name it is only a base. It replaces an earlier one, as when a cell runs again."""
    if name is None:
        return
    if not re.fullmatch(r"\w[\w-]*", name):
        raise UsageError(f"The name of {kind.__name__} takes letters, digits, - and _: {name!r}.")
    known[name] = kind
