"""Quick tests of whether two geoms may touch, which spare the narrow phase most of its work.

A test may pass for geoms that are apart, but never fails for geoms within `reach` of each other.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mcpjax.lanes.values import Condition, Scalar, Scalars, maximum
from mcpjax.physics.vector.algebra import X, Y, Z, cross, norm
from mcpjax.physics.vector.collision.box import beyond
from mcpjax.physics.vector.collision.gap import Solid
from mcpjax.physics.vector.collision.pairs import BOX, CAPSULE, HFIELD, MESH, PLANE, SPHERE
from mcpjax.physics.vector.collision.primitive import Shape
from mcpjax.physics.vector.model import Model

_SLACK = 1e-5
"""In metres. It covers the rounding errors of a test."""


class BoundingVolumes(NamedTuple):
    """Two volumes that hold a geom, in its own frame: a sphere, and a box with rounded edges."""

    rbound: Any
    """The radius of the sphere, whose centre is the frame's origin."""
    centre: Scalars
    half: Scalars
    radius: Any
    """How far the rounded box reaches beyond the box with those half sizes."""
    solid: Solid
    """The geom itself, for a closer look."""

    @classmethod
    def of(cls, m: Model, geom: int) -> "BoundingVolumes":
        kind, rbound = m.geom_type[geom], m.geom_rbound[geom]
        solid = Solid.of(m, geom)
        half = solid.box if kind in (SPHERE, CAPSULE) else m.geom_aabb[geom, 3:]
        return cls(rbound, solid.centre, half, solid.ball, solid)


class Geom(NamedTuple):
    """A geom where it is now."""

    shape: Shape
    bounds: BoundingVolumes

    @property
    def centre(self) -> Scalars:
        """The centre of its box."""
        return self.shape.pos + self.shape.mat @ self.bounds.centre


Test = Callable[[Geom, Geom, Scalar], Condition]


def tests(types: tuple[int, int], in_lanes: bool) -> list[Test]:
    """Return the tests that are worth making for geoms of these types, the cheapest first."""
    if types == (PLANE, SPHERE):
        return []
    if types[0] == PLANE:
        return [_plane_sphere, _plane_box] if types[1] == MESH else [_plane_sphere]
    if types[0] == HFIELD:
        return [_box_sphere]
    if types[1] == BOX and types[0] == SPHERE:
        return [_spheres]
    if types[1] == BOX or not in_lanes:
        return [_spheres, _spheres_and_boxes, _boxes]
    return [_spheres]


def _within(apart: Scalars, distance: Any) -> Any:
    return apart @ apart < (distance + _SLACK) * (distance + _SLACK)


def _spheres(a: Geom, b: Geom, reach: Scalar) -> Any:
    return _within(a.shape.pos - b.shape.pos, a.bounds.rbound + b.bounds.rbound + reach)


def _plane_sphere(plane: Geom, b: Geom, reach: Scalar) -> Any:
    return plane.shape.axis @ (b.shape.pos - plane.shape.pos) < b.bounds.rbound + reach + _SLACK


def _plane_box(plane: Geom, b: Geom, reach: Scalar) -> Any:
    normal = plane.shape.axis
    extent = np.abs(normal @ b.shape.mat) @ b.bounds.half + b.bounds.radius
    return normal @ (b.centre - plane.shape.pos) < extent + reach + _SLACK


def _box_sphere(a: Geom, b: Geom, reach: Scalar) -> Any:
    apart = beyond((b.shape.pos - a.shape.pos) @ a.shape.mat - a.bounds.centre, a.bounds.half)
    return _within(apart, a.bounds.radius + b.bounds.rbound + reach)


def _spheres_and_boxes(a: Geom, b: Geom, reach: Scalar) -> Any:
    return _box_sphere(a, b, reach) & _box_sphere(b, a, reach)


def _boxes(a: Geom, b: Geom, reach: Scalar) -> Any:
    """Look for a separating axis among the boxes' faces, and across each two of their edges."""
    turn, apart = a.shape.mat.T @ b.shape.mat, (b.centre - a.centre) @ a.shape.mat
    room = a.bounds.radius + b.bounds.radius + reach

    def gap(axis: Scalars, length: Any = 1.0) -> Any:
        shadows = np.abs(axis) @ a.bounds.half + np.abs(axis @ turn) @ b.bounds.half
        return abs(axis @ apart) - shadows - room * length

    edges = [cross(own, other) for own in (X, Y, Z) for other in turn.T]
    widest: Any = -1.0
    for found in [*map(gap, (X, Y, Z, *turn.T)), *(gap(axis, norm(axis)) for axis in edges)]:
        widest = maximum(widest, found)
    return widest < _SLACK
