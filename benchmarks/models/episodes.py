"""States that a published model visits in MuJoCo C under random controls."""

import jax
import mujoco
import numpy as np

from benchmarks.models.sources import Published
from mcpjax.physics import agreement
from mcpjax.physics.engine import Inputs

EPISODE_STEPS = 50
MANY_GEOMS = 32
"""A robot among this many static geoms is on a terrain, as is one on a height field."""
CLEARANCE = 0.01


def visited(published: Published, count: int) -> Inputs:
    """Return `count` states and controls in a random order, so that a batch's lanes differ."""
    model, substeps, given = published
    terrain = terrain_bounds(model)
    rest = np.array(given.get("ctrl", model.key_ctrl[0] if model.nkey else np.zeros(model.nu)))
    limited = model.actuator_ctrllimited[:, None]
    ranges = np.where(limited, model.actuator_ctrlrange, rest[:, None] + np.array([[-1, 1]]))

    def start(data: mujoco.MjData, random: np.random.Generator) -> None:
        data.qpos = given.get("qpos", data.qpos)
        if terrain is not None:
            _put_down(model, data, random.uniform(*terrain))

    def control(data: mujoco.MjData, random: np.random.Generator) -> np.ndarray:
        return random.uniform(*ranges.T)

    cases = agreement.record(model, substeps, count, EPISODE_STEPS, start, control)
    order = np.random.default_rng(0).permutation(count)
    return Inputs(*jax.tree.map(lambda x: x[order], (cases.before, cases.ctrl)), {})


def terrain_bounds(model: mujoco.MjModel) -> np.ndarray | None:
    """Return the lowest and the highest x and y of the terrain, if a mobile robot is on one."""
    static = model.body_weldid[model.geom_bodyid] == 0
    fields = static & (model.geom_type == int(mujoco.mjtGeom.mjGEOM_HFIELD))
    solid = static & ((model.geom_contype | model.geom_conaffinity) > 0)
    if _root(model) is None or not (fields.any() or solid.sum() >= MANY_GEOMS):
        return None
    mujoco.mj_kinematics(model, data := mujoco.MjData(model))
    centres = data.geom_xpos[:, :2]
    # The margin keeps the robot from stepping off a height field's edge.
    reach = 0.8 * model.hfield_size[model.geom_dataid[fields], :2]
    points = np.concatenate([centres[solid], centres[fields] - reach, centres[fields] + reach])
    return np.array([points.min(axis=0), points.max(axis=0)])


def _root(model: mujoco.MjModel) -> int | None:
    """The free joint of the largest kinematic tree, if it has one."""
    joint = model.dof_jntid[model.tree_dofadr[model.tree_dofnum.argmax()]]
    return joint if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_FREE else None


def _put_down(model: mujoco.MjModel, data: mujoco.MjData, place: np.ndarray) -> None:
    """Move the robot to that x and y, just above the ground."""
    position = data.qpos[model.jnt_qposadr[_root(model)] :][:3]
    height, sky = position[2], 100.0
    position[:] = *place, 2 * sky
    mujoco.mj_kinematics(model, data)
    depth = mujoco.mj_ray(model, data, [*place, sky], [0, 0, -1], None, True, -1, None)
    position[2] = height + (sky - depth if depth >= 0 else 0)
    while _touches_ground(model, data):
        position[2] += CLEARANCE


def _touches_ground(model: mujoco.MjModel, data: mujoco.MjData) -> bool:
    mujoco.mj_fwdPosition(model, data)
    bodies = model.geom_bodyid[data.contact.geom]
    robot = model.body_rootid[bodies] == model.jnt_bodyid[_root(model)]
    return bool((robot.any(axis=1) & (model.body_weldid[bodies] == 0).any(axis=1)).any())
