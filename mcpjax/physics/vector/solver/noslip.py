"""MuJoCo's NoSlip pass, which takes the softness out of friction after the constraints are solved.

It is a few Gauss-Seidel sweeps over the forces of friction loss and of contact friction. Each force
in turn is changed, within its limits, to bring its residual to zero. Normal forces stay as they
are. The sweeps work in float64, since they must recognise a contact that cannot slide every way.

With the mass matrix M = L' D L, a Jacobian J is kept as Z = J inv(L) / sqrt(D). A force f then adds
Z' f to one vector u, and that changes any residual by its own Z u.
"""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from mcpjax.lanes.control import break_unless_any, loop
from mcpjax.lanes.memory import Counter, Records, Shared, Table, Variable
from mcpjax.lanes.values import (
    Condition,
    Index,
    Scalars,
    clip,
    maximum,
    scalars,
    sqrt,
    where,
    widen,
)
from mcpjax.physics.vector.algebra import moved, norm, zeros
from mcpjax.physics.vector.collision.contact_list import ContactGroup
from mcpjax.physics.vector.smooth import Data
from mcpjax.physics.vector.solver.cones import Bounded, Ellipse, Pyramid
from mcpjax.physics.vector.solver.problem import Problem
from mcpjax.physics.vector.solver.terms import Term
from mcpjax.physics.vector.solver.tiles import SIDE, Vector

_SINGULAR = 1e-10
"""MuJoCo's threshold for a determinant or a pivot, and for a rise in cost."""
_NEWTON_STEPS = 20


class ChangeableForces(Protocol):
    """The constraints' forces, which the pass changes."""

    def get(self, term: Term) -> Scalars: ...

    def set(self, term: Term, values: Scalars, lanes: Condition) -> None: ...


def noslip(
    d: Data, problem: Problem, residual: Callable[[Term], Scalars], forces: ChangeableForces
) -> Scalars:
    """Change the forces of a solution that has these residuals, and return the change in `qacc`."""
    mass, options = _Mass(d, problem), d.m.opt
    u, gain = Vector(problem.tiling, precise=True), Variable(0.0, precise=True)
    for place in u.places():
        u[place] = 0.0
    sweeps = [_Rows(problem, mass).sweep]
    if problem.contacts.pairs:
        sweeps.append(_ContactFriction(d, problem, mass).sweep)
    active = Variable(1.0)
    for iteration in loop(options.noslip_iterations):
        going = active.get() > 0
        gain.set(0.0)
        for sweep in sweeps:
            gain.add(sweep(u, residual, forces, going))
        # MuJoCo C counts the cost of the softness as a gain of the first sweep.
        going &= (gain.get() >= options.noslip_tolerance * mass.trace) | (iteration.as_value() < 1)
        active.set(where(going, 1.0, 0.0))
        break_unless_any(going)
    mass.to_accelerations(u)
    return u.get()


class _Mass:
    """The factors L and D of the mass matrix."""

    def __init__(self, d: Data, problem: Problem) -> None:
        m, matrix, places = d.m, problem.mass, problem.tiling.places
        chains = [[x for x in m.chain(m.dof_bodyid[k]) if x <= k][::-1] for k in range(m.nv)]
        starts = np.cumsum([0, *map(len, chains)]).tolist()
        addresses = [
            matrix.offsets(places[k])[0] + matrix.offsets(places[i])[1]
            for k, chain in enumerate(chains)
            for i in chain
        ]
        self._entries = entries = Records(len(addresses), precise=True, value=())
        """Each dof's diagonal entry, followed by those for its ancestors from the nearest on."""
        for n in loop(len(addresses)):
            entries[n].value = matrix.at(Table(addresses)[n]).value
        self._diagonal = list(zip(places, starts, strict=False))
        self.trace = sum(matrix.at(addresses[start]).value for start in starts[:-1])
        pairs = [(k, n, i) for k in reversed(range(m.nv)) for n, i in enumerate(chains[k]) if n]
        for own, entry, other, count in _each(
            [(starts[k], starts[k] + n, starts[i], len(chains[i])) for k, n, i in pairs]
        ):
            factor = entries[entry].value / entries[own].value
            for j in loop(count):
                entries[j + other].value -= factor * entries[j + entry].value
            entries[entry].value = factor
        for _, entry in _each(self._diagonal):
            entries[entry].value = 1 / sqrt(entries[entry].value)
        self._below = [(places[k], places[i], starts[k] + n) for k, n, i in pairs]

    def whiten(self, x: Any) -> None:
        """Turn a row of a Jacobian into that of Z. Each entry of `x` may be several rows' own."""
        for own, ancestor, entry in _each(self._below):
            x[ancestor] = x[ancestor] - x[own] * self._entries[entry].value
        for place, entry in _each(self._diagonal):
            x[place] = x[place] * self._entries[entry].value

    def to_accelerations(self, u: Vector) -> None:
        for place, entry in _each(self._diagonal):
            u[place] *= self._entries[entry].value
        for own, ancestor, entry in _each(self._below[::-1]):
            u[own] -= u[ancestor] * self._entries[entry].value


