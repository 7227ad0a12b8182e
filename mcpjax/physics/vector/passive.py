"""Springs, dampers, gravity compensation and fluid forces."""

from typing import Any, NamedTuple

import mujoco

from mcpjax.lanes.values import Scalars, clip, is_constant, maximum, scalars, where
from mcpjax.physics.vector import algebra, fluid
from mcpjax.physics.vector.model import BALL, FREE
from mcpjax.physics.vector.smooth import Data, to_joints


class SpringDamper(NamedTuple):
    force: Any
    damping: Any
    """How much the force falls with the velocity."""


def passive(d: Data) -> Scalars:
    """Return `qfrc_passive`."""
    m, qfrc = d.m, algebra.zeros(d.m.nv)
    for joint in range(m.njnt):
        if m.has("spring") and not is_constant(stiffness := m.jnt_stiffness[joint], 0):
            qfrc[m.joint_dofs(joint)] -= _stretch(d, joint) * stiffness
    qfrc -= m.dof_damping * m.has("damper") * d.qvel
    for tendon in range(m.ntendon):
        force = tendon_spring_damper(d, tendon).force
        for dof, x in d.tendons[tendon].jacobian.items():
            qfrc[dof] += force * x
    if fluid.has_fluid(m):
        qfrc += to_joints(d, fluid.forces(d))
    return qfrc + gravcomp(d, by_actuators=False)


def tendon_spring_damper(d: Data, tendon: int) -> SpringDamper:
    """Return the passive force along a tendon."""
    m, (length, jacobian, _) = d.m, d.tendons[tendon]
    shortest, longest = m.tendon_lengthspring[tendon]
    stiffness = m.tendon_stiffness[tendon] * m.has("spring")
    damping = m.tendon_damping[tendon] * m.has("damper")
    spring = stiffness * (length - clip(length, shortest, longest))
    damper = damping * d.speed(jacobian)
    is_spatial = m.tendon_type[tendon] == mujoco.mjtTendon.mjTENDON_SPATIAL
    if not (is_spatial and shortest == 0 < longest):
        return SpringDamper(-spring - damper, damping)
    # A cable only pulls. Its damper saturates, at a tension from 0 to three times the spring's.
    spring = maximum(spring, 0.0)
    share = algebra.normalize(scalars(spring * where(damper > 0, 2.0, 1.0), damper))[0]
    return SpringDamper(-spring - damper * share, damping * share * share * share)


def gravcomp(d: Data, by_actuators: bool) -> Scalars:
    """Return the gravity compensation of the joints with `actuatorgravcomp`, or of the others."""
    m = d.m
    chosen = (m.source.jnt_actgravcomp[m.source.dof_jntid] == by_actuators) & m.has_passive
    if not (chosen.any() and m.source.body_gravcomp.any()):
        return algebra.zeros(m.nv)
    lifts = {link: algebra.zeros(6) for link in m.links}
    for body in range(m.nbody):
        if m.body_gravcomp[body] and m.link(body):
            mass, com, _ = d.mass(body)
            lifts[m.link(body)] += algebra.wrench(-m.gravity * (mass * m.body_gravcomp[body]), com)
    return to_joints(d, lifts) * chosen.astype(object)


def _stretch(d: Data, joint: int) -> Scalars:
    now, rest = (qpos[d.m.joint_qpos(joint)] for qpos in (d.qpos, d.m.qpos_spring))
    if d.m.jnt_type[joint] not in (FREE, BALL):
        return now - rest
    turn = algebra.quat_mul(algebra.quat_inv(rest[-4:]), algebra.normalize(now[-4:]))
    axis, angle = algebra.quat_to_axis_angle(turn)
    return algebra.spatial(now[:-4] - rest[:-4], axis * angle)
