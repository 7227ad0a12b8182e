"""Newton's method for the accelerations under constraints.

The cost is convex, and quadratic for as long as no row's force meets a bound. An iteration jumps to
the minimum of the piece that it is on, and has finished if that minimum lies on the same piece.
Such full steps nearly always finish in a few, but they can cycle. So later ones stop at the lowest
point on their way, and since the cost then only falls, no piece comes back for ever.
"""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mcpjax.lanes.control import break_unless_any, if_any, loop
from mcpjax.lanes.memory import Records, Table, Variable
from mcpjax.lanes.values import (
    Condition,
    Index,
    Scalars,
    clip,
    is_constant,
    minimum,
    scalars,
    where,
)
from mcpjax.physics.vector import algebra, smooth
from mcpjax.physics.vector.algebra import Matrix, zeros
from mcpjax.physics.vector.constraint import Row
from mcpjax.physics.vector.contact import EDGES, Contacts
from mcpjax.physics.vector.smooth import Data, PerLink

FULL_STEPS = 6
MAX_ITERATIONS = 40
MAX_SEARCHES = 24
TOLERANCE = 1e-7
"""On the cost that is still to be gained, for each unit of the mass matrix's trace."""
_LOWER = np.tril_indices(6)


class _Progress(NamedTuple):
    """One row, on the way from the present accelerations to those of the next full step."""

    state: Any
    """A record. `residual` is where it is, and `goal` where the step would take it.

    `force` and `goal_force` are the forces that would cause those accelerations. They equal the
    row's own only at the solution.
    """
    weight: Any
    low: Any = 0.0
    high: Any = math.inf

    def force_at(self, residual: Any) -> Any:
        return clip(-self.weight * residual, self.low, self.high)

    def stiffness_at(self, residual: Any) -> Any:
        if is_constant(self.low, -math.inf):
            return self.weight
        force = -self.weight * residual
        inside = force > self.low if self.high is math.inf else abs(force) < self.high
        return where(inside, self.weight, 0.0)

    def reverses(self, residual: Any) -> Condition:
        """Whether friction that slid one way would now slide the other.

        Such a joint most likely sticks. Full steps would jump over that narrow piece for ever.
        """
        if self.high is math.inf:
            return False
        now = self.state.residual
        return (self.stiffness_at(now) <= 0) & (now * residual < 0)


def _move(going: Condition, short: Any, old: Any, new: Any) -> Any:
    """Towards `new`, stopping short of it by that share of the way."""
    return where(going, new + (old - new) * short, old)


