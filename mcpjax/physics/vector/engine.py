"""The generated step, behind the engine protocol."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Float

from mcpjax.errors import EngineFailure, UsageError
from mcpjax.hardware import has_accelerator
from mcpjax.lanes.cpu import Processor
from mcpjax.lanes.kernel import Kernel
from mcpjax.physics.engine import (
    APPLIED,
    Overrides,
    Physics,
    SensorData,
    has_bad_control,
    is_unstable,
)
from mcpjax.physics.model_info import model_digest
from mcpjax.physics.vector import forward
from mcpjax.physics.vector.support import OVERRIDABLE, refusal

_KERNELS: dict[object, Kernel] = {}
"""Training, scoring and each stage of a recipe build their own task, mostly of one model."""


def kernels() -> list[Kernel]:
    """Those that this process has traced."""
    return list(_KERNELS.values())


class VectorEngine:
    """An environment in each lane of a CPU's vector registers, or in each thread of a GPU."""

    name = "vector"

    def __init__(
        self,
        model: mujoco.MjModel,
        substeps: int,
        processor: Processor | None = None,
        derived: tuple[str, ...] = (),
    ) -> None:
        if words := refusal(model, on_cuda=has_accelerator()):
            raise EngineFailure(words)
        self.model, self.substeps, self._processor = model, substeps, processor
        self.derived, self._digest = derived, model_digest(model)

    def step(
        self, physics: Physics, ctrl: Float[Array, " nu"], overrides: Overrides | None = None
    ) -> tuple[Physics, SensorData]:
        stepped = self._run(physics, ctrl, overrides or {})
        after, overflowed = stepped.physics, stepped.overflowed > 0
        unstable = is_unstable(physics) | is_unstable(after) | has_bad_control(self.model, ctrl)
        return after, SensorData(
            sensordata=stepped.sensordata,
            cfrc_ext=stepped.cfrc_ext
            if stepped.cfrc_ext.size
            else jnp.zeros((self.model.nbody, 6)),
            # No episode may go on from a step that dropped contacts.
            diverged=unstable | overflowed,
            overflowed=overflowed,
            unconverged=stepped.unconverged > 0,
            derived=stepped.derived,
        )

    def _run(self, physics: Physics, ctrl: Array, overrides: Overrides) -> Any:
        if fixed := sorted(overrides.keys() - OVERRIDABLE - {APPLIED}):
            raise UsageError(
                f"The vector engine cannot vary {', '.join(fixed)} between environments. "
                "Use --engine native."
            )
        key = (
            self._digest,
            self.substeps,
            self._processor,
            self.derived,
            jax.tree.structure(overrides),
        )
        if key not in _KERNELS:
            examples = jax.tree.map(lambda x: np.empty(np.shape(x)), (physics, ctrl, overrides))
            step = functools.partial(forward.step, self.model, self.substeps, self.derived)
            _KERNELS[key] = Kernel(step, *examples, processor=self._processor)
            _KERNELS[key].compile_ahead()
        return _KERNELS[key](physics, ctrl, overrides)
