"""MuJoCo's C engine on a thread pool, called from inside compiled code."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float
from mujoco.batch import Batch, SimulationError
from numpy.typing import NDArray

from mcpjax.errors import UsageError
from mcpjax.physics import hidden_state
from mcpjax.physics.engine import (
    FIELDS,
    Overrides,
    Physics,
    SensorData,
    is_unstable,
    measures_forces,
)

_W = mujoco.mjtWarning
_OVERFLOWED = [int(w) for w in (_W.mjWARN_CONTACTFULL, _W.mjWARN_CNSTRFULL)]
_UNSTABLE = [
    int(w) for w in (_W.mjWARN_BADQPOS, _W.mjWARN_BADQVEL, _W.mjWARN_BADQACC, _W.mjWARN_BADCTRL)
]
"""MuJoCo resets an unstable simulation by itself, and only these tell of it."""
_NOT_IN_THE_STATE = {
    "sleep": mujoco.mjtEnableBit.mjENBL_SLEEP,
    "ipc": mujoco.mjtEnableBit.mjENBL_IPC,
}

# One lock for all engines: each call takes every core, and changes MuJoCo's global log settings.
_LOCK = threading.Lock()


class NativeEngine:
    """Keeps no state between calls: each one overwrites all that a step depends on."""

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
        hidden, physics = physics.hidden, physics._replace(hidden=None)
        inputs, _ = ravel_pytree((physics, ctrl, list(overrides.values())))
        outputs, unpack = ravel_pytree((jax.tree.map(jnp.float32, physics), readings))
        packed, hidden = jax.pure_callback(
            functools.partial(self._step_on_host, tuple(overrides)),
            jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), (outputs, hidden)),
            inputs.astype(jnp.float32),
            hidden,
            vmap_method="broadcast_all",
        )
        physics, readings = unpack(packed)
        readings = readings._replace(diverged=readings.diverged | is_unstable(physics))
        if not measures_forces(model):
            readings = readings._replace(cfrc_ext=jnp.zeros_like(readings.cfrc_ext))
        return physics._replace(hidden=hidden), readings

    def _step_on_host(self, overridden: tuple[str, ...], packed: Array, hidden: Any) -> Any:
        # Computing on a jax.Array inside a callback can deadlock.
        inputs = np.asarray(packed)
        rows = inputs.reshape(-1, inputs.shape[-1])
        kind = len(rows), overridden
        with _LOCK, silenced():
            if kind not in self._pools:
                self._pools[kind] = _Pool(self._model, *kind)
            pool = self._pools[kind]
            if hidden is not None:
                pool.load_hidden(np.array(hidden).reshape(len(rows), -1))
            outputs = pool.step(rows, self._substeps)
            if hidden is not None:
                hidden = pool.hidden().reshape(hidden.shape)
        return outputs.reshape(*inputs.shape[:-1], -1), hidden


def refuse_lost_state(model: mujoco.MjModel) -> None:
    for flag, bit in _NOT_IN_THE_STATE.items():
        if model.opt.enableflags & int(bit):
            raise UsageError(
                f'No engine can run a model with <flag {flag}="enable"/>, since MuJoCo keeps what '
                "that needs outside the state of a simulation. Leave the flag out."
            )


class _Pool:
    """A fixed number of simulations, with their fields as rows."""

    def __init__(self, model: mujoco.MjModel, size: int, overridden: tuple[str, ...]) -> None:
        self._batch = Batch(model, size, min(size, _usable_cores()))
        self._hidden = hidden_state.columns(model)
        self._at_rest = self._batch.state[0, self._hidden]
        self._inputs = self._bind(size, *FIELDS, "ctrl")
        self._inputs += [self._batch.expand(name).reshape(size, -1) for name in overridden]
        self._outputs = self._bind(size, *FIELDS, "sensordata", "cfrc_ext")

    def load_hidden(self, bits: NDArray[np.uint32]) -> None:
        given = bits.any(axis=1, keepdims=True)
        self._batch.state[:, self._hidden] = np.where(given, bits.view(np.float64), self._at_rest)

    def hidden(self) -> NDArray[np.uint32]:
        return np.ascontiguousarray(self._batch.state[:, self._hidden]).view(np.uint32)

    def step(self, rows: NDArray[np.float32], substeps: int) -> NDArray[np.float32]:
        start = 0
        for field in self._inputs:
            field[:] = rows[:, start : start + field.shape[1]]
            start += field.shape[1]
        counts = self._batch.warning[..., 1]
        counts[:] = 0
        try:
            self._batch.step(nstep=substeps)
        except SimulationError as error:
            for index in error.ids:
                out_of_room = "memory" in self._batch.error(index)
                counts[index, _UNSTABLE], counts[index, _OVERFLOWED] = 1, out_of_room
        flags = (counts[:, kinds].any(axis=1, keepdims=True) for kinds in (_UNSTABLE, _OVERFLOWED))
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
