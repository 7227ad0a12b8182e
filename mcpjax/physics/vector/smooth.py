"""Where the bodies are, how they move, and the dynamics of the tree without its constraints."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from mcpjax.lanes.values import Scalars, is_constant, scalars
from mcpjax.physics.engine import Physics
from mcpjax.physics.vector import algebra
from mcpjax.physics.vector.algebra import IDENTITY, Frame, Matrix, spatial, wrench, zeros
from mcpjax.physics.vector.model import BALL, FREE, HINGE, SLIDE, Model

PerLink = dict[int, Scalars]
UNTURNED = scalars(1.0, 0.0, 0.0, 0.0)


class Mass(NamedTuple):
    mass: Any
    com: Scalars
    inertia: Scalars
    """3 x 3, about the centre of mass."""

    def placed(self, frame: Frame) -> "Mass":
        inertia = algebra.symmetric(frame.mat @ self.inertia @ frame.mat.T)
        return Mass(self.mass, frame.pos + frame.mat @ self.com, inertia)

    def spatial(self) -> Scalars:
        """6 x 6, about the origin."""
        moment, inertia = self.com * self.mass, zeros(6, 6)
        inertia[:3, :3] = self.inertia - algebra.skew(moment) @ algebra.skew(self.com)
        inertia[3:, :3], inertia[3:, 3:] = algebra.skew(moment).T, np.eye(3) * self.mass
        return algebra.symmetric(inertia)


class Data:
    """What follows from one state. It stands for `mjData`, and has its names where it can."""

    def __init__(self, m: Model, state: Physics, masses: Mapping[int, Mass]) -> None:
        self.m = m
        self.qpos: Scalars
        self.qvel: Scalars
        self.act: Scalars
        self.qpos, self.qvel, self.act = (np.asarray(x) for x in state[:3])
        self.state = state
        self._origins, self._frames, self.cdof = _kinematics(m, state)
        self.masses = {x: masses[x].placed(Frame(zeros(3), self._frames[x].mat)) for x in m.links}
        """Each link's, in the world's axes, with its centre taken from the link's own position."""
        self.cinert = {
            link: own._replace(com=own.com + self.position(link)).spatial()
            for link, own in self.masses.items()
        }
        self.cvel, self.cacc_bias = _velocities(self)
        self.tendons: list[Any] = []
        """The stage `tendon` fills this in."""

    def origin(self, body: int) -> Scalars:
        """The point in the world that the body's positions and spatial vectors are taken from."""
        return self._origins[self.m.body_weldid[body]]

    def position(self, link: int) -> Scalars:
        """Return where the link's frame is, from its origin."""
        return self._frames[link].pos

    def frame(self, body: int, pos: Scalars, quat: Scalars) -> Frame:
        """Of something that is fixed in the body."""
        return self._frames[self.m.body_weldid[body]].then(self.m.in_weld(body, pos, quat))

    def geom(self, geom: int) -> Frame:
        return self.frame(self.m.geom_bodyid[geom], self.m.geom_pos[geom], self.m.geom_quat[geom])

    def site(self, site: int) -> Frame:
        return self.frame(self.m.site_bodyid[site], self.m.site_pos[site], self.m.site_quat[site])

    def site_from(self, site: int, body: int) -> Scalars:
        """Return the site's position from the origin of any body."""
        return self.site(site).pos + (self.origin(self.m.site_bodyid[site]) - self.origin(body))

    def xquat(self, body: int) -> Scalars:
        """Return the body's orientation as a quaternion, whose sign a matrix does not keep."""
        m = self.m
        if not body:
            return UNTURNED
        if (mocap := m.body_mocapid[body]) >= 0:
            return algebra.normalize(np.asarray(self.state.mocap_quat[mocap]))
        quat = algebra.quat_mul(self.xquat(m.body_parentid[body]), m.body_quat[body])
        for joint in m.joints(body):
            q, q0 = (qpos[m.joint_qpos(joint)] for qpos in (self.qpos, m.qpos0))
            if m.jnt_type[joint] == FREE:
                quat = algebra.normalize(q[3:])
            elif m.jnt_type[joint] == BALL:
                quat = algebra.quat_mul(quat, algebra.normalize(q))
            elif m.jnt_type[joint] == HINGE:
                turn = algebra.axis_angle_to_quat(m.jnt_axis[joint], q[0] - q0[0])
                quat = algebra.quat_mul(quat, turn)
        return quat

    def mass(self, body: int) -> Mass:
        return _body_mass(self.m, body).placed(self._frames[self.m.body_weldid[body]])

    def applied(self, body: int) -> Scalars:
        """The spatial force of `xfrc_applied`, whose force acts at the centre of mass."""
        force, torque = self.m.xfrc_applied[body].reshape(2, 3)
        return wrench(force, self.mass(body).com) + spatial(torque, zeros(3))

    def motion(self, dofs: range) -> Scalars:
        """Return the spatial velocity that these degrees of freedom contribute."""
        return sum((self.cdof[dof] * self.qvel[dof] for dof in dofs), zeros(6))

    def speed(self, row: Mapping[int, Any]) -> Any:
        """Along a row of a Jacobian."""
        return sum((self.qvel[dof] * x for dof, x in row.items()), 0.0)


