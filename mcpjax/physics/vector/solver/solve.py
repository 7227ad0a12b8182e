"""Solving one state's constraints, from where the last solve left them.

Stiff constraints on light bodies leave float32 too few digits for the mass matrix. A lane whose
factorisation shows that, or which does not converge, is solved again in float64.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from mcpjax.lanes.control import if_any, if_equal, loop, seldom_if_any
from mcpjax.lanes.memory import Indices, Records, Variable
from mcpjax.lanes.values import Condition, Index, Scalars, clip, narrow, where
from mcpjax.physics.vector import algebra, smooth
from mcpjax.physics.vector.algebra import zeros
from mcpjax.physics.vector.constraint import Row
from mcpjax.physics.vector.smooth import Data
from mcpjax.physics.vector.solver.cones import pushing
from mcpjax.physics.vector.solver.contacts import Contacts
from mcpjax.physics.vector.solver.newton import Newton
from mcpjax.physics.vector.solver.noslip import noslip
from mcpjax.physics.vector.solver.problem import Problem
from mcpjax.physics.vector.solver.terms import Term
from mcpjax.physics.vector.solver.tiles import Vector

MAX_ITERATIONS = 30
MAX_PRECISE_ITERATIONS = 100


class Solved(NamedTuple):
    qacc: Scalars
    unconverged: Condition
    forces: Callable[[], "Forces"]
    """Works out the constraints' forces, which only a substep with sensor readings needs."""


def solve(
    d: Data,
    rows: list[Row],
    contacts: Contacts,
    qfrc_smooth: Scalars,
    warmstart: Scalars,
    earlier: Any,
) -> Solved:
    """Find `qacc`. `earlier` counts the solves that this control step has already made."""
    if not (rows or contacts.pairs):
        free = algebra.solve_symmetric(smooth.crb(d), qfrc_smooth)
        return Solved(free, False, lambda: Forces(rows, None, []))
    problem = Problem(d, rows, contacts)
    qfrc, newton = Vector(problem.tiling).set(qfrc_smooth), Newton(problem, precise=False)
    memory = _Memory(problem)
    with seldom_if_any(earlier < 1):
        for term, change in problem.times(Vector(problem.tiling).set(warmstart), True, False):
            newton.state(term).residual = term.bias + change
        memory.keep(newton)
    memory.guess(newton)
    qacc, failed = newton.run(qfrc, True, MAX_ITERATIONS)
    unconverged, precise = Variable(0.0), Newton(problem, precise=True)
    with seldom_if_any(failed):
        memory.guess(precise)
        better, still_failed = precise.run(qfrc, failed, MAX_PRECISE_ITERATIONS)
        for i in qacc.places():
            qacc[i] = where(failed, better[i], qacc[i])
        for term in problem.terms(failed):
            own, theirs = newton.state(term), precise.state(term)
            own.residual = where(failed, theirs.residual, own.residual)
        unconverged.set(where(still_failed, 1.0, 0.0))
    memory.keep(newton)
    solutions = [(newton, True), (precise, failed)]
    if d.m.opt.noslip_iterations:
        forces = Forces(rows, problem, solutions)
        change = noslip(d, problem, lambda term: newton.state(term).residual, forces.by_term)
        return Solved(qacc.get() + narrow(change), unconverged.get() > 0, lambda: forces)
    return Solved(qacc.get(), unconverged.get() > 0, lambda: Forces(rows, problem, solutions))


class Forces:
    """The force of each constraint. Later `solutions` replace earlier ones, in their lanes."""

    def __init__(
        self, rows: list[Row], problem: Problem | None, solutions: list[tuple[Newton, Condition]]
    ) -> None:
        self._rows, self._places = rows, problem.row_places if problem else {}
        if not problem:
            return
        self.by_term = _ByTerm(problem)
        self.by_term.fill(zeros)
        for newton, lanes in solutions:
            with if_any(lanes):
                for term in problem.terms(lanes):
                    law, residual = term.law, newton.state(term).residual
                    self.by_term.set(term, law.force(law.piece(residual), residual), lanes)

    def row_force(self, index: int) -> Any:
        """Return the force of one of the rows."""
        if index not in self._places:
            row = self._rows[index]
            return clip(row.weight * row.aref, row.low, row.high)
        rows, number = self._places[index]
        return self.by_term.of_rows[rows.family][number].value[0]

    def contact_force(self, slot: Index) -> Scalars:
        """Return a contact's force along each of its axes. The first is the normal force."""
        return self.by_term.of_contacts[slot].value


class _ByTerm:
    """A vector for each constraint. Those of contacts are padded to the largest `condim`."""

    def __init__(self, problem: Problem) -> None:
        self._contacts = contacts = problem.contacts
        self.of_rows = {x.family: Records(x.family.capacity, value=(1,)) for x in problem.row_sets}
        self.of_contacts = Records(contacts.found.capacity, value=(contacts.dim,))

    def fill(self, blank: Callable[[int], Scalars]) -> None:
        """Give every constraint the blank vector of its size."""
        for family, records in self.of_rows.items():
            for number in loop(family.capacity):
                records[number].value = blank(1)
        for slot in self._contacts.found if self._contacts.pairs else ():
            self.of_contacts[slot].value = blank(self._contacts.dim)

    def get(self, term: Term) -> Scalars:
        return self.of_rows.get(term.family, self.of_contacts)[term.number].value[: term.family.dim]

    def set(self, term: Term, values: Scalars, lanes: Condition) -> None:
        """Give a constraint these values, in those of the lanes in which it acts."""
        record = self.of_rows.get(term.family, self.of_contacts)[term.number]
        before, size = record.value, len(values)
        record.value = [*where(lanes & term.acts, values, before[:size]), *before[size:]]


class _Memory:
    """Each constraint's residual after a solve, which is the next solve's guess.

    That is right more often than where the last accelerations would now take the constraint, which
    only the first solve of a control step has to go by. A new constraint is guessed to push.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, self._residuals = problem, _ByTerm(problem)
        self._firsts, self._sizes = (Indices(len(problem.contacts.links)) for _ in range(2))

    def keep(self, newton: Newton) -> None:
        contacts = self._problem.contacts
        self._sizes.fill([0] * len(contacts.links))
        for group in contacts.groups():
            self._firsts[group.number], self._sizes[group.number] = group.first, group.size
        self._residuals.fill(pushing)
        for term in self._problem.terms(True):
            self._residuals.set(term, newton.state(term).residual, True)

    def guess(self, newton: Newton) -> None:
        """Start a solve. A group's k-th contact takes the guess of the last solve's k-th."""
        contacts, residuals = self._problem.contacts, self._residuals
        for rows in self._problem.row_sets:
            for term in rows.terms():
                newton.begin(term, residuals.of_rows[term.family][term.number].value)
        for group in contacts.groups():
            for term in contacts.terms(group, True):
                k, guess = term.number - group.first, Variable(pushing(contacts.dim))
                with if_equal((k + 1).at_most(self._sizes[group.number]), k + 1):
                    guess.set(residuals.of_contacts[self._firsts[group.number] + k].value)
                newton.begin(term, guess.get()[: term.family.dim])
