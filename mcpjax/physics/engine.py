"""What a task may know of the physics."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Bool, Float, UInt32

from mcpjax.physics import hidden_state

FORCE_SENSORS = [
    int(getattr(mujoco.mjtSensor, f"mjSENS_{x}")) for x in ("ACCELEROMETER", "FORCE", "TORQUE")
]


class Physics(NamedTuple):
    """All that is carried from one step to the next."""

    qpos: Float[Array, " nq"]
    qvel: Float[Array, " nv"]
    act: Float[Array, " na"]
    mocap_pos: Float[Array, "nmocap 3"]
    mocap_quat: Float[Array, "nmocap 4"]
    qacc_warmstart: Float[Array, " nv"]
    hidden: UInt32[Array, " bits"] | None = None
    """See `hidden_state`. All zeros stand for that of the model's rest pose."""


FIELDS = Physics._fields[:-1]
"""Those that are fields of `mjData` too."""


class SensorData(NamedTuple):
    """What a step measured. As in MuJoCo, sensors and forces are one substep behind the state."""

    sensordata: Float[Array, " nsensordata"]
    cfrc_ext: Float[Array, "nbody 6"]
    """Torque, then force, on each body. Zero without a force or acceleration sensor."""
    diverged: Bool[Array, ""]
    """The simulation blew up: nothing else from this step means anything."""
    overflowed: Bool[Array, ""]
    """Contacts or constraints were dropped for lack of room."""
    unconverged: Bool[Array, ""]
    """A constraint solve ran out of iterations, so the constraint forces are only approximate."""
    derived: dict[str, Array]
    """The fields of `mjData` that were asked for, as `mj_step` and `mj_rnePostConstraint` leave
    them. With RK4 they are of its last stage, and the sensors of its first."""

    @property
    def flags(self) -> dict[str, Any]:
        """What went wrong in the step, under the names that a task's `TimeStep` has too."""
        return {name: getattr(self, name) for name in ("diverged", "overflowed", "unconverged")}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Patch:
    """Some of a field's entries. The vector engine takes the others as constants."""

    values: Array
    places: tuple[int, ...] = field(metadata={"static": True})
    """In the flattened field."""

    def onto(self, whole: Any) -> Array:
        flat = jnp.asarray(whole, jnp.float32).ravel()
        return flat.at[np.array(self.places)].set(self.values).reshape(whole.shape)


Overrides = Mapping[str, Array | Patch]
"""Fields of the model, under `mjModel`'s names, that have other values in this environment."""
APPLIED = "xfrc_applied"
"""The one field of `mjData` that may be among them."""


class Inputs(NamedTuple):
    """The arguments of an engine's step."""

    physics: Physics
    ctrl: Any
    """For the starts of a check it may be None, and the check then draws random controls."""
    overrides: Overrides


def whole_fields(model: mujoco.MjModel, overrides: Overrides | None) -> dict[str, Array]:
    given = (overrides or {}).items()
    return {k: x.onto(getattr(model, k)) if isinstance(x, Patch) else x for k, x in given}


def blank_fields(model: mujoco.MjModel, derived: tuple[str, ...]) -> dict[str, Any]:
    data = mujoco.MjData(model) if derived else None
    return {name: np.zeros(getattr(data, name).shape, np.float32) for name in derived}


class Engine(Protocol):
    """Steps one environment. Batch it with `jax.vmap`, to any depth."""

    name: str
    model: mujoco.MjModel
    substeps: int
    derived: tuple[str, ...]
    """The fields of `mjData` that a step gives."""

    def step(
        self, physics: Physics, ctrl: Float[Array, " nu"], overrides: Overrides | None = None
    ) -> tuple[Physics, SensorData]:
        """Hold `ctrl` for one control step. What it derives was chosen when it was made."""
        ...


def physics_of(model: mujoco.MjModel, data: mujoco.MjData) -> Physics:
    """A copy, as NumPy arrays."""
    arrays: list[Any] = [np.array(getattr(data, name), np.float32) for name in FIELDS]
    arrays.append(hidden_state.read(model, data))
    return Physics(*arrays)


def initial_physics(model: mujoco.MjModel) -> Physics:
    """The model's default pose, at rest."""
    return jax.tree.map(jnp.asarray, physics_of(model, mujoco.MjData(model)))


def is_unstable(physics: Physics) -> Bool[Array, ""]:
    """MuJoCo's own test: a position, velocity or acceleration that is huge or not a number."""
    values = jnp.concatenate([physics.qpos, physics.qvel, physics.qacc_warmstart])
    return ~jnp.all(jnp.abs(values) <= mujoco.mjMAXVAL)


def has_bad_control(model: mujoco.MjModel, ctrl: Float[Array, " nu"]) -> Bool[Array, ""]:
    """MuJoCo's own test: a control that, after any clamping, is huge or not a number."""
    clamps = not model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_CLAMPCTRL)
    clamped = model.actuator_ctrllimited.astype(bool) & clamps
    return ~jnp.all(jnp.abs(ctrl) <= np.where(clamped, np.inf, mujoco.mjMAXVAL).astype(np.float32))


def over_substeps(each: SensorData) -> SensorData:
    """The last substep's measurements, with the faults of any."""
    last: SensorData = jax.tree.map(lambda x: x[-1], each)
    return last._replace(**{name: flags.any() for name, flags in each.flags.items()})


def measures_forces(model: mujoco.MjModel) -> bool:
    """Whether the model has a sensor that makes MuJoCo compute `cfrc_ext`."""
    return bool(np.isin(model.sensor_type, FORCE_SENSORS).any())