class Solver:
    def __init__(self, d: Data, rows: list[Row], contacts: Contacts) -> None:
        self._d, self._rows, self._contacts = d, rows, contacts
        count = len(rows) + EDGES * len(contacts.slots)
        self._states = Records(count, residual=(), goal=(), force=(), goal_force=(), used=())
        self._count = count
        self.unconverged: Condition = False
        self._coupling = _Coupling(d, contacts)

    def solve(self, qfrc_smooth: Scalars, warmstart: Scalars, earlier: Any) -> Scalars:
        """`earlier` counts the solves that this control step has already made here."""
        d = self._d
        if not (self._rows or self._contacts.slots):
            return algebra.solve_symmetric(smooth.crb(d, d.cinert), qfrc_smooth)
        self._guess(warmstart, earlier)
        tolerance = TOLERANCE * d.m.stat.meaninertia * d.m.nv
        qacc, excess = Variable(warmstart), Variable(math.inf)
        for iteration in loop(MAX_ITERATIONS):
            # A lane that has finished, or is NaN, stays as it is while its neighbours go on.
            going = excess.get() > tolerance
            goal = algebra.solve_symmetric(*self._quadratic(qfrc_smooth))
            excess.set(where(going, self._aim(goal), 0.0))
            unfinished, short = excess.get() > tolerance, Variable(0.0)
            with if_any(searching := unfinished & (iteration.as_value() >= FULL_STEPS)):
                short.set(where(searching, 1 - self._line_search(searching), 0.0))
            move = functools.partial(_move, going, short.get())
            qacc.set(move(qacc.get(), goal))
            guessing = unfinished & (iteration.as_value() < FULL_STEPS - 1)
            for row in self._each():
                residual = move(row.state.residual, row.state.goal)
                row.state.residual = where(guessing & row.reverses(residual), 0.0, residual)
                row.state.force = move(row.state.force, row.state.goal_force)
            break_unless_any(unfinished)
        self.unconverged = excess.get() > tolerance
        return np.asarray(qacc.get())

    def row_force(self, index: int) -> Any:
        """Return the force along one of the rows, once it is solved."""
        row = self._row(index)
        return row.force_at(row.state.residual)

    def contact_forces(self, slot: Index) -> Scalars:
        """Along each edge of a contact, once it is solved."""
        return scalars(*(row.force_at(row.state.residual) for row in self._edges(slot)))

    def _guess(self, warmstart: Scalars, earlier: Any) -> None:
        """Choose the first piece: that of the last solve, on which any new row pushes.

        That is right more often than the piece that the last accelerations now lie on, which only
        the first solve of a control step has to go by.
        """
        with if_any(earlier < 1):
            for index in loop(self._count):
                self._states[index].used = -1.0
            for row, residual in self._residuals(warmstart):
                row.state.residual, row.state.used = residual, 0.0
        for row in self._each():
            row.state.residual = where(row.state.used >= earlier, row.state.residual, -1.0)
            row.state.force, row.state.used = 0.0, where(row.weight > 0, earlier + 1, -1.0)

    def _row(self, index: int) -> _Progress:
        row = self._rows[index]
        return _Progress(self._states[index], row.weight, row.low, row.high)

    def _edges(self, slot: Index) -> list[_Progress]:
        weight, first = self._contacts.rows[slot].weight, slot * EDGES + len(self._rows)
        return [_Progress(self._states[first + k], weight) for k in range(EDGES)]

    def _each(self) -> Iterator[_Progress]:
        yield from map(self._row, range(len(self._rows)))
        for slot in self._contacts:
            yield from self._edges(slot)

    def _residuals(self, qacc: Scalars) -> Iterator[tuple[_Progress, Any]]:
        for index, row in enumerate(self._rows):
            yield self._row(index), sum(x * qacc[i] for i, x in row.jacobian.items()) - row.aref
        for slot, acceleration in self._contacts.relative(smooth.to_links(self._d, qacc)):
            contact = self._contacts.rows[slot]
            residuals = contact.edges @ acceleration - contact.aref
            yield from zip(self._edges(slot), residuals, strict=True)

    def _quadratic(self, qfrc_smooth: Scalars) -> tuple[Matrix, Scalars]:
        """H and b, where H qacc = b at the minimum of the present piece."""
        inertias, forces = self._add_contacts()
        hessian = smooth.crb(self._d, inertias)
        self._coupling.add_to(hessian)
        right = qfrc_smooth + smooth.to_joints(self._d, forces)
        for index, row in enumerate(self._rows):
            progress = self._row(index)
            residual = progress.state.residual
            stiffness = progress.stiffness_at(residual)
            algebra.add_outer(hessian, row.jacobian, stiffness)
            push = where(stiffness > 0, stiffness * row.aref, progress.force_at(residual))
            for dof, x in row.jacobian.items():
                right[dof] += x * push
        return hessian, right

    def _add_contacts(self) -> tuple[PerLink, PerLink]:
        """The links' inertias and the forces on them, with the contacts that push.

        To the Hessian, a contact with a fixed geom is a point mass on its link. So the mass
        matrix's own algorithm takes in any number of them, and no Jacobian is ever formed.
        """
        d, contacts = self._d, self._contacts
        inertias, forces = dict(d.cinert), {link: zeros(6) for link in d.m.links}
        if not contacts.slots:
            return inertias, forces
        touched = sorted({link for slot in contacts.slots for link in slot.links} - {0})
        sums = Records(d.m.nbody, inertia=(len(_LOWER[0]),), force=(6,))
        for link in touched:
            sums[link].inertia, sums[link].force = inertias[link][_LOWER], 0.0
        self._coupling.clear()
        links = Table([(*slot.links, float(all(slot.links))) for slot in contacts.slots])
        for slot in contacts:
            row, (first, second, coupled) = contacts.rows[slot], links[slot]
            points, edges = contacts.points(slot), row.edges
            stiffness = scalars(*(x.stiffness_at(x.state.residual) for x in self._edges(slot)))
            weighted = edges.T * stiffness
            mass, push = algebra.symmetric(weighted @ edges), weighted @ row.aref
            sums[second].force += algebra.wrench(push, points[1])
            with if_any(coupled < 0.5):
                sums[second].inertia += algebra.point_inertia(mass, points[1])[_LOWER]
            if self._coupling.entries:
                with if_any(coupled > 0.5):
                    sums[first].force -= algebra.wrench(push, points[0])
                    self._coupling.add(slot, mass, points)
        for link in touched:
            inertias[link], forces[link] = zeros(6, 6), sums[link].force
            inertias[link][_LOWER] = inertias[link][_LOWER[::-1]] = sums[link].inertia
        return inertias, forces

    def _aim(self, goal: Scalars) -> Any:
        """Note where a full step takes each row. The result is 0 if that solves the problem."""
        excess = Variable(0.0)
        for row, residual in self._residuals(goal):
            now = row.state.residual
            expected = where(row.stiffness_at(now) > 0, -row.weight * residual, row.force_at(now))
            row.state.goal, row.state.goal_force = residual, expected
            error = row.force_at(residual) - expected
            excess.add(error * error * (1 / (row.weight + algebra.TINY)))
        return excess.get()

    def _line_search(self, searching: Condition) -> Any:
        """The share of the full step at which the cost is least.

        The cost's slope is piecewise linear and rising. This finds its root by Newton's method,
        and bisects whenever that would leave the bracket.
        """
        search = Variable((1.0, 0.0, 1.0))
        for _ in loop(MAX_SEARCHES):
            (share, low, high), sums = search.get(), Variable(zeros(2))
            for row in self._each():
                start, force = row.state.residual, row.state.force
                change, force_change = row.state.goal - start, row.state.goal_force - force
                residual = start + change * share
                imbalance = force + force_change * share - row.force_at(residual)
                sums.add(
                    scalars(imbalance, force_change + row.stiffness_at(residual) * change) * change
                )
            slope, curvature = sums.get()
            low, high = where(slope < 0, share, low), where(slope < 0, high, share)
            newton, middle = minimum(share - slope / curvature, 1.0), (low + high) / 2
            moving = searching & (abs(newton - share) > 1e-4 * share)
            following = where(abs(newton - middle) < 0.49 * (high - low), newton, middle)
            search.set((where(moving, following, share), low, high))
            break_unless_any(moving)
        return search.get()[0]


