"""Contacts of a box with a sphere, a capsule or a box: those that MuJoCo C finds."""

from typing import Any

import numpy as np

from mcpjax.lanes.control import if_any
from mcpjax.lanes.functions import sign
from mcpjax.lanes.memory import Variable
from mcpjax.lanes.values import Scalars, clip, maximum, minimum, negate, scalars, where
from mcpjax.physics.vector import ray
from mcpjax.physics.vector.algebra import TINY, X, Y, Z, cross, norm, normalize, zeros
from mcpjax.physics.vector.collision.primitive import (
    NEVER,
    SMALL,
    Segment,
    Shape,
    Touch,
    nearest_points,
)


def sphere_box(sphere: Shape, box: Shape) -> list[Touch]:
    return [_ball_box((sphere.pos - box.pos) @ box.mat, sphere.size[0], box)]


def capsule_box(capsule: Shape, box: Shape) -> list[Touch]:
    """At the point of the axis that is nearest the box, and where the axis then leaves the box."""
    centre, axis = (capsule.pos - box.pos) @ box.mat, capsule.axis @ box.mat
    radius, half = capsule.size[0], axis * capsule.size[1]
    # An axis that pierces the box is moved clear of it, and the contacts are moved back.
    lift = Variable((0.0, zeros(3)))
    with if_any(overlaps := _overlaps(centre, half, box.size)):
        depth, way_out = _segment_depth(centre, axis, capsule.size[1], box.size)
        distance = where(overlaps & (depth > 0), depth + radius, 0.0)
        lift.set((distance, where(distance > 0, way_out * distance, 0.0)))
    distance, shift = lift.get()
    centre = centre + shift
    nearest = _segment_nearest(centre, half, box.size)
    other, exists = _segment_second(centre + half * nearest, half, nearest, box.size)

    def touch(t: Any) -> Touch:
        lifted = _ball_box(centre + half * t, radius, box)
        return lifted._replace(dist=lifted.dist - distance, pos=lifted.pos - box.mat @ shift * 0.5)

    return [touch(nearest), touch(other).only_if(exists)]


def box_box(a: Shape, b: Shape) -> list[Touch]:
    """By separating axes: where two edges cross, or at the corners of two faces' overlap."""
    face_depth, face = _least(
        [_face(own, other, k, own is a) for own, other in ((a, b), (b, a)) for k in range(3)]
    )
    edge_depth, edges = _least([_edges(a, b, i, j) for i in range(3) for j in range(3)])
    # An edge's axis that is nearly a face's must be clearly better, or a resting box would rock.
    handicap = where(abs(edges[0] @ face[2]) > 0.99, 0.05 * abs(face_depth), 0.0)
    crossing, apart = edge_depth < face_depth - handicap, -minimum(face_depth, edge_depth)
    first, *others = _face_touches(a, b, face)
    at_edges = _edge_touch(a, b, edges)
    first = Touch(*(where(crossing, *both) for both in zip(at_edges[:3], first[:3], strict=True)))
    touches = [first, *(touch.only_if(negate(crossing)) for touch in others)]
    least = where(apart > 0, apart, -NEVER)
    return [touch._replace(dist=maximum(touch.dist, least)) for touch in touches]


def beyond(point: Scalars, size: Scalars) -> Scalars:
    """From the nearest point of a box to `point`, in the box's frame."""
    return point - scalars(*map(clip, point, -size, size))


def _ball_box(centre: Scalars, radius: Any, box: Shape) -> Touch:
    """`centre` is in the box's frame. From inside, the way out is through the nearest face."""
    outside = beyond(centre, box.size)
    depth, way_out = _least([(box.size[i] - abs(centre[i]), e) for i, e in enumerate((X, Y, Z))])
    inside = depth >= 0
    normal = where(inside, way_out * -sign(way_out @ centre), -normalize(outside))
    dist = where(inside, -depth, norm(outside)) - radius
    return Touch(
        dist, box.pos + box.mat @ (centre + normal * (radius + dist / 2)), box.mat @ normal
    )


def _least(candidates: list[tuple[Any, Scalars]]) -> tuple[Any, Scalars]:
    """The first of those whose number is least."""
    least, chosen = candidates[0]
    for number, vector in candidates[1:]:
        least, chosen = minimum(least, number), where(number < least, vector, chosen)
    return least, chosen


def _overlaps(centre: Scalars, half: Scalars, size: Scalars) -> Any:
    """Whether a segment's bounding box meets the box."""
    x, y, z = (abs(c) < abs(h) + s for c, h, s in zip(centre, half, size, strict=True))
    return x & y & z


