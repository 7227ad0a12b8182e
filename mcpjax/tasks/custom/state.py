"""`State`. `import mcpjax` loads this, so it imports no numerical library."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

from mcpjax.errors import NoSuchAttribute

if TYPE_CHECKING:
    from jax import Array

    from mcpjax.tasks.custom.derived import Derived, Frame

_DERIVED = ("body", "site", "actuator_force", "model", "progress")


@dataclasses.dataclass(frozen=True, kw_only=True)
class State:
    """One environment. It has `mjData`'s `qpos`, `qvel`, `act`, `mocap_pos` and `mocap_quat`."""

    qpos: Array
    qvel: Array
    act: Array
    mocap_pos: Array
    mocap_quat: Array
    ctrl: Array = None  # type: ignore[assignment]
    """What drove the last step. At a start it is the first keyframe's, or zero."""
    action: Array = None  # type: ignore[assignment]
    """The last step's. At a start it is zero."""
    xfrc_applied: Array = None  # type: ignore[assignment]
    """A force and a torque on each body, in the world's axes. They act until they are changed."""
    sensors: dict[str, Array]
    """The model's named sensors. As in MuJoCo, they are one physics step behind the rest."""
    extras: dict[str, Any]
    """The task's own arrays, such as a goal. `start` says which there are."""
    persistent: dict[str, Any] = dataclasses.field(default_factory=dict)
    """Like `extras`, but `start` is given those that the last episode left, and at first none."""
    _derived: Derived = dataclasses.field(default=None, repr=False)  # type: ignore[assignment]

    def replace(self, **changes: Any) -> Self:
        """A copy with those fields changed."""
        for name in changes:
            if name in _DERIVED:
                raise NoSuchAttribute(f"A State's {name} can only be read.")
            getattr(self, name)
        return dataclasses.replace(self, **changes)

    def body(self, name: str | Sequence[str]) -> Frame:
        """Where a body is and how it moves. For several names, each array has a row for each."""
        return self._derived.frame(self, "body", name)

    def site(self, name: str | Sequence[str]) -> Frame:
        """As `body`."""
        return self._derived.frame(self, "site", name)

    @property
    def actuator_force(self) -> Array:
        """In the last physics step. At a start it is zero."""
        return self._derived.force("actuator_force")

    @property
    def model(self) -> Any:
        """The model's arrays, such as `body_mass`, as `randomize_model` drew them this episode."""
        return self._derived.model

    @property
    def progress(self) -> Array:
        """The share of its steps that training has taken. Everywhere else it is 1."""
        return self._derived.progress()

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            fields = [field.name for field in dataclasses.fields(self) if field.name[0] != "_"]
            raise NoSuchAttribute(
                f"A State has no '{name}'. It has: {', '.join([*fields, *_DERIVED])}. "
                "For what else MuJoCo computes, add a sensor to the MJCF, and keep arrays of your "
                "own in extras."
            )
