"""From controls to forces: activations, affine gains and biases, and limits on forces."""

import math
from typing import Any, NamedTuple

import mujoco
import numpy as np

from mcpjax.lanes.functions import nearest_whole
from mcpjax.lanes.values import Condition, Scalars, clip, is_constant, scalars, where
from mcpjax.physics.vector import algebra
from mcpjax.physics.vector.jacobian import Jacobian
from mcpjax.physics.vector.model import BALL, Model
from mcpjax.physics.vector.passive import gravcomp
from mcpjax.physics.vector.smooth import Data
from mcpjax.physics.vector.transmission import transmission

_DYN, _TRN = mujoco.mjtDyn, mujoco.mjtTrn
_ON_JOINT = _TRN.mjTRN_JOINT.value, _TRN.mjTRN_JOINTINPARENT.value
_SATURATED = 1e-5
"""A tendon's force counts as being at a limit when it is within this share of it."""


class Actuator(NamedTuple):
    length: Any
    velocity: Any
    force: Any
    moment: Jacobian
    damping: Any
    """How much its force falls with its velocity, for implicitfast. At a limit it is zero."""

    def limited(self, force: Any, within: Condition) -> "Actuator":
        return self._replace(force=force, damping=where(within, self.damping, 0.0))


class Actuation(NamedTuple):
    actuators: list[Actuator]
    qfrc: Scalars
    act_dot: Scalars
    lengths: Scalars
    """The length of each activation's actuator."""


def clamp_controls(m: Model, ctrl: Scalars) -> Scalars:
    """As in MuJoCo, one control that is huge or not a number turns them all off."""
    limited = m.actuator_ctrllimited * m.has("clampctrl")
    ctrl = scalars(*map(_limit, ctrl, limited, m.actuator_ctrlrange))
    sound: Condition = True
    for x in ctrl:
        sound &= abs(x) <= mujoco.mjMAXVAL
    return np.asarray(where(sound, ctrl, 0.0))


def fwd_actuation(d: Data, ctrl: Scalars) -> Actuation:
    """Return the actuators' forces, and the rates of their activations."""
    m, actuators = d.m, []
    qfrc, act_dot = algebra.zeros(m.nv), algebra.zeros(m.na)
    for index, drive in enumerate(ctrl):
        if (slot := m.actuator_actadr[index]) >= 0:
            act = d.act[slot]
            act_dot[slot] = _activation_rate(m, index, act, drive) * _is_enabled(m, index)
            drive = _advance(m, index, act, act_dot[slot]) if m.actuator_actearly[index] else act
        actuators.append(_actuator(d, index, drive))
    lengths = scalars(*(actuators[index].length for index in _stateful(m)))
    if not m.has("actuation"):
        return Actuation(actuators, qfrc, act_dot, lengths)
    _limit_forces(m, actuators)
    for actuator in actuators:
        for dof, x in actuator.moment.items():
            qfrc[dof] += actuator.force * x
    qfrc += gravcomp(d, by_actuators=True)
    for joint in np.flatnonzero(m.source.jnt_actfrclimited).tolist():
        dof, (low, high) = m.jnt_dofadr[joint], m.jnt_actfrcrange[joint]
        within, qfrc[dof] = (qfrc[dof] > low) & (qfrc[dof] < high), clip(qfrc[dof], low, high)
        for index in _acting_on(m, _ON_JOINT, joint):
            actuators[index] = actuators[index].limited(actuators[index].force, within)
    return Actuation(actuators, qfrc, act_dot, lengths)


def next_activation(m: Model, act: Scalars, act_dot: Scalars, lengths: Scalars) -> Scalars:
    """Return the activations one step later."""
    following = act.copy()
    for slot, index in enumerate(_stateful(m) if m.has("actuation") else ()):
        advanced = _advance(m, index, act[slot], act_dot[slot])
        following[slot] = _nearest_turn(m, index, advanced, lengths[slot])
    return following


def on_tendon(m: Model, tendon: int) -> list[int]:
    """Return the actuators that pull on a tendon."""
    return _acting_on(m, (_TRN.mjTRN_TENDON.value,), tendon)


