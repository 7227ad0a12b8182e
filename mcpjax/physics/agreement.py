"""Control steps of MuJoCo C, for another engine to be compared with."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import mujoco
import numpy as np
from numpy.typing import NDArray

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


def converged(model: mujoco.MjModel) -> mujoco.MjModel:
    """A copy whose solver is not stopped early."""
    model, usual = copy.copy(model), mujoco.MjOption()
    for name in ("solver", "iterations", "tolerance", "ls_iterations", "ls_tolerance"):
        setattr(model.opt, name, getattr(usual, name))
    return model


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


def differences(cases: Cases, after: Physics, sensordata: Any) -> str:
    """What is wrong in most of the steps, if anything.

    A few may differ: rounding can move the start of a contact from one substep to the next.
    """
    compared = {
        "positions": errors(after.qpos, cases.after.qpos) <= 1e-3,
        "velocities": errors(after.qvel, cases.after.qvel) <= 1e-2,
        "activations": errors(after.act, cases.after.act) <= 1e-3,
        "sensors": errors(sensordata, cases.sensordata) <= 1e-2,
    }
    return " and ".join(name for name, close in compared.items() if close.mean() < 0.75)
