"""The integrators, which advance a state by one physics step."""

from typing import Any, NamedTuple, Protocol

import mujoco

from mcpjax.lanes.control import loop
from mcpjax.lanes.functions import polynomial
from mcpjax.lanes.memory import Table, Variable
from mcpjax.lanes.values import Condition, Scalars, is_constant, where
from mcpjax.physics.vector import algebra, derivative, smooth
from mcpjax.physics.vector.actuation import Actuation, next_activation
from mcpjax.physics.vector.algebra import Matrix, cross, zeros
from mcpjax.physics.vector.model import BALL, FREE, Model
from mcpjax.physics.vector.smooth import Data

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
    """Take a step of semi-implicit Euler, implicitfast or implicit."""
    m, h = dynamics.m, dynamics.m.timestep
    d, actuation, qacc = dynamics.forward(state, sensing, sensing)
    qvel = state.qvel + _damped(d, *_implicit_terms(d, actuation), qacc) * h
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


def _implicit_terms(d: Data, actuation: Actuation) -> tuple[Matrix, Matrix]:
    """Return how the forces that the integrator takes implicitly fall with velocity.

    The first part is a lower triangle. The second is not symmetric, and covers whole trees.
    """
    m = d.m
    if m.opt.integrator == mujoco.mjtIntegrator.mjINT_EULER:
        return derivative.joint_damping(m) if m.has("eulerdamp") else {}, {}
    damping = derivative.symmetric_damping(d, actuation)
    if m.opt.integrator == mujoco.mjtIntegrator.mjINT_IMPLICIT:
        return damping, derivative.asymmetric_damping(d, m.links)
    # implicitfast keeps only the entries of MuJoCo's mass matrix, except for lone free links.
    parents, asymmetric = {m.parent_link(link) for link in m.links}, Matrix()
    for link in m.links:
        if m.jnt_type[m.body_jntadr[link]] == FREE and link not in parents:
            asymmetric |= derivative.free_body_damping(d, link)
    kept = {(i, j) for i in range(m.nv) for j in m.M_colind[m.M_rowadr[i] :][: m.M_rownnz[i]]}
    kept |= asymmetric.keys()
    return {entry: x for entry, x in damping.items() if entry in kept}, asymmetric


def _damped(d: Data, symmetric: Matrix, asymmetric: Matrix, qacc: Scalars) -> Scalars:
    """Solve (M + h B) a = M qacc for a, where B is the sum of the two matrices."""
    m, h, mass = d.m, d.m.timestep, smooth.crb(d)
    symmetric = {entry: x * h for entry, x in symmetric.items() if not is_constant(x, 0)}
    asymmetric = {entry: x * h for entry, x in asymmetric.items()}
    # Solving for the small change to qacc is more exact, unless damping cancels nearly all of it.
    if (h * m.source.dof_damping > _OVERDAMPED * m.source.dof_M0).any():
        guess, right = zeros(m.nv), _multiply(_mirrored(mass), qacc)
    else:
        guess, right = qacc, -_multiply(_mirrored(symmetric), qacc) - _multiply(asymmetric, qacc)
    lower = mass | {entry: mass[entry] + x for entry, x in symmetric.items()}
    whole = {(i, j): lower[max(i, j), min(i, j)] + x for (i, j), x in asymmetric.items()}
    change = algebra.solve_symmetric(lower, right)
    for dof, x in _solve_trees(whole, right).items():
        change[dof] = x
    return guess + change


def _mirrored(lower: Matrix) -> Matrix:
    return lower | {(j, i): x for (i, j), x in lower.items()}


def _multiply(matrix: Matrix, vector: Scalars) -> Scalars:
    product = zeros(len(vector))
    for (i, j), x in matrix.items():
        product[i] += x * vector[j]
    return product


def _solve_trees(matrix: Matrix, right: Scalars) -> dict[int, Any]:
    """Solve for the unknowns that the matrix has, by elimination from the leaves of its trees.

    That order fills in no entries. The matrix must be near a positive definite one.
    """
    matrix, right, solution = dict(matrix), right.copy(), dict[int, Any]()
    dofs = sorted({i for i, _ in matrix})
    ancestors = {k: [i for i in dofs if i < k and (i, k) in matrix] for k in dofs}
    for k in reversed(dofs):
        for i in ancestors[k]:
            factor = matrix[i, k] * (1 / matrix[k, k])
            right[i] -= factor * right[k]
            for j in ancestors[k]:
                matrix[i, j] -= factor * matrix[k, j]
    for k in dofs:
        known = sum((matrix[k, j] * solution[j] for j in ancestors[k]), 0.0)
        solution[k] = (right[k] - known) * (1 / matrix[k, k])
    return solution
