"""Sparse rows of Jacobians, and the forces between two bodies that give rise to them."""

from typing import Any, NamedTuple

from mcpjax.lanes.values import Scalar, Scalars, is_constant
from mcpjax.physics.vector.smooth import Data

Jacobian = dict[int, Any]
"""One row of a Jacobian, by degree of freedom. What is missing is zero."""


class Load(NamedTuple):
    """A spatial force on one body, and its reaction on another."""

    bodies: tuple[int, int]
    wrenches: tuple[Scalars, Scalars]
    """Each is about its own body's origin. The second one acts with the opposite sign."""

    def times(self, factor: Scalar) -> "Load":
        return Load(self.bodies, (self.wrenches[0] * factor, self.wrenches[1] * factor))


def jacobian_of(d: Data, load: Load) -> Jacobian:
    """Return the generalised force of a load.

    A joint that moves both bodies feels only the difference of the two wrenches. It is left out
    where that difference is known to do no work.
    """
    (first, second), (action, reaction) = map(d.m.chain, load.bodies), load.wrenches
    row = {}
    for dof in sorted({*first, *second}):
        if dof not in second:
            row[dof] = d.cdof[dof] @ action
        else:
            row[dof] = d.cdof[dof] @ (action - reaction if dof in first else -reaction)
    return {dof: x for dof, x in row.items() if not is_constant(x, 0)}


def scaled(row: Jacobian, factor: Scalar) -> Jacobian:
    return {dof: x * factor for dof, x in row.items()}


def add_rows(*rows: Jacobian) -> Jacobian:
    total: Jacobian = {}
    for row in rows:
        for dof, x in row.items():
            total[dof] = total.get(dof, 0.0) + x
    return total
