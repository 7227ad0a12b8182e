"""MuJoCo's C engine on a thread pool, called from inside compiled code. It runs every model."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float
from mujoco.batch import Batch
from numpy.typing import NDArray

from mcpjax.physics.engine import (
    Overrides,
    Physics,
    SensorData,
    initial_physics,
    is_unstable,
    measures_forces,
)

_W = mujoco.mjtWarning
_OVERFLOWED = [int(w) for w in (_W.mjWARN_CONTACTFULL, _W.mjWARN_CNSTRFULL)]
_START_TIME = 1e3
"""MuJoCo resets an unstable simulation by itself, which sets its clock back from this to 0."""

# One lock for all engines: each call takes every core, and changes MuJoCo's global log settings.
_LOCK = threading.Lock()


class NativeEngine:
    """Keeps no state between calls: each one overwrites every field of the simulations."""

    def __init__(self, model: mujoco.MjModel, substeps: int) -> None:
        self._model = model
        self._substeps = substeps
        self._pools: dict[tuple[int, tuple[str, ...]], _Pool] = {}

    def step(
        self, physics: Physics, ctrl: Float[Array, " nu"], overrides: Overrides | None = None
    ) -> tuple[Physics, SensorData]:
        model, overrides = self._model, overrides or {}
        readings = SensorData(
            jnp.zeros(model.nsensordata), jnp.zeros((model.nbody, 6)), *jnp.zeros(2, bool)
        )
        # A callback costs time for each array that crosses it, so one goes in and one comes out.
        inputs, _ = ravel_pytree((physics, ctrl, list(overrides.values())))
        outputs, unpack = ravel_pytree((initial_physics(model), readings))
        result = jax.ShapeDtypeStruct(outputs.shape, jnp.float32)
        on_host = functools.partial(self._step_on_host, tuple(overrides))
        packed = jax.pure_callback(
            on_host, result, inputs.astype(jnp.float32), vmap_method="broadcast_all"
        )
        physics, readings = unpack(packed.astype(outputs.dtype))
        readings = readings._replace(diverged=readings.diverged | is_unstable(physics))
        if not measures_forces(model):
            readings = readings._replace(cfrc_ext=jnp.zeros_like(readings.cfrc_ext))
        return physics, readings

    def _step_on_host(self, overridden: tuple[str, ...], packed: Array) -> NDArray[np.float32]:
        # Computing on a jax.Array inside a callback can deadlock.
        inputs = np.asarray(packed)
        rows = inputs.reshape(-1, inputs.shape[-1])
        kind = len(rows), overridden
        with _LOCK, silenced():
            if kind not in self._pools:
                self._pools[kind] = _Pool(self._model, *kind)
            outputs = self._pools[kind].step(rows, self._substeps)
        return outputs.reshape(*inputs.shape[:-1], -1)


class _Pool:
    """A fixed number of simulations, with their fields as rows."""

    def __init__(self, model: mujoco.MjModel, size: int, overridden: tuple[str, ...]) -> None:
        self._batch = Batch(model, size, min(size, _usable_cores()))
        self._time = self._batch.bind("time")
        self._inputs = self._bind(size, *Physics._fields, "ctrl")
        self._inputs += [self._batch.expand(name).reshape(size, -1) for name in overridden]
        self._outputs = self._bind(size, *Physics._fields, "sensordata", "cfrc_ext")

    def step(self, rows: NDArray[np.float32], substeps: int) -> NDArray[np.float32]:
        start = 0
        for field in self._inputs:
            field[:] = rows[:, start : start + field.shape[1]]
            start += field.shape[1]
        self._time[:] = _START_TIME
        warnings = self._batch.warning[:, _OVERFLOWED, 1]
        self._batch.step(nstep=substeps)
        overflowed = (self._batch.warning[:, _OVERFLOWED, 1] > warnings).any(axis=1)
        flags = (self._time < _START_TIME).reshape(-1, 1), overflowed[:, None]
        return np.concatenate([*self._outputs, *flags], axis=1, dtype=np.float32)

    def _bind(self, size: int, *names: str) -> list[NDArray[np.float64]]:
        fields = [self._batch.bind(name) for name in names]
        return [field.reshape(size, -1) for field in fields if field.size]


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Keep MuJoCo from printing its warnings and from writing MUJOCO_LOG.TXT."""
    config = mujoco.MjLogConfig.get()
    before = config.logto_console, config.logto_file
    config.logto_console = config.logto_file = False
    config.set()
    try:
        yield
    finally:
        config.logto_console, config.logto_file = before
        config.set()
