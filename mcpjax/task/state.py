"""`State`. `import mcpjax` loads this, so it imports no numerical library."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

from mcpjax.errors import NoSuchAttribute

if TYPE_CHECKING:
    from jax import Array


_DERIVED = (
    *("body", "site", "model", "progress", "step_count", "data", "shared", "actuator_force"),
    *("qfrc_actuator", "cfrc_ext", "sensor_cfrc_ext", "cinert", "cvel", "subtree_com"),
    "ground_height",
)


def _mjdata(name: str, doc: str) -> Any:
    return property(lambda state: state._derived.field(name), doc=doc)


@dataclasses.dataclass(frozen=True, kw_only=True)
class State:
    """One environment. It has `mjData`'s `qpos`, `qvel`, `act`, `mocap_pos` and `mocap_quat`."""

    qpos: Array
    qvel: Array
    act: Array
    mocap_pos: Array
    mocap_quat: Array
    ctrl: Array
    """What drove the last step. At a start it is the first keyframe's, or zero."""
    action: Array
    """The last step's. At a start it is zero."""
    xfrc_applied: Array
    """A force and a torque on each body, in the world's axes. They act until they are changed."""
    sensors: dict[str, Array]
    """The model's named sensors. As in MuJoCo, they are one physics step behind the rest."""
    extras: dict[str, Any]
    """The task's own arrays, such as a goal. `start` says which there are."""
    persistent: dict[str, Any]
    """Like `extras`, but `start` is given those that the last episode left, and at first none."""
    _derived: Any = dataclasses.field(repr=False)

    def replace(self, **changes: Any) -> Self:
        """A copy with those fields changed."""
        for name in changes:
            if name in _DERIVED:
                raise NoSuchAttribute(f"A State's {name} can only be read.")
            getattr(self, name)
        return dataclasses.replace(self, **changes)

    def body(self, name: str | Sequence[str]) -> Any:
        """Where a body is and how it moves. For several names, each array has a row for each."""
        return self._derived.frame(self, "body", name)

    def site(self, name: str | Sequence[str]) -> Any:
        """As `body`."""
        return self._derived.frame(self, "site", name)

    def ground_height(self, xy: Any) -> Any:
        """Return the height of the ground at each point, whose last axis is x and y in the world.

        The ground is the highest of the static planes, height fields and boxes that can collide.
        """
        return self._derived.ground_height(xy)

    actuator_force = _mjdata("actuator_force", "In the last physics step. At a start it is zero.")
    qfrc_actuator = _mjdata("qfrc_actuator", "The actuators' force on each degree of freedom.")
    cfrc_ext = _mjdata("cfrc_ext", "The torque and force of contacts on each body, as in `mjData`.")
    sensor_cfrc_ext = _mjdata(
        "sensor_cfrc_ext",
        "`cfrc_ext` when the sensors were read, which differs only under RK4. It is quicker to "
        "get, and needs an accelerometer, a force sensor or a torque sensor in the model.",
    )
    cinert = _mjdata("cinert", "Each body's inertia, as in `mjData`, one physics step behind.")
    cvel = _mjdata("cvel", "Each body's velocity, as in `mjData`, one physics step behind.")
    subtree_com = _mjdata("subtree_com", "Each subtree's centre of mass, one physics step behind.")

    @property
    def step_count(self) -> Any:
        """The control steps that the episode has taken."""
        return self._derived.step_count

    @property
    def data(self) -> Any:
        """The arrays from the task's `load_data`, by name."""
        return self._derived.data

    @property
    def shared(self) -> Any:
        """The arrays that all environments share, by name. See the task's `initial_shared`."""
        return self._derived.shared()

    @property
    def model(self) -> Any:
        """The model's arrays, such as `body_mass`, as `randomize_model` drew them this episode."""
        return self._derived.model

    @property
    def progress(self) -> Any:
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
