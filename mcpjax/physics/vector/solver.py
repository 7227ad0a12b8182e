"""Newton's method for the accelerations under constraints.

The cost is convex. An iteration takes each constraint's force as linear, jumps to the minimum that
this gives, and has finished if the true forces there are the linear ones. Such full steps nearly
always finish in a few, but they can cycle. So later ones stop at the lowest point on their way.

Stiff constraints on light bodies leave float32 too few digits for the mass matrix. A lane whose
factorisation shows that, or which does not converge, is solved again in float64.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mcpjax.lanes.control import break_unless_any, if_any, loop
from mcpjax.lanes.memory import Indices, Records, Variable
from mcpjax.lanes.values import (
    Condition,
    Double,
    Index,
    Scalars,
    maximum,
    minimum,
    negate,
    scalars,
    where,
    widen,
)
from mcpjax.physics.vector import algebra, smooth
from mcpjax.physics.vector.algebra import zeros
from mcpjax.physics.vector.cones import Bounded, Law, pushing
from mcpjax.physics.vector.constraint import Row
from mcpjax.physics.vector.contact import Contacts
from mcpjax.physics.vector.hessian import Hessian, Linearised
from mcpjax.physics.vector.smooth import Data, PerLink

FULL_STEPS = 6
MAX_ITERATIONS = 30
MAX_PRECISE_ITERATIONS = 100
MAX_SEARCHES = 24
TOLERANCE = 1e-3
"""On the acceleration that the error in any constraint's force would cause."""
MAX_LOSS = 3e5
"""A factorisation that cancels more than this factor of a pivot is useless in float32."""
MAX_ROUNDING = 1e5
"""A step is refined by another while its size times that factor is more than this."""


class Solver:
    """`solve` finds `qacc`. The constraints' forces can be read after that."""

    def __init__(self, d: Data, rows: list[Row], contacts: Contacts) -> None:
        self._d, self._rows, self._contacts = d, rows, contacts
        self._newton = _Newton(d, rows, contacts, precise=False)
        self.unconverged: Condition = False

    def solve(self, qfrc_smooth: Scalars, warmstart: Scalars, earlier: Any) -> Scalars:
        """Return `qacc`. `earlier` counts the solves that this control step has already made."""
        d, newton = self._d, self._newton
        if not (self._rows or self._contacts.pairs):
            return algebra.solve_symmetric(smooth.crb(d, d.cinert), qfrc_smooth)
        memory = _Memory(self._rows, self._contacts)
        with if_any(earlier < 1):
            newton.start_from(warmstart)
            memory.remember(newton)
        memory.recall(newton)
        qacc, failed = newton.run(qfrc_smooth, True, MAX_ITERATIONS)
        result = Variable((qacc, 0.0))
        with if_any(failed):
            precise = _Newton(d, self._rows, self._contacts, precise=True)
            memory.recall(precise)
            better, still_failed = precise.run(qfrc_smooth, failed, MAX_PRECISE_ITERATIONS)
            result.set((where(failed, better, result.get()[0]), where(still_failed, 1.0, 0.0)))
            newton.take_from(precise, failed)
        memory.remember(newton)
        qacc, unconverged = result.get()
        self.unconverged = unconverged > 0
        return np.asarray(qacc)

    def row_force(self, index: int) -> Any:
        """Return the force of one of the rows."""
        return self._newton.row(index).force()[0]

    def contact_force(self, slot: Index) -> Scalars:
        """Return a contact's force along each of its axes. The first is the normal force."""
        return self._newton.contact(slot).force()


class _Term(NamedTuple):
    """One constraint during a solve."""

    law: Law
    state: Any
    """A record. `residual` is where it is, and `change` what a full step would add to that.

    Its force is taken as linear about `guess`, and `piece` describes that function.
    """
    bias: Scalars
    """The residual at zero `qacc`."""
    inverse_weight: Any
    acts: Condition

    def force(self) -> Scalars:
        return self.state.force

    def linearise(self) -> Linearised:
        self.state.piece = piece = self.law.piece(guess := self.state.guess)
        piece = widen(piece) if isinstance(guess[0], Double) else piece
        return self.law.force(piece, self.state.residual), self.law.stiffness(piece)


