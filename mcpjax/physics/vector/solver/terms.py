"""What the solver needs of each constraint, and the rows of joints and tendons in that form."""

import collections
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from mcpjax.lanes.control import if_any, loop
from mcpjax.lanes.memory import IndexList, Table, Variable
from mcpjax.lanes.values import Condition, Index, Scalars, is_constant, scalars
from mcpjax.physics.vector.constraint import Row
from mcpjax.physics.vector.solver.cones import Bounded, Law
from mcpjax.physics.vector.solver.tiles import Tiles, Tiling, Vector


class Family(NamedTuple):
    """Constraints that share their code."""

    name: str
    capacity: int
    dim: int
    """How many residuals each has."""
    piece_size: int


class Term(NamedTuple):
    """One constraint, in a loop over its family."""

    family: Family
    number: Index
    law: Law
    bias: Scalars
    """Its residual at zero `qacc`."""
    mobility: Any
    """Roughly the acceleration along it that a unit force gives."""
    acts: Condition
    """The lanes in which it exists."""


class RowSet:
    """Rows of one sort, such as the limits of single joints, as tables for loops to read."""

    def __init__(self, name: str, rows: Sequence[Row], tiling: Tiling, matrix: Tiles) -> None:
        self.family, self.is_linear = (
            Family(name, len(rows), 1, 2),
            is_constant(rows[0].low, -math.inf),
        )
        self._single = all(len(row.jacobian) == 1 for row in rows)
        numbers = [scalars(x.weight, x.low, x.high, -x.aref, x.inverse_weight) for x in rows]
        spans, entries = [], list[tuple[Any, ...]]()
        for row in rows:
            spans.append((len(entries), len(row.jacobian)))
            for dof, x in sorted(row.jacobian.items()):
                place = tiling.places[dof]
                entries.append((place, *matrix.offsets(place), scalars(x)))
        self._numbers, self._spans, self._entries = Table(numbers), Table(spans), Table(entries)
        self._acting = IndexList(len(rows))
        for number in loop(len(rows)):
            with if_any(self.term(number).acts):
                self._acting.append(number)

    def term(self, number: Any) -> Term:
        weight, low, high, bias, mobility = self._numbers[number]
        law = Bounded(weight, low, high)
        return Term(self.family, number, law, scalars(bias), mobility, weight > 0)

    def terms(self) -> Iterator[Term]:
        """Loop over the rows that exist in some lane."""
        return map(self.term, self._acting)

    def times(self, term: Term, rates: Vector, precise: bool) -> Scalars:
        """Return the row's Jacobian times these rates of the joints."""
        total = Variable(0.0, precise=precise)
        for _, (place, _, _, (x,)) in self._each_entry(term):
            total.add(rates[place] * x)
        return scalars(total.get())

    def add_force(self, term: Term, force: Scalars, qfrc: Vector) -> None:
        for _, (place, _, _, (x,)) in self._each_entry(term):
            qfrc[place] += force[0] * x

    def add_stiffness(self, term: Term, piece: Scalars, matrix: Tiles) -> None:
        for k, (_, row, _, (x,)) in self._each_entry(term):
            for _, (_, _, column, (y,)) in self._each_entry(term, k + 1):
                matrix.at(row + column).value += piece[0] * x * y

    def _each_entry(self, term: Term, count: Any = None) -> Iterator[tuple[Any, Any]]:
        """Loop over the first entries of the row's Jacobian, or over all."""
        if self._single:
            yield 0, self._entries[term.number]
            return
        start, length = self._spans[term.number]
        for k in loop(length if count is None else count):
            yield k, self._entries[k + start]


def sort_rows(rows: Sequence[Row]) -> dict[str, list[int]]:
    """Return the numbers of the rows of each sort. A row that moves nothing has no sort."""
    sorts = collections.defaultdict(list)
    for number, row in enumerate(rows):
        law = "limit" if is_constant(row.high, math.inf) else "friction"
        law = "equality" if is_constant(row.low, -math.inf) else law
        if row.jacobian:
            sorts[f"{law} of {'one dof' if len(row.jacobian) == 1 else 'several'}"].append(number)
    return sorts
