"""A robot's model: its joints, its servos and its randomisation."""

import fnmatch
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import mujoco
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mcpjax.errors import UsageError, unknown

PerJoint = float | Mapping[str, float]
"""One number, or numbers by patterns of joint names such as "*knee*". The first match counts."""


class Hinges(NamedTuple):
    """The robot's hinges and slides, and their places in `qpos` and in `qvel`."""

    ids: range
    angles: slice
    speeds: slice


def base_of(model: mujoco.MjModel) -> int:
    """Return the robot's top body. The robot comes before any other body that has a joint."""
    return int(model.body_rootid[model.jnt_bodyid[0]])


def floats(model: mujoco.MjModel) -> bool:
    """Return whether the robot's base has a free joint."""
    return bool(model.jnt_type[0] == mujoco.mjtJoint.mjJNT_FREE)


def hinges_of(model: mujoco.MjModel) -> Hinges:
    """Return the joints under the base, or refuse a robot that servos cannot drive."""
    on_joints = model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT
    if model.nu and on_joints.all():
        count = np.sum(model.body_rootid[model.jnt_bodyid] == base_of(model))
        ids = range(int(floats(model)), count)
        kinds = int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE)
        drives_own = np.isin(model.actuator_trnid[:, 0], ids).all()
        if drives_own and np.isin(model.jnt_type[ids], kinds).all():
            starts = int(model.jnt_qposadr[ids[0]]), int(model.jnt_dofadr[ids[0]])
            return Hinges(ids, *(slice(start, start + len(ids)) for start in starts))
    raise UsageError(
        "The robot must come first in its model. Apart from a free joint at its base, its joints "
        "must be hinges or slides, and each actuator must drive one of them."
    )


def per_joint(values: PerJoint, joints: Sequence[str], what: str) -> NDArray[np.float64]:
    """Return the number for each joint. Every joint needs a pattern, and every pattern a joint."""
    patterns = dict(values) if isinstance(values, Mapping) else {"*": values}
    chosen = [next((x for x in patterns if fnmatch.fnmatchcase(name, x)), None) for name in joints]
    if None in chosen:
        missing = joints[chosen.index(None)]
        raise UsageError(f'{what} has no value for the joint {missing!r}. Add the pattern "*".')
    for unused in (pattern for pattern in patterns if pattern not in (*chosen, "*")):
        raise UsageError(f"In {what}, {unused!r} applies to none of: {', '.join(joints)}.")
    return np.array([patterns[str(pattern)] for pattern in chosen], float)


def floor_of(spec: mujoco.MjSpec) -> mujoco.MjsGeom:
    """Return the model's plane. A model without a floor gets one."""
    plane = mujoco.mjtGeom.mjGEOM_PLANE
    found = next((geom for geom in spec.worldbody.geoms if geom.type == plane), None)
    return found or spec.worldbody.add_geom(type=plane, size=(0, 0, 1), contype=1, conaffinity=1)


def add_site(spec: mujoco.MjSpec, name: str) -> None:
    """Make sure of a site with that name, at the geom or the body that has it."""
    if spec.site(name):
        return
    if geom := spec.geom(name):
        geom.parent.add_site(name=name, pos=geom.pos, group=5)
    elif body := spec.body(name):
        body.add_site(name=name, group=5)
    else:
        names = {x.name for x in (*spec.sites, *spec.geoms, *spec.bodies) if x.name}
        raise unknown("site, geom or body", name, names)


def make_servos(spec: mujoco.MjSpec, stiffness: PerJoint, damping: PerJoint, owner: str) -> None:
    """Turn the actuators into position servos with these gains. Each keeps its torque limit."""
    joints, model = [actuator.target for actuator in spec.actuators], spec.compile()
    given = {"stiffness": stiffness, "damping": damping}
    gains = zip(*(per_joint(x, joints, f"{owner}.{k}") for k, x in given.items()), strict=True)
    for index, (actuator, (kp, kd)) in enumerate(zip(spec.actuators, gains, strict=True)):
        own, gear = model.actuator(index), model.actuator_gear[index, 0]
        is_motor = not own.biasprm.any() and own.ctrllimited[0]
        limits = [own.ctrlrange * own.gainprm[0]] * bool(is_motor)
        if limits := limits + [own.forcerange] * bool(own.forcelimited[0]):
            lows, highs = np.sort(gear * np.array(limits)).T
            actuator.forcerange, actuator.forcelimited = (lows.max(), highs.min()), True
        actuator.set_to_position(kp=kp, kv=kd)
        actuator.gear[0], actuator.ctrllimited = 1.0, False


def require_servos(model: mujoco.MjModel, owner: str) -> None:
    gain, bias = model.actuator_gainprm[:, 0], model.actuator_biasprm[:, 1]
    if not (np.allclose(bias, -gain) and (model.actuator_gear[:, 0] == 1).all()):
        raise UsageError(
            f"The actuators of {owner} are not position servos. Set stiffness and damping in the "
            "class to turn them into position servos."
        )


class Randomizer:
    """It draws the parameters of a robot on its floor. A factor of 1 gives the usual ranges."""

    def __init__(self, model: mujoco.MjModel, feet: Sequence[str]) -> None:
        self._base, self._angles = model.jnt_bodyid[0], hinges_of(model).angles
        bodies = [0, *(model.site(foot).bodyid[0] for foot in feet)]
        solid = np.isin(model.geom_bodyid, bodies) & (
            model.geom_contype | model.geom_conaffinity > 0
        )
        # A contact takes its parameters from the geom of higher priority, or from its pair.
        highest = max(model.geom_priority[solid], default=0)
        self.geoms = np.flatnonzero(solid & (model.geom_priority == highest))
        self._pairs = np.flatnonzero(
            (model.geom_bodyid[[model.pair_geom1, model.pair_geom2]] == 0).any(axis=0)
        )

    def dynamics(self, model: mujoco.MjModel, random: Generator, factor: float) -> None:
        """Draw the friction, the masses, the base's centre of mass and the gains."""

        def stray(most: float, *shape: int) -> Any:
            return factor * random.uniform(-most, most, shape)

        grip = 1.6 ** stray(1)
        model.geom_friction[self.geoms, 0] *= grip
        model.pair_friction[self._pairs, :2] *= grip
        model.body_mass *= 1 + stray(0.1, model.nbody)
        model.body_mass[self._base] += stray(min(1, model.body_mass[self._base] / 4))
        model.body_ipos[self._base] += stray(0.05, 3)
        for joints in (model.dof_armature, model.dof_damping, model.dof_frictionloss):
            joints *= 1 + stray(0.15, model.nv)
        model.actuator_gainprm[:, 0] *= 1 + stray(0.1, model.nu)
        model.actuator_biasprm[:, 1] = -model.actuator_gainprm[:, 0]

    def hardware(self, model: mujoco.MjModel, random: Generator, factor: float) -> None:
        """Draw the torque limits, the joints' offsets, and the contacts' softness."""
        for limits in (model.actuator_forcerange, model.jnt_actfrcrange):
            limits *= 0.8 ** (factor * random.uniform(size=(len(limits), 1)))
        offsets = model.qpos0[self._angles]
        offsets += factor * random.uniform(-0.02, 0.02, len(offsets))
        softness = 1.4 ** (factor * random.uniform(-1, 1))
        model.geom_solref[self.geoms, 0] *= softness
        model.pair_solref[self._pairs, 0] *= softness
