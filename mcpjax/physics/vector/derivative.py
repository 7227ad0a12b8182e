"""How forces fall with velocity, for the integrators that take those forces implicitly."""

import numpy as np

from mcpjax.lanes.values import Scalars
from mcpjax.physics.vector import algebra, fluid, smooth
from mcpjax.physics.vector.actuation import Actuation
from mcpjax.physics.vector.algebra import Matrix, motion_cross, motion_cross_force, zeros
from mcpjax.physics.vector.model import Model
from mcpjax.physics.vector.passive import tendon_spring_damper
from mcpjax.physics.vector.smooth import Data


def joint_damping(m: Model) -> Matrix:
    return {(i, i): x for i, x in enumerate(m.dof_damping) if m.has("damper")}


def symmetric_damping(d: Data, actuation: Actuation) -> Matrix:
    """Return the damping of joints, tendons and actuators, and the symmetric part of the fluid's.

    MuJoCo takes a tendon or an actuator that spans several branches explicitly.
    """
    m, matrix = d.m, joint_damping(d.m)
    for tendon in range(m.ntendon):
        if m.on_one_chain(m.tendon_dofs(tendon)):
            damping = tendon_spring_damper(d, tendon).damping
            algebra.add_outer(matrix, d.tendons[tendon].jacobian, damping)
    for actuator in actuation.actuators:
        algebra.add_outer(matrix, actuator.moment, actuator.damping)
    if fluid.has_fluid(m):
        halves = {link: algebra.symmetric((x + x.T) * 0.5) for link, x in fluid.damping(d).items()}
        for entry, x in smooth.to_joint_space(d, halves).items():
            matrix[entry] = matrix.get(entry, 0.0) + x
    return matrix


def asymmetric_damping(d: Data, links: list[int]) -> Matrix:
    """Return the derivative of the bias force and of the fluid's lift, for some whole trees.

    The result has both triangles. A unit speed of dof j changes the force on a link that it moves
    by I a_j + C s_j, where s_j is the dof's motion and a_j does not depend on the link. So I and C
    add up over subtrees, as in the composite rigid body algorithm.
    """
    m, matrix, accelerations = d.m, Matrix(), _accelerations(d, links)
    inertias, slopes = dict(d.cinert), {link: _coriolis(d, link) for link in links}
    if links and fluid.has_fluid(m):
        drags = fluid.damping(d)
        slopes = {link: x + (drags[link] - drags[link].T) * 0.5 for link, x in slopes.items()}
    for link in reversed(links):
        inertia, slope, parent = inertias[link], slopes[link], m.parent_link(link)
        for i in m.body_dofs(link):
            force = inertia @ accelerations[i] + slope @ d.cdof[i]
            matrix |= {(up, i): d.cdof[up] @ force for up in m.chain(link)}
            for j in m.chain(parent):
                matrix[i, j] = (
                    d.cdof[i] @ inertia @ accelerations[j] + d.cdof[i] @ slope @ d.cdof[j]
                )
        if parent:
            inertias[parent], slopes[parent] = inertias[parent] + inertia, slopes[parent] + slope
    return matrix


def _accelerations(d: Data, links: list[int]) -> dict[int, Scalars]:
    """Return a_j: the sum of the velocities before and after the joint, crossed with s_j."""
    m, result = d.m, dict[int, Scalars]()
    for link in links:
        before = d.cvel[m.parent_link(link)]
        for dofs in m.dof_groups(link):
            after = before + d.motion(dofs)
            result |= {dof: motion_cross(before + after, d.cdof[dof]) for dof in dofs}
            before = after
    return result


def _coriolis(d: Data, link: int) -> Scalars:
    inertia, velocity = d.cinert[link], d.cvel[link]
    columns = [
        motion_cross_force(axis, inertia @ velocity)
        + motion_cross_force(velocity, inertia @ axis)
        - inertia @ motion_cross(velocity, axis)
        for axis in np.eye(6, dtype=object)
    ]
    return np.array(columns).T


def free_body_damping(d: Data, link: int) -> Matrix:
    """Return `asymmetric_damping` of a lone free link, whose bias force depends on spin alone."""
    dofs, inertia = d.m.body_dofs(link), d.cinert[link]
    axes, spin = np.array([d.cdof[x] for x in dofs]), algebra.spatial(d.cvel[link][:3], zeros(3))
    columns = [
        motion_cross_force(axis, inertia @ spin) + motion_cross_force(spin, inertia @ axis)
        for axis in axes[3:]
    ]
    block = np.hstack([zeros(6, 3), axes @ np.array(columns).T])
    if fluid.has_fluid(d.m):
        drag = fluid.damping(d)[link]
        block += axes @ ((drag - drag.T) * 0.5) @ axes.T
    return {(dofs[i], dofs[j]): x for (i, j), x in np.ndenumerate(block)}
