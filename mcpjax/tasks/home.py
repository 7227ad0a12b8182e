"""The pose that a task is built around, which need not be its model's first keyframe."""

from collections.abc import Callable
from typing import Any

import jax
import mujoco
import numpy as np
from jaxtyping import Array, PRNGKeyArray
from numpy.typing import NDArray

Pose = NDArray[np.float64]
"""A `qpos`."""

_STARTS = 256
_SCALAR_JOINTS = [int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE)]


def usual_start(model: mujoco.MjModel, start: Callable[[PRNGKeyArray], Array]) -> Pose:
    """Return the mean `qpos` of the starts, or the keyframe's where they scatter around one."""

    def draw() -> Array:
        return jax.vmap(start)(jax.random.split(jax.random.PRNGKey(0), _STARTS))

    unoptimised: dict[str, Any] = {"xla_backend_optimization_level": 0}
    starts = np.array(jax.jit(draw, compiler_options=unoptimised)(), np.float64)
    poses = np.vstack([model.key_qpos, model.qpos0])
    if not len(starts := starts[np.isfinite(starts).all(axis=1)]):
        return np.array(poses[0])
    mean, places = starts.mean(axis=0), model.jnt_qposadr[np.isin(model.jnt_type, _SCALAR_JOINTS)]
    nearest = poses[np.abs(poses - mean)[:, places].sum(axis=1).argmin()]
    return np.where(np.abs(nearest - mean) <= starts.std(axis=0) / 2 + 1e-6, nearest, mean.round(6))


def held_pose(model: mujoco.MjModel, start: Pose, idle: Callable[[Pose], Any]) -> Pose:
    """Return the keyframe that an action of zero holds, or `start` if that is as good.

    `idle` gives the `ctrl` for that action, at rest in a pose.
    """
    joints, is_joint = model.actuator_trnid[:, 0], int(mujoco.mjtTrn.mjTRN_JOINT)
    on_joints = np.flatnonzero(model.actuator_trntype == is_joint)
    if len(model.actuator_trntype) != model.nu:
        return start
    gain, bias = model.actuator_gainprm[on_joints, 0], model.actuator_biasprm[on_joints]
    for pose in (start, *model.key_qpos):
        length = model.actuator_gear[on_joints, 0] * pose[model.jnt_qposadr[joints[on_joints]]]
        force = gain * np.asarray(idle(pose))[on_joints] + bias[:, 0] + bias[:, 1] * length
        if (np.abs(force) <= 1e-3 * np.abs(gain)).all():
            return np.array(pose)
    return start
