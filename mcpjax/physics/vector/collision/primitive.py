"""Contacts of planes and round shapes: those that MuJoCo C finds, with the same tangents.

Every result is finite, also for shapes that are far apart: a lane may have to multiply it by zero.
"""

import math
from typing import Any, NamedTuple

from mcpjax.lanes.control import if_any
from mcpjax.lanes.functions import sign
from mcpjax.lanes.memory import Variable
from mcpjax.lanes.values import Condition, Scalar, Scalars, clip, maximum, scalars, where
from mcpjax.physics.vector.algebra import X, Y, Z, cross, norm, normalize
from mcpjax.physics.vector.model import Model

NEVER = 1e9
"""The distance of a contact that does not exist."""
_PARALLEL = 1e-8
"""The squared sine of an angle that counts as none."""
SMALL = 1e-12


class Shape(NamedTuple):
    pos: Scalars
    mat: Scalars
    size: Scalars
    data: Scalar = -1.0
    """The number of its mesh or height field, which may differ by lane."""

    @property
    def axis(self) -> Scalars:
        return self.mat[:, 2]

    @property
    def half_axis(self) -> Scalars:
        """From a capsule's centre to an end."""
        return self.axis * self.size[1]


class Segment(NamedTuple):
    pos: Scalars
    axis: Scalars
    half: Any
    """Of its length."""


class Touch(NamedTuple):
    dist: Any
    pos: Scalars
    normal: Scalars
    """From the first shape to the second."""
    along: Scalars | None = None
    """A direction that the first tangent follows."""

    def only_if(self, exists: Condition) -> "Touch":
        return self._replace(dist=where(exists, self.dist, NEVER))

    def tangent(self) -> Scalars:
        if self.along is None:
            along = where(abs(self.normal[1]) < 0.5, Y, Z)
            return normalize(along - self.normal * (self.normal @ along))
        # A capsule that stands upright gives no direction.
        side, other = cross(self.along, self.normal), cross(X, self.normal)
        other = where(other @ other < SMALL, cross(Y, self.normal), other)
        return normalize(cross(self.normal, where(side @ side < SMALL, other, side)))


class PairContext(NamedTuple):
    """What some colliders need besides the two shapes."""

    m: Model
    reach: Scalar
    """The distance below which a contact counts: the pair's margin plus its gap."""
    near: Condition
    """The lanes whose bounding volumes overlap. The results of the others are ignored."""


def plane_sphere(plane: Shape, sphere: Shape) -> list[Touch]:
    return [_plane_ball(plane, sphere.pos, sphere.size[0])]


def plane_capsule(plane: Shape, capsule: Shape) -> list[Touch]:
    ends = capsule.pos + capsule.half_axis, capsule.pos - capsule.half_axis
    return [_plane_ball(plane, end, capsule.size[0])._replace(along=capsule.axis) for end in ends]


def plane_ellipsoid(plane: Shape, ellipsoid: Shape) -> list[Touch]:
    """Touch at the ellipsoid's lowest point."""
    on_sphere = normalize(plane.axis @ ellipsoid.mat * ellipsoid.size)
    return [plane_point(plane, ellipsoid.pos - ellipsoid.mat @ (on_sphere * ellipsoid.size))]


def plane_cylinder(plane: Shape, cylinder: Shape) -> list[Touch]:
    """Touch at the lowest point of each rim, and at two more that make a triangle on the lower."""
    up, radius = plane.axis @ cylinder.mat, cylinder.size[0]
    level = up[:2] @ up[:2] < SMALL
    x, y = where(level, X[:2], -normalize(up[:2])) * radius
    way = where(up[2] > 0, -1.0, 1.0)
    down, aside = cylinder.mat[:, :2] @ scalars(x, y), cylinder.mat[:, :2] @ scalars(y, -x)
    lower, aside = cylinder.half_axis * way, aside * (way * math.sqrt(0.75))
    points = down + lower, down - lower, lower - down * 0.5 + aside, lower - down * 0.5 - aside
    return [plane_point(plane, cylinder.pos + point) for point in points]


