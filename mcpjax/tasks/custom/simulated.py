"""The model that an engine steps for a user's task: the user's, less what the task has no use for.

A sensor that the task never reads would cost time, and could keep an engine from taking the model.
Visual meshes would cost memory in each copy of the model.
"""

import contextlib
import copy
from collections.abc import Collection
from typing import Any, NamedTuple

import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import NDArray

from mcpjax.physics import hidden_state
from mcpjax.physics.names import name_of
from mcpjax.physics.native import silenced
from mcpjax.tasks.custom.definition import Task
from mcpjax.tasks.custom.model import parse_model, sensor_slices


class Simulated(NamedTuple):
    model: mujoco.MjModel
    geoms: list[int]
    """For each of its geoms, the index in the user's model."""
    columns: NDArray[np.intp]
    """For each entry of its `sensordata`, the index in that of the user's model."""

    def spread(self, readings: Any, whole: Array) -> Float[Array, " nsensordata"]:
        """Put an engine's sensor readings in their places in the user's `sensordata`."""
        if len(self.columns) == len(whole):
            return jnp.asarray(readings)
        return jnp.asarray(whole).at[self.columns].set(readings) if self.columns.size else whole


def simulated_model(task: Task, whole: mujoco.MjModel, read: Collection[str]) -> Simulated:
    """Return a new model that moves as `whole` does, and has at least the sensors in `read`."""
    rays = any(whole.sensor(name).type == mujoco.mjtSensor.mjSENS_RANGEFINDER for name in read)
    # A ray also hits the geoms that are only for show.
    visuals = bool(whole.nmesh or whole.ntex) and not rays
    if len(read) < whole.nsensor:
        model = _reduced(task, read, visuals) or _reduced(task, read, visuals=False)
        # Sensors shape the hidden state that checkpoints store, and a plugin may read any of them.
        if model and not hidden_state.users(model):
            places, slices = np.arange(whole.nsensordata), sensor_slices(whole)
            columns = [x for name in sensor_slices(model) for x in places[slices[name]]]
            return Simulated(model, _same_geoms(model, whole), np.array(columns, np.intp))
    model = (visuals and _reduced(task, None, visuals)) or copy.copy(whole)
    return Simulated(model, _same_geoms(model, whole), np.arange(whole.nsensordata))


def _reduced(task: Task, sensors: Collection[str] | None, visuals: bool) -> mujoco.MjModel | None:
    """Compile the model with only those sensors, if given, and with its `visuals` discarded.

    It returns None if MuJoCo needs what was left out, as with `inertiafromgeom="true"`.
    """
    with contextlib.suppress(ValueError), silenced():
        spec = parse_model(task)
        for sensor in list(spec.sensors):
            if sensors is not None and sensor.name not in sensors:
                spec.delete(sensor)
        if visuals:
            spec.discard_visual()
        return spec.compile()
    return None


def _same_geoms(model: mujoco.MjModel, whole: mujoco.MjModel) -> list[int]:
    """The geoms that were kept are in their old order."""

    def traits(m: mujoco.MjModel) -> list[tuple[Any, ...]]:
        names = (name_of(m, "geom", index) for index in range(m.ngeom))
        return list(zip(names, m.geom_bodyid, m.geom_contype, m.geom_conaffinity, strict=True))

    left = enumerate(traits(whole))
    return [next(index for index, other in left if other == own) for own in traits(model)]