def _segment_depth(centre: Scalars, axis: Scalars, length: Any, size: Scalars) -> tuple[Any, Any]:
    """How far a segment must move to leave a box, and which way, by the separating axes."""
    candidates = []
    for direction in [X, Y, Z, *(normalize(cross(edge, axis)) for edge in (X, Y, Z))]:
        depth = np.abs(direction) @ size + length * abs(direction @ axis) - abs(direction @ centre)
        depth = where(direction @ direction > 0.5, depth, NEVER)
        candidates.append((depth, direction * sign(direction @ centre)))
    return _least(candidates)


def _segment_nearest(centre: Scalars, half: Scalars, size: Scalars) -> Any:
    """The t in [-1, 1] at which centre + t half is nearest the box.

    The slope of the squared distance rises with t, and is linear between the faces' planes. So
    its root lies between the last crossing where it is negative and the first where it is not.
    """

    def slope(t: Any) -> Any:
        return beyond(centre + half * t, size) @ half

    # A slope of next to nothing counts as rising, so the first end wins if both are as near.
    level = -1e-7 * (half @ half)
    low, high, low_slope, high_slope = -1.0, 1.0, slope(-1.0), slope(1.0)
    for c, h, s in zip(centre, half, size, strict=True):
        inverse = 1 / where(abs(h) < SMALL, SMALL, h)
        for t in (clip((face - c) * inverse, -1.0, 1.0) for face in (-s, s)):
            here = slope(t)
            raises, lowers = (here < level) & (t > low), (here >= level) & (t < high)
            low, low_slope = where(raises, t, low), where(raises, here, low_slope)
            high, high_slope = where(lowers, t, high), where(lowers, here, high_slope)
    root = low + (high - low) * clip(-low_slope / maximum(high_slope - low_slope, 1e-30), 0.0, 1.0)
    return where(low_slope >= level, -1.0, where(high_slope < level, 1.0, root))


def _outside(point: Scalars, size: Scalars) -> list[Any]:
    """Return, for each axis, whether a point is beyond the box's two faces on that axis."""
    return [abs(x) > s * (1 + 1e-5) for x, s in zip(point, size, strict=True)]


def _towards_corner(point: Scalars, half: Scalars, size: Scalars) -> Scalars:
    """Move a segment's end that is nearest an edge to the corner that MuJoCo C takes it to be at.

    MuJoCo C goes by where the segment's whole line passes the edge's line. If that is beyond a
    corner, then it looks for the second contact as from that corner.
    """
    outside = _outside(point, size)
    across = scalars(*(where(out, h, 0.0) for out, h in zip(outside, half, strict=True)))
    passing = point - half * (beyond(point, size) @ across / (across @ across + TINY))
    at_edge = sum(where(out, 1.0, 0.0) for out in outside) > 1.5
    moves = [at_edge & negate(a) & b for a, b in zip(outside, _outside(passing, size), strict=True)]
    return scalars(*map(where, moves, map(clip, passing, -2 * size, 2 * size), point))


def _segment_second(point: Scalars, half: Scalars, t: Any, size: Scalars) -> tuple[Any, Any]:
    """Where a segment that is nearest the box at `point`, its `t`, makes a second contact.

    That is as far along it as it stays over the box. From a face it goes the longer way.
    From an edge or a corner it goes the way in which it mostly runs inward, and there is no
    second contact if it points straight at the box.
    """
    point = _towards_corner(point, half, size)
    outside = _outside(point, size)
    # As in MuJoCo C, a segment that does not move along an axis counts as going down it.
    inward = [o & (where(h > 0, x, -x) < 0) for o, h, x in zip(outside, half, point, strict=True)]
    faces, entered = (sum(where(x, 1.0, 0.0) for x in flags) for flags in (outside, inward))
    lean = sum(
        where(out, where(enters, h * h, -h * h), 0.0)
        for out, enters, h in zip(outside, inward, half, strict=True)
    )

    def reach(way: float) -> Any:
        most, on_box = 1 - way * t, point - beyond(point, size)
        for out, x, h, s in zip(outside, on_box, half * way, size, strict=True):
            room = (s - x * sign(h)) / maximum(abs(h), SMALL)
            most = where(negate(out) | ((h * x < 0) & (faces > 1.5)), minimum(most, room), most)
        return most

    ahead, behind = reach(1.0), reach(-1.0)
    second = where(where(faces < 1.5, ahead - behind, lean) < 0, t - behind, t + ahead)
    return second, (faces < 1.5) | ((entered > 0.5) & (entered < faces - 0.5))


