"""The force of a constraint, as a function of its residual.

A residual is r = J qacc - aref. A contact has one for its normal, and one for each direction of
friction, which is scaled so that the cone is round. `piece` describes the linear function that
touches the force at some residual, and the solver takes a Newton step on such functions.
"""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from mcpjax.lanes.values import Condition, Double, Scalars, clip, is_constant, scalars, where
from mcpjax.physics.vector.algebra import norm, symmetric, zeros

_RELATIVE_ERROR = 1e-4
"""The share of its size by which a force in an elliptic cone may be wrong."""


class Law(Protocol):
    def piece(self, residual: Scalars) -> Scalars:
        """Return the numbers that describe the force's linear approximation at this residual."""
        ...

    def force(self, piece: Scalars, residual: Scalars) -> Scalars:
        """Return the force that the approximation gives at any residual."""
        ...

    def stiffness(self, piece: Scalars) -> Scalars:
        """Return the matrix by which the approximation's force falls with the residual."""
        ...

    def error(self, piece: Scalars, residual: Scalars) -> Any:
        """Return the square of how far the approximation is from the true force."""
        ...

    def guess(self, piece: Scalars, residual: Scalars, eager: Condition) -> Scalars:
        """Return where to approximate the force next, after a step on `piece` to `residual`.

        That is the residual itself, unless friction that slid one way would now slide the other.
        It then most likely sticks, and Newton's steps would jump over that narrow piece for ever.
        So in the `eager` lanes the guess is that it sticks.
        """
        ...


class Bounded(NamedTuple):
    """The force clip(-weight r, low, high) of a limit, friction loss or an equality."""

    weight: Any
    low: Any
    high: Any

    def piece(self, residual: Scalars) -> Scalars:
        force = -self.weight * residual[0]
        if self.high is math.inf:
            inside = is_constant(self.low, -math.inf) or force > self.low
            return scalars(where(inside, self.weight, 0.0), 0.0)
        inside = abs(force) < self.high
        bound = where(inside, 0.0, clip(force, self.low, self.high))
        return scalars(where(inside, self.weight, 0.0), bound)

    def force(self, piece: Scalars, residual: Scalars) -> Scalars:
        return (0.0 if self.high is math.inf else piece[1]) - residual * piece[0]

    def stiffness(self, piece: Scalars) -> Scalars:
        return scalars([piece[0]])

    def error(self, piece: Scalars, residual: Scalars) -> Any:
        if is_constant(self.low, -math.inf):
            return 0.0
        error = self.force(self.piece(residual) - piece, residual)
        return error @ error

    def guess(self, piece: Scalars, residual: Scalars, eager: Condition) -> Scalars:
        if self.high is math.inf:
            return residual
        return where(eager & (piece[1] * residual[0] > 0), 0.0, residual)


class Pyramid(NamedTuple):
    """A friction pyramid. Its edges have the residuals r[0] ± r[i], and can only push."""

    weights: Scalars
    """Of the two edges in each direction of friction."""

    @staticmethod
    def piece_size(dim: int) -> int:
        return 2 * (dim - 1)

    def piece(self, residual: Scalars) -> Scalars:
        both = zip(self._edges(residual), np.tile(self.weights, 2), strict=True)
        return scalars(*(where(edge < 0, weight, 0.0) for edge, weight in both))

    def force(self, piece: Scalars, residual: Scalars) -> Scalars:
        ahead, behind = (piece * self._edges(residual)).reshape(2, -1)
        return scalars(-(ahead + behind).sum(), *(behind - ahead))

    def stiffness(self, piece: Scalars) -> Scalars:
        ahead, behind = piece.reshape(2, -1)
        matrix = np.diag(scalars((ahead + behind).sum(), *(ahead + behind)))
        matrix[1:, 0] = matrix[0, 1:] = ahead - behind
        return matrix

    def error(self, piece: Scalars, residual: Scalars) -> Any:
        error = (self.piece(residual) - piece) * self._edges(residual)
        return error @ error

    def guess(self, piece: Scalars, residual: Scalars, eager: Condition) -> Scalars:
        return residual

    @staticmethod
    def _edges(residual: Scalars) -> Scalars:
        return np.concatenate([residual[0] + residual[1:], residual[0] - residual[1:]])


class Ellipse(NamedTuple):
    """An elliptic friction cone. With T = |r[1:]|, the contact is in one of three states.

    It is apart if r[0] >= mu T. It sticks if mu r[0] + T <= 0, at the cost weight |r|^2 / 2.
    Otherwise it slides, at the cost weight (r[0] - mu T)^2 / (1 + mu^2) / 2.

    A piece has the stiffnesses of sticking, of sliding and of turning the slip, and its direction.
    """

    weight: Any
    mu: Any

    @staticmethod
    def piece_size(dim: int) -> int:
        return dim + 2

    def piece(self, residual: Scalars) -> Scalars:
        slip = norm(residual[1:])
        depth, inverse = self.mu * slip - residual[0], 1 / slip
        weight, sticks = where(depth > 0, self.weight, 0.0), self.mu * residual[0] + slip <= 0
        sliding = where(sticks, 0.0, weight / (1 + self.mu * self.mu))
        turning = sliding * self.mu * depth * inverse
        return scalars(where(sticks, weight, 0.0), sliding, turning, *residual[1:] * inverse)

    def force(self, piece: Scalars, residual: Scalars) -> Scalars:
        (sticking, sliding, turning), direction = piece[:3], piece[3:]
        slip = direction @ residual[1:]
        push = sliding * (self.mu * slip - residual[0])
        friction = direction * (turning * slip - self.mu * push)
        return scalars(
            push - sticking * residual[0], *friction - residual[1:] * (sticking + turning)
        )

    def stiffness(self, piece: Scalars) -> Scalars:
        (sticking, sliding, turning), direction = piece[:3], piece[3:]
        matrix = zeros(len(direction) + 1, len(direction) + 1)
        matrix[0, 0], matrix[1:, 0] = sticking + sliding, direction * (-sliding * self.mu)
        matrix[1:, 1:] = np.outer(direction * (sliding * self.mu * self.mu - turning), direction)
        matrix[1:, 1:] += np.eye(len(direction)) * (sticking + turning)
        return symmetric(matrix)

    def error(self, piece: Scalars, residual: Scalars) -> Any:
        force = self.force(self.piece(residual), residual)
        error = force - self.force(piece, residual)
        rounding = self.weight * residual[0] * (0.0 if isinstance(force[0], Double) else 5e-7)
        allowed = _RELATIVE_ERROR * force[0] + abs(rounding)
        return error @ error - allowed * allowed

    def guess(self, piece: Scalars, residual: Scalars, eager: Condition) -> Scalars:
        reverses = eager & (piece[1] > 0) & (piece[3:] @ residual[1:] < 0)
        return where(reverses, pushing(len(residual)), residual)


def pushing(dim: int) -> Scalars:
    """Return a residual at which a constraint pushes, and a contact sticks."""
    return scalars(-1.0, *zeros(dim - 1))
