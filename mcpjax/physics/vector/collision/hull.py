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
_REGION = 8
"""How many neighbouring patches do."""
_DIRECTIONS = np.array([*itertools.product((-1, 1), repeat=3), *np.eye(3), *-np.eye(3)])


class Hulls:
    """Some vertices of each of several meshes. `chosen` gives their rows of `mesh_vert`."""

    def __init__(self, model: mujoco.MjModel, chosen: Mapping[int, NDArray[Any]]) -> None:
        points, patches, regions = model.mesh_vert, list[NDArray[Any]](), list[NDArray[Any]]()
        of_mesh, of_region = [(0, 0)] * model.nmesh, []
        for mesh, rows in chosen.items():
            own = list(_split(points, rows, _PATCH * _REGION))
            if len(rows) > 4 * _PATCH:
                # The extremes come first, so that the search starts near its end.
                own.insert(0, rows[(points[rows] @ _DIRECTIONS.T).argmax(axis=0)])
            of_mesh[mesh] = len(regions), len(own)
            regions += own
        for region in regions:
            own = [np.resize(patch, _PATCH) for patch in _split(points, region, _PATCH)]
            of_region.append((len(patches), len(own)))
            patches += own
        self._regions = Table(of_mesh), Shared(np.array([_box(points[x]) for x in regions]))
        self._patches = Table(of_region), Shared(np.array([_box(points[x]) for x in patches]))
        self.rows = np.concatenate(patches)
        """The row of `mesh_vert` for each of `vertices`."""
        self.vertices = Shared(points[self.rows])

    def lowest(self, mesh: Index | int, up: Scalars, ceiling: Scalar) -> Any:
        """Return which of `vertices` is the mesh's lowest, or -1 if none is below the ceiling."""
        best, steepness = Variable((ceiling, -1.0)), np.abs(up)

        def parts(whole: Index | int, spans: Table[Any], boxes: Shared) -> Iterator[Index]:
            """Loop over the parts whose boxes reach below the lowest vertex so far."""
            first, count = spans[whole]
            for offset in loop(count):
                centre, half = boxes[offset + first]
                with if_any(centre @ up - half @ steepness < best.get()[0]):
                    yield offset + first

        for region in parts(mesh, *self._regions):
            for patch in parts(region, *self._patches):
                (least, lowest), start = best.get(), patch * _PATCH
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


def _split(points: NDArray[np.float32], rows: NDArray[Any], most: int) -> Iterator[NDArray[Any]]:
    """Split vertices into parts of at most so many, by halving them along their longest extent."""
    if len(rows) <= most:
        yield rows
        return
    longest = np.ptp(points[rows], axis=0).argmax()
    ordered = rows[np.argsort(points[rows, longest], kind="stable")]
    for half in np.split(ordered, [most * math.ceil(len(rows) / (2 * most))]):
        yield from _split(points, half, most)


def _box(points: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the centre and the half sizes of a box round the points, with room for rounding."""
    low, high = points.min(axis=0), points.max(axis=0)
    return np.stack([(low + high) / 2, (high - low) / 2 + 1e-5 * np.abs(points).max()])
