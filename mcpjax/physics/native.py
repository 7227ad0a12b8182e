"""MuJoCo's C engine on a thread pool, called from inside compiled code."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from mcpjax.errors import UsageError
from mcpjax.physics.engine import (
    Overrides,
    Physics,
    SensorData,
    blank_fields,
    is_unstable,
    measures_forces,
    whole_fields,
)
from mcpjax.physics.native_pool import Simulations

_NOT_IN_THE_STATE = {
    "sleep": mujoco.mjtEnableBit.mjENBL_SLEEP,
    "ipc": mujoco.mjtEnableBit.mjENBL_IPC,
}

# One lock for all engines: each call takes every core, and changes MuJoCo's global log settings.
_LOCK = threading.Lock()


class NativeEngine:
    """Keeps no state between calls: each one overwrites all that a step depends on."""

    name = "native"

    def __init__(self, model: mujoco.MjModel, substeps: int, derived: tuple[str, ...] = ()) -> None:
        self.model = model
        self.substeps = substeps
        self.derived = tuple(sorted(derived))
        self._pools: dict[tuple[int, tuple[str, ...]], Simulations] = {}

    def step(
        self, physics: Physics, ctrl: Float[Array, " nu"], overrides: Overrides | None = None
    ) -> tuple[Physics, SensorData]:
        model, overrides = self.model, whole_fields(self.model, overrides)
        blanks = jnp.zeros(model.nsensordata), jnp.zeros((model.nbody, 6))
        results = *blanks, blank_fields(model, self.derived), jnp.zeros(3, bool)
        # A callback costs time for each array that crosses it, so one goes in and one comes out.
        hidden, physics = physics.hidden, physics._replace(hidden=None)
        inputs, _ = ravel_pytree((physics, ctrl, list(overrides.values())))
        outputs, unpack = ravel_pytree((jax.tree.map(jnp.float32, physics), results))
        packed, hidden = _call_host(
            functools.partial(self._step_on_host, tuple(overrides)),
            (outputs, hidden),
            (inputs.astype(jnp.float32), hidden),
        )
        physics, (sensordata, cfrc_ext, derived, flags) = unpack(packed)
        diverged, overflowed, unconverged = flags
        cfrc_ext = cfrc_ext if measures_forces(model) else blanks[1]
        diverged |= is_unstable(physics)
        readings = SensorData(sensordata, cfrc_ext, diverged, overflowed, unconverged, derived)
        return physics._replace(hidden=hidden), readings

    def _step_on_host(self, overridden: tuple[str, ...], inputs: Any, hidden: Any) -> Any:
        rows = inputs.reshape(-1, inputs.shape[-1])
        kind = len(rows), overridden
        with _LOCK, silenced():
            if kind not in self._pools:
                self._pools[kind] = Simulations(self.model, *kind, self.derived)
            pool = self._pools[kind]
            if hidden is not None:
                pool.load_hidden(np.array(hidden).reshape(len(rows), -1))
            outputs = pool.step(rows, self.substeps)
            if hidden is not None:
                hidden = pool.hidden().reshape(hidden.shape)
        return outputs.reshape(*inputs.shape[:-1], -1), hidden


def _call_host(function: Callable[..., Any], like: Any, arguments: tuple[Any, ...]) -> Any:
    """Call `function` on NumPy arrays, once for a whole batch. Its results are shaped as `like`.

    On a CPU it gets XLA's own buffers. `pure_callback` would copy large ones on the thread pool
    that is running the program, and so wait for ever in a process that has one core.
    """
    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), like)

    def on_arrays(*given: Any) -> Any:
        # Computing on a jax.Array inside a callback can deadlock.
        return function(*jax.tree.map(np.asarray, given))

    def on_buffers(context: object, outputs: Any, *given: Any) -> None:
        jax.tree.map(np.copyto, jax.tree.map(np.asarray, outputs), on_arrays(*given))

    whole_batch: dict[str, Any] = {"vmap_method": "broadcast_all"}
    return jax.lax.platform_dependent(
        *arguments,
        cpu=buffer_callback(on_buffers, shapes, **whole_batch),
        default=functools.partial(jax.pure_callback, on_arrays, shapes, **whole_batch),
    )


def refuse_lost_state(model: mujoco.MjModel) -> None:
    for flag, bit in _NOT_IN_THE_STATE.items():
        if model.opt.enableflags & int(bit):
            raise UsageError(
                f'No engine can run a model with <flag {flag}="enable"/>, since MuJoCo keeps the '
                "data for that feature outside the state of a simulation. Leave the flag out."
            )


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
