"""Control steps of MuJoCo C, for another engine to be compared with."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import mujoco
import numpy as np
from numpy.typing import NDArray

from mcpjax.physics.convergence import converged as converged
from mcpjax.physics.engine import FIELDS, Physics, physics_of
from mcpjax.physics.native import silenced

Driver = Callable[[mujoco.MjData, np.random.Generator], Any]


class Cases(NamedTuple):
    """A row for each step. Engines are handed float32, so MuJoCo C starts from that too."""

    before: Physics
    ctrl: NDArray[np.float32]
    after: Physics
    sensordata: NDArray[np.float64]
    cfrc_ext: NDArray[np.float64]


def record(
    model: mujoco.MjModel,
    substeps: int,
    count: int,
    episode_steps: int = 16,
    start: Driver | None = None,
    control: Driver | None = None,
) -> Cases:
    """Episodes from the first keyframe, shaken or changed by `start`. Controls are random."""
    data, random, rows = mujoco.MjData(model), np.random.default_rng(0), []
    ranges = np.where(model.actuator_ctrllimited[:, None], model.actuator_ctrlrange, [[-1, 1]])
    with silenced():
        for step in range(count):
            if step % episode_steps == 0:
                mujoco.mj_resetDataKeyframe(model, data, 0 if model.nkey else -1)
                data.qvel += random.uniform(-0.1, 0.1, model.nv)
                if start:
                    start(data, random)
            before = physics_of(model, data)
            for name in FIELDS:
                setattr(data, name, getattr(before, name))
            data.ctrl = ctrl = np.float32(
                control(data, random) if control else random.uniform(*ranges.T)
            )
            mujoco.mj_step(model, data, substeps)
            after = Physics(*(getattr(data, name).copy() for name in FIELDS))
            rows.append(Cases(before, ctrl, after, data.sensordata.copy(), data.cfrc_ext.copy()))  # type: ignore[arg-type]
    return Cases(*jax.tree.map(lambda *column: np.array(column), *rows))


def errors(found: Any, expected: Any) -> NDArray[np.float64]:
    """Each row's largest error, relative to its largest entry where that is over 1."""
    found, expected = (np.reshape(x, (len(x), -1)) for x in (found, expected))
    scale = np.abs(expected).max(axis=1, initial=1)
    return np.asarray(np.abs(found - expected).max(axis=1, initial=0) / scale)
