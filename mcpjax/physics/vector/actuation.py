"""From controls to forces: transmissions, activations, and affine gains and biases."""

import math
from typing import Any, NamedTuple

import mujoco
import numpy as np

from mcpjax.lanes.values import Condition, Scalars, clip, scalars, where
from mcpjax.physics.vector import algebra
from mcpjax.physics.vector.model import BALL, FREE, Model
from mcpjax.physics.vector.smooth import Data

_DYN, _TRN = mujoco.mjtDyn, mujoco.mjtTrn


class Actuator(NamedTuple):
    length: Any
    velocity: Any
    force: Any
    moment: dict[int, Any]
    damping: Any
    """How much its force falls with its velocity. Not at all, at a limit."""


class Actuation(NamedTuple):
    actuators: list[Actuator]
    qfrc: Scalars
    act_dot: Scalars


def clamp_controls(m: Model, ctrl: Scalars) -> Scalars:
    """As in MuJoCo, one control that is huge or not a number turns them all off."""
    limited = m.actuator_ctrllimited * m.has("clampctrl")
    ctrl = scalars(*map(_limit, ctrl, limited, m.actuator_ctrlrange))
    sound: Condition = True
    for x in ctrl:
        sound &= abs(x) <= mujoco.mjMAXVAL
    return np.asarray(where(sound, ctrl, 0.0))


def fwd_actuation(d: Data, ctrl: Scalars) -> Actuation:
    m, actuators = d.m, []
    qfrc, act_dot = algebra.zeros(m.nv), algebra.zeros(m.na)
    for index, drive in enumerate(ctrl):
        if (slot := m.actuator_actadr[index]) >= 0:
            act = d.act[slot]
            integrates = m.actuator_dyntype[index] == _DYN.mjDYN_INTEGRATOR
            act_dot[slot] = drive if integrates else (drive - act) / _time_constant(m, index)
            drive = _advance(m, index, act, act_dot[slot]) if m.actuator_actearly[index] else act
        actuators.append(actuator := _actuator(d, index, drive))
        for dof, x in actuator.moment.items():
            qfrc[dof] += actuator.force * x
    for joint in np.flatnonzero(m.source.jnt_actfrclimited):
        dof, (low, high) = m.jnt_dofadr[joint], m.jnt_actfrcrange[joint]
        within, qfrc[dof] = (qfrc[dof] > low) & (qfrc[dof] < high), clip(qfrc[dof], low, high)
        for index, x in enumerate(actuators):
            if (
                m.actuator_trntype[index] == _TRN.mjTRN_JOINT
                and m.actuator_trnid[index, 0] == joint
            ):
                actuators[index] = x._replace(damping=where(within, x.damping, 0.0))
    return Actuation(actuators, qfrc, act_dot)


def next_activation(m: Model, act: Scalars, act_dot: Scalars) -> Scalars:
    slots = [(index, slot) for index, slot in enumerate(m.actuator_actadr) if slot >= 0]
    return scalars(*(_advance(m, index, act[slot], act_dot[slot]) for index, slot in slots))


def _actuator(d: Data, index: int, drive: Any) -> Actuator:
    """force = (g0 + g1 length + g2 velocity) drive + b0 + b1 length + b2 velocity"""
    m, (length, moment) = d.m, _transmission(d, index)
    affine_gain = m.actuator_gaintype[index] == mujoco.mjtGain.mjGAIN_AFFINE
    gain = m.actuator_gainprm[index, :3] * scalars(1, affine_gain, affine_gain)
    bias = m.actuator_biasprm[index, :3] * (
        m.actuator_biastype[index] == mujoco.mjtBias.mjBIAS_AFFINE
    )
    terms = scalars(1.0, length, d.speed(moment))
    force, damping = gain @ terms * drive + bias @ terms, -(gain[2] * drive + bias[2])
    if m.actuator_forcelimited[index]:
        low, high = m.actuator_forcerange[index]
        force, damping = clip(force, low, high), where((force > low) & (force < high), damping, 0.0)
    return Actuator(length, terms[2], force, moment, damping)


def _transmission(d: Data, index: int) -> tuple[Any, dict[int, Any]]:
    """The actuator's length, and its moment arm about each degree of freedom."""
    m = d.m
    kind, target, gear = (
        m.actuator_trntype[index],
        m.actuator_trnid[index, 0],
        m.actuator_gear[index],
    )
    if kind == _TRN.mjTRN_TENDON:
        length, row = d.tendon(target)
        return length * gear[0], {dof: x * gear[0] for dof, x in row.items()}
    if kind == _TRN.mjTRN_SITE:
        pos, mat = d.site(target)
        push = algebra.wrench(mat @ gear[:3], pos) + algebra.spatial(
            mat @ gear[3:], algebra.zeros(3)
        )
        return 0.0, {dof: d.cdof[dof] @ push for dof in m.chain(m.site_bodyid[target])}
    qpos, moment = d.qpos[m.joint_qpos(target)], dict(zip(m.joint_dofs(target), gear, strict=False))
    if m.jnt_type[target] == BALL:
        axis, angle = algebra.quat_to_axis_angle(algebra.normalize(qpos))
        return axis @ gear[:3] * angle, moment
    return 0.0 if m.jnt_type[target] == FREE else qpos[0] * gear[0], moment


def _advance(m: Model, index: int, act: Any, act_dot: Any) -> Any:
    span = m.timestep
    if m.actuator_dyntype[index] == _DYN.mjDYN_FILTEREXACT:
        tau = _time_constant(m, index)
        span = -tau * math.expm1(-span / tau)
    return _limit(act + act_dot * span, m.actuator_actlimited[index], m.actuator_actrange[index])


def _time_constant(m: Model, index: int) -> float:
    return float(max(m.actuator_dynprm[index, 0], mujoco.mjMINVAL))


def _limit(x: Any, limited: bool, bounds: Scalars) -> Any:
    return clip(x, *bounds) if limited else x
