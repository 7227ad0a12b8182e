"""The integrators, which advance a state by one physics step."""

from typing import NamedTuple, Protocol

import mujoco
import numpy as np

from mcpjax.lanes.control import loop
from mcpjax.lanes.functions import polynomial
from mcpjax.lanes.memory import Table, Variable
from mcpjax.lanes.values import Condition, Scalars, is_constant, where
from mcpjax.physics.vector import algebra, fluid, smooth
from mcpjax.physics.vector.actuation import Actuation, next_activation
from mcpjax.physics.vector.algebra import Matrix, cross, zeros
from mcpjax.physics.vector.model import BALL, FREE, Model
from mcpjax.physics.vector.passive import tendon_spring_damper
from mcpjax.physics.vector.smooth import Data, PerLink

_RK4 = [(1 / 6, 0.5), (1 / 3, 0.5), (1 / 3, 1.0), (1 / 6, 0.0)]
"""Each stage's share of the result, and how far the next stage looks along it."""
_OVERDAMPED = 1e3
"""The ratio of a joint's damping over one step to its inertia, above which it is all but locked."""


class Integrated(NamedTuple):
    """The part of the state that an integrator advances."""

    qpos: Scalars
    qvel: Scalars
    act: Scalars


class Forward(Protocol):
    """The forward dynamics of a model."""

    m: Model

    def forward(
        self, state: Integrated, sensing: Condition, deriving: Condition
    ) -> tuple[Data, Actuation, Scalars]:
        """Return the state's kinematics, its actuator forces and `qacc`."""
        ...


def euler(dynamics: Forward, state: Integrated, sensing: Condition) -> Integrated:
    """Semi-implicit Euler, and implicitfast. They differ in the forces that they take implicitly.

    With B the fall of those forces with velocity, (M + h B) a = M qacc.
    """
    m, h = dynamics.m, dynamics.m.timestep
    d, actuation, qacc = dynamics.forward(state, sensing, sensing)
    implicit = m.opt.integrator == mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    drags = fluid.damping(d) if implicit and fluid.has_fluid(m) else {}
    damping = _damping(d, actuation, drags) if implicit else _joint_damping(m, m.has("eulerdamp"))
    damping = {entry: x * h for entry, x in damping.items() if not is_constant(x, 0)}
    mass = smooth.crb(d, d.cinert)
    damped = mass | {entry: mass[entry] + x for entry, x in damping.items()}
    # Solving for the small change to qacc is more exact, unless damping cancels nearly all of it.
    if (h * m.source.dof_damping > _OVERDAMPED * m.source.dof_M0).any():
        guess, right = zeros(m.nv), _multiply(mass, qacc)
    else:
        guess, right = qacc, -_multiply(damping, qacc)
    change = algebra.solve_symmetric(damped, right)
    for link in _lone_free_links(m) if implicit else ():
        dofs, rest = m.body_dofs(link), _asymmetric_damping(d, link, drags) * h
        block = np.array([[damped[max(i, j), min(i, j)] for j in dofs] for i in dofs]) + rest
        change[dofs] = algebra.solve_dense(block, right[dofs] - rest @ guess[dofs])
    qvel = state.qvel + (guess + change) * h
    act = next_activation(m, state.act, actuation.act_dot, actuation.lengths)
    return Integrated(_integrate_pos(m, state.qpos, qvel * h), qvel, act)


def rungekutta4(dynamics: Forward, start: Integrated, sensing: Condition) -> Integrated:
    """As in MuJoCo, rotations are integrated as rotation vectors (Munthe-Kaas)."""
    m, h = dynamics.m, dynamics.m.timestep
    no_change = Integrated(zeros(m.nv), zeros(m.nv), zeros(m.na))
    ahead, mean, origin = (Variable(x, seldom_used=True) for x in (zeros(m.nv), no_change, start))
    state, lengths = Variable(start), Variable(zeros(m.na), seldom_used=True)
    for stage in loop(len(_RK4)):
        now, (share, reach) = state.get(), Table(_RK4)[stage]
        first, last = stage.as_value() < 1, stage.as_value() >= len(_RK4) - 1
        _, actuation, qacc = dynamics.forward(now, sensing & first, sensing & last)
        rates = Integrated(_rotation_rates(m, now.qvel, ahead.get()), qacc, actuation.act_dot)
        mean.set([total + x * share for total, x in zip(mean.get(), rates, strict=True)])
        # The last stage takes the whole step, so that there is one copy of this code.
        shift, dvel, dact = (
            where(last, total, x * reach) * h for total, x in zip(mean.get(), rates, strict=True)
        )
        ahead.set(shift)
        lengths.set(actuation.lengths)
        start = origin.get()
        state.set((_integrate_pos(m, start.qpos, shift), start.qvel + dvel, start.act + dact))
    act = next_activation(m, origin.get().act, mean.get().act, lengths.get())
    return state.get()._replace(act=act)