class _Jacobians:
    """Room for so many Jacobians Z, each with the matrix Z Z' of its own rows."""

    def __init__(self, problem: Problem, count: int, rows: int) -> None:
        self._places, self._rows = problem.tiling.size * SIDE, rows
        self._columns = Records(count * self._places, precise=True, value=(rows,))
        self._products = Records(count, precise=True, value=(rows, rows))

    def __getitem__(self, number: Index) -> "_Jacobian":
        first = number * self._places
        return _Jacobian(lambda i: self._columns[first + i], self._places, self._products[number])


class _Jacobian:
    """One of `_Jacobians`. Indexing it by a place gives a column."""

    def __init__(self, column: Callable[[Any], Any], places: int, product: Any) -> None:
        self._column, self._places, self._product = column, places, product

    def __getitem__(self, place: Any) -> Scalars:
        return self._column(place).value

    def __setitem__(self, place: Any, value: Scalars) -> None:
        self._column(place).value = value

    @property
    def response(self) -> Scalars:
        """The change in the rows' residuals for a unit of each of their forces."""
        return self._product.value

    def fill(self, column: Callable[[Index], Scalars], mass: _Mass) -> None:
        """Make it from the columns of J."""
        for place in loop(self._places):
            self[place] = column(place)
        mass.whiten(self)
        self._product.value = 0.0
        for place in loop(self._places):
            self._product.value += np.outer(own := self[place], own)

    def times(self, u: Vector) -> Scalars:
        total = Variable(zeros(len(self.response)), precise=True)
        for place in loop(self._places):
            total.add(self[place] * u[place])
        return total.get()

    def push(self, force: Scalars, u: Vector) -> None:
        for place in loop(self._places):
            u[place] += self[place] @ force


class _Rows:
    """The friction loss of joints and tendons."""

    def __init__(self, problem: Problem, mass: _Mass) -> None:
        self._sets = {
            rows: _Jacobians(problem, rows.family.capacity, 1)
            for rows in problem.row_sets
            if rows.family.name.startswith("friction")
        }
        for rows, jacobians in self._sets.items():
            row = Vector(problem.tiling)
            for term in rows.terms():
                for place in row.places():
                    row[place] = 0.0
                rows.add_force(term, scalars(1.0), row)
                jacobians[term.number].fill(row.__getitem__, mass)

    def sweep(
        self,
        u: Vector,
        residual: Callable[[Term], Scalars],
        forces: ChangeableForces,
        going: Condition,
    ) -> Any:
        """Change each force in turn, and return by how much that lowers the cost."""
        gain = Variable(0.0, precise=True)
        for rows, jacobians in self._sets.items():
            for term in rows.terms():
                assert isinstance(term.law, Bounded)
                jacobian, before = jacobians[term.number], forces.get(term)
                (slip,), response = residual(term) + jacobian.times(u), jacobian.response[0, 0]
                after = clip(before[0] - slip / maximum(response, 1e-15), *term.law[1:])
                change = where(going & term.acts, after - before[0], 0.0)
                forces.set(term, scalars(after), going)
                jacobian.push(scalars(change), u)
                gain.add(-change * (slip + response * change / 2))
        return gain.get()


