"""The shortest way of a tendon around a sphere or an endless cylinder, in the geom's frame.

Both come down to a circle in a plane. A side point chooses the way round. If it is inside the
geom, the tendon must instead pass through the circle, as through a ring.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from mcpjax.lanes.control import break_unless_any, loop
from mcpjax.lanes.functions import acute_angle, sign, sin_cos
from mcpjax.lanes.memory import Variable
from mcpjax.lanes.values import Condition, Scalars, maximum, negate, scalars, sqrt, where
from mcpjax.physics.vector.algebra import TINY, cross, norm, normalize

SHORTEST = 1e-12
"""A vector that is shorter than this has no direction."""
_RING_ITERATIONS, _RING_TOLERANCE = 20, 1e-6


class Route(NamedTuple):
    length: Any
    leaving: Scalars
    """The tendon's direction at its start."""
    arriving: Scalars
    """The tendon's direction at its end."""


def cylinder(
    start: Scalars, end: Scalars, radius: float, side: "Scalars | None", inside: Condition
) -> Route:
    """Return the route around a cylinder along z. Unrolled, that route is a straight line."""
    flat = _circle(start[:2], end[:2], radius, None if side is None else side[:2], inside)
    slant = scalars(flat.length, end[2] - start[2])
    run, rise = normalize(slant)
    return Route(norm(slant), *(scalars(*x * run, rise) for x in flat[1:]))


def sphere(
    start: Scalars, end: Scalars, radius: float, side: "Scalars | None", inside: Condition
) -> Route:
    """Return the route around a sphere, which lies in the plane of its ends and the centre."""
    first, normal = normalize(start), cross(start, end)
    normal = where(norm(normal) < SHORTEST, cross(first, _away_from(first)), normal)
    plane = np.array([first, normalize(cross(normal, first))])
    guide = None if side is None else plane @ side
    flat = _circle(scalars(norm(start), 0.0), plane @ end, radius, guide, inside)
    return Route(flat.length, flat.leaving @ plane, flat.arriving @ plane)


def _away_from(axis: Scalars) -> Scalars:
    """Return the vector that MuJoCo spans the plane with, when the ends do not span one."""
    x, y, z = map(abs, axis)
    along_y, along_z = (y > x) & (y > z), (z > x) & (z > y)
    return where(along_y, scalars(1, 0, 1), where(along_z, scalars(1, 1, 0), scalars(0, 1, 1)))


def _circle(
    start: Scalars, end: Scalars, radius: float, side: "Scalars | None", inside: Condition
) -> Route:
    direction = normalize(end - start)
    route = Route(norm(end - start), direction, direction)
    outside = (start @ start > radius**2) & (end @ end > radius**2)
    if inside is not True:
        if side is None:
            sweep = _angle(start, end)
        else:
            side = where(norm(side) < SHORTEST, scalars(1.0, 0.0), side)
            sweep = _angle(start, side) + _angle(side, end)
        arc, around = _around(start, end, radius, sweep)
        route = _choose(outside & negate(inside) & (arc > 0), around, route)
    if inside is not False:
        sweep = _angle(start, end)
        misses = outside & inside & (_around(start, end, radius, sweep)[0] < 0)
        route = _choose(misses, _through(start, end, radius, sweep, misses), route)
    return route


def _around(start: Scalars, end: Scalars, radius: float, sweep: Any) -> tuple[Any, Route]:
    """Return the angle of the arc between two tangents, and the route along them.

    `sweep` is the signed angle that the route turns about the centre. If the arc's angle is
    negative, the straight line does not touch the circle.
    """
    way, ends = sign(sweep), (start, end)
    before, after = (sqrt(maximum(x @ x - radius**2, 0.0)) for x in ends)
    arc = abs(sweep) - _angle(scalars(radius, -before), scalars(radius, after))
    leaving, arriving = (
        (_left(x) * (way * radius) + x * outward) * (1 / (x @ x + TINY))
        for x, outward in zip(ends, (-before, after), strict=True)
    )
    return arc, Route(before + radius * arc + after, leaving, arriving)


def _through(start: Scalars, end: Scalars, radius: float, sweep: Any, wanted: Condition) -> Route:
    """Return the route that touches the circle at one point, as light is reflected.

    Newton's method finds the angle of incidence at which the two legs together turn by `sweep`.
    From a right angle it converges monotonically.
    """
    ratios, incidence = [radius / norm(x) for x in (start, end)], Variable(math.pi / 2)
    for _ in loop(_RING_ITERATIONS):
        angle = incidence.get()
        (first, slope1), (second, slope2) = (_leg(ratio, angle) for ratio in ratios)
        excess = first + second - abs(sweep)
        going = wanted & (excess > _RING_TOLERANCE)
        incidence.set(where(going, angle - excess / (slope1 + slope2), angle))
        break_unless_any(going)
    sine, cosine = sin_cos(_leg(ratios[0], incidence.get())[0] * sign(sweep))
    point = (start * cosine + _left(start) * sine) * ratios[0]
    legs = point - start, end - point
    return Route(norm(legs[0]) + norm(legs[1]), *map(normalize, legs))


def _leg(ratio: Any, incidence: Any) -> tuple[Any, Any]:
    """Return the angle that a leg turns about the centre, and its derivative by `incidence`."""
    sine, cosine = sin_cos(incidence)
    far_sine = sine * ratio
    far_cosine = sqrt(maximum(1 - far_sine * far_sine, TINY))
    return incidence - acute_angle(far_sine, far_cosine), 1 - ratio * cosine / far_cosine


def _angle(a: Scalars, b: Scalars) -> Any:
    """Return the signed angle from one plane vector to another, between -pi and pi."""
    sine, cosine = normalize(scalars(_left(a) @ b, a @ b))
    acute = acute_angle(abs(sine), abs(cosine))
    return sign(sine) * where(cosine < 0, math.pi - acute, acute)


def _left(v: Scalars) -> Scalars:
    return scalars(-v[1], v[0])


def _choose(condition: Condition, chosen: Route, otherwise: Route) -> Route:
    return Route(*(where(condition, a, b) for a, b in zip(chosen, otherwise, strict=True)))
