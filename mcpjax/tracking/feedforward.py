"""The servo targets under which a robot would make a motion, by inverse dynamics.

With the clip's own angles as targets, soft servos lag and sag, and the policy would first have to
learn that.
"""

import mujoco
import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import nnls

from mcpjax.tracking.checks import Poses, geom_heights, ground_geoms

SMOOTHING_SECONDS = 0.05
"""Accelerations from a captured motion are noisy, so they are averaged over about this long."""
CLEARANCE = 0.015
"""In metres. A geom that is this far above the lowest one bears a third as much of the weight."""


def servo_targets(qpos: Poses, qvel: Poses, model: mujoco.MjModel, dt: float) -> Poses:
    """Return angle + (torque + kd speed) / kp, for each frame and actuator."""
    joints, gain = model.actuator_trnid[:, 0], model.actuator_gainprm[:, 0]
    dofs = model.jnt_dofadr[joints]
    damping = (model.dof_damping[dofs] - model.actuator_biasprm[:, 2]) * qvel[:, dofs]
    torques = joint_torques(qpos, qvel, model, dt)[:, dofs]
    return qpos[:, model.jnt_qposadr[joints]] + (torques + damping) / gain


def joint_torques(qpos: Poses, qvel: Poses, model: mujoco.MjModel, dt: float) -> Poses:
    """Return the force on each degree of freedom that the floor does not provide."""

    def smoothed(values: Poses) -> Poses:
        return np.asarray(gaussian_filter1d(values, SMOOTHING_SECONDS / dt, axis=0, mode="nearest"))

    data, (floor, geoms), forces = mujoco.MjData(model), ground_geoms(model), np.zeros(qvel.shape)
    accelerations = smoothed(np.gradient(qvel, dt, axis=0))
    for frame, force in enumerate(forces):
        data.qvel, data.qacc = qvel[frame], accelerations[frame]
        heights = geom_heights(model, data, qpos[frame], floor, geoms)
        mujoco.mj_comPos(model, data)
        mujoco.mj_comVel(model, data)
        mujoco.mj_rne(model, data, 1, force)
        if len(geoms):
            force -= _support(model, data, force, geoms, heights - heights.min())
    return smoothed(forces)


def _support(
    model: mujoco.MjModel, data: mujoco.MjData, needed: Poses, geoms: np.ndarray, heights: Poses
) -> Poses:
    """Return the generalised force of pushes on the lowest geoms that best carry the base."""
    direction, jacobian, effects = needed[:3], np.zeros((3, model.nv)), []
    near = heights < 4 * CLEARANCE
    for geom in geoms[near]:
        mujoco.mj_jacGeom(model, data, jacobian, None, geom)
        effects.append(direction @ jacobian)
    # The shares add up to 1 and give the base its torque, and a high geom's share is costly.
    size = max(float(np.linalg.norm(direction)), 1e-6)
    costs = 0.01 * np.diag(np.exp(heights[near] / CLEARANCE / 2))
    rows = np.vstack([np.transpose(effects)[:6] / size, costs])
    shares, _ = nnls(rows, np.append(needed[:6] / size, np.zeros(near.sum())))
    return np.asarray(shares @ effects)
