"""What a task may know of the physics."""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Bool, Float, UInt32

from mcpjax.config.tasks import RobotConfig
from mcpjax.physics import hidden_state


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


Overrides = dict[str, Array]
"""Fields of the model, under `mjModel`'s names, that have other values in this environment."""


class Engine(Protocol):
    """Steps one environment. Batch it with `jax.vmap`, to any depth."""

    def step(
        self, physics: Physics, ctrl: Float[Array, " nu"], overrides: Overrides | None = None
    ) -> tuple[Physics, SensorData]:
        """Hold `ctrl` for one control step."""
        ...


def physics_of(model: mujoco.MjModel, data: mujoco.MjData) -> Physics:
    """A copy, as NumPy arrays."""
    arrays: list[Any] = [np.array(getattr(data, name), np.float32) for name in FIELDS]
    arrays.append(hidden_state.read(model, data))
    return Physics(*arrays)


def initial_physics(model: mujoco.MjModel) -> Physics:
    """The model's default pose, at rest."""
    return jax.tree.map(jnp.asarray, physics_of(model, mujoco.MjData(model)))


def cap_solver(model: mujoco.MjModel, config: RobotConfig) -> mujoco.MjModel:
    model.opt.iterations = config.solver_iterations
    model.opt.ls_iterations = config.line_search_iterations
    return model


def is_unstable(physics: Physics) -> Bool[Array, ""]:
    """MuJoCo's own test: a position, velocity or acceleration that is huge or not a number."""
    values = jnp.concatenate([physics.qpos, physics.qvel, physics.qacc_warmstart])
    return ~jnp.all(jnp.abs(values) <= mujoco.mjMAXVAL)


def measures_forces(model: mujoco.MjModel) -> bool:
    """Whether the model has a sensor that makes MuJoCo compute `cfrc_ext`."""
    sensor = mujoco.mjtSensor
    kinds = (sensor.mjSENS_ACCELEROMETER, sensor.mjSENS_FORCE, sensor.mjSENS_TORQUE)
    return bool(np.isin(model.sensor_type, [int(kind) for kind in kinds]).any())
