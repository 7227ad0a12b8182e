"""Where a ray meets a shape, in the shape's own frame."""

from collections.abc import Callable
from typing import Any, NamedTuple

import mujoco

from mcpjax.lanes.functions import sign
from mcpjax.lanes.values import Scalars, clip, maximum, minimum, scalars, sqrt, where
from mcpjax.physics.vector.algebra import X, Y, Z

_FAR = 1e15
Span = tuple[Any, Any]
"""From where to where along its line the ray is inside. Empty if the first is the greater."""


def slab(half: Any, start: Any, direction: Any) -> Span:
    inverse = 1 / where(abs(direction) < 1 / _FAR, 1 / _FAR, direction)
    a, b = (-half - start) * inverse, (half - start) * inverse
    return minimum(a, b), maximum(a, b)


def _ball(start: Scalars, direction: Scalars) -> Span:
    """Of radius 1, in any number of dimensions."""
    speed = direction @ direction + 1 / _FAR
    middle = -(start @ direction) / speed
    nearest = start + direction * middle
    room = 1 - nearest @ nearest
    half = where(room < 0, -_FAR, sqrt(maximum(room, 0.0) / speed))
    return middle - half, middle + half


def common(first: Span, *others: Span) -> Span:
    enters, leaves = first
    for low, high in others:
        enters, leaves = maximum(enters, low), minimum(leaves, high)
    return enters, leaves


def _box(size: Scalars, start: Scalars, direction: Scalars) -> Span:
    return common(*map(slab, size, start, direction))


def _ellipsoid(size: Scalars, start: Scalars, direction: Scalars) -> Span:
    return _ball(start / size, direction / size)


def _sphere(size: Scalars, start: Scalars, direction: Scalars) -> Span:
    return _ellipsoid(size[[0, 0, 0]], start, direction)


def _cylinder(size: Scalars, start: Scalars, direction: Scalars) -> Span:
    side = _ball(start[:2] / size[0], direction[:2] / size[0])
    return common(side, slab(size[1], start[2], direction[2]))


def _capsule(size: Scalars, start: Scalars, direction: Scalars) -> Span:
    caps = (_sphere(size, start + Z * z, direction) for z in (-size[1], size[1]))
    enters, leaves = _FAR, -_FAR
    for low, high in (_cylinder(size, start, direction), *caps):
        enters = where(low <= high, minimum(enters, low), enters)
        leaves = where(low <= high, maximum(leaves, high), leaves)
    return enters, leaves


def _box_normal(size: Scalars, point: Scalars) -> Scalars:
    x, y, z = abs(point) - size
    return where((x > y) & (x > z), X, where(y > z, Y, Z)) * point


def _cylinder_normal(size: Scalars, point: Scalars) -> Scalars:
    on_cap = abs(point[2]) - size[1] > sqrt(point[:2] @ point[:2]) - size[0]
    return where(on_cap, Z * sign(point[2]), point * scalars(1, 1, 0))


def _capsule_normal(size: Scalars, point: Scalars) -> Scalars:
    return point - Z * clip(point[2], -size[1], size[1])


class RayShape(NamedTuple):
    """A convex shape. Its functions take the geom's or the site's size first."""

    span: Callable[[Scalars, Scalars, Scalars], Span]
    normal: Callable[[Scalars, Scalars], Scalars]
    """The outward direction at a point of the surface, of any length."""

    def distance(self, size: Scalars, start: Scalars, direction: Scalars) -> Any:
        """Return how far the ray goes until it crosses the surface, or -1 if it never does."""
        enters, leaves = self.span(size, start, direction)
        return where(maximum(enters, 0.0) <= leaves, where(enters < 0, leaves, enters), -1.0)

    def contains(self, size: Scalars, point: Scalars) -> Any:
        enters, leaves = self.span(size, point, Z)
        return (enters < 0) & (leaves > 0)


SOLIDS = {
    int(mujoco.mjtGeom.mjGEOM_BOX): RayShape(_box, _box_normal),
    int(mujoco.mjtGeom.mjGEOM_ELLIPSOID): RayShape(_ellipsoid, lambda size, x: x / (size * size)),
    int(mujoco.mjtGeom.mjGEOM_SPHERE): RayShape(_sphere, lambda _, x: x),
    int(mujoco.mjtGeom.mjGEOM_CYLINDER): RayShape(_cylinder, _cylinder_normal),
    int(mujoco.mjtGeom.mjGEOM_CAPSULE): RayShape(_capsule, _capsule_normal),
}


def plane_distance(size: Scalars, start: Scalars, direction: Scalars) -> Any:
    """Return the distance to the front of a plane, or -1. It ends where it has a size."""
    distance = start[2] / maximum(-direction[2], 1 / _FAR)
    hits = (direction[2] < -1 / _FAR) & (distance >= 0)
    for half, x in zip(size[:2], (start + direction * distance)[:2], strict=True):
        hits &= (half <= 0) | (abs(x) <= half)
    return where(hits, distance, -1.0)
