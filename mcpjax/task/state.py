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
    """The state of one environment, which a task's methods receive.

    `qpos`, `qvel`, `act`, `mocap_pos` and `mocap_quat` are the same as in MuJoCo's `mjData`. A
    state is immutable, so use `replace` to get a changed copy.
    """

    qpos: Array
    qvel: Array
    act: Array
    mocap_pos: Array
    mocap_quat: Array
    ctrl: Array
    """The controls of the last step. At the start of an episode, they are those of the first
    keyframe, or zero if the model has no keyframe."""
    action: Array
    """The action of the last step. It is zero at the start of an episode."""
    xfrc_applied: Array
    """An external force and torque on each body, in the world frame. They keep acting until the
    task changes them."""
    sensors: dict[str, Array]
    """The readings of the model's named sensors. As in MuJoCo, they lag one physics step behind the
    rest of the state."""
    extras: dict[str, Any]
    """The task's own arrays, such as a goal. `start` must create every entry."""
    persistent: dict[str, Any]
    """The task's own arrays that last from one episode to the next. `start` receives those of the
    previous episode, or an empty dictionary in the first episode."""
    _derived: Any = dataclasses.field(repr=False)

    def replace(self, **changes: Any) -> Self:
        """Return a copy of the state with the given fields changed."""
        for name in changes:
            if name in _DERIVED:
                raise NoSuchAttribute(f"A State's {name} can only be read.")
            getattr(self, name)
        return dataclasses.replace(self, **changes)

    def body(self, name: str | Sequence[str]) -> Any:
        """Return the pose and the velocity of a body, in the world frame.

        The result has `pos`, `quat`, `mat`, `linvel`, `angvel` and `contact_force`. If you give
        several names, each array has one row for each name.
        """
        return self._derived.frame(self, "body", name)

    def site(self, name: str | Sequence[str]) -> Any:
        """Return the pose and the velocity of a site, in the same form as `body` does."""
        return self._derived.frame(self, "site", name)

    def ground_height(self, xy: Any) -> Any:
        """Return the height of the ground at each point. The last axis of `xy` is world x and y.

        The ground is the highest of the static planes, height fields and boxes that can collide.
        """
        return self._derived.ground_height(xy)

    actuator_force = _mjdata(
        "actuator_force",
        "Each actuator's force in the last physics step. It is zero at the start of an episode.",
    )
    qfrc_actuator = _mjdata("qfrc_actuator", "The actuators' force on each degree of freedom.")
    cfrc_ext = _mjdata("cfrc_ext", "The torque and force of contacts on each body, as in `mjData`.")
    sensor_cfrc_ext = _mjdata(
        "sensor_cfrc_ext",
        "The value of `cfrc_ext` when the sensors were read. The two differ only with the RK4 "
        "integrator. This one is faster to compute, but it needs an accelerometer, a force sensor "
        "or a torque sensor in the model.",
    )
    cinert = _mjdata("cinert", "Each body's inertia, as in `mjData`, one physics step behind.")
    cvel = _mjdata("cvel", "Each body's velocity, as in `mjData`, one physics step behind.")
    subtree_com = _mjdata("subtree_com", "Each subtree's centre of mass, one physics step behind.")

    @property
    def step_count(self) -> Any:
        """The number of control steps that the episode has taken so far."""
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
        """The model's arrays, such as `body_mass`, with this episode's randomised values."""
        return self._derived.model

    @property
    def progress(self) -> Any:
        """The fraction of the training steps that are done. Outside training, it is 1."""
        return self._derived.progress()

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            fields = [field.name for field in dataclasses.fields(self) if field.name[0] != "_"]
            raise NoSuchAttribute(
                f"A State has no '{name}'. It has: {', '.join([*fields, *_DERIVED])}. To read "
                "anything else that MuJoCo computes, add a sensor to the MJCF. Keep your own "
                "arrays in extras."
            )
