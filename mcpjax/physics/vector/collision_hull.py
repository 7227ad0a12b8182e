"""A search for the lowest vertex of a mesh's convex hull, which skips most of the others."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from mcpjax.lanes.control import if_any, loop
from mcpjax.lanes.memory import Shared, Table, Variable
from mcpjax.lanes.values import Index, Scalar, Scalars, minimum, where

_PATCH = 16
"""How many neighbouring vertices share a bounding box, and are skipped together."""
_DIRECTIONS = np.array([*itertools.product((-1, 1), repeat=3), *np.eye(3), *-np.eye(3)])


class Hulls:
    """Some vertices of each of several meshes. `chosen` gives their rows of `mesh_vert`."""

    def __init__(self, model: mujoco.MjModel, chosen: Mapping[int, NDArray[Any]]) -> None:
        spans, patches = [(0, 0)] * model.nmesh, list[NDArray[Any]]()
        for mesh, rows in chosen.items():
            own = list(_patches(model.mesh_vert, rows))
            if len(own) > 4:
                # The extremes come first, so that the search starts near its end.
                extremes = rows[(model.mesh_vert[rows] @ _DIRECTIONS.T).argmax(axis=0)]
                own.insert(0, np.resize(extremes, _PATCH))
            spans[mesh] = len(patches), len(own)
            patches += own
        points = model.mesh_vert[np.array(patches)]
        low, high = points.min(axis=1), points.max(axis=1)
        # The boxes are a little too large, so that rounding never skips a vertex that would count.
        half = (high - low) / 2 + 1e-5 * np.abs(points).max(axis=(1, 2))[:, None]
        self._spans, self._boxes = Table(spans), Shared(np.stack([(low + high) / 2, half], axis=1))
        self.rows = np.concatenate(patches)
        """The row of `mesh_vert` for each of `vertices`."""
        self.vertices = Shared(points.reshape(-1, 3))

    def lowest(self, mesh: Index | int, up: Scalars, ceiling: Scalar) -> Any:
        """Return which of `vertices` is the mesh's lowest, or -1 if none is below the ceiling."""
        (first, count), best, steepness = self._spans[mesh], Variable((ceiling, -1.0)), np.abs(up)
        for offset in loop(count):
            (centre, half), start = self._boxes[offset + first], (offset + first) * _PATCH
            with if_any(centre @ up - half @ steepness < best.get()[0]):
                least, lowest = best.get()
                for i in range(_PATCH):
                    height = self.vertices[start + i] @ up
                    lowest = where(height < least, start.as_value() + i, lowest)
                    least = minimum(least, height)
                best.set((least, lowest))
        return best.get()[1]


def colliding_meshes(model: mujoco.MjModel) -> list[int]:
    """Return the meshes that are not merely for show."""
    collides = (model.geom_contype | model.geom_conaffinity) != 0
    collides[model.pair_geom1] = collides[model.pair_geom2] = True
    meshes = model.geom_dataid[collides & (model.geom_type == mujoco.mjtGeom.mjGEOM_MESH)]
    return sorted(set(meshes.tolist()))


def hull_rows(model: mujoco.MjModel, mesh: int) -> NDArray[Any]:
    """Return the rows of `mesh_vert` that are on the mesh's convex hull."""
    first, graph = model.mesh_vertadr[mesh], model.mesh_graphadr[mesh]
    if graph < 0:
        return first + np.arange(model.mesh_vertnum[mesh])
    count = model.mesh_graph[graph]
    return first + model.mesh_graph[graph + 2 + count :][:count]


def _patches(points: NDArray[np.float32], rows: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Split vertices into patches, by halving them along their longest extent."""
    if len(rows) <= _PATCH:
        yield np.resize(rows, _PATCH)
        return
    longest = np.ptp(points[rows], axis=0).argmax()
    ordered = rows[np.argsort(points[rows, longest], kind="stable")]
    for half in np.split(ordered, [_PATCH * math.ceil(len(rows) / (2 * _PATCH))]):
        yield from _patches(points, half)
