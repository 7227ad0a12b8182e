"""Vectors and sparse symmetric matrices in joint space, cut into tiles of three.

Which entries of the Hessian are needed depends on the contacts of the moment. So these live in
memory, and their operations loop over the tiles that are in use. Such code is small for any model.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from mcpjax.lanes.control import if_equal, loop, short_loop
from mcpjax.lanes.memory import Counter, Indices, Records, Table, Variable
from mcpjax.lanes.values import Index, Scalars, maximum, scalars
from mcpjax.physics.vector.algebra import Matrix, factorise_and_solve, zeros
from mcpjax.physics.vector.model import Model

SIDE = 3
Tile = tuple[int, int]
"""A row and a column of tiles."""


class Tiling:
    """The degrees of freedom in runs of up to three, none of which passes a fork of the tree.

    Short runs are padded. A dof's place is its position once they are.
    """

    def __init__(self, m: Model) -> None:
        parents, runs = list(m.dof_parentid), list[list[int]]()
        for dof, parent in enumerate(parents):
            if not runs or len(runs[-1]) == SIDE or parent != dof - 1 or parents.count(parent) > 1:
                runs.append([])
            runs[-1].append(dof)
        self.size = len(runs)
        self.places = [i * SIDE + c for i, run in enumerate(runs) for c in range(len(run))]
        self.dofs = np.array([[*run, -1, -1][:SIDE] for run in runs])
        """For each run, with -1 as padding."""

    def tiles_of(self, dofs: Iterable[int]) -> set[Tile]:
        """Return the tiles of the lower triangle that join any two of these dofs."""
        runs = sorted({self.places[dof] // SIDE for dof in dofs}, reverse=True)
        return set(itertools.combinations_with_replacement(runs, 2))


class Vector:
    """A number for each place of a tiling."""

    def __init__(self, tiling: Tiling, precise: bool = False) -> None:
        self._tiling, self._records = tiling, Records(tiling.size * SIDE, precise, value=())

    def __getitem__(self, place: Index | int) -> Any:
        return self._records[place].value

    def __setitem__(self, place: Index | int, value: Any) -> None:
        self._records[place].value = value

    def places(self) -> Iterator[Index]:
        """Loop over the places."""
        return short_loop(self._tiling.size * SIDE)

    def get(self) -> Scalars:
        """Return the entry of each dof."""
        return scalars(*(self[place] for place in self._tiling.places))

    def set(self, by_dof: Scalars) -> "Vector":
        for place, value in enumerate(np.append(by_dof, 0.0)[self._tiling.dofs.ravel()]):
            self[place] = value
        return self

    def run(self, i: Index | int) -> Scalars:
        return scalars(*(self[i * SIDE + c] for c in range(SIDE)))

    def set_run(self, i: Index | int, values: Scalars) -> None:
        for c, value in enumerate(values):
            self[i * SIDE + c] = value


class Tiles:
    """The lower triangle of a symmetric matrix. The tiles of `pattern` are always in use."""

    def __init__(self, tiling: Tiling, pattern: Iterable[Tile], precise: bool = False) -> None:
        self._tiling, self._size, self._precise = tiling, tiling.size, precise
        self.pattern = sorted(pattern)
        self._entries = Records(self._size**2 * SIDE**2, precise, value=())
        self._used = Indices(self._size**2)

    def offsets(self, place: int) -> tuple[int, int]:
        """Return what a place adds to an entry's address, as its row and as its column."""
        run, c = divmod(place, SIDE)
        return run * self._size * SIDE**2 + c * SIDE, run * SIDE**2 + c

    def at(self, address: Index | int) -> Any:
        """Return the record of one entry, whose field is `value`."""
        return self._entries[address]

    def add_to_row(self, i: Any, j: Any, r: Any, matrix: Scalars, vector: Scalars) -> None:
        """Add `matrix @ vector` to the row r of the tile (i, j)."""
        for c, value in enumerate(matrix @ vector):
            self._entry(i, j, r, c).value += value

    def set(self, matrix: Matrix) -> "Tiles":
        """Fill the pattern. The padding gets ones on the diagonal."""
        for i, j in self.pattern:
            tile = np.eye(SIDE, dtype=object) * (i == j)
            for r, c in np.ndindex(SIDE, SIDE):
                a, b = self._tiling.dofs[i, r], self._tiling.dofs[j, c]
                tile[r, c] = matrix.get((max(a, b), min(a, b)), tile[r, c] * (a < 0))
            self._store(i, j, tile)
        return self

    def copy(self, other: "Tiles") -> None:
        """Take the tiles of another's pattern, which must be this one's, and no more."""
        flags = [int(tile in set(self.pattern)) for tile in np.ndindex(self._size, self._size)]
        self._used.fill(flags)
        for i, j in self._each():
            self._store(i, j, other._load(i, j))

    def use(self, i: Index, j: Index) -> None:
        """Take a tile into use, as zeros, unless it is in use."""
        with if_equal(self._used[i * self._size + j], 0):
            self._used[i * self._size + j] = 1
            self._store(i, j, zeros(SIDE, SIDE))

    def multiply(self, x: Vector, product: Vector) -> None:
        """Set `product` to the pattern's tiles times `x`."""
        for i in short_loop(self._size):
            product.set_run(i, self._load(i, i) @ x.run(i))
        for i, j in self._each(lambda i, j: i != j):
            tile = self._load(i, j)
            product.set_run(i, product.run(i) + tile @ x.run(j))
            product.set_run(j, product.run(j) + x.run(i) @ tile)

    def solve(self, x: Vector) -> Any:
        """Turn a right-hand side into the solution, for a positive definite matrix, which is lost.

        This is LDL' from the last row to the first, which fills in nothing on a tree. It returns
        the largest ratio of a diagonal entry to its pivot, by which rounding errors have grown.
        """
        size, loss = self._size, Variable(0.0)
        runs = Records(size, self._precise, diagonal=(SIDE,), factors=(SIDE,))
        neighbours, counts = Indices(size * size), Indices(size)
        for k in loop(size):
            runs[k].diagonal = self._load(k, k).diagonal()
        for step in loop(size):
            k, count = size - 1 - step, Counter()
            factors, inverses = _factorise(self._load(k, k))
            for ratio in runs[k].diagonal * inverses:
                loss.set(maximum(loss.get(), abs(ratio)))
            x.set_run(k, _forward(factors, x.run(k)) * inverses)
            runs[k].factors = factors
            for j in loop(k):
                with if_equal(self._used[k * size + j], 1):
                    tile = _forward(factors, self._load(k, j))
                    self._store(k, j, tile * inverses[:, None])
                    x.set_run(j, x.run(j) - x.run(k) @ tile)
                    neighbours[k * size + count.get()] = j
                    count.set(count.get() + 1)
                    for n in loop(count.get()):
                        self._eliminate(k, j, neighbours[k * size + n], tile)
            counts[k] = count.get()
        for k in loop(size):
            rest = Variable(x.run(k), precise=self._precise)
            for n in loop(counts[k]):
                j = neighbours[k * size + n]
                rest.set(_less(rest.get(), self._load(k, j), x.run(j)))
            x.set_run(k, _backward(runs[k].factors, rest.get()))
        return loss.get()

    def solve_unrolled(self, x: Vector, entries: Iterable[tuple[int, int]]) -> Any:
        """Do as `solve` does, for a matrix that has only these entries, given by their dofs."""
        places = self._tiling.places
        addresses = {
            (a, b): self.offsets(places[a])[0] + self.offsets(places[b])[1] for a, b in entries
        }
        solution = factorise_and_solve(
            {k: self.at(at).value for k, at in addresses.items()}, x.get()
        )
        x.set(solution.x)
        return solution.loss

    def _eliminate(self, k: Index, i: Index, j: Index, tile: Scalars) -> None:
        """Take the transpose of `tile` times the tile (k, j) from the tile (i, j)."""
        self.use(i, j)
        for c in range(SIDE):
            column, before = (self._load(x, j)[:, c] for x in (k, i))
            for r, value in enumerate(_less(before, tile.T, column)):
                self._entry(i, j, r, c).value = value

    def _each(self, wanted: Any = lambda i, j: True) -> Iterator[Any]:
        if tiles := [tile for tile in self.pattern if wanted(*tile)]:
            for n in short_loop(len(tiles)):
                yield Table(tiles)[n]

    def _entry(self, i: Any, j: Any, r: Any, c: int) -> Any:
        return self._entries[(i * self._size + j) * SIDE**2 + r * SIDE + c]

    def _load(self, i: Any, j: Any) -> Scalars:
        entries = (self._entry(i, j, r, c).value for r, c in np.ndindex(SIDE, SIDE))
        return scalars(*entries).reshape(SIDE, SIDE)

    def _store(self, i: Any, j: Any, tile: Scalars) -> None:
        for (r, c), value in np.ndenumerate(tile):
            self._entry(i, j, r, c).value = value


def _less(total: Scalars, matrix: Scalars, vector: Scalars) -> Scalars:
    """Return `total - matrix @ vector`, in the order that needs only fused multiply-adds."""
    for column, x in zip(matrix.T, vector, strict=True):
        total = total - column * x
    return total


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