def link_masses(m: Model) -> dict[int, Mass]:
    """Each link's bodies as one, in its own frame."""
    parts: dict[int, list[Mass]] = {link: [] for link in m.links}
    for body in range(m.nbody):
        if link := m.link(body):
            parts[link].append(_body_mass(m, body))
    return {link: combine(masses) for link, masses in parts.items()}


def combine(parts: list[Mass]) -> Mass:
    if len(parts) == 1:
        return parts[0]
    mass = sum(part.mass for part in parts)
    com = sum(part.com * part.mass for part in parts) * (1 / (mass + algebra.TINY))
    inertia = sum(part._replace(com=part.com - com).spatial()[:3, :3] for part in parts)
    return Mass(mass, com, np.asarray(inertia))


def crb(d: Data) -> Matrix:
    """Return the mass matrix, by the composite rigid body algorithm.

    Each inertia is taken about its own link. About the origin, that of a light link at the end of
    a long arm would be lost in the rounding of its mass times the arm's length squared.
    """
    m, matrix = d.m, Matrix()
    composite = {link: own.spatial() for link, own in d.masses.items()}
    for link in reversed(m.links):
        here, dofs = d.position(link), m.body_dofs(link)
        motions = {dof: _motion_at_link(d, link, dof) for dof in dofs}
        for dof in dofs:
            momentum = composite[link] @ motions[dof]
            matrix |= {(dof, own): motions[own] @ momentum for own in dofs if own <= dof}
            matrix[dof, dof] += m.dof_armature[dof]
            momentum = algebra.about(momentum, -here)
            matrix |= {(dof, up): d.cdof[up] @ momentum for up in m.chain(m.parent_link(link))}
        if parent := m.parent_link(link):
            composite[parent] += _shifted(composite[link], here - d.position(parent))
    return matrix


def _motion_at_link(d: Data, link: int, dof: int) -> Scalars:
    m, joint = d.m, d.m.dof_jntid[dof]
    turns_in_place = m.jnt_type[joint] in (HINGE, BALL) and not m.source.jnt_pos[joint].any()
    if turns_in_place and joint == m.joints(link)[-1]:
        return spatial(d.cdof[dof][:3], zeros(3))
    return algebra.moved(d.cdof[dof], d.position(link))


def _shifted(inertia: Scalars, offset: Scalars) -> Scalars:
    """Return a rigid body's spatial inertia, once the body has been moved by `offset`."""
    moved, moment, across = inertia.copy(), inertia[:3, 3:], algebra.skew(offset)
    moved[:3, 3:] = moment + across * inertia[3, 3]
    moved[3:, :3] = moved[:3, 3:].T
    moved[:3, :3] -= moment @ across + across @ moved[:3, 3:]
    return algebra.symmetric(moved)


def to_joint_space(d: Data, inertias: PerLink) -> Matrix:
    """Return the sum of J' I J over the links, for symmetric 6 x 6 matrices I."""
    m, matrix = d.m, Matrix()
    composite = dict(inertias)
    for link in reversed(m.links):
        for dof in m.body_dofs(link):
            momentum = composite[link] @ d.cdof[dof]
            matrix |= {(dof, up): d.cdof[up] @ momentum for up in m.chain(link) if up <= dof}
        if parent := m.parent_link(link):
            composite[parent] = composite[parent] + composite[link]
    return matrix


def rne(d: Data) -> PerLink:
    """The spatial force that each link needs to move with no `qacc`, less that which is applied."""
    m = d.m
    forces = {x: inertial_force(d.cinert[x], d.cvel[x], d.cacc_bias[x]) for x in m.links}
    for body in range(m.nbody):
        if m.link(body) and not all(is_constant(x, 0) for x in m.xfrc_applied[body]):
            forces[m.link(body)] -= d.applied(body)
    return forces


