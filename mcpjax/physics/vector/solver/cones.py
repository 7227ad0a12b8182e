"""The force of a constraint, as a function of its residual.

A residual is r = J qacc - aref. A contact has one for its normal, and one for each direction of
friction, which is scaled so that the cone is round. A piece describes the linear function that
touches the force at some residual, and the solver takes its Newton steps on such functions.
"""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from mcpjax.lanes.values import Condition, Double, Scalars, clip, is_constant, scalars, where
from mcpjax.physics.vector.algebra import norm, symmetric, zeros

_RELATIVE_ERROR = 1e-4
"""The share of its size by which a force in an elliptic cone may be wrong."""
_ROUNDING = 5e-7
"""The share of a residual that a few operations in float32 may lose."""


class Law(Protocol):
    def piece(self, residual: Scalars) -> Scalars:
        """Return the numbers that describe the force's linear approximation at this residual."""
        ...

    def force(self, piece: Scalars, residual: Scalars) -> Scalars:
        """Return the force that the approximation gives at any residual."""
        ...

    def stiffness(self, piece: Scalars, jacobian: Scalars) -> Scalars:
        """Return J' K J, where the approximation's force falls with the residual by K."""
        ...

    def error(self, piece: Scalars, residual: Scalars) -> Any:
        """Return the square of how far the approximation is from the true force."""
        ...

    def next_piece(self, piece: Scalars, residual: Scalars, eager: Condition) -> Scalars:
        """Return the piece to go on with, after a step on `piece` to `residual`.

        That is the residual's own, unless friction that slid one way would now slide the other.
        It then most likely sticks, and Newton's steps would jump over that narrow piece for ever.
        So in the `eager` lanes it is taken to stick.
        """
        ...


class Bounded(NamedTuple):
    """The force clip(-weight r, low, high): of a row, or of a contact without friction.

    A piece has a stiffness, and the force at a residual of zero.
    """

    weight: Any
    low: Any = 0.0
    high: Any = math.inf

    def piece(self, residual: Scalars) -> Scalars:
        force = -self.weight * residual[0]
        if not self._rubs:
            inside = is_constant(self.low, -math.inf) or residual[0] < 0
            return scalars(where(inside, self.weight, 0.0), 0.0)
        inside = abs(force) < self.high
        bound = where(inside, 0.0, clip(force, self.low, self.high))
        return scalars(where(inside, self.weight, 0.0), bound)

    def force(self, piece: Scalars, residual: Scalars) -> Scalars:
        return piece[1] * self._rubs - residual * piece[0]

    def stiffness(self, piece: Scalars, jacobian: Scalars) -> Scalars:
        return symmetric(np.outer(jacobian[0] * piece[0], jacobian[0]))

    def error(self, piece: Scalars, residual: Scalars) -> Any:
        error = self.force(self.piece(residual) - piece, residual)
        return error @ error

    def next_piece(self, piece: Scalars, residual: Scalars, eager: Condition) -> Scalars:
        reverses = self._rubs and eager & (piece[1] * residual[0] > 0)
        return where(reverses, scalars(self.weight, 0.0), self.piece(residual))

    @property
    def _rubs(self) -> bool:
        return not is_constant(self.high, math.inf)


class Pyramid(NamedTuple):
    """A friction pyramid. Its edges have the residuals r[0] ± r[i], and can only push.

    A piece has the stiffness of each edge.
    """

    weight: Any

    def piece(self, residual: Scalars) -> Scalars:
        return scalars(*(where(edge < 0, self.weight, 0.0) for edge in self._edges(residual)))

    def force(self, piece: Scalars, residual: Scalars) -> Scalars:
        ahead, behind = (piece * self._edges(residual)).reshape(2, -1)
        return scalars(-(ahead + behind).sum(), *(behind - ahead))

    def edge_forces(self, residual: Scalars) -> Scalars:
        """Return the forces of the edges, with opposite ones in the same column."""
        return -(self.piece(residual) * self._edges(residual)).reshape(2, -1)

    def stiffness(self, piece: Scalars, jacobian: Scalars) -> Scalars:
        (ahead, behind), normal, sides = piece.reshape(2, -1), jacobian[0], jacobian[1:]
        lean = (ahead - behind) @ sides
        along_normal = np.outer(normal, normal * (ahead + behind).sum() + lean)
        along_sides = sides.T @ (sides * (ahead + behind)[:, None])
        return symmetric(along_sides + along_normal + np.outer(lean, normal))

    def error(self, piece: Scalars, residual: Scalars) -> Any:
        error = (self.piece(residual) - piece) * self._edges(residual)
        return error @ error

    def next_piece(self, piece: Scalars, residual: Scalars, eager: Condition) -> Scalars:
        return self.piece(residual)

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
        friction -= residual[1:] * (sticking + turning)
        return scalars(push - sticking * residual[0], *friction)

    def stiffness(self, piece: Scalars, jacobian: Scalars) -> Scalars:
        (sticking, sliding, turning), normal, sides = piece[:3], jacobian[0], jacobian[1:]
        slip, mixed = piece[3:] @ sides, -sliding * self.mu
        with_normal = normal * (sticking + sliding) + slip * mixed
        with_slip = normal * mixed - slip * (mixed * self.mu + turning)
        along_sides = sides.T @ sides * (sticking + turning)
        return symmetric(along_sides + np.outer(normal, with_normal) + np.outer(slip, with_slip))

    def error(self, piece: Scalars, residual: Scalars) -> Any:
        force = self.force(self.piece(residual), residual)
        error = force - self.force(piece, residual)
        rounding = self.weight * abs(residual[0]) * _ROUNDING * (type(force[0]) is not Double)
        allowed = _RELATIVE_ERROR * force[0] + rounding
        return error @ error - allowed * allowed

    def next_piece(self, piece: Scalars, residual: Scalars, eager: Condition) -> Scalars:
        own = self.piece(residual)
        reverses = eager & (piece[1] > 0) & (piece[3:] @ residual[1:] < 0)
        own[:3] = where(reverses, scalars(self.weight, 0.0, 0.0), own[:3])
        return own


def pushing(dim: int) -> Scalars:
    """Return a residual at which a constraint pushes, and a contact sticks."""
    return scalars(-1.0, *zeros(dim - 1))
