"""Whether a ray meets a shape, in the shape's own frame. One that starts inside does."""

from collections.abc import Callable
from typing import Any

import mujoco

from mcpjax.lanes.values import Condition, Scalars, maximum, minimum, scalars, sqrt, where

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


def _meets(*spans: Span) -> Any:
    enters, leaves = common((0.0, _FAR), *spans)
    return enters <= leaves


def box(size: Scalars, start: Scalars, direction: Scalars) -> Any:
    return _meets(*map(slab, size, start, direction))


def ellipsoid(size: Scalars, start: Scalars, direction: Scalars) -> Any:
    return _meets(_ball(start / size, direction / size))


def sphere(size: Scalars, start: Scalars, direction: Scalars) -> Any:
    return ellipsoid(size[[0, 0, 0]], start, direction)


def cylinder(size: Scalars, start: Scalars, direction: Scalars) -> Any:
    side = _ball(start[:2] / size[0], direction[:2] / size[0])
    return _meets(side, slab(size[1], start[2], direction[2]))


def capsule(size: Scalars, start: Scalars, direction: Scalars) -> Any:
    top, bottom = (sphere(size, start + scalars(0, 0, z), direction) for z in (-size[1], size[1]))
    return cylinder(size, start, direction) | top | bottom


SHAPES: dict[int, Callable[[Scalars, Scalars, Scalars], Condition]] = {
    int(getattr(mujoco.mjtGeom, f"mjGEOM_{shape.__name__.upper()}")): shape
    for shape in (box, ellipsoid, sphere, cylinder, capsule)
}