def _integrate_pos(m: Model, qpos: Scalars, shift: Scalars) -> Scalars:
    moved = qpos.copy()
    for joint in range(m.njnt):
        q, by = moved[m.joint_qpos(joint)], shift[m.joint_dofs(joint)]
        if m.jnt_type[joint] in (FREE, BALL):
            q[:-4], q[-4:] = q[:-4] + by[:-3], algebra.quat_integrate(q[-4:], by[-3:])
        else:
            q += by
    return moved


def _rotation_rates(m: Model, qvel: Scalars, shift: Scalars) -> Scalars:
    """`qvel`, with each angular velocity as the rate of the rotation vector in `shift`."""
    rates = qvel.copy()
    for joint in range(m.njnt):
        if m.jnt_type[joint] in (FREE, BALL):
            dofs = m.joint_dofs(joint)[-3:]
            turn, once = shift[dofs], cross(shift[dofs], qvel[dofs])
            # The series of (1 - x/2 cot(x/2)) / x^2.
            factor = polynomial(turn @ turn, (1 / 12, 1 / 720, 1 / 30240, 1 / 1209600))
            rates[dofs] = qvel[dofs] + once * 0.5 + cross(turn, once) * factor
    return rates


def _multiply(matrix: Matrix, vector: Scalars) -> Scalars:
    product = zeros(len(vector))
    for (i, j), x in matrix.items():
        product[i] += x * vector[j]
        product[j] += x * vector[i] * (i != j)
    return product


def _joint_damping(m: Model, wanted: bool = True) -> Matrix:
    return {(i, i): x for i, x in enumerate(m.dof_damping) if wanted and m.has("damper")}


def _damping(d: Data, actuation: Actuation, drags: PerLink) -> Matrix:
    """Return the symmetric damping of joints, tendons, actuators and the fluid.

    MuJoCo keeps only the entries that its mass matrix has. It takes a tendon or an actuator that
    spans several branches explicitly.
    """
    m, matrix = d.m, _joint_damping(d.m)
    for tendon in range(m.ntendon):
        if m.on_one_chain(m.tendon_dofs(tendon)):
            damping = tendon_spring_damper(d, tendon).damping
            algebra.add_outer(matrix, d.tendon(tendon).jacobian, damping)
    for actuator in actuation.actuators:
        algebra.add_outer(matrix, actuator.moment, actuator.damping)
    if drags:
        halves = {link: algebra.symmetric((x + x.T) * 0.5) for link, x in drags.items()}
        for entry, x in smooth.to_joint_space(d, halves).items():
            matrix[entry] = matrix.get(entry, 0.0) + x
    kept = {(i, j) for i in range(m.nv) for j in m.M_colind[m.M_rowadr[i] :][: m.M_rownnz[i]]}
    for link in _lone_free_links(m):
        kept |= {(i, j) for i in m.body_dofs(link) for j in m.body_dofs(link)}
    return {entry: x for entry, x in matrix.items() if entry in kept}


def _lone_free_links(m: Model) -> list[int]:
    parents = {m.parent_link(link) for link in m.links}
    return [x for x in m.links if m.jnt_type[m.body_jntadr[x]] == FREE and x not in parents]


def _asymmetric_damping(d: Data, link: int, drags: PerLink) -> Scalars:
    """Return what implicitfast keeps only for a lone free link: gyroscopic forces and lift."""
    axes = np.array([d.cdof[dof] for dof in d.m.body_dofs(link)])
    inertia, spin = d.cinert[link], algebra.spatial(d.cvel[link][:3], zeros(3))
    columns = [
        algebra.motion_cross_force(axis, inertia @ spin)
        + algebra.motion_cross_force(spin, inertia @ axis)
        for axis in axes[3:]
    ]
    gyroscopic = np.hstack([zeros(6, 3), axes @ np.array(columns).T])
    if not drags:
        return gyroscopic
    return gyroscopic + axes @ ((drags[link] - drags[link].T) * 0.5) @ axes.T