class _Coupling:
    """The Hessian's terms from contacts between two links, which no tree can hold.

    Only the degrees of freedom that move one link and not the other take part.
    """

    def __init__(self, d: Data, contacts: Contacts) -> None:
        m, self._nv = d.m, d.m.nv
        dofs: list[tuple[int, float]] = []
        spans, entries = {}, set[tuple[int, int]]()
        for links in dict.fromkeys(slot.links for slot in contacts.slots):
            first, second = (set(m.chain(link)) for link in links)
            between = sorted(first ^ second) if all(links) else []
            spans[links] = len(dofs), len(between)
            dofs += [(dof, float(dof in second)) for dof in between]
            entries |= set(itertools.combinations_with_replacement(between[::-1], 2))
        self.entries = sorted(entries)
        if entries:
            self._spans = Table([spans[slot.links] for slot in contacts.slots])
            self._dofs, self._cdof = Table(dofs), Table(d.cdof)
            self._sums, self._columns = Records(m.nv**2, value=()), Records(m.nv, value=(3,))

    def clear(self) -> None:
        for i, j in self.entries:
            self._sums[i * self._nv + j].value = 0.0

    def add(self, slot: Index, mass: Scalars, points: tuple[Scalars, Scalars]) -> None:
        start, count = self._spans[slot]
        for i in loop(count):
            dof, of_second = self._dofs[i + start]
            point = where(of_second > 0.5, points[1], points[0])
            column = algebra.at_point(self._cdof[dof], point) * (2 * of_second - 1)
            self._columns[i].value, weighted = column, mass @ column
            for j in loop(i + 1):
                entry = self._sums[dof * self._nv + self._dofs[j + start][0]]
                entry.value += self._columns[j].value @ weighted

    def add_to(self, hessian: Matrix) -> None:
        for i, j in self.entries:
            hessian[i, j] = hessian.get((i, j), 0.0) + self._sums[i * self._nv + j].value