def _overlap(a: Shape, b: Shape, direction: Scalars) -> Any:
    """Of the two boxes' shadows on a line."""
    reach = np.abs(direction @ a.mat) @ a.size + np.abs(direction @ b.mat) @ b.size
    return reach - abs(direction @ (b.pos - a.pos))


def _face(own: Shape, other: Shape, k: int, is_first: bool) -> tuple[Any, Scalars]:
    """The depth along a face's normal; its three axes, its size, its box's centre and its box."""
    order = [(k + 1) % 3, (k + 2) % 3, k]
    u, v, normal = own.mat.T[order]
    normal = normal * sign(normal @ (other.pos - own.pos))
    which = np.full(3, float(is_first), object)
    return _overlap(own, other, own.mat[:, k]), scalars(
        u, v, normal, own.size[order], own.pos, which
    )


def _edges(a: Shape, b: Shape, i: int, j: int) -> tuple[Any, Scalars]:
    """The depth across two edges; that direction, each edge's, and their half lengths."""
    across = cross(a.mat[:, i], b.mat[:, j])
    depth = where(across @ across < 1e-7, NEVER, _overlap(a, b, normalize(across)))
    lengths = scalars(a.size[i], b.size[j], 0.0)
    return depth, scalars(normalize(across), a.mat[:, i], b.mat[:, j], lengths)


def _edge_touch(a: Shape, b: Shape, edges: Scalars) -> Touch:
    across, along_a, along_b, lengths = edges
    normal = across * sign(across @ (b.pos - a.pos))

    def edge(box: Shape, towards: Scalars, along: Scalars, length: Any) -> Segment:
        corner = box.mat @ (box.size * scalars(*map(sign, towards @ box.mat)))
        return Segment(box.pos + corner - along * (along @ corner), along, length)

    on_a, on_b = nearest_points(
        edge(a, normal, along_a, lengths[0]), edge(b, -normal, along_b, lengths[1])
    )
    return Touch((on_b - on_a) @ normal, (on_a + on_b) * 0.5, normal)


def _face_touches(a: Shape, b: Shape, face: Scalars) -> list[Touch]:
    """The face of the other box that most opposes `face`, cut to the outline of `face`."""
    axes, size, centre, of_first = face[:3], face[3], face[4], face[5, 0] > 0.5
    other = Shape(*(where(of_first, *both) for both in zip(b, a, strict=True)))
    # From here on, x and y are along the face and z is the height above it.
    directions = (axes @ other.mat).T
    spans = directions * other.size[:, None]
    _, (out, u, v) = _least([(-abs(directions[k, 2]), np.roll(spans, -k, 0)) for k in range(3)])
    middle = axes @ (other.pos - centre) - out * sign(out[2]) - Z * size[2]
    points, touches = list[tuple[Scalars, Any]](), []
    for point, exists in _outline(middle, u, v, size[:2]):
        for earlier, existed in points:
            gap = (point - earlier)[:2]
            exists &= negate(existed & (gap @ gap < 1e-10 * (size[:2] @ size[:2])))
        points.append((point, exists))
        pos = centre + scalars(*point[:2], size[2] + point[2] * 0.5) @ axes
        touches.append(Touch(point[2], pos, axes[2] * where(of_first, 1.0, -1.0)).only_if(exists))
    return touches


def _outline(middle: Scalars, u: Scalars, v: Scalars, size: Scalars) -> list[tuple[Scalars, Any]]:
    """Twelve points, each with whether it is a corner of a parallelogram cut to a rectangle.

    They are where each side enters and leaves the rectangle, and the rectangle's own corners.
    """
    signs, found = [(1, 1), (-1, 1), (-1, -1), (1, -1)], []
    corners = [middle + u * x + v * y for x, y in signs]
    for start, end in zip(corners, [*corners[1:], corners[0]], strict=True):
        enters, leaves = ray.common((0.0, 1.0), *map(ray.slab, size, start, end - start))
        for t, is_new in ((enters, True), (leaves, leaves < 1)):
            found.append((start + (end - start) * clip(t, 0.0, 1.0), (enters <= leaves) & is_new))
    area = u[0] * v[1] - u[1] * v[0]
    inverse = 1 / where(abs(area) < SMALL, SMALL, area)
    for corner in signs:
        x, y = size * corner - middle[:2]
        s, t = (x * v[1] - y * v[0]) * inverse, (y * u[0] - x * u[1]) * inverse
        point = middle + u * clip(s, -1.0, 1.0) + v * clip(t, -1.0, 1.0)
        found.append((point, (abs(s) <= 1) & (abs(t) <= 1)))
    return found