def inertial_force(inertia: Scalars, velocity: Scalars, acceleration: Scalars) -> Scalars:
    return inertia @ acceleration + algebra.motion_cross_force(velocity, inertia @ velocity)


def to_joints(d: Data, forces: PerLink) -> Scalars:
    """The generalised force of spatial forces on the links."""
    m, qfrc, total = d.m, zeros(d.m.nv), dict(forces)
    for link in reversed(m.links):
        for dof in m.body_dofs(link):
            qfrc[dof] = d.cdof[dof] @ total[link]
        if parent := m.parent_link(link):
            total[parent] = total[parent] + total[link]
    return qfrc


def to_links(d: Data, rates: Scalars) -> PerLink:
    """The spatial motion of each link, and of the world as 0, for these rates of the joints."""
    motion = {0: zeros(6)}
    for link in d.m.links:
        own = (d.cdof[dof] * rates[dof] for dof in d.m.body_dofs(link))
        motion[link] = sum(own, motion[d.m.parent_link(link)])
    return motion


def _body_mass(m: Model, body: int) -> Mass:
    """In the frame of the body that it is welded to."""
    principal = Mass(m.body_mass[body], zeros(3), np.diag(m.body_inertia[body]))
    return principal.placed(m.in_weld(body, m.body_ipos[body], m.body_iquat[body]))


def _kinematics(m: Model, state: Any) -> tuple[PerLink, dict[int, Frame], list[Scalars]]:
    """The origin and the frame of each body that is its own weld, and each dof's motion."""
    origins, frames, cdof = {0: zeros(3)}, {0: IDENTITY}, list[Scalars]()
    for body in range(1, m.nbody):
        if (mocap := m.body_mocapid[body]) >= 0:
            origins[body] = state.mocap_pos[mocap]
            frames[body] = Frame(zeros(3), _rotation(state.mocap_quat[mocap]))
        if not m.body_dofnum[body]:
            continue
        parent = m.body_weldid[m.body_parentid[body]]
        origin, (pos, mat) = origins[parent], frames[parent].then(m.mounts[body])
        # The origin follows a tree's root for as long as nothing has turned about it.
        follows = not m.link(parent)
        if follows:
            origin, pos = origin + pos, zeros(3)
        for joint in m.joints(body):
            kind, where = m.jnt_type[joint], m.joint_qpos(joint)
            q, axis, anchor = state.qpos[where], m.jnt_axis[joint], pos + mat @ m.jnt_pos[joint]
            if kind == FREE:
                origin, mat = q[:3], _rotation(q[3:])
                cdof += [spatial(zeros(3), x) for x in IDENTITY.mat]
                cdof += [spatial(x, zeros(3)) for x in mat.T]
            elif kind == SLIDE:
                cdof.append(spatial(zeros(3), mat @ axis))
                shift = cdof[-1][3:] * (q[0] - m.qpos0[where][0])
                origin, pos = (origin + shift, pos) if follows else (origin, pos + shift)
            else:
                if kind == HINGE:
                    axes = [mat @ axis]
                    mat = mat @ algebra.axis_angle_to_mat(axis, q[0] - m.qpos0[where][0])
                else:
                    mat = mat @ _rotation(q)
                    axes = list(mat.T)
                cdof += [np.roll(wrench(x, anchor), 3) for x in axes]
                pos, follows = anchor - mat @ m.jnt_pos[joint], False
        origins[body], frames[body] = origin, Frame(pos, mat)
    return origins, frames, cdof


def _velocities(d: Data) -> tuple[PerLink, PerLink]:
    """Each link's velocity, and its acceleration without `qacc` in a frame that falls freely."""
    m = d.m
    cvel, cacc = {0: zeros(6)}, {0: spatial(zeros(3), -m.gravity)}
    for link in m.links:
        velocity, acceleration = cvel[m.parent_link(link)], cacc[m.parent_link(link)]
        for own in map(d.motion, m.dof_groups(link)):
            acceleration = acceleration + algebra.motion_cross(velocity, own)
            velocity = velocity + own
        cvel[link], cacc[link] = velocity, acceleration
    return cvel, cacc


def _rotation(quat: Scalars) -> Scalars:
    return algebra.quat_to_mat(algebra.normalize(quat))
