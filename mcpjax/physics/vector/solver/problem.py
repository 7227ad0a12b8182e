"""The constraint problem of one state: the mass matrix, and every constraint with its Jacobian."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from mcpjax.lanes.values import Condition, Scalars
from mcpjax.physics.vector import smooth
from mcpjax.physics.vector.constraint import Row
from mcpjax.physics.vector.smooth import Data
from mcpjax.physics.vector.solver.contact_jacobian import ContactJacobian
from mcpjax.physics.vector.solver.contacts import Contacts
from mcpjax.physics.vector.solver.terms import RowSet, Term, sort_rows
from mcpjax.physics.vector.solver.tiles import Tiles, Tiling, Vector

MOST_DENSE = 9
"""With so few degrees of freedom, a Hessian that could fill in is simply taken as dense."""
MOST_UNROLLED = 150
"""A Hessian with no more entries than this, which never fills in, is factorised without loops."""

Linearised = Callable[[Term], tuple[Scalars, Scalars]]
"""Gives a constraint's present piece, and its force on that piece."""


class Problem:
    """Its loops skip a contact that none of the given `lanes` has."""

    def __init__(self, d: Data, rows: list[Row], contacts: Contacts) -> None:
        m, self.tiling, self.contacts = d.m, Tiling(d.m), contacts
        joined = [*map(m.chain, m.links), *(row.jacobian for row in rows)]
        self._fills_in = any(first and first != second for first, second in contacts.links)
        if self._fills_in and m.nv <= MOST_DENSE:
            joined, self._fills_in = [list(range(m.nv))], False
        pattern = set().union(*map(self.tiling.tiles_of, joined))
        self.mass = Tiles(self.tiling, pattern).set(smooth.crb(d))
        pairs = (itertools.combinations_with_replacement(sorted(x)[::-1], 2) for x in joined)
        self._entries = set().union(*pairs)
        """Those of the Hessian, apart from what contacts between moving bodies add."""
        self.row_sets: list[RowSet] = []
        self.row_places: dict[int, tuple[RowSet, int]] = {}
        """By the number of a row: its set, and its number there."""
        for name, numbers in sort_rows(rows).items():
            self.row_sets.append(RowSet(name, [rows[i] for i in numbers], self.tiling, self.mass))
            self.row_places |= {i: (self.row_sets[-1], k) for k, i in enumerate(numbers)}
        self.families = [*(x.family for x in self.row_sets), *contacts.families.values()]
        self._jacobian = ContactJacobian(d, contacts, self.tiling) if contacts.pairs else None

    def terms(self, lanes: Condition) -> Iterator[Term]:
        """Loop over the constraints."""
        for rows in self.row_sets:
            yield from rows.terms()
        for group in self.contacts.groups():
            yield from self.contacts.terms(group, lanes)

    def times(
        self, rates: Vector, lanes: Condition, precise: bool
    ) -> Iterator[tuple[Term, Scalars]]:
        """Loop over the constraints, each with its Jacobian times these rates of the joints."""
        for rows in self.row_sets:
            for term in rows.terms():
                yield term, rows.times(term, rates, precise)
        if self._jacobian:
            yield from self._jacobian.times(rates, lanes, precise)

    def fixed_hessian(self, linearised: Linearised, precise: bool) -> Tiles:
        """Return the part of the Hessian that no iteration changes: mass and equalities."""
        if not (equalities := [rows for rows in self.row_sets if rows.is_linear]):
            return self.mass
        matrix = Tiles(self.tiling, self.mass.pattern, precise)
        matrix.copy(self.mass)
        for rows in equalities:
            for term in rows.terms():
                rows.add_stiffness(term, linearised(term)[0], matrix)
        return matrix

    def add_constraints(
        self, linearised: Linearised, matrix: Tiles, qfrc: Vector, lanes: Condition, precise: bool
    ) -> None:
        """Add the rest of the Hessian to its fixed part, and all constraint forces to `qfrc`."""
        for rows in self.row_sets:
            for term in rows.terms():
                piece, force = linearised(term)
                rows.add_force(term, force, qfrc)
                if not rows.is_linear:
                    rows.add_stiffness(term, piece, matrix)
        if self._jacobian:
            self._jacobian.add(linearised, matrix, qfrc, lanes, precise)

    def solve(self, hessian: Tiles, x: Vector, precise: bool) -> Any:
        """Turn a right-hand side into the solution, and return the factorisation's loss."""
        if precise or self._fills_in or len(self._entries) > MOST_UNROLLED:
            return hessian.solve(x)
        return hessian.solve_unrolled(x, sorted(self._entries))
