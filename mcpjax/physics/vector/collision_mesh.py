"""Contacts of a plane with a mesh's convex hull: those that MuJoCo C finds.

MuJoCo C takes the lowest vertex, and up to three more from the face at that vertex which lies
flattest. Which three depends only on the vertex and the face, so they are worked out in advance.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

from mcpjax.lanes.control import if_any, loop
from mcpjax.lanes.memory import Shared, Table, Variable
from mcpjax.lanes.values import Scalar, Scalars, largest, minimum, where
from mcpjax.physics.vector.collision_primitive import NEVER, Context, Shape, Touch, plane_point

_PATCH = 16
"""How many neighbouring vertices share a bounding box, and are skipped together."""


class _Hulls(NamedTuple):
    """The convex hulls of all the meshes that collide. A corner is a vertex of one face."""

    patches: Table[tuple[int, int]]
    """For each mesh, its first patch and how many it has."""
    bounds: Shared
    """For each patch, the centre and the half sizes of its bounding box."""
    vertices: Shared
    """`_PATCH` positions for each patch."""
    corners: Shared
    """For each vertex, its first corner and how many it has."""
    normals: Shared
    """For each corner, the normal of its face."""
    partners: Shared
    """For each corner, three more vertices of its face, or -1 where there are fewer."""


def plane_mesh(plane: Shape, mesh: Shape, context: Context) -> Iterator[Touch]:
    """Touch at the hull's lowest vertex, and at those of its partners that are below the centre."""
    hulls, up = _hulls(context.m.source), plane.axis @ mesh.mat
    ceiling = where(context.near, context.reach - plane.axis @ (mesh.pos - plane.pos), -NEVER)
    lowest = _lowest_vertex(hulls, mesh.data, up, ceiling)
    with if_any(touches := lowest >= 0):
        yield plane_point(plane, mesh.pos + mesh.mat @ hulls.vertices[lowest]).only_if(touches)
        for partner in hulls.partners[_flattest_corner(hulls, lowest, up)]:
            vertex = hulls.vertices[partner]
            exists = touches & (partner >= 0) & (vertex @ up <= 0)
            yield plane_point(plane, mesh.pos + mesh.mat @ vertex).only_if(exists)


def colliding_meshes(model: mujoco.MjModel) -> list[int]:
    """Return the meshes that are not merely for show."""
    collides = (model.geom_contype | model.geom_conaffinity) != 0
    collides[model.pair_geom1] = collides[model.pair_geom2] = True
    meshes = model.geom_dataid[collides & (model.geom_type == mujoco.mjtGeom.mjGEOM_MESH)]
    return sorted(set(meshes.tolist()))


def _lowest_vertex(hulls: _Hulls, mesh: Scalar, up: Scalars, ceiling: Scalar) -> Any:
    """Return the number of the lowest vertex, or -1 if none is below the ceiling."""
    # A mesh that meets a plane is one that moves, so it is the same in every lane.
    (first, count), best = hulls.patches[largest(mesh)], Variable((ceiling, -1.0))
    for offset in loop(count):
        (centre, half), start = hulls.bounds[offset + first], (offset + first) * _PATCH
        with if_any(centre @ up - half @ np.abs(up) < best.get()[0]):
            least, lowest = best.get()
            for i in range(_PATCH):
                height = hulls.vertices[start + i] @ up
                lowest = where(height < least, start.as_value() + i, lowest)
                least = minimum(least, height)
            best.set((least, lowest))
    return best.get()[1]


def _flattest_corner(hulls: _Hulls, vertex: Any, up: Scalars) -> Any:
    """Return the vertex's corner whose face looks most nearly down."""
    (first, count), best = hulls.corners[vertex], Variable((NEVER, 0.0))
    for offset in loop(largest(where(vertex >= 0, count, 0.0))):
        corner = first + minimum(offset.as_value(), count - 1)
        # In float32, this difference tells faces apart that a dot product near -1 could not.
        tilt, (least, chosen) = hulls.normals[corner] + up, best.get()
        best.set((minimum(least, tilt @ tilt), where(tilt @ tilt < least, corner, chosen)))
    return best.get()[1]


