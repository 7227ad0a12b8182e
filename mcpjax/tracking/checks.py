"""Whether a clip is a motion of this robot, so that a misread file does not train in silence."""

import mujoco
import numpy as np
from numpy.typing import NDArray

from mcpjax.legged import robot
from mcpjax.tracking.sides import swapped_limbs

Poses = NDArray[np.float64]
"""A `qpos` for each frame."""

BEYOND_RANGE = 0.15
"""In radians. Retargeted motions may pass a joint's limit by a little."""
JOINT_SPEED = 40.0
"""In rad/s. Few servos are faster."""
OFF_FLOOR = 0.15
"""As a share of the robot's size: how far its lowest point may usually be from the floor."""
SLIDING = 0.5
"""In robot sizes a second: how fast the point that stands on the floor may usually move."""
_SAMPLES = 400
_ANYWAY = "If the clip is right as it is, give --task.check-clip false."


class Misfit(Exception):
    """Its message says what is wrong with a clip, without naming the file."""


def columns_of(model: mujoco.MjModel) -> str:
    count = len(robot.hinges_of(model).ids)
    base = "the base's position (3) and quaternion (4), and " * robot.floats(model)
    others = " Its other bodies' joints follow." * (model.nq > count + 7 * robot.floats(model))
    return f"A frame of this robot has {model.nq}: {base}{count} joint angles.{others}"


def check_numbers(poses: Poses, model: mujoco.MjModel) -> None:
    if poses.ndim != 2 or poses.shape[1] != model.nq:
        found = f"{poses.shape[1]} columns" if poses.ndim == 2 else f"the shape {poses.shape}"
        raise Misfit(f"Its poses have {found}. {columns_of(model)}")
    if len(poses) < 2:
        raise Misfit(f"A clip needs at least 2 frames, and it has {len(poses)}.")
    for frame in np.flatnonzero(~np.isfinite(poses).all(axis=1)):
        raise Misfit(f"Frame {frame + 1} holds a NaN or an infinity.")
    lengths = np.linalg.norm(poses[:, 3:7], axis=1)
    for frame in np.flatnonzero(robot.floats(model) & (np.abs(lengths - 1) > 0.05)):
        raise Misfit(
            f"Columns 4 to 7 must be a unit quaternion, and in frame {frame + 1} their length is "
            f"{lengths[frame]:.3g}. {columns_of(model)}"
        )


def matching_bodies(
    readings: list[Poses], bodies: NDArray[np.float64], model: mujoco.MjModel
) -> Poses:
    """Return the first reading that puts the model's bodies where the file has its own.

    Each simulator has its own order of bodies, so a body need only be near any of the others.
    """
    data, frames = mujoco.MjData(model), _sampled(len(bodies), 50)
    for qpos in readings:
        gaps = []
        for frame in frames:
            data.qpos = qpos[frame]
            mujoco.mj_kinematics(model, data)
            apart = np.linalg.norm(data.xpos[1:, None] - bodies[frame], axis=2)
            gaps.append(min(apart.min(axis=0).max(), apart.min(axis=1).max()))
        if np.mean(gaps) < 0.03 * _size(model):
            return qpos
    raise Misfit(
        "Its joint angles do not put the bodies at its own body_pos_w. It is for another robot, or "
        "its quaternions or its joints are in another order. Check --task.quaternion-order, or add "
        "the array joint_names to the file."
    )


def check_frame_rate(poses: Poses, speeds: Poses, fps: float) -> None:
    """Compare the file's own joint speeds with the changes of its angles."""
    if speeds.ndim == 2 and len(speeds) == len(poses) and speeds.shape[1] <= poses.shape[1]:
        changes = np.gradient(poses[:, poses.shape[1] - speeds.shape[1] :], axis=0)
        if changes.any() and speeds.any():
            implied = np.abs(speeds).sum() / np.abs(changes).sum()
            if not 0.8 < implied / fps < 1.25:
                raise Misfit(
                    f"It would play at {fps:g} frames a second, and its joint_vel implies about "
                    f"{implied:.0f}. Correct its frame rate."
                )


def check_motion(
    qpos: Poses,
    fps: float,
    model: mujoco.MjModel,
    other_joint_orders: dict[str, Poses],
    flipped: Poses,
    flipped_order: str,
) -> None:
    """Refuse a motion that the robot could not make. Name another reading that would fit.

    `flipped` is the clip with its quaternions read in the other order, `flipped_order`.
    """
    if problem := _beyond_ranges(qpos, model):
        fitting = (flag for flag, x in other_joint_orders.items() if not _beyond_ranges(x, model))
        joints = ", ".join(model.joint(index).name for index in robot.hinges_of(model).ids)
        remedy = f"The angles must be in radians, and in this order: {joints}. {_ANYWAY}"
        if flag := next(fitting, ""):
            remedy = f"In another order its joints would fit, so try {flag}."
        raise Misfit(f"{problem} {remedy}")
    if limbs := swapped_limbs(qpos, model):
        raise Misfit(
            "The robot would pass through itself, and it would not if left and right were swapped "
            f"in the columns of the limb that begins at {' and at '.join(limbs)}. {_ANYWAY}"
        )
    speeds = np.abs(np.diff(qpos[:, robot.hinges_of(model).angles], axis=0)).max(axis=1) * fps
    if (speed := np.percentile(speeds, 95)) > JOINT_SPEED:
        raise Misfit(
            f"At {fps:g} frames a second its joints often turn at {speed:.0f} rad/s. Check "
            f"task.fps. {_ANYWAY}"
        )
    if not len(ground_geoms(model)[1]):
        return
    gap, sliding = _footing(qpos, fps, model)
    if max(_misfit(*_footing(flipped, fps, model)), 0.1) < min(_misfit(gap, sliding) / 3, 1):
        raise Misfit(
            "The robot would tumble, and it would stand if the quaternions were in the other "
            f"order. Give --task.quaternion-order {flipped_order}."
        )
    if abs(gap) > OFF_FLOOR:
        raise Misfit(
            f"The robot would mostly be {abs(gap) * _size(model):.2f} m "
            f"{'above' if gap > 0 else 'under'} the floor. Positions must be in metres, with z up "
            f"and the floor at z = 0. {_ANYWAY}"
        )
    if sliding > SLIDING:
        raise Misfit(
            f"Its feet would mostly slide, at {sliding * _size(model):.2g} m/s. Check task.fps "
            f"and the order of the joints. {_ANYWAY}"
        )


