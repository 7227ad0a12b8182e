"""The generated step, behind the engine protocol."""

import functools
import hashlib
import pickle
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Float

from mcpjax.errors import EngineFailure, UsageError
from mcpjax.hardware import device
from mcpjax.lanes.cpu import Processor
from mcpjax.lanes.kernel import Kernel
from mcpjax.physics import agreement
from mcpjax.physics.engine import APPLIED, Overrides, Physics, SensorData, is_unstable
from mcpjax.physics.vector import forward
from mcpjax.physics.vector.support import OVERRIDABLE, refusal

_KERNELS: dict[object, Kernel] = {}
"""Training, scoring and each stage of a recipe build their own task, mostly of one model."""
_CHECKED: set[object] = set()


def kernels() -> list[Kernel]:
    """Those that this process has traced."""
    return list(_KERNELS.values())


class VectorEngine:
    """An environment in each lane of a CPU's vector registers, or in each thread of a GPU."""

    def __init__(
        self,
        model: mujoco.MjModel,
        substeps: int,
        processor: Processor | None = None,
        derived: tuple[str, ...] = (),
    ) -> None:
        if words := refusal(model):
            raise EngineFailure(words)
        self._model, self._substeps, self._processor = model, substeps, processor
        self._derived, self._digest = derived, hashlib.sha256(pickle.dumps(model)).digest()

    def step(
        self, physics: Physics, ctrl: Float[Array, " nu"], overrides: Overrides | None = None
    ) -> tuple[Physics, SensorData]:
        stepped = self._run(physics, ctrl, overrides or {})
        after, overflowed = stepped.physics, stepped.overflowed > 0
        return after, SensorData(
            sensordata=stepped.sensordata,
            cfrc_ext=stepped.cfrc_ext
            if stepped.cfrc_ext.size
            else jnp.zeros((self._model.nbody, 6)),
            # No episode may go on from a step that dropped contacts.
            diverged=is_unstable(physics) | is_unstable(after) | overflowed,
            overflowed=overflowed,
            unconverged=stepped.unconverged > 0,
            derived=stepped.derived,
        )

    def check(self) -> None:
        """Refuse the model unless a few steps of it agree with MuJoCo C."""
        if (checked := (self._digest, self._substeps, self._processor, device())) in _CHECKED:
            return
        cases = agreement.record(agreement.converged(self._model), self._substeps, count=32)
        step = jax.jit(jax.vmap(self._run))
        try:
            after, sensordata, *_ = jax.device_get(step(cases.before, cases.ctrl, {}))
        except jax.errors.JaxRuntimeError as error:
            raise EngineFailure.caused_by("vector", error) from error
        if differing := agreement.differences(cases, after, sensordata):
            raise EngineFailure(
                f"The vector engine does not agree with MuJoCo C on this model's {differing}."
            )
        _CHECKED.add(checked)

    def _run(self, physics: Physics, ctrl: Array, overrides: Overrides) -> Any:
        if fixed := sorted(overrides.keys() - OVERRIDABLE - {APPLIED}):
            raise UsageError(
                f"The vector engine cannot vary {', '.join(fixed)} between environments. "
                "Use --engine native."
            )
        key = (
            self._digest,
            self._substeps,
            self._processor,
            self._derived,
            jax.tree.structure(overrides),
        )
        if key not in _KERNELS:
            examples = jax.tree.map(lambda x: np.empty(np.shape(x)), (physics, ctrl, overrides))
            step = functools.partial(forward.step, self._model, self._substeps, self._derived)
            _KERNELS[key] = Kernel(step, *examples, processor=self._processor)
        return _KERNELS[key](physics, ctrl, overrides)