def _hulls(model: mujoco.MjModel) -> _Hulls:
    spans, patches, rows = [(0, 0)] * model.nmesh, list[NDArray[Any]](), []
    for mesh in colliding_meshes(model):
        rows.append(_corners(model, mesh))
        found = list(_patches(model.mesh_vert, np.unique(rows[-1][:, 1])))
        spans[mesh] = len(patches), len(found)
        patches += found
    order, corners = np.concatenate(patches), np.concatenate(rows)
    corners = corners[np.argsort(corners[:, 1], kind="stable")]
    first, end = (np.searchsorted(corners[:, 1], order, side) for side in ("left", "right"))
    places = np.full(model.nmeshvert + 1, -1)
    places[order] = np.arange(len(order))
    points = model.mesh_vert[np.array(patches)]
    low, high = points.min(axis=1), points.max(axis=1)
    # The boxes are a little too large, so that rounding never skips a vertex that would count.
    half = (high - low) / 2 + 1e-5 * np.abs(points).max(axis=(1, 2))[:, None]
    return _Hulls(
        Table(spans),
        Shared(np.stack([(low + high) / 2, half], axis=1)),
        Shared(points.reshape(-1, 3)),
        Shared(np.column_stack([first, end - first])),
        Shared(model.mesh_polynormal[corners[:, 0]]),
        Shared(places[corners[:, 2:]]),
    )


def _patches(points: NDArray[np.float32], vertices: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Split vertices into patches, by halving them along their longest extent."""
    if len(vertices) <= _PATCH:
        yield np.resize(vertices, _PATCH)
        return
    longest = np.ptp(points[vertices], axis=0).argmax()
    ordered = vertices[np.argsort(points[vertices, longest], kind="stable")]
    for half in np.split(ordered, [_PATCH * math.ceil(len(vertices) / (2 * _PATCH))]):
        yield from _patches(points, half)


def _corners(model: mujoco.MjModel, mesh: int) -> NDArray[Any]:
    """Return a row for each corner of a hull: its face, its vertex and its three partners."""
    faces = model.mesh_polyadr[mesh] + np.arange(model.mesh_polynum[mesh])
    rows = []
    for sides in np.unique(model.mesh_polyvertnum[faces]):
        alike, ring = faces[model.mesh_polyvertnum[faces] == sides], np.arange(sides)
        outlines = model.mesh_polyvert[model.mesh_polyvertadr[alike, None] + ring]
        outlines = outlines + model.mesh_vertadr[mesh]
        if sides > 4:
            chosen = [x[_quadrilaterals(model.mesh_vert[x].astype(float))] for x in outlines]
            vertices = np.concatenate(chosen)
        else:
            vertices = outlines[:, (ring[:, None] + np.arange(4)) % sides].reshape(-1, 4)
            vertices[:, sides:] = -1
        rows.append(np.column_stack([np.repeat(alike, sides), vertices]))
    return np.concatenate(rows)


def _quadrilaterals(points: NDArray[np.float64]) -> list[list[int]]:
    """For each corner of a polygon, choose three more with which it spans a large area.

    As in MuJoCo C, each of the three moves on round the polygon while that enlarges the area.
    """
    ring, sides = points.tolist(), len(points)

    def area(a: int, b: int, c: int, d: int) -> float:
        (ax, ay, az), (bx, by, bz) = ring[a], ring[b % sides]
        (cx, cy, cz), (dx, dy, dz) = ring[c % sides], ring[d % sides]
        x, y, z, u, v, w = ax - cx, ay - cy, az - cz, bx - dx, by - dy, bz - dz
        return math.hypot(y * w - z * v, z * u - x * w, x * v - y * u)

    def choose(a: int) -> list[int]:
        b, c, d = a + 1, a + 2, a + 3
        most = area(a, b, c, d)
        while (larger := area(a, b, c, d + 1)) > most:
            d, most = d + 1, larger
            while (larger := area(a, b, c + 1, d)) > most:
                c, most = c + 1, larger
            while (larger := area(a, b + 1, c, d)) > most:
                b, most = b + 1, larger
        return [a, b % sides, c % sides, d % sides]

    return [choose(a) for a in range(sides)]
