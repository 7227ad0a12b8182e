"""The part of a height field that is near a geom, as MuJoCo's upright triangular prisms."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

from mcpjax.lanes.control import if_any, loop
from mcpjax.lanes.memory import Shared, Table, Variable
from mcpjax.lanes.values import (
    Condition,
    Scalar,
    Scalars,
    clip,
    floor,
    largest,
    maximum,
    minimum,
    negate,
    scalars,
    where,
)
from mcpjax.physics.vector.algebra import Z, cross, normalize
from mcpjax.physics.vector.collision.primitive import NEVER, PairContext, Shape

MOST_HEIGHTS = 2**24
"""A float32 cannot index more heights than this, counting those of all the model's fields."""
_BLOCK = 4
"""The highest point is known in advance for each square of so many cells a side."""
_CORNERS = np.array([[[0, 1], [0, 0], [1, 1]], [[0, 0], [1, 0], [1, 1]]], object)
"""The columns and rows of a cell's two triangles, anticlockwise and in MuJoCo's order."""


class Prism(NamedTuple):
    """One prism in each lane. Its edge `k` goes from corner `k` to the next."""

    corners: Scalars
    """The three corners of its top."""
    nodes: Scalars
    """The column and the row of each corner."""
    near: Any
    """The lanes in which there is such a prism, and it reaches up to the geom's lowest point."""

    @property
    def edges(self) -> Scalars:
        return np.roll(self.corners, -1, axis=0) - self.corners

    @property
    def summit(self) -> Any:
        """The height of its highest corner."""
        return maximum(maximum(self.corners[0, 2], self.corners[1, 2]), self.corners[2, 2])

    @property
    def normal(self) -> Scalars:
        """The normal of its top."""
        return normalize(cross(self.edges[0], self.edges[1]))

    @property
    def walls(self) -> Scalars:
        """The outward normal of the wall under each edge."""
        return np.array([normalize(cross(edge, Z)) for edge in self.edges])

    @property
    def outwards(self) -> Scalars:
        """For each edge, the direction in the plane of the top that leads out across it."""
        return np.array([normalize(cross(edge, self.normal)) for edge in self.edges])

    def height(self, point: Scalars) -> Any:
        """Return how far a point is above the plane of the top."""
        return (point - self.corners[0]) @ self.normal

    def covers(self, point: Scalars, slack: float = 1e-5) -> Any:
        """Return whether a point is over or under the top, as seen along the top's normal."""
        a, b, c = ((point - self.corners[k]) @ self.outwards[k] <= slack for k in range(3))
        return a & b & c


class _Layout(NamedTuple):
    size: Scalars
    cells: Scalars
    """How many there are along x and along y."""
    spacing: Scalars
    blocks_across: Any
    first_height: Any
    first_block: Any


class Field:
    """A height field as seen from one geom. Which field it is may differ from lane to lane."""

    def __init__(self, field: Shape, geom: Shape, context: PairContext) -> None:
        layouts, heights, summits = _tables(context.m.source)
        self._heights, self._summits = Shared(heights), Shared(summits)
        self._layout, self._context = Table(layouts)[field.data], context
        self._centre = (geom.pos - field.pos) @ field.mat
        self.bottom = -self._layout.size[3] - self._centre[2]
        """The height of the field's underside."""

    def prisms(self, extent: Scalars) -> Iterator[Prism]:
        """Loop over the prisms that a box of these half sizes about the geom's centre may touch."""
        layout, extent = self._layout, extent + self._context.reach
        from_corner = self._centre[:2] + layout.size[:2]
        low, high = ((from_corner + x) / layout.spacing for x in (-extent[:2], extent[:2]))
        near = self._context.near & (extent[2] >= self.bottom)
        for axis in range(2):
            near &= (high[axis] >= 0) & (low[axis] <= layout.cells[axis])
        first, last = (_floor(map(clip, x, (0, 0), layout.cells - 1)) for x in (low, high))
        near &= self._summit(first, last, near) >= self._centre[2] - extent[2]
        for cell, exists in _rectangle(first, last, near):
            for half in loop(2):
                nodes = cell + where(half.as_value() < 0.5, *_CORNERS)
                prism = Prism(np.array([self._point(node) for node in nodes]), nodes, exists)
                with if_any(reaches := exists & (prism.summit >= -extent[2])):
                    yield prism._replace(near=reaches)

    def beyond(self, prism: Prism, k: int) -> Scalars:
        """Return the normal of the top beyond edge `k`. At the rim, it means nothing."""
        node = prism.nodes[k] + prism.nodes[(k + 1) % 3] - prism.nodes[(k + 2) % 3]
        return normalize(cross(self._point(node) - prism.corners[k], prism.edges[k]))

    def is_rim(self, prism: Prism, k: int) -> Any:
        """Return whether edge `k` is on the field's boundary."""
        middle = (prism.nodes[k] + prism.nodes[(k + 1) % 3]) * 0.5
        x, y = ((x > 0) & (x < n) for x, n in zip(middle, self._layout.cells, strict=True))
        return negate(x & y)

    def _point(self, node: Scalars) -> Scalars:
        layout = self._layout
        height = self._heights[layout.first_height + node[1] * (layout.cells[0] + 1) + node[0]]
        aside = node * layout.spacing - (self._centre[:2] + layout.size[:2])
        return scalars(*aside, height - self._centre[2])

    def _summit(self, first: Scalars, last: Scalars, near: Condition) -> Any:
        """Return a height that no point of these cells exceeds."""
        layout, summit = self._layout, Variable(-NEVER)
        for (x, y), exists in _rectangle(_floor(first / _BLOCK), _floor(last / _BLOCK), near):
            height = self._summits[layout.first_block + y * layout.blocks_across + x]
            summit.set(maximum(summit.get(), where(exists, height, -NEVER)))
        return summit.get()


def _rectangle(first: Scalars, last: Scalars, near: Condition) -> Iterator[tuple[Scalars, Any]]:
    """Loop over each lane's own rectangle of cells, row by row, for as long as any has more."""
    columns, rows = last - first + 1
    count = where(near, columns * rows, 0.0)
    for index in loop(largest(count)):
        row = minimum(floor((index.as_value() + 0.5) / columns), rows - 1)
        column = minimum(index.as_value() - row * columns, columns - 1)
        yield first + scalars(column, row), index.as_value() < count


def _floor(numbers: Any) -> Scalars:
    whole: list[Scalar] = [floor(x) for x in numbers]
    return scalars(*whole)


def _tables(model: mujoco.MjModel) -> tuple[list[_Layout], NDArray[Any], NDArray[Any]]:
    """Return each field's layout, and the heights and the blocks' summits of all of them."""
    layouts, heights, summits = [], [], list[NDArray[Any]]()
    for field in map(model.hfield, range(model.nhfield)):
        grid, cells = field.data * field.size[2], np.array(field.data.shape[::-1]) - 1.0
        blocks = _block_maxima(_block_maxima(grid).T).T
        starts = float(field.adr[0]), float(sum(map(len, summits)))
        spacing = 2 * field.size[:2] / np.maximum(cells, 1)
        layouts.append(_Layout(field.size, cells, spacing, float(blocks.shape[1]), *starts))
        heights.append(grid.ravel())
        summits.append(blocks.ravel())
    return layouts, np.concatenate(heights), np.concatenate(summits)


def _block_maxima(grid: NDArray[Any]) -> NDArray[Any]:
    """Reduce the rows of each block to their maximum. Neighbouring blocks share one row."""
    return np.array([grid[i : i + _BLOCK + 1].max(axis=0) for i in range(0, len(grid), _BLOCK)])
