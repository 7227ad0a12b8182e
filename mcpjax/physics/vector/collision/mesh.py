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
from mcpjax.lanes.memory import Shared, Variable
from mcpjax.lanes.values import Scalars, largest, minimum, where
from mcpjax.physics.vector.collision.hull import Hulls, colliding_meshes
from mcpjax.physics.vector.collision.primitive import NEVER, PairContext, Shape, Touch, plane_point


class _Faces(NamedTuple):
    """The faces of the hulls of all the meshes that collide. A corner is a vertex of one face."""

    corners: Shared
    """For each vertex, its first corner and how many it has."""
    normals: Shared
    """For each corner, the normal of its face."""
    partners: Shared
    """For each corner, three more vertices of its face, or -1 where there are fewer."""


def plane_mesh(plane: Shape, mesh: Shape, context: PairContext) -> Iterator[Touch]:
    """Touch at the hull's lowest vertex, and at those of its partners that are below the centre."""
    (hulls, faces), up = _tables(context.m.source), plane.axis @ mesh.mat
    ceiling = where(context.near, context.reach - plane.axis @ (mesh.pos - plane.pos), -NEVER)
    # A mesh that meets a plane is one that moves, so it is the same in every lane.
    lowest = hulls.lowest(largest(mesh.data), up, ceiling)
    with if_any(touches := lowest >= 0):
        yield plane_point(plane, mesh.pos + mesh.mat @ hulls.vertices[lowest]).only_if(touches)
        for partner in faces.partners[_flattest_corner(faces, lowest, up)]:
            vertex = hulls.vertices[partner]
            exists = touches & (partner >= 0) & (vertex @ up <= 0)
            yield plane_point(plane, mesh.pos + mesh.mat @ vertex).only_if(exists)


def _flattest_corner(faces: _Faces, vertex: Any, up: Scalars) -> Any:
    """Return the vertex's corner whose face looks most nearly down."""
    (first, count), best = faces.corners[vertex], Variable((NEVER, 0.0))
    for offset in loop(largest(where(vertex >= 0, count, 0.0))):
        corner = first + minimum(offset.as_value(), count - 1)
        # In float32, this difference tells faces apart that a dot product near -1 could not.
        tilt, (least, chosen) = faces.normals[corner] + up, best.get()
        best.set((minimum(least, tilt @ tilt), where(tilt @ tilt < least, corner, chosen)))
    return best.get()[1]


def _tables(model: mujoco.MjModel) -> tuple[Hulls, _Faces]:
    """Like MuJoCo C, leave out the vertices in the middle of a face that is nearly flat."""
    by_mesh = {mesh: _corners(model, mesh) for mesh in colliding_meshes(model)}
    hulls = Hulls(model, {mesh: np.unique(rows[:, 1]) for mesh, rows in by_mesh.items()})
    corners = np.concatenate(list(by_mesh.values()))
    corners = corners[np.argsort(corners[:, 1], kind="stable")]
    first, end = (np.searchsorted(corners[:, 1], hulls.rows, side) for side in ("left", "right"))
    places = np.full(model.nmeshvert + 1, -1)
    places[hulls.rows] = np.arange(len(hulls.rows))
    spans, normals = np.column_stack([first, end - first]), model.mesh_polynormal[corners[:, 0]]
    return hulls, _Faces(Shared(spans), Shared(normals), Shared(places[corners[:, 2:]]))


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
