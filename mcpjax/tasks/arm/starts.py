"""Starts with nothing in collision. They need inverse kinematics, so a pool is made once."""

import functools
from typing import NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

from mcpjax.tasks.arm.model import BRICK_HEIGHT, FINGER_RANGE, JOINTS, arm_model
from mcpjax.tasks.arm.rewards import GRIP

POOL = 1024
REACH = 0.1
"""Objects and the pinch start within this of the origin, in x and in y."""
DOWN = np.array([0, 1, 1, 0]) / np.sqrt(2)
ELBOW_UP = (1.5, 2.7, 4.7, 2.7, 1.4, 1.0)
"""Of the arm's several ways to reach a pose, every start is the one nearest to this."""
_STAGES = ("floor", "held", "floor", "held", "floor", "placed", "floor", "held")


class Starts(NamedTuple):
    """Each has a row for each start."""

    qpos: NDArray[np.float32]
    mocap_pos: NDArray[np.float32]
    mocap_quat: NDArray[np.float32]


@functools.cache
def make_starts(bricks: int, cradle: bool, stacked: bool, seed: int) -> Starts:
    model = mujoco.MjModel.from_xml_string(arm_model(bricks, cradle, substeps=20))
    random = np.random.default_rng(seed)
    data = mujoco.MjData(model)
    rows: list[list[NDArray[np.float32]]] = []
    while len(rows) < POOL:
        # The pinch's place is drawn apart from the objects', which are redrawn far more often.
        _reach(model, data, _point(random, 0.17 if cradle else 0.15, 0.4))
        data.qpos[6:JOINTS] = random.uniform(*FINGER_RANGE)
        for _ in range(10):
            poses = _brick_poses(random, bricks, stacked)
            if cradle:
                poses.insert(0, np.hstack([_point(random, 0.07, 0.17), 1, 0, 0, 0]))
            data.mocap_pos[0], data.mocap_quat[0] = poses[0][:3], poses[0][3:]
            data.qpos[JOINTS:] = np.hstack(poses[1:])
            mujoco.mj_forward(model, data)
            if (data.contact.dist > -1e-6).all():
                rows.append(_row(data))
                break
    return Starts(*map(np.stack, zip(*rows, strict=True)))


@functools.cache
def make_head_starts() -> Starts:
    """For the cradle: the hand holds the brick, or is open over it, on the floor or in place."""
    model = mujoco.MjModel.from_xml_string(arm_model(1, cradle=True, substeps=8))
    random = np.random.default_rng(1)
    data = mujoco.MjData(model)
    rows: list[list[NDArray[np.float32]]] = []
    while len(rows) < POOL:
        mujoco.mj_resetData(model, data)
        stage, yaw = _STAGES[len(rows) % len(_STAGES)], random.uniform(-np.pi / 2, np.pi / 2)
        cradle = data.mocap_pos[0] = _point(random, 0.07, 0.17)
        holds = stage == "held"
        place = _point(random, 0, holds * (cradle[2] + 0.08))
        if stage == "placed":
            place = cradle + random.uniform((-0.01, -0.01, 0.015), (0.01, 0.01, 0.03))
        elif place[2] > cradle[2]:
            place[:2] += random.uniform() * (cradle - place)[:2]
        data.qpos[JOINTS:] = np.hstack([place, _about_z(yaw + random.choice([-1, 1]) * np.pi / 2)])
        turned, grip = np.zeros(4), np.zeros(3)
        mujoco.mju_mulQuat(turned, _about_z(yaw), DOWN)
        mujoco.mju_rotVecQuat(grip, np.array(GRIP), turned)
        above = BRICK_HEIGHT / 2 + (0 if holds else random.uniform(0, 0.04))
        _reach(model, data, place - grip + (0, 0, above), turned)
        data.qpos[6:JOINTS] = 1.0 if holds else random.uniform(0.7, 1.05)
        mujoco.mj_forward(model, data)
        if (data.contact.dist < -1e-6).any():
            continue
        if holds:
            _close_on_the_brick(model, data)
        rows.append(_row(data))
    return Starts(*map(np.stack, zip(*rows, strict=True)))


def _close_on_the_brick(model: mujoco.MjModel, data: mujoco.MjData) -> None:
    data.ctrl[6:], model.opt.gravity[2], gravity = 1, 0, model.opt.gravity[2]
    mujoco.mj_step(model, data, 60)
    model.opt.gravity[2] = gravity


def _row(data: mujoco.MjData) -> list[NDArray[np.float32]]:
    return [getattr(data, name).astype(np.float32) for name in Starts._fields]


def _about_z(yaw: float) -> NDArray[np.float64]:
    return np.array([np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)])


def _brick_poses(random: np.random.Generator, count: int, stacked: bool) -> list[np.ndarray]:
    places = np.array([_point(random, 0, 0) for _ in range(count)])
    yaws = random.uniform(-np.pi, np.pi, count)
    if stacked:
        places = places[0] + np.outer(np.arange(count), (0, 0, BRICK_HEIGHT))
        yaws = yaws[0] + np.pi * random.integers(2, size=count)
    return [np.hstack([place, _about_z(yaw)]) for place, yaw in zip(places, yaws, strict=True)]


def _point(random: np.random.Generator, low: float, high: float) -> NDArray[np.float64]:
    return random.uniform((-REACH, -REACH, low), (REACH, REACH, high))


def _reach(
    model: mujoco.MjModel, data: mujoco.MjData, target: np.ndarray, turned: np.ndarray = DOWN
) -> None:
    """Newton's method, for the pinch at `target` and with that quaternion."""
    pinch, data.qpos[:6] = data.site("pinch"), ELBOW_UP
    jacobian, quaternion, turn = np.zeros((6, model.nv)), np.zeros(4), np.zeros(3)
    for _ in range(30):
        mujoco.mj_kinematics(model, data)
        mujoco.mju_mat2Quat(quaternion, pinch.xmat)
        mujoco.mju_subQuat(turn, turned, quaternion)
        error = np.hstack([target - pinch.xpos, pinch.xmat.reshape(3, 3) @ turn])
        if np.abs(error).max() < 1e-5:
            return
        mujoco.mj_comPos(model, data)
        mujoco.mj_jacSite(model, data, jacobian[:3], jacobian[3:], pinch.id)
        step = np.linalg.solve(jacobian[:, :6], error)
        data.qpos[:6] += step / max(1, 2 * np.abs(step).max())
    raise AssertionError(f"The arm reaches all of its workspace, and missed {target}.")