def floor_gaps(qpos: Poses, model: mujoco.MjModel) -> NDArray[np.float64]:
    """Return the height of the robot's lowest colliding point, in a sample of the frames."""
    data = mujoco.MjData(model)
    floor, geoms = ground_geoms(model)
    if not len(geoms):
        return np.zeros(1)
    frames = _sampled(len(qpos), _SAMPLES // 4)
    return np.array([geom_heights(model, data, qpos[x], floor, geoms).min() for x in frames])


def _beyond_ranges(qpos: Poses, model: mujoco.MjModel) -> str:
    """Describe the joint that is the most out of its range, if any often is."""
    ids, angles, _ = robot.hinges_of(model)
    (low, high), values = model.jnt_range[ids].T, qpos[:, angles]
    excess = np.maximum(low - values, values - high) * model.jnt_limited[ids]
    usual = np.percentile(excess, 98, axis=0)
    if usual[worst := usual.argmax()] <= BEYOND_RANGE:
        return ""
    frame = excess[:, worst].argmax()
    return (
        f"In frame {frame + 1}, {model.joint(ids[worst]).name} is at {values[frame, worst]:.3g}, "
        f"and its range is {low[worst]:.3g} to {high[worst]:.3g}."
    )


def _misfit(gap: float, sliding: float) -> float:
    """Return the worse of the two, as a share of its limit."""
    return max(abs(gap) / OFF_FLOOR, sliding / SLIDING)


def _footing(qpos: Poses, fps: float, model: mujoco.MjModel) -> tuple[float, float]:
    """Return the median height of the lowest point, and the median speed of the stillest geom.

    Both are in robot sizes. A foot that carries the robot stands still.
    """
    data, (floor, geoms) = mujoco.MjData(model), ground_geoms(model)
    gaps, speeds, size = [], [], _size(model)
    for frame in _sampled(len(qpos) - 1, _SAMPLES):
        heights = geom_heights(model, data, qpos[frame], floor, geoms)
        before = data.geom_xpos[geoms, :2]
        data.qpos = qpos[frame + 1]
        mujoco.mj_kinematics(model, data)
        gaps.append(heights.min())
        speeds.append(np.linalg.norm(data.geom_xpos[geoms, :2] - before, axis=1).min() * fps)
    # A runner is in the air for much of the time, so only the frames near the floor count.
    standing = np.array(gaps) <= np.median(gaps)
    return float(np.median(gaps)) / size, float(np.median(np.array(speeds)[standing])) / size


def geom_heights(
    model: mujoco.MjModel, data: mujoco.MjData, qpos: Poses, floor: int, geoms: NDArray[np.intp]
) -> NDArray[np.float64]:
    """Put `data` in that pose, and return how far each of the geoms is above the floor."""
    data.qpos = qpos
    mujoco.mj_kinematics(model, data)
    return np.array([mujoco.mj_geomDistance(model, data, floor, x, 1e6, None) for x in geoms])


def ground_geoms(model: mujoco.MjModel) -> tuple[int, NDArray[np.intp]]:
    """Return the floor, and the geoms of a floating robot that can touch it."""
    if not robot.floats(model):
        return 0, np.zeros(0, np.intp)
    floor = int(np.argmax(model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE))
    kind, affinity = model.geom_contype, model.geom_conaffinity
    touches = (kind[floor] & affinity | affinity[floor] & kind) > 0
    pairs = np.array([model.pair_geom1, model.pair_geom2])
    touches[pairs[:, (pairs == floor).any(axis=0)]] = True
    is_own = model.body_rootid[model.geom_bodyid] == robot.base_of(model)
    return floor, np.flatnonzero(touches & is_own)


def _size(model: mujoco.MjModel) -> float:
    """Return the greatest distance of one of the robot's bodies from its base, at rest."""
    data, base = mujoco.MjData(model), robot.base_of(model)
    mujoco.mj_kinematics(model, data)
    reach = np.linalg.norm(data.xpos[model.body_rootid == base] - data.xpos[base], axis=1)
    return max(float(reach.max()), 0.1)


def _sampled(count: int, most: int) -> NDArray[np.intp]:
    return np.linspace(0, count - 1, min(count, most)).astype(np.intp)