def _actuator(d: Data, index: int, drive: Any) -> Actuator:
    """force = (g0 + g1 length + g2 velocity) drive + b0 + b1 length + b2 velocity"""
    m, (length, moment, is_explicit) = d.m, transmission(d, index)
    velocity = d.speed(moment) * m.has("actuation")
    if not _is_enabled(m, index):
        return Actuator(length, velocity, 0.0, moment, 0.0)
    affine_gain = m.actuator_gaintype[index] == mujoco.mjtGain.mjGAIN_AFFINE
    gain = m.actuator_gainprm[index, :3] * scalars(1, affine_gain, affine_gain)
    bias = m.actuator_biasprm[index, :3] * (
        m.actuator_biastype[index] == mujoco.mjtBias.mjBIAS_AFFINE
    )
    terms, drive = scalars(1.0, length, velocity), _nearest_turn(m, index, drive, length)
    damping = 0.0 if is_explicit else -(gain[2] * drive + bias[2])
    return Actuator(length, velocity, gain @ terms * drive + bias @ terms, moment, damping)


def _limit_forces(m: Model, actuators: list[Actuator]) -> None:
    """Scale the forces on each tendon into its range, and then clip each force to its own."""
    for tendon in np.flatnonzero(m.source.tendon_actfrclimited).tolist():
        indices, (low, high) = on_tendon(m, tendon), m.tendon_actfrcrange[tendon]
        total = sum((actuators[index].force for index in indices), 0.0)
        if is_constant(total, 0):
            continue
        share = where(abs(total) > 0, clip(total, low, high) / total, 1.0)
        for index in indices:
            actuators[index] = actuators[index]._replace(force=actuators[index].force * share)
    for index in np.flatnonzero(m.source.actuator_forcelimited).tolist():
        force, (low, high) = actuators[index].force, m.actuator_forcerange[index]
        within = (force > low) & (force < high)
        actuators[index] = actuators[index].limited(clip(force, low, high), within)
    for tendon in np.flatnonzero(m.source.tendon_actfrclimited).tolist():
        indices, (low, high) = on_tendon(m, tendon), m.tendon_actfrcrange[tendon]
        total = sum((actuators[index].force for index in indices), 0.0)
        within = (total > low + _SATURATED * abs(low)) & (total < high - _SATURATED * abs(high))
        for index in indices:
            actuators[index] = actuators[index].limited(actuators[index].force, within)


def _activation_rate(m: Model, index: int, act: Any, ctrl: Any) -> Any:
    if m.actuator_dyntype[index] == _DYN.mjDYN_INTEGRATOR:
        return ctrl
    return (_nearest_turn(m, index, ctrl, act) - act) / _time_constant(m, index)


def _nearest_turn(m: Model, index: int, target: Any, present: Any) -> Any:
    """Move the target of a servo on a rotation by whole turns, to be near the present value."""
    kind, (attached, reference) = m.actuator_trntype[index], m.actuator_trnid[index]
    gear = m.actuator_gear[index]
    if kind in _ON_JOINT and m.jnt_type[attached] == BALL:
        axis, rotates = gear[:3], True
    elif kind == _TRN.mjTRN_SITE and reference >= 0:
        axis, rotates = gear[3:], sum(map(abs, gear[:3])) <= 0
    else:
        return target
    is_servo = (
        m.actuator_gaintype[index] == mujoco.mjtGain.mjGAIN_FIXED
        and m.actuator_biastype[index] == mujoco.mjtBias.mjBIAS_AFFINE
        and abs(m.actuator_gainprm[index, 0] + m.actuator_biasprm[index, 1]) <= 0
    )
    period = 2 * math.pi * algebra.norm(axis)
    wrapped = target - period * nearest_whole((target - present) / period)
    return where(rotates & is_servo & (axis @ axis > 0), wrapped, target)


def _advance(m: Model, index: int, act: Any, act_dot: Any) -> Any:
    span = m.timestep
    if m.actuator_dyntype[index] == _DYN.mjDYN_FILTEREXACT:
        tau = _time_constant(m, index)
        span = -tau * math.expm1(-span / tau)
    return _limit(act + act_dot * span, m.actuator_actlimited[index], m.actuator_actrange[index])


def _time_constant(m: Model, index: int) -> float:
    return float(max(m.actuator_dynprm[index, 0], mujoco.mjMINVAL))


def _is_enabled(m: Model, index: int) -> bool:
    group = m.actuator_group[index]
    return m.has("actuation") and not (0 <= group <= 30 and m.opt.disableactuator >> group & 1)


def _stateful(m: Model) -> list[int]:
    return [index for index, slot in enumerate(m.actuator_actadr) if slot >= 0]


def _acting_on(m: Model, kinds: tuple[int, ...], target: int) -> list[int]:
    attachments = enumerate(zip(m.actuator_trntype, m.actuator_trnid[:, 0], strict=True))
    return [index for index, (kind, on) in attachments if kind in kinds and on == target]


def _limit(x: Any, limited: bool, bounds: Scalars) -> Any:
    return clip(x, *bounds) if limited else x
