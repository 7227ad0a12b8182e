"""One environment of a user's task as it is stored, and as the user's methods see it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
from jaxtyping import Array, Float, Int

from mcpjax.physics.engine import Physics, blank_fields, physics_of
from mcpjax.tasks.custom.blame import Blame
from mcpjax.tasks.custom.calls import ARRAYS
from mcpjax.tasks.custom.derived import FORCES, Derived, Robot
from mcpjax.tasks.custom.model import sensor_slices
from mcpjax.tasks.custom.starts import first_data
from mcpjax.tasks.custom.state import State


class CustomState(NamedTuple):
    """Checkpoints store these fields by name. Those that a task has no use for are empty."""

    physics: Physics
    sensordata: Float[Array, " nsensordata"]
    extras: dict[str, Any]
    ctrl: Float[Array, " nu"]
    blame: Blame
    action: Float[Array, " nu"]
    persistent: dict[str, Any]
    forces: dict[str, Array]
    applied: Float[Array, "nbody 6"] | None
    progress: Float[Array, ""] | None
    variant: Int[Array, ""] | None = None
    privileged: Float[Array, " privileged"] | None = None


def at_rest(model: mujoco.MjModel) -> CustomState:
    """With room for all that a task might use."""
    data = first_data(model)
    physics, forces = jax.tree.map(
        jnp.asarray, (physics_of(model, data), blank_fields(model, FORCES))
    )
    return CustomState(
        physics=physics,
        sensordata=jnp.zeros(model.nsensordata),
        extras={},
        ctrl=jnp.float32(data.ctrl),
        blame=Blame.nobody(),
        action=jnp.zeros(model.nu),
        persistent={},
        forces=forces,
        applied=jnp.zeros((model.nbody, 6)),
        progress=jnp.float32(1),
    )


def fields_of(robot: Robot, state: CustomState) -> dict[str, Any]:
    """Only arrays. A fingerprint knows each by its name here."""
    sensors, applied = sensor_slices(robot.model).items(), state.applied
    return {name: getattr(state.physics, name) for name in ARRAYS} | {
        "sensors": {name: state.sensordata[where] for name, where in sensors},
        "xfrc_applied": jnp.zeros((robot.model.nbody, 6)) if applied is None else applied,
        **{name: getattr(state, name) for name in ("ctrl", "action", "extras", "persistent")},
        "_derived": (state.forces, state.progress, state.variant),
    }


def as_state(robot: Robot, fields: dict[str, Any]) -> State:
    fields = fields | {"_derived": Derived(robot, *fields["_derived"])}
    return State(**fields)
