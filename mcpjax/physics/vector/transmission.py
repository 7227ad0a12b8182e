"""How an actuator is attached: its length, and its moment arm about each degree of freedom."""

from typing import Any, NamedTuple

import mujoco

from mcpjax.lanes.values import Scalars
from mcpjax.physics.vector import algebra
from mcpjax.physics.vector.jacobian import Jacobian, Load, jacobian_of, scaled
from mcpjax.physics.vector.model import BALL, FREE
from mcpjax.physics.vector.smooth import Data

_TRN = mujoco.mjtTrn


class Transmission(NamedTuple):
    length: Any
    moment: Jacobian
    is_explicit: bool = False
    """Whether it spans several branches, so that implicitfast takes its force explicitly."""


def transmission(d: Data, actuator: int) -> Transmission:
    """Return the actuator's length and moment arms in this state."""
    m, gear = d.m, d.m.actuator_gear[actuator]
    kind, (target, reference) = m.actuator_trntype[actuator], m.actuator_trnid[actuator]
    if kind == _TRN.mjTRN_TENDON:
        length, jacobian, _ = d.tendons[target]
        is_explicit = not m.on_one_chain(m.tendon_dofs(target))
        return Transmission(length * gear[0], scaled(jacobian, gear[0]), is_explicit)
    if kind != _TRN.mjTRN_SITE:
        return _joint(d, target, gear, in_parent=kind == _TRN.mjTRN_JOINTINPARENT)
    if reference >= 0:
        return _between_sites(d, target, reference, gear)
    pos, mat = d.site(target)
    push = _wrench(gear, pos, mat)
    return Transmission(0.0, {dof: d.cdof[dof] @ push for dof in m.chain(m.site_bodyid[target])})


def _joint(d: Data, joint: int, gear: Scalars, in_parent: bool) -> Transmission:
    kind, qpos, dofs = d.m.jnt_type[joint], d.qpos[d.m.joint_qpos(joint)], d.m.joint_dofs(joint)
    if kind not in (FREE, BALL):
        return Transmission(qpos[0] * gear[0], {dofs[0]: gear[0]})
    quat, arms = algebra.normalize(qpos[-4:]), gear[: len(dofs)].copy()
    if in_parent:
        arms[-3:] = arms[-3:] @ algebra.quat_to_mat(quat)
    length = _rotation_vector(quat) @ arms if kind == BALL else 0.0
    return Transmission(length, dict(zip(dofs, arms, strict=True)))


def _between_sites(d: Data, site: int, reference: int, gear: Scalars) -> Transmission:
    """Return the transmission along the axes of a reference site."""
    m, bodies = d.m, (d.m.site_bodyid[site], d.m.site_bodyid[reference])
    pos, mat = d.site(reference)
    own, other = (
        algebra.quat_mul(d.xquat(m.site_bodyid[x]), m.site_quat[x]) for x in (site, reference)
    )
    turn = _rotation_vector(algebra.quat_mul(algebra.quat_inv(other), own))
    length = algebra.spatial((d.site_from(site, bodies[1]) - pos) @ mat, turn) @ gear
    load = Load(bodies, (_wrench(gear, d.site(site).pos, mat), _wrench(gear, pos, mat)))
    # MuJoCo leaves out the joints that move both sites.
    dofs = set(m.chain(bodies[0])) ^ set(m.chain(bodies[1]))
    moment = {dof: x for dof, x in jacobian_of(d, load).items() if dof in dofs}
    return Transmission(length, moment, not m.on_one_chain(dofs))


def _wrench(gear: Scalars, point: Scalars, axes: Scalars) -> Scalars:
    torque = algebra.spatial(axes @ gear[3:], algebra.zeros(3))
    return algebra.wrench(axes @ gear[:3], point) + torque


def _rotation_vector(quat: Scalars) -> Scalars:
    axis, angle = algebra.quat_to_axis_angle(quat)
    return axis * angle
