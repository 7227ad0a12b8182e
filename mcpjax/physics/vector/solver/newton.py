"""Newton's method for the accelerations under constraints.

The cost is convex. An iteration takes each constraint's force as linear, jumps to the minimum that
this gives, and has finished if the true forces there are the linear ones. Such full steps nearly
always finish in a few, but they can cycle. So later ones stop at the lowest point on their way.
"""

from typing import Any

from mcpjax.lanes.control import break_unless_any, loop, seldom_if_any
from mcpjax.lanes.memory import Records, Variable
from mcpjax.lanes.values import Condition, Scalars, maximum, minimum, negate, scalars, sqrt, where
from mcpjax.physics.vector.solver.problem import Problem
from mcpjax.physics.vector.solver.terms import Term
from mcpjax.physics.vector.solver.tiles import Tiles, Vector

FULL_STEPS = 6
MAX_FULL_STEP = 3e4
"""A longer step would leave its rounding errors in the result, so it is searched too."""
MAX_SEARCHES, SEARCH_TOLERANCE = 24, 1e-2
TOLERANCE = 1e-3
"""On the acceleration that the error in any constraint's force would cause."""
MAX_LOSS = 1e5
"""A factorisation that cancels more than this factor of a pivot is useless in float32."""
HARMLESS_LOSS, MAX_ROUNDING = 1e3, 3e4
"""Above that loss, a step is refined by another while its length times the loss is above this."""
_FAILED, _DONE, _GOING = -1.0, 0.0, 1.0


class Newton:
    """The iterations, in float32 or, if `precise` is set, in float64."""

    def __init__(self, problem: Problem, precise: bool) -> None:
        self._problem, self._precise = problem, precise
        self._states = {
            x: Records(
                x.capacity,
                precise,
                residual=(x.dim,),
                piece=(x.piece_size,),
                start=(x.dim,),
                change=(x.dim,),
            )
            for x in problem.families
        }

    def state(self, term: Term) -> Any:
        """Return a constraint's record. It is at `residual`, and taken as linear on `piece`.

        The last full step took it from `start`, by `change`.
        """
        return self._states[term.family][term.number]

    def begin(self, term: Term, guess: Scalars) -> None:
        """Put a constraint where it is at zero `qacc`, on the piece of a guessed residual."""
        self.state(term).residual, self.state(term).piece = term.bias, term.law.piece(guess)

    def run(self, qfrc: Vector, lanes: Condition, iterations: int) -> tuple[Vector, Condition]:
        """Return `qacc`, and those of these lanes in which it could not be found."""
        problem, precise = self._problem, self._precise
        qacc, before, unbalanced, step, inertial = (
            Vector(problem.tiling, precise) for _ in range(5)
        )
        for i in qacc.places():
            qacc[i], unbalanced[i] = 0.0, qfrc[i]
        fixed = problem.fixed_hessian(self._linearised, precise)
        hessian = Tiles(problem.tiling, fixed.pattern, precise)
        status = Variable(where(lanes, _GOING, _DONE))
        for iteration in loop(iterations):
            going, number = status.get() > _DONE, iteration.as_value()
            hessian.copy(fixed)
            for i in step.places():
                step[i] = unbalanced[i]
            problem.add_constraints(self._linearised, hessian, step, going, precise)
            loss, squares = problem.solve(hessian, step, precise), Variable(0.0)
            # A lane that has finished, or is NaN, stays as it is while its neighbours go on.
            for i in step.places():
                step[i] = own = where(going, step[i], 0.0)
                before[i] = qacc[i]
                qacc[i] += own
                squares.add(own * own)
            length = sqrt(squares.get())
            unfinished, hopeless = self._advance(step, going, number < FULL_STEPS - 1), False
            if not precise:
                unfinished |= (loss > HARMLESS_LOSS) & (loss * length > MAX_ROUNDING)
                hopeless = loss > MAX_LOSS
            unfinished &= going & negate(hopeless)
            outcome = where(hopeless, _FAILED, where(unfinished, _GOING, _DONE))
            status.set(where(going, outcome, status.get()))
            break_unless_any(unfinished)
            problem.mass.multiply(step, inertial)
            with seldom_if_any(
                searching := unfinished & ((length > MAX_FULL_STEP) | (number >= FULL_STEPS))
            ):
                share = self._line_search(step, unbalanced, inertial, searching)
                self._step_back(share, searching)
                for i in step.places():
                    qacc[i] = where(searching, before[i] + step[i] * share, qacc[i])
                    inertial[i] = where(searching, inertial[i] * share, inertial[i])
            for i in step.places():
                unbalanced[i] -= inertial[i]
        return qacc, abs(status.get()) > _DONE

    def _linearised(self, term: Term) -> tuple[Scalars, Scalars]:
        piece = self.state(term).piece
        return piece, term.law.force(piece, self.state(term).residual)

    def _advance(self, step: Vector, going: Condition, eager: Condition) -> Any:
        """Move each constraint by a full step, and return the lanes where that is no solution."""
        worst = Variable(0.0)
        for term, change in self._problem.times(step, going, self._precise):
            state = self.state(term)
            start, piece = state.residual, state.piece
            state.start, state.change, state.residual = start, change, (goal := start + change)
            state.piece = term.law.next_piece(piece, goal, eager)
            error = term.law.error(piece, goal) * (term.mobility * term.mobility)
            worst.set(maximum(worst.get(), error))
        return worst.get() > TOLERANCE**2

    def _step_back(self, share: Any, lanes: Condition) -> None:
        """Move each constraint back to that share of the last full step."""
        for term in self._problem.terms(lanes):
            state = self.state(term)
            residual = state.start + state.change * share
            state.residual = where(lanes, residual, state.residual)
            state.piece = where(lanes, term.law.piece(residual), state.piece)

    def _line_search(
        self, step: Vector, unbalanced: Vector, inertial: Vector, lanes: Condition
    ) -> Any:
        """Return the share of the full step at which the cost is least.

        Newton's method finds the root of the cost's slope, with bisection whenever it would leave
        the bracket.
        """
        smooth = Variable(scalars(0.0, 0.0), precise=self._precise)
        for i in step.places():
            smooth.add(scalars(unbalanced[i], inertial[i]) * step[i])
        drive, inertia = smooth.get()
        search = Variable((1.0, 0.0, 1.0), precise=self._precise)
        for _ in loop(MAX_SEARCHES):
            share, low, high = search.get()
            sums = Variable(scalars(share * inertia - drive, inertia), precise=self._precise)
            for term in self._problem.terms(lanes):
                law, change = term.law, self.state(term).change
                residual = self.state(term).start + change * share
                piece = law.piece(residual)
                work = law.force(piece, residual) @ change
                sums.add(scalars(-work, law.stiffness(piece, change[:, None])[0, 0]))
            slope, curvature = sums.get()
            low, high = where(slope < 0, share, low), where(slope < 0, high, share)
            newton, middle = minimum(share - slope / curvature, 1.0), (low + high) / 2
            moving = lanes & (abs(newton - share) > SEARCH_TOLERANCE * share)
            following = where(abs(newton - middle) < 0.49 * (high - low), newton, middle)
            search.set((where(moving, following, share), low, high))
            break_unless_any(moving)
        return search.get()[0]