class _ContactFriction:
    """The friction of contacts. A group of them shares the Jacobian of its bodies' motion."""

    def __init__(self, d: Data, problem: Problem, mass: _Mass) -> None:
        self._contacts, dofs = problem.contacts, problem.tiling.dofs.ravel()
        contacts = problem.contacts
        self._jacobians = _Jacobians(problem, min(len(contacts.links), contacts.found.capacity), 6)
        cdof = Table(list(np.array([*d.cdof, zeros(6)])[dofs]))
        links = sorted({link for both in contacts.links for link in both})
        moves = Shared(np.array([np.isin(dofs, d.m.chain(link)) for link in links]).ravel())
        starts = Table([tuple(links.index(x) * len(dofs) for x in both) for both in contacts.links])
        for group, jacobian in self._groups():

            def column(place: Index, number: Index = group.number) -> Scalars:
                first, second = (cdof[place] * moves[place + x] for x in starts[number])
                return second - moved(first, contacts.offsets[number])

            jacobian.fill(column, mass)

    def sweep(
        self,
        u: Vector,
        residual: Callable[[Term], Scalars],
        forces: ChangeableForces,
        going: Condition,
    ) -> Any:
        """Change each contact's friction in turn, and return by how much that lowers the cost."""
        contacts, gain = self._contacts, Variable(0.0, precise=True)
        for group, jacobian in self._groups():
            motion, wrench = (Variable(x, precise=True) for x in (jacobian.times(u), zeros(6)))
            for term in contacts.terms(group, going):
                if term.family.dim == 1:
                    continue
                pos, before = contacts.found[term.number].pos, forces.get(term)
                shift = np.array([moved(x, pos) for x in np.eye(6, dtype=object)]).T
                axes = widen(contacts.jacobian(term)[1:]) @ shift
                effects, slip = axes @ jacobian.response, residual(term)[1:] + axes @ motion.get()
                response = effects @ axes.T
                change = _friction(term, residual(term), before, slip, response) - before[1:]
                cost = change @ (slip + response @ change / 2)
                improves = going & term.acts & (cost <= _SINGULAR)
                change = where(improves, change, 0.0)
                forces.set(term, before + scalars(0.0, *change), improves)
                motion.set(where(improves, motion.get() + change @ effects, motion.get()))
                wrench.set(where(improves, wrench.get() + change @ axes, wrench.get()))
                gain.add(where(improves, -cost, 0.0))
            jacobian.push(wrench.get(), u)
        return gain.get()

    def _groups(self) -> Iterator[tuple[ContactGroup, _Jacobian]]:
        count = Counter()
        for group in self._contacts.groups():
            yield group, self._jacobians[count.get()]
            count.set(count.get() + 1)


def _friction(
    term: Term, solved: Scalars, force: Scalars, slip: Scalars, response: Scalars
) -> Scalars:
    """Return a contact's new friction. `solved` is the residual that the solver left it at."""
    law, friction = term.law, widen(force[1:])
    if isinstance(law, Ellipse):
        scale = law.mu * law.mu
        drive = (slip - response @ friction) * law.mu
        return _within_ball(response * scale, drive, force[0]) * law.mu
    assert isinstance(law, Pyramid)
    # Force moves between two opposite edges of a pyramid, so their sum is the limit.
    for i, limit in enumerate(law.edge_forces(solved).sum(axis=0)):
        wanted = where(response[i, i] < 1e-15, 0.0, friction[i] - slip[i] / response[i, i])
        change = clip(wanted, -limit, limit) - friction[i]
        friction[i], slip = friction[i] + change, slip + response[i] * change
    return friction


def _within_ball(matrix: Scalars, drive: Scalars, radius: Any) -> Scalars:
    """Minimise x' matrix x / 2 + drive' x for |x| <= radius, by Newton's method on the multiplier.

    As in MuJoCo C, the result is zero if the matrix is singular.
    """
    size, multiplier = len(drive), Variable(0.0, precise=True)
    best, searching = Variable(zeros(size), precise=True), Variable(where(radius > 1e-15, 1.0, 0.0))
    for _ in loop(_NEWTON_STEPS):
        factors, pivots = _factorise(matrix + np.eye(size) * multiplier.get())
        going = searching.get() > 0
        for number in pivots if size > 3 else [np.prod(pivots)]:
            going &= number >= _SINGULAR
        scaled = factors @ drive / pivots
        x = -scaled @ factors
        length, again = norm(x), factors @ x
        best.set(where(going, x * where(length > radius, radius / length, 1.0), best.get()))
        going &= length > radius * (1 + 1e-6)
        step = length * length / (again @ (again / pivots)) * (length - radius) / radius
        multiplier.add(where(going, step, 0.0))
        searching.set(where(going, 1.0, 0.0))
        break_unless_any(going)
    return best.get()


def _factorise(matrix: Scalars) -> tuple[Scalars, Scalars]:
    """Return a triangular F and pivots p for which the inverse of the matrix is F' F / p."""
    rows = np.column_stack([matrix, np.eye(len(matrix), dtype=object)])
    for k in range(len(rows)):
        rows[k + 1 :] -= np.outer(rows[k + 1 :, k] * (1 / rows[k, k]), rows[k])
    return rows[:, len(rows) :], rows.diagonal()


def _each(rows: list[Any]) -> Iterator[Any]:
    """Loop over the rows of a table, which may be empty."""
    for n in loop(len(rows)) if rows else ():
        yield Table(rows)[n]