class _Newton:
    """The iterations, in one precision."""

    def __init__(self, d: Data, rows: list[Row], contacts: Contacts, precise: bool) -> None:
        self._d, self._rows, self._contacts, self._precise = d, rows, contacts, precise

        def states(count: int, dim: int, piece_size: int) -> Records:
            vectors = dict.fromkeys(("residual", "change", "guess", "force"), (dim,))
            return Records(count, precise, piece=(piece_size,), **vectors)

        self._of_rows = states(len(rows), 1, 2)
        self._of_contacts = states(contacts.found.capacity, contacts.dim, contacts.piece_size)

    def row(self, index: int) -> _Term:
        row = self._rows[index]
        law, state = Bounded(row.weight, row.low, row.high), self._of_rows[index]
        return _Term(law, state, scalars(-row.aref), row.inverse_weight, row.weight > 0)

    def contact(self, slot: Index) -> _Term:
        row, law = self._contacts.rows[slot], self._contacts.law(slot)
        return _Term(law, self._of_contacts[slot], row.bias, row.inverse_weight, row.cone[0] > 0)

    def start_from(self, qacc: Scalars) -> None:
        """Put each constraint where these accelerations take it."""
        for term, change in self._along(qacc, smooth.to_links(self._d, qacc)):
            term.state.residual = term.bias + change

    def take_from(self, other: "_Newton", lanes: Condition) -> None:
        """Take another's solution in these lanes."""

        def take(own: Any, theirs: Any) -> None:
            own.residual = where(lanes, theirs.residual, own.residual)
            own.force = where(lanes, theirs.force, own.force)

        for index in loop(len(self._rows)):
            take(self._of_rows[index], other._of_rows[index])
        for slot in self._contacts:
            take(self._of_contacts[slot], other._of_contacts[slot])

    def run(self, qfrc: Scalars, lanes: Condition, iterations: int) -> tuple[Scalars, Condition]:
        """Return `qacc`, and those of these lanes in which it could not be found."""
        d, precise = self._d, self._precise
        hessian = Hessian(d, self._rows, self._contacts, precise)
        qacc, unbalanced = (Variable(x, precise=precise) for x in (zeros(d.m.nv), qfrc))
        status = Variable(where(lanes, _GOING, _DONE))
        for iteration in loop(iterations):
            # A lane that has finished, or is NaN, stays as it is while its neighbours go on.
            going = status.get() > _DONE
            of_rows = [self.row(index).linearise() for index in range(len(self._rows))]
            step, loss = hessian.solve(
                unbalanced.get(), of_rows, lambda slot: self.contact(slot).linearise()
            )
            motion = smooth.to_links(d, step)
            unfinished, hopeless = self._aim(step, motion, going), False
            if not precise:
                unfinished |= loss * loss * (step @ step) > MAX_ROUNDING**2 * d.m.nv
                hopeless = loss > MAX_LOSS
            unfinished &= going & negate(hopeless)
            outcome = where(hopeless, _FAILED, where(unfinished, _GOING, _DONE))
            status.set(where(going, outcome, status.get()))
            share = Variable(1.0, precise=precise)
            with if_any(unfinished):
                inertial = self._inertial_force(step, motion)
                with if_any(searching := unfinished & (iteration.as_value() >= FULL_STEPS)):
                    found = self._line_search(step @ unbalanced.get(), step @ inertial, searching)
                    share.set(where(searching, found, 1.0))
                unbalanced.add(-inertial * share.get())
            qacc.set(where(going, qacc.get() + step * share.get(), qacc.get()))
            self._move(share.get(), going, eager=iteration.as_value() < FULL_STEPS - 1)
            break_unless_any(unfinished)
        return qacc.get(), abs(status.get()) > _DONE

    def _each(self) -> Iterator[_Term]:
        yield from map(self.row, range(len(self._rows)))
        yield from map(self.contact, self._contacts)

    def _along(self, rates: Scalars, motion: PerLink) -> Iterator[tuple[_Term, Scalars]]:
        """Loop over the constraints, each with its Jacobian times these rates of the joints."""
        for index, row in enumerate(self._rows):
            yield self.row(index), scalars(sum(x * rates[i] for i, x in row.jacobian.items()))
        for slot, change in self._contacts.along_axes(motion):
            yield self.contact(slot), change

    def _inertial_force(self, step: Scalars, motion: PerLink) -> Scalars:
        """Return the mass matrix times the step."""
        d = self._d
        forces = {link: d.cinert[link] @ motion[link] for link in d.m.links}
        return smooth.to_joints(d, forces) + d.m.dof_armature * step

    def _aim(self, step: Scalars, motion: PerLink, going: Condition) -> Any:
        """Note what a full step does to each constraint, and return where that is no solution."""
        worst = Variable(0.0)
        for term, change in self._along(step, motion):
            state, goal = term.state, term.state.residual + change
            state.change, piece = change, state.piece
            state.force = where(going, term.law.force(piece, goal), state.force)
            error = term.law.error(piece, goal) * (term.inverse_weight * term.inverse_weight)
            worst.set(maximum(worst.get(), error))
        return worst.get() > TOLERANCE**2

    def _move(self, share: Any, going: Condition, eager: Condition) -> None:
        for term in self._each():
            state, before = term.state, term.state.residual
            state.residual = residual = where(going, before + state.change * share, before)
            state.guess = term.law.guess(state.piece, residual, eager)

    def _line_search(self, drive: Any, inertia: Any, searching: Condition) -> Any:
        """Return the share of the full step at which the cost is least.

        Without the constraints, the cost's slope at a share x would be x `inertia` - `drive`.
        Newton's method finds the slope's root, with bisection whenever it would leave the bracket.
        """
        search = Variable((1.0, 0.0, 1.0), precise=self._precise)
        for _ in loop(MAX_SEARCHES):
            share, low, high = search.get()
            sums = Variable(scalars(share * inertia - drive, inertia), precise=self._precise)
            for law, state, *_ in self._each():
                change = state.change
                residual = state.residual + change * share
                piece = law.piece(residual)
                work, stiffness = law.force(piece, residual) @ change, law.stiffness(piece)
                sums.add(scalars(-work, change @ stiffness @ change))
            slope, curvature = sums.get()
            low, high = where(slope < 0, share, low), where(slope < 0, high, share)
            newton, middle = minimum(share - slope / curvature, 1.0), (low + high) / 2
            moving = searching & (abs(newton - share) > 1e-4 * share)
            following = where(abs(newton - middle) < 0.49 * (high - low), newton, middle)
            search.set((where(moving, following, share), low, high))
            break_unless_any(moving)
        return search.get()[0]