def plane_box(plane: Shape, box: Shape) -> list[Touch]:
    """The lower end of each of the box's four diagonals."""
    corners = [box.mat @ (box.size * scalars(x, y, 1)) for x in (-1, 1) for y in (-1, 1)]
    return [plane_point(plane, box.pos - x * sign(x @ plane.axis)) for x in corners]


def sphere_sphere(a: Shape, b: Shape) -> list[Touch]:
    return [_balls(a, a.pos, b, b.pos)]


def sphere_capsule(sphere: Shape, capsule: Shape) -> list[Touch]:
    along = clip(capsule.axis @ (sphere.pos - capsule.pos), -capsule.size[1], capsule.size[1])
    return [_balls(sphere, sphere.pos, capsule, capsule.pos + capsule.axis * along)]


def sphere_cylinder(sphere: Shape, cylinder: Shape) -> list[Touch]:
    """Touch the cylinder's side, a cap or a rim. From inside, the way out is the shortest."""
    offset = sphere.pos - cylinder.pos
    height = cylinder.axis @ offset
    radial = offset - cylinder.axis * height
    # On the axis itself, any direction across it will do, and MuJoCo C takes this one.
    outward = where(radial @ radial < SMALL**2, -_across(sphere, cylinder), normalize(radial))
    upward = cylinder.axis * sign(height)
    aside, above = norm(radial) - cylinder.size[0], abs(height) - cylinder.size[1]
    at_rim, from_rim = (aside > 0) & (above > 0), outward * aside + upward * above
    normal = -where(at_rim, normalize(from_rim), where(above > aside, upward, outward))
    dist = where(at_rim, norm(from_rim), maximum(aside, above)) - sphere.size[0]
    return [Touch(dist, sphere.pos + normal * (sphere.size[0] + dist * 0.5), normal)]


def capsule_capsule(a: Shape, b: Shape) -> list[Touch]:
    """Where their axes are nearest. Parallel ones touch at both ends of their overlap."""
    first, second = (Segment(x.pos, x.axis, x.size[1]) for x in (a, b))
    across = cross(a.axis, b.axis)
    near, far = (nearest_points(first, second, end) for end in (-1.0, 1.0))
    parallel = across @ across <= _PARALLEL
    return [_balls(a, near[0], b, near[1]), _balls(a, far[0], b, far[1]).only_if(parallel)]


def nearest_points(a: Segment, b: Segment, end: float = -1.0) -> tuple[Scalars, Scalars]:
    """One on each. If they are parallel, the two that are nearest that end of the first."""
    offset, cosine, across = b.pos - a.pos, a.axis @ b.axis, cross(a.axis, b.axis)
    guess = across @ cross(offset, b.axis) / maximum(across @ across, _PARALLEL)
    guess = where(across @ across <= _PARALLEL, end * a.half, clip(guess, -a.half, a.half))
    t = clip(guess * cosine - b.axis @ offset, -b.half, b.half)
    s = clip(t * cosine + a.axis @ offset, -a.half, a.half)
    return a.pos + a.axis * s, b.pos + b.axis * t


def plane_point(plane: Shape, point: Scalars) -> Touch:
    """Return the contact of a plane with one point of another shape."""
    return _plane_ball(plane, point, 0.0)


def _plane_ball(plane: Shape, centre: Scalars, radius: Any) -> Touch:
    dist = plane.axis @ (centre - plane.pos) - radius
    return Touch(dist, centre - plane.axis * (radius + dist * 0.5), plane.axis)


def _balls(a: Shape, centre_a: Scalars, b: Shape, centre_b: Scalars) -> Touch:
    """Two spheres within these shapes."""
    apart, reach = norm(centre_b - centre_a), a.size[0] + b.size[0]
    normal = Variable((centre_b - centre_a) * (1 / apart))
    with if_any(concentric := apart < 1e-6 * reach):
        normal.set(where(concentric, _across(a, b), normal.get()))
    dist, direction = apart - reach, normal.get()
    return Touch(dist, centre_a + direction * (a.size[0] + dist * 0.5), direction)


def _across(a: Shape, b: Shape) -> Scalars:
    """Return the normal for two shapes whose centres coincide."""
    across = cross(a.axis, b.axis)
    return where(across @ across < _PARALLEL, X, normalize(across))
