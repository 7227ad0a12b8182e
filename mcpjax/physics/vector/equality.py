"""How far each equality constraint is from holding, and how the joints change that."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import mujoco
import numpy as np

from mcpjax.lanes.functions import polynomial
from mcpjax.lanes.values import Scalars, scalars
from mcpjax.physics.vector.algebra import (
    at_point,
    cross,
    quat_inv,
    quat_mul,
    spatial,
    wrench,
    zeros,
)
from mcpjax.physics.vector.jacobian import Jacobian, Load, add_rows, jacobian_of, scaled
from mcpjax.physics.vector.model import BALL
from mcpjax.physics.vector.smooth import UNTURNED, Data

_EQ = mujoco.mjtEq


class Violation(NamedTuple):
    """One scalar that an equality holds at zero. Its acceleration is J qacc + `bias`."""

    pos: Any
    jacobian: Jacobian
    inverse_weight: Any
    bias: Any = 0.0
    loads: Sequence[Load] = ()
    """What a unit force along the row does to bodies, which force sensors feel."""


class _Anchor(NamedTuple):
    """The frame on one of the two bodies of a connect or weld constraint."""

    body: int
    pos: Scalars
    """From the body's origin, in the world's axes."""
    quat: Scalars
    """In the body's frame."""


def violations(d: Data, equality: int) -> list[Violation]:
    """Return the rows of an equality, or none if no joint can move it."""
    m, kind = d.m, d.m.eq_type[equality]
    if kind in (_EQ.mjEQ_JOINT.value, _EQ.mjEQ_TENDON.value):
        row = _couple(d, equality)
        return [row] if row.jacobian else []
    first, second = _anchors(d, equality)
    if not (m.link(first.body) or m.link(second.body)):
        return []
    rows = list(_connect(d, first, second))
    if kind == _EQ.mjEQ_WELD:
        rows += _align(d, first, second, torquescale=m.eq_data[equality, 10])
    return rows


def _couple(d: Data, equality: int) -> Violation:
    """Make the displacement of one joint or tendon a polynomial in that of another."""
    m, coefficients = d.m, d.m.eq_data[equality, :5]
    displacement = _joint if m.eq_type[equality] == _EQ.mjEQ_JOINT else _tendon
    first = displacement(d, m.eq_obj1id[equality])
    if m.eq_obj2id[equality] < 0:
        return first._replace(pos=first.pos - coefficients[0])
    second = displacement(d, m.eq_obj2id[equality])
    slope = polynomial(second.pos, coefficients[1:] * range(1, 5))
    return Violation(
        first.pos - polynomial(second.pos, coefficients),
        add_rows(first.jacobian, scaled(second.jacobian, -slope)),
        first.inverse_weight + second.inverse_weight,
        loads=[*first.loads, *(load.times(-slope) for load in second.loads)],
    )


def _joint(d: Data, joint: int) -> Violation:
    m, dof, address = d.m, d.m.jnt_dofadr[joint], d.m.jnt_qposadr[joint]
    return Violation(d.qpos[address] - m.qpos0[address], {dof: 1.0}, m.dof_invweight0[dof])


def _tendon(d: Data, tendon: int) -> Violation:
    m, (length, jacobian, loads) = d.m, d.tendons[tendon]
    stretch = length - m.tendon_length0[tendon]
    return Violation(stretch, jacobian, m.tendon_invweight0[tendon], loads=loads)


def _anchors(d: Data, equality: int) -> list[_Anchor]:
    m, data = d.m, d.m.eq_data[equality]
    ids = m.eq_obj1id[equality], m.eq_obj2id[equality]
    if m.eq_objtype[equality] == mujoco.mjtObj.mjOBJ_SITE:
        return [_Anchor(m.site_bodyid[site], d.site(site).pos, m.site_quat[site]) for site in ids]
    # A weld stores the second body's anchor first.
    is_weld = m.eq_type[equality] == _EQ.mjEQ_WELD
    points = (data[3:6], data[:3]) if is_weld else (data[:3], data[3:6])
    return [
        _Anchor(body, d.frame(body, point, UNTURNED).pos, quat)
        for body, point, quat in zip(ids, points, (data[6:10], UNTURNED), strict=True)
    ]


def _connect(d: Data, first: _Anchor, second: _Anchor) -> Iterator[Violation]:
    """Hold two points together, along each of the world's axes."""
    bodies = first.body, second.body
    apart = (d.origin(first.body) - d.origin(second.body)) + (first.pos - second.pos)
    bias = _drift(d, first) - _drift(d, second)
    inverse_weight = d.m.body_invweight0[list(bodies), 0].sum()
    for k, axis in enumerate(np.eye(3, dtype=object)):
        load = Load(bodies, (wrench(axis, first.pos), wrench(axis, second.pos)))
        yield Violation(apart[k], jacobian_of(d, load), inverse_weight, bias[k], [load])


def _drift(d: Data, anchor: _Anchor) -> Scalars:
    """Return the point's acceleration without `qacc`. Gravity cancels between two points."""
    m, link = d.m, d.m.link(anchor.body)
    velocity = d.cvel[link]
    drift = at_point(d.cacc_bias[link], anchor.pos)
    drift += cross(velocity[:3], at_point(velocity, anchor.pos))
    # MuJoCo moves a ball joint's axes with its whole body, slides after the ball included.
    for joint in dict.fromkeys(m.dof_jntid[m.chain(link)]):
        if m.jnt_type[joint] == BALL:
            own, all_dofs = m.joint_dofs(joint), m.body_dofs(m.jnt_bodyid[joint])
            drift += cross(d.motion(range(own.stop, all_dofs.stop))[3:], d.motion(own)[:3])
    return drift


def _align(d: Data, first: _Anchor, second: _Anchor, torquescale: float) -> Iterator[Violation]:
    """Hold two frames parallel. The violation is the vector part of q2' q1.

    With the angular velocities w1 and w2 as quaternions, its rate is q2' (w1 - w2) q1 / 2.
    """
    m, bodies = d.m, (first.body, second.body)
    quat1, quat2 = (quat_mul(d.xquat(x.body), x.quat) for x in (first, second))

    def between(middle: Scalars) -> Scalars:
        return quat_mul(quat_mul(quat_inv(quat2), middle), quat1)[1:] * torquescale

    spin1, spin2 = (scalars(0.0, *d.cvel[m.link(body)][:3]) for body in bodies)
    drift1, drift2 = (scalars(0.0, *d.cacc_bias[m.link(body)][:3]) for body in bodies)
    turning = quat_mul(spin1 - spin2, spin1) - quat_mul(spin2, spin1 - spin2)
    apart, bias = between(UNTURNED), between(drift1 - drift2 + turning * 0.5) * 0.5
    torques = np.array([between(axis) * 0.5 for axis in np.eye(4, dtype=object)[1:]]).T
    inverse_weight = m.body_invweight0[list(bodies), 1].sum()
    for k, torque in enumerate(torques):
        load = Load(bodies, (spatial(torque, zeros(3)),) * 2)
        yield Violation(apart[k], jacobian_of(d, load), inverse_weight, bias[k], [load])