_FAILED, _DONE, _GOING = -1.0, 0.0, 1.0


class _Memory:
    """Where each constraint was after the last solve, which is the next solve's first guess.

    That is right more often than where the last accelerations would now take it, which only the
    first solve of a control step has to go by. A new constraint is guessed to push.
    """

    def __init__(self, rows: list[Row], contacts: Contacts) -> None:
        self._rows, self._contacts = range(len(rows)), contacts
        self._of_rows = Records(len(rows), residual=(1,))
        self._of_contacts = Records(contacts.found.capacity, residual=(contacts.dim,))
        self._firsts, self._sizes = (Indices(len(contacts.links)) for _ in range(2))

    def remember(self, newton: _Newton) -> None:
        def last(term: _Term) -> Scalars:
            return where(term.acts, term.state.residual, pushing(len(term.bias)))

        for index in self._rows:
            self._of_rows[index].residual = last(newton.row(index))
        for number in loop(len(self._contacts.links)):
            self._sizes[number] = 0
        for group in self._contacts.groups():
            self._firsts[group.number], self._sizes[group.number] = group.first, group.size
            for slot in group.slots():
                self._of_contacts[slot].residual = last(newton.contact(slot))

    def recall(self, newton: _Newton) -> None:
        """Put each constraint where it is at zero `qacc`, with its guess."""
        for index in self._rows:
            term = newton.row(index)
            term.state.residual, term.state.guess = term.bias, self._of_rows[index].residual
        for group in self._contacts.groups():
            for slot in group.slots():
                term = newton.contact(slot)
                term.state.residual, term.state.guess = term.bias, pushing(len(term.bias))
            for k in loop(group.size.at_most(self._sizes[group.number])):
                remembered = self._of_contacts[self._firsts[group.number] + k].residual
                newton.contact(group.first + k).state.guess = remembered
