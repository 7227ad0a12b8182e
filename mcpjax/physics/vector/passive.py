"""Springs, dampers and gravity compensation."""

from mcpjax.lanes.values import Scalars, clip, is_constant
from mcpjax.physics.vector import algebra
from mcpjax.physics.vector.model import BALL, FREE
from mcpjax.physics.vector.smooth import Data, to_joints


def passive(d: Data) -> Scalars:
    m, qfrc = d.m, algebra.zeros(d.m.nv)
    springs, dampers = m.has("spring"), m.has("damper")
    for joint in range(m.njnt):
        if springs and not is_constant(stiffness := m.jnt_stiffness[joint], 0):
            qfrc[m.joint_dofs(joint)] -= _stretch(d, joint) * stiffness
    qfrc -= m.dof_damping * dampers * d.qvel
    for tendon in range(m.ntendon):
        length, row = d.tendon(tendon)
        stretch = length - clip(length, *m.tendon_lengthspring[tendon])
        force = -m.tendon_stiffness[tendon] * springs * stretch
        force -= m.tendon_damping[tendon] * dampers * d.speed(row)
        for dof, x in row.items():
            qfrc[dof] += force * x
    # MuJoCo skips every passive force once both kinds are off.
    return qfrc + _gravcomp(d) if springs or dampers else qfrc


def _stretch(d: Data, joint: int) -> Scalars:
    now, rest = (qpos[d.m.joint_qpos(joint)] for qpos in (d.qpos, d.m.qpos_spring))
    if d.m.jnt_type[joint] not in (FREE, BALL):
        return now - rest
    turn = algebra.quat_mul(algebra.quat_inv(rest[-4:]), algebra.normalize(now[-4:]))
    axis, angle = algebra.quat_to_axis_angle(turn)
    return algebra.spatial(now[:-4] - rest[:-4], axis * angle)


def _gravcomp(d: Data) -> Scalars:
    m = d.m
    lifts = {link: algebra.zeros(6) for link in m.links}
    for body in range(m.nbody):
        if m.body_gravcomp[body] and m.link(body):
            mass, com, _ = d.mass(body)
            lifts[m.link(body)] += algebra.wrench(-m.gravity * (mass * m.body_gravcomp[body]), com)
    return to_joints(d, lifts)
