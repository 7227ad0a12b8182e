"""A sparse symmetric matrix in tiles of 3 x 3, whose pattern is known only while the step runs.

Contacts between two moving bodies fill in the Hessian, but at any moment only in a few places. So
the factorisation loops over the tiles that are in use, and its code is small for any model.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from mcpjax.lanes.control import if_equal, loop
from mcpjax.lanes.memory import Counter, Indices, Records, Table, Variable
from mcpjax.lanes.values import Index, Scalars, is_constant, maximum, scalars
from mcpjax.physics.vector.algebra import Matrix, Solution, zeros
from mcpjax.physics.vector.model import Model

SIDE = 3


def cut_into_tiles(m: Model) -> list[list[int]]:
    """Return the degrees of freedom of each row of tiles. They never lie on two branches."""
    tiles: list[list[int]] = []
    for dof in range(m.nv):
        if not tiles or len(tiles[-1]) == SIDE or m.dof_parentid[dof] != dof - 1:
            tiles.append([])
        tiles[-1].append(dof)
    return tiles


class Tiles:
    """The lower triangle of a positive definite matrix. Short rows of tiles are padded."""

    def __init__(self, m: Model, matrix: Matrix, precise: bool) -> None:
        self.dofs, self._precise = cut_into_tiles(m), precise
        self._size = size = len(self.dofs)
        self._columns = Records(size * size * SIDE, precise, value=(SIDE,))
        self._used, pattern = Indices(size * size), [0] * (size * size)
        for j, i in itertools.combinations_with_replacement(range(size), 2):
            tile = np.eye(SIDE, dtype=object) * (i == j)
            for (a, row), (b, column) in itertools.product(
                enumerate(self.dofs[i]), enumerate(self.dofs[j])
            ):
                tile[a, b] = matrix.get((row, column), 0.0)
            if not all(is_constant(x, 0) for x in tile.flat):
                pattern[i * size + j] = 1
                self._store(i, j, tile)
        for place in loop(size * size):
            self._used[place] = Table(pattern)[place]

    def add_product(self, i: Index, j: Index, left: Scalars, right: Iterator[Scalars]) -> None:
        """Add `left` times a matrix, given by its columns, to the tile in row i and column j."""
        with if_equal(self._used[i * self._size + j], 0):
            self._used[i * self._size + j] = 1
            self._store(i, j, zeros(SIDE, SIDE))
        for c, column in enumerate(right):
            self._column(i, j, c).value += left @ column

    def solve(self, right: Scalars) -> Solution:
        """Solve by LDL', from the last row to the first, which fills in nothing on a tree."""
        size, loss = self._size, Variable(0.0)
        rows = Records(size, self._precise, x=(SIDE,), diagonal=(SIDE,), factors=(SIDE,))
        for i, dofs in enumerate(self.dofs):
            rows[i].x = [*right[dofs], *zeros(SIDE - len(dofs))]
        for k in loop(size):
            rows[k].diagonal = self._load(k, k).diagonal()
        neighbours, counts = Indices(size * size), Indices(size)
        for step in loop(size):
            k, count = size - 1 - step, Counter()
            factors, inverses = _factorise(self._load(k, k))
            for ratio in rows[k].diagonal * inverses:
                loss.set(maximum(loss.get(), abs(ratio)))
            reduced = _forward(factors, rows[k].x)
            rows[k].x, rows[k].factors = reduced * inverses, factors
            for j in loop(k):
                with if_equal(self._used[k * size + j], 1):
                    tile = _forward(factors, self._load(k, j))
                    self._store(k, j, tile * inverses[:, None])
                    rows[j].x -= rows[k].x @ tile
                    neighbours[k * size + count.get()] = j
                    count.set(count.get() + 1)
                    for n in loop(count.get()):
                        other = neighbours[k * size + n]
                        columns = (self._column(k, other, c).value for c in range(SIDE))
                        self.add_product(j, other, -tile.T, columns)
            counts[k] = count.get()
        for k in loop(size):
            x = Variable(rows[k].x, precise=self._precise)
            for n in loop(counts[k]):
                j = neighbours[k * size + n]
                x.add(-(self._load(k, j) @ rows[j].x))
            rows[k].x = _backward(rows[k].factors, x.get())
        unpadded = [rows[i].x[: len(dofs)] for i, dofs in enumerate(self.dofs)]
        return Solution(np.concatenate(unpadded), loss.get())

    def _column(self, i: Any, j: Any, c: int) -> Any:
        return self._columns[(i * self._size + j) * SIDE + c]

    def _load(self, i: Any, j: Any) -> Scalars:
        return np.column_stack([self._column(i, j, c).value for c in range(SIDE)])

    def _store(self, i: Any, j: Any, tile: Scalars) -> None:
        for c in range(SIDE):
            self._column(i, j, c).value = tile[:, c]


def _factorise(tile: Scalars) -> tuple[Scalars, Scalars]:
    """Return the entries (2, 1), (2, 0) and (1, 0) of a tile's factor, and 1 over its pivots."""
    last = 1 / tile[2, 2]
    f21, f20 = tile[2, 1] * last, tile[2, 0] * last
    middle, rest = 1 / (tile[1, 1] - f21 * tile[2, 1]), tile[1, 0] - f21 * tile[2, 0]
    first = 1 / (tile[0, 0] - f20 * tile[2, 0] - rest * middle * rest)
    return scalars(f21, f20, rest * middle), scalars(first, middle, last)


def _forward(factors: Scalars, rows: Scalars) -> Scalars:
    middle = rows[1] - rows[2] * factors[0]
    return scalars(rows[0] - rows[2] * factors[1] - middle * factors[2], middle, rows[2])


def _backward(factors: Scalars, x: Scalars) -> Scalars:
    middle = x[1] - x[0] * factors[2]
    return scalars(x[0], middle, x[2] - x[0] * factors[1] - middle * factors[0])
