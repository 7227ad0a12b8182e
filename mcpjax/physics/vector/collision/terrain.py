"""Finding the static geoms near a moving one, at a cost that does not grow with their number.

A grid covers the world as it is seen from above. Each cell lists the geoms that a sphere could
touch while its centre is in that cell, so a moving geom looks at one cell only.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

from mcpjax.lanes.control import if_any, loop
from mcpjax.lanes.memory import Shared, Table
from mcpjax.lanes.values import Condition, Index, Scalars, clip, floor, largest, where
from mcpjax.physics.vector.collision.box import beyond
from mcpjax.physics.vector.collision.pairs import Pair
from mcpjax.physics.vector.model import Model

_MOST_CELLS = 256
"""Along each side of a grid."""
_MOST_ENTRIES = 2**19
"""In all the cells of one grid. A grid that would have more is made coarser."""
_SLACK = 1e-3
"""In metres. It covers the rounding errors of positions in the world."""


class _Grid(NamedTuple):
    corner: Scalars
    cells_per_metre: Any
    sides: Scalars
    first: Any
    """The number of its first cell, among those of all grids."""


class Terrain:
    """The grids for some pairs of a moving geom and a terrain."""

    def __init__(self, m: Model, pairs: Sequence[Pair]) -> None:
        self._extents = extents(m.source)
        self._cells: list[NDArray[Any]] = []
        self._entries: list[NDArray[Any]] = []
        grids, rows = dict[tuple[int, float], _Grid](), []
        for pair in pairs:
            radius = m.geom_rbound[pair.by_side[1]] + pair.reach + _SLACK
            # Geoms of about one size share a grid.
            key = pair.terrain[0], 2.0 ** math.ceil(math.log2(radius))
            if key not in grids:
                grids[key] = self._add_grid(np.array(pair.terrain), key[1])
            rows.append((grids[key], radius))
        self._grids = Table(rows)

    def near(self, pair: Index, centre: Scalars) -> Iterator[tuple[Any, Condition]]:
        """Loop over static geoms near the pair's moving geom, which is at `centre` in the world.

        Each turn gives a geom for each lane, and the lanes in which that geom may be touched.
        """
        grid, radius = self._grids[pair]
        x, y = (
            floor(clip(offset * grid.cells_per_metre, 0.0, side - 1))
            for offset, side in zip(centre[:2] - grid.corner, grid.sides, strict=True)
        )
        cells = Shared(np.concatenate(self._cells))
        first, count, top = cells[grid.first + x * grid.sides[1] + y]
        count = where(centre[2] - radius < top, count, 0.0)
        for k in loop(largest(count)):
            geom = Shared(np.concatenate(self._entries))[first + k.as_value()]
            middle, half = Shared(self._extents)[geom]
            apart = beyond(centre - middle, half)
            with if_any(close := (k.as_value() < count) & (apart @ apart < radius * radius)):
                yield geom, close

    def _add_grid(self, geoms: NDArray[Any], radius: float) -> _Grid:
        middles, halves = self._extents[geoms, 0], self._extents[geoms, 1]
        # The cells at the rim go on for ever, so a vast floor or a stray geom need not be covered.
        corner, opposite = np.percentile(middles[:, :2], [1, 99], axis=0)
        size = max(radius / 2, (opposite - corner).max() / _MOST_CELLS)
        while True:
            sides = ((opposite - corner) // size + 1).astype(int)
            low, high = (
                np.clip((ends[:, :2] - corner) // size, 0, sides - 1).astype(int)
                for ends in (middles - halves - radius, middles + halves + radius)
            )
            counts = (high + 1 - low).prod(axis=1)
            if counts.sum() <= max(_MOST_ENTRIES, 4 * len(geoms)):
                break
            size *= 1.5
        numbers = np.arange(sides.prod()).reshape(sides)
        covered = np.concatenate(
            [numbers[a : c + 1, b : d + 1] for a, b, c, d in np.hstack([low, high])], axis=None
        )
        lengths, tops = np.bincount(covered, minlength=numbers.size), np.full(numbers.size, -np.inf)
        np.maximum.at(tops, covered, np.repeat((middles + halves)[:, 2], counts))
        firsts = sum(map(len, self._entries)) + np.cumsum(lengths) - lengths
        grid = _Grid(corner, 1 / size, sides, float(sum(map(len, self._cells))))
        self._cells.append(np.column_stack([firsts, lengths, tops]))
        self._entries.append(np.repeat(geoms, counts)[np.argsort(covered, kind="stable")])
        return grid


def extents(model: mujoco.MjModel) -> NDArray[np.float64]:
    """Return the centre and the half sizes of a box along the world's axes round each geom."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    mats, (centres, halves) = data.geom_xmat.reshape(-1, 3, 3), np.hsplit(model.geom_aabb, 2)
    return np.stack(
        [data.geom_xpos + np.matvec(mats, centres), np.matvec(np.abs(mats), halves)], axis=1
    )
