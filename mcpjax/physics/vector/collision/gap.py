"""A search for a plane between two convex geoms, which spares MuJoCo C a call that finds nothing.

The meshes of neighbouring links are often millimetres apart, well inside each other's bounding
boxes. The search is the first half of GJK, and starts from the plane that it found the last time.
It says that two geoms are apart only when it has checked a plane against both. So the results of
a step never depend on what it remembers, which may be left over from another environment.
"""

from typing import Any, NamedTuple

import mujoco
import numpy as np

from mcpjax.lanes.control import break_unless_any, if_any, loop
from mcpjax.lanes.functions import sign
from mcpjax.lanes.memory import Records, Variable
from mcpjax.lanes.values import (
    Condition,
    Index,
    Scalar,
    Scalars,
    clip,
    largest,
    minimum,
    negate,
    scalars,
    where,
)
from mcpjax.physics.vector.algebra import TINY, cross, norm, normalize, zeros
from mcpjax.physics.vector.collision.hull import Hulls, colliding_meshes, hull_rows
from mcpjax.physics.vector.collision.primitive import NEVER, Shape
from mcpjax.physics.vector.model import Model

_ITERATIONS = 12
_PAUSE = 2.0
"""A pair for which no plane was found probably touches, and is not searched for so many calls."""
_G = mujoco.mjtGeom


class Solid(NamedTuple):
    """A geom in its own frame, as the Minkowski sum of a box, an ellipsoid and a ball.

    That is exact for every convex shape but a mesh, for which it is the bounding box.
    """

    centre: Scalars
    box: Scalars
    ellipsoid: Scalars
    ball: Any

    @classmethod
    def of(cls, m: Model, geom: int) -> "Solid":
        size, none = m.geom_size[geom], zeros(3)
        parts = {
            int(_G.mjGEOM_SPHERE): (none, none, size[0]),
            int(_G.mjGEOM_CAPSULE): (scalars(0, 0, size[1]), none, size[0]),
            int(_G.mjGEOM_ELLIPSOID): (none, size, 0.0),
            int(_G.mjGEOM_CYLINDER): (scalars(0, 0, size[1]), scalars(size[0], size[0], 0), 0.0),
        }
        box = m.geom_aabb[geom, 3:], none, 0.0
        return cls(m.geom_aabb[geom, :3], *parts.get(m.geom_type[geom], box))


class Gaps:
    """The search for so many pairs of geoms, with what it remembers of each."""

    def __init__(self, m: Model, pairs: int) -> None:
        meshes = {mesh: hull_rows(m.source, mesh) for mesh in colliding_meshes(m.source)}
        self._hulls = Hulls(m.source, meshes) if meshes else None
        self._memory = Records(pairs, normal=(3,), pause=())

    def may_touch(
        self,
        pair: Index | int,
        shapes: tuple[Shape, Shape],
        solids: tuple[Solid, Solid],
        reach: Scalar,
        near: Condition,
    ) -> Any:
        """Return those of the `near` lanes in which no plane was found between the geoms."""
        (a, b), memory = shapes, self._memory[pair]
        # In the first geom's frame, a plane between two neighbouring links hardly moves.
        turn, apart = a.mat.T @ b.mat, (b.pos - a.pos) @ a.mat
        room = solids[0].ball + solids[1].ball + reach + 1e-5 + 1e-6 * norm(apart)
        pause, normal = memory.pause, memory.normal
        tries = near & negate(pauses := (pause > 0) & (pause <= _PAUSE))
        normal = Variable(where(abs(normal @ normal - 1) < 1e-5, normal, normalize(apart)))
        searching, found = Variable(where(tries, 1.0, 0.0)), Variable(0.0)
        triangle = Variable(zeros(3, 3), seldom_used=True)
        for iteration in loop(_ITERATIONS):
            break_unless_any(active := searching.get() > 0)
            way = normal.get()
            point = apart + turn @ self._lowest(b, solids[1], way @ turn, active)
            point = point - self._lowest(a, solids[0], -way, active)
            found.set(where(active & (point @ way > room), 1.0, found.get()))
            break_unless_any(active := active & negate(point @ way > room))
            earlier = where(iteration.as_value() < 1, np.array([point] * 3), triangle.get())
            nearest, kept = _nearest_to_origin(point, earlier)
            active &= (nearest @ nearest > room * room) & negate(_holds_origin(point, earlier))
            triangle.set(kept)
            normal.set(where(active, normalize(nearest), way))
            searching.set(where(active, 1.0, 0.0))
        is_apart = found.get() > 0
        memory.normal = where(is_apart, normal.get(), memory.normal)
        memory.pause = where(pauses, pause - 1, where(tries & negate(is_apart), _PAUSE, 0.0))
        return near & negate(is_apart)

    def _lowest(self, shape: Shape, solid: Solid, up: Scalars, active: Condition) -> Scalars:
        """Return a geom's lowest point, without its ball. All is in the geom's own frame."""
        rounded = solid.ellipsoid * normalize(solid.ellipsoid * up)
        lowest = Variable(solid.centre - solid.box * scalars(*map(sign, up)) - rounded)
        if self._hulls:
            with if_any(is_mesh := active & (shape.data >= 0)):
                # On a terrain, lanes may have different meshes. The others keep their boxes.
                mesh = largest(where(is_mesh, shape.data, 0.0))
                is_mesh &= shape.data >= (mesh if isinstance(mesh, int) else mesh.as_value())
                vertex = self._hulls.lowest(mesh, up, where(is_mesh, NEVER, -NEVER))
                lowest.set(where(vertex >= 0, self._hulls.vertices[vertex], lowest.get()))
        return lowest.get()


def _nearest_to_origin(apex: Scalars, base: Scalars) -> tuple[Scalars, Scalars]:
    """Return the nearest point on a tetrahedron's faces at its apex, and the face that it is on."""
    least, nearest, face = NEVER, apex, base
    for k in range(3):
        u, v = base[k] - apex, base[(k + 1) % 3] - apex
        normal = cross(u, v)
        # The origin must be clearly over the face, which it never is if the face has no area.
        sides = (cross(apex, u), cross(v, apex), cross(base[k], base[(k + 1) % 3]))
        a, b, c = (side @ normal > 1e-12 * (u @ u) * (v @ v) for side in sides)
        on_face = normal * (apex @ normal / (normal @ normal + TINY))
        on_edge = apex + u * clip(-(apex @ u) / (u @ u + TINY), 0.0, 1.0)
        point = where(a & b & c, on_face, on_edge)
        nearer, least = point @ point < least, minimum(least, point @ point)
        nearest = where(nearer, point, nearest)
        face = where(nearer, np.array([apex, base[k], base[(k + 1) % 3]]), face)
    return nearest, face


def _holds_origin(apex: Scalars, base: Scalars) -> Any:
    """Return whether the origin is inside a tetrahedron."""
    whole = -(cross(base[0], base[1]) @ base[2])
    parts = (cross(base[k], base[(k + 1) % 3]) @ apex for k in range(3))
    a, b, c = (part * whole > 0 for part in parts)
    flat = cross(base[1] - base[0], base[2] - base[0])
    return a & b & c & (flat @ flat > 1e-10 * (apex @ apex) * (apex @ apex))
