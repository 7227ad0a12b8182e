"""A fixed number of MuJoCo C simulations, with their fields as rows."""

import contextlib
import copy
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError
from numpy.typing import NDArray

from mcpjax.hardware import usable_cores
from mcpjax.physics import hidden_state
from mcpjax.physics.engine import APPLIED, FIELDS

_W = mujoco.mjtWarning
_OVERFLOWED = [int(w) for w in (_W.mjWARN_CONTACTFULL, _W.mjWARN_CNSTRFULL)]
UNSTABLE = [
    int(w) for w in (_W.mjWARN_BADQPOS, _W.mjWARN_BADQVEL, _W.mjWARN_BADQACC, _W.mjWARN_BADCTRL)
]
"""MuJoCo resets an unstable simulation by itself, and only these tell of it."""
_ITERATIONS = "solver_niter"
_Stepped = tuple[list[NDArray[np.float64]], NDArray[np.int32]]
"""The fields that are read, and the solver's iterations by simulation, substep and island."""


class Simulations:
    """A row goes in as the state, the controls and the overrides, and comes out as what is read."""

    def __init__(
        self,
        model: mujoco.MjModel,
        size: int,
        overridden: tuple[str, ...],
        derived: tuple[str, ...],
    ) -> None:
        model = open_to(model, overridden)
        self._batch = batch = Batch(model, size, min(size, usable_cores()))
        self._most_iterations = model.opt.iterations
        self._hidden = hidden_state.columns(model)
        self._at_rest = batch.state[0, self._hidden]
        self._names = (*FIELDS, "sensordata", "cfrc_ext", *derived)
        inputs = [batch.bind(name) for name in (*FIELDS, "ctrl")]
        inputs += [batch.bind(x) if x == APPLIED else batch.expand(x) for x in overridden]
        outputs = [batch.bind(name) for name in self._names]
        self._inputs, self._outputs = (
            [field.reshape(size, -1) for field in fields if field.size]
            for fields in (inputs, outputs)
        )
        threads = range(batch.nthread if "cfrc_ext" in derived else 0)
        self._scratch = [(copy.copy(model), mujoco.MjData(model)) for _ in threads]

    def load_hidden(self, bits: NDArray[np.uint32]) -> None:
        given = bits.any(axis=1, keepdims=True)
        self._batch.state[:, self._hidden] = np.where(given, bits.view(np.float64), self._at_rest)

    def hidden(self) -> NDArray[np.uint32]:
        return np.ascontiguousarray(self._batch.state[:, self._hidden]).view(np.uint32)

    def step(self, rows: NDArray[np.float32], substeps: int) -> NDArray[np.float32]:
        """Each row ends with three flags: diverged, overflowed and unconverged."""
        start = 0
        for field in self._inputs:
            field[:] = rows[:, start : start + field.shape[1]]
            start += field.shape[1]
        counts, errors = self._batch.warning[..., 1], dict[int, str]()
        counts[:] = 0
        step = self._step_each if self._scratch else self._step_all
        outputs, iterations = step(substeps, errors)
        for index, error in errors.items():
            counts[index, UNSTABLE], counts[index, _OVERFLOWED] = 1, "memory" in error
        flags = [counts[:, kinds].any(axis=1, keepdims=True) for kinds in (UNSTABLE, _OVERFLOWED)]
        flags.append(iterations.max(axis=(1, 2))[:, None] >= self._most_iterations)
        return np.concatenate([*outputs, *flags], axis=1, dtype=np.float32)

    def _step_all(self, substeps: int, errors: dict[int, str]) -> _Stepped:
        batch = self._batch
        before, iterations = batch.state.copy(), self._blank_iterations(substeps)
        with contextlib.suppress(SimulationError):
            batch.rollout(substeps, record=[_ITERATIONS], out={_ITERATIONS: iterations})
        # Only a rollout records each substep, but it stops a simulation at its first warning.
        stopped = np.flatnonzero(batch.warning[..., 1].any(axis=1) | (batch.status != 0))
        if stopped.size:
            batch.state[stopped] = before[stopped]
            try:
                batch.step(stopped, nstep=substeps)
            except SimulationError as error:
                errors |= {index: batch.error(index) for index in error.ids}
        return self._outputs, iterations

    def _step_each(self, substeps: int, errors: dict[int, str]) -> _Stepped:
        """The forces on bodies take a call after the step, which a `Batch` cannot make."""
        batch, threads = self._batch, len(self._scratch)
        outputs = np.zeros((batch.nsim, sum(x.shape[1] for x in self._outputs)))
        iterations = self._blank_iterations(substeps)

        def work(first: int) -> None:
            model, data = self._scratch[first]
            fields, whole = (
                [getattr(data, x) for x in self._names],
                mujoco.mjtState.mjSTATE_INTEGRATION,
            )
            for index in range(first, batch.nsim, threads):
                batch.get_model(index, model)
                mujoco.mj_setState(model, data, batch.state[index], whole)
                data.warning.number[:] = 0
                try:
                    for substep in range(substeps):
                        mujoco.mj_step(model, data)
                        iterations[index, substep] = data.solver_niter
                    mujoco.mj_rnePostConstraint(model, data)
                except mujoco.FatalError as error:
                    errors[index] = str(error)
                    mujoco.mj_resetData(model, data)
                mujoco.mj_getState(model, data, batch.state[index], whole)
                batch.warning[index, :, 1] = data.warning.number
                outputs[index] = np.concatenate(fields, axis=None)

        with ThreadPoolExecutor(threads) as workers:
            list(workers.map(work, range(threads)))
        return [outputs], iterations

    def _blank_iterations(self, substeps: int) -> NDArray[np.int32]:
        return np.zeros((self._batch.nsim, substeps, mujoco.mjNISLAND), np.int32)


def open_to(model: mujoco.MjModel, overridden: Collection[str]) -> mujoco.MjModel:
    """A copy without the shortcuts that rest on the bodies' centres of mass, if those vary."""
    model = copy.copy(model)
    if "body_ipos" in overridden:
        model.body_sameframe[:] = model.geom_sameframe[:] = model.site_sameframe[:] = 0
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_MIDPHASE)
    return model
