"""Whether a clip has a left and a right limb in each other's columns.

Such limbs stay within their joints' ranges, but they swing into the body and not away from it.
"""

import itertools

import mujoco
import numpy as np
from numpy.typing import NDArray

OVERLAP = 0.025
"""In metres. Deeper overlaps in a quarter of the frames are worth a second look."""
_SAMPLES = 40


def swapped_limbs(qpos: NDArray[np.float64], model: mujoco.MjModel) -> list[str]:
    """Return the first joint of each left limb that seems to hold the right one's angles."""
    if not (limbs := _limbs(model)):
        return []
    data, poses = mujoco.MjData(model), qpos[:: max(len(qpos) // _SAMPLES, 1)]

    def gaps(pose: NDArray[np.float64], pairs: NDArray[np.intp]) -> NDArray[np.float64]:
        data.qpos = pose
        mujoco.mj_kinematics(model, data)
        apart = np.linalg.norm(np.subtract(*data.geom_xpos[pairs.T]), axis=1)
        found = np.ones(len(pairs))
        for index in np.flatnonzero(apart < model.geom_rbound[pairs].sum(axis=1)):
            found[index] = mujoco.mj_geomDistance(model, data, *pairs[index], 0.01, None)
        return found

    # Geoms that touch in a keyframe are meant to.
    pairs = np.array(list(itertools.combinations(np.flatnonzero(model.geom_bodyid), 2)))
    pairs = pairs[gaps(model.key_qpos[0], pairs) > 0.005]

    def overlap(swapped: tuple[str, ...]) -> float:
        columns = np.arange(model.nq)
        for left, right in (limbs[name] for name in swapped):
            columns[left], columns[right] = right, left
        return -float(np.percentile([gaps(x, pairs).min(initial=1) for x in poses[:, columns]], 25))

    if (given := overlap(())) < OVERLAP:
        return []
    choices = [*((name,) for name in limbs), tuple(limbs)]
    return list(next((choice for choice in choices if overlap(choice) < given / 4), ()))


def _limbs(model: mujoco.MjModel) -> dict[str, tuple[list[int], list[int]]]:
    """Return the places in `qpos` of each limb whose joints are named left, and of its partner."""
    joints = {joint.name: joint for joint in map(model.joint, range(model.njnt))}
    limbs: dict[str, tuple[list[int], list[int]]] = {}
    limb_of: dict[int, str] = {}
    for name, joint in joints.items():
        if "left" in name and (partner := joints.get(name.replace("left", "right"))):
            body = int(joint.bodyid[0])
            limb_of[body] = limb_of.get(body) or limb_of.get(model.body_parentid[body], name)
            left, right = limbs.setdefault(limb_of[body], ([], []))
            left.append(joint.qposadr[0])
            right.append(partner.qposadr[0])
    return limbs
