"""The several contacts that a hit becomes where a face or an edge lies nearly flat on a face."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mcpjax.lanes.control import break_unless_any, if_any, loop
from mcpjax.lanes.functions import sign
from mcpjax.lanes.memory import Records, Variable
from mcpjax.lanes.values import (
    Condition,
    Scalar,
    Scalars,
    largest,
    maximum,
    minimum,
    negate,
    scalars,
    where,
)
from mcpjax.physics.vector.algebra import Z, cross, normalize, zeros
from mcpjax.physics.vector.collision.hfield.grid import Prism
from mcpjax.physics.vector.collision.hfield.hits import Core, Hit, choose
from mcpjax.physics.vector.collision.primitive import NEVER, Touch

_COSINE, _SINE = 0.996, 0.0888
"""Of the largest angle at which MuJoCo C takes two things to lie flat on each other."""
_MOST_CORNERS = 7
"""Of a rectangle that is cut to a triangle."""
_NOTHING = Touch(NEVER, zeros(3), Z)


class _Face(NamedTuple):
    """A face of a box."""

    centre: Scalars
    normal: Scalars
    sides: Scalars
    """Two vectors from the centre, each to the middle of a side."""


def spread(prism: Prism, core: Core, hit: Hit, reach: Scalar) -> list[Touch]:
    """Return the contacts of a hit: up to two for a capsule, and up to four for a box."""
    exists = (hit.dist < reach) & (hit.on_wall < 1)
    if len(core.axes) == 0:
        return [hit.touch()]
    if len(core.axes) == 1:
        (axis,), (half,), up = core.axes, core.halves, prism.normal
        lies = exists & (hit.normal @ up > _COSINE) & (abs(axis @ up) < _SINE)
        found = _edge_on_top(prism, -axis * half - up * core.radius, axis * (2 * half), lies, reach)
    else:
        found = _of_box(prism, core, hit, exists, reach)
    is_spread: Any = False
    for touch in found:
        is_spread |= touch.dist < NEVER
    return [choose(is_spread, found[0], hit.touch()), *found[1:]]


def _of_box(prism: Prism, box: Core, hit: Hit, exists: Any, reach: Scalar) -> list[Touch]:
    """Try a face on the top, then an edge of the top on a face, then an edge on the top."""
    up, found = prism.normal, Variable([_NOTHING] * 4, seldom_used=True)
    face, lies = _face_towards(box, hit, -up)
    lies &= exists & (hit.normal @ up > _SINE) & (face.normal @ hit.normal < -_SINE)
    with if_any(lies):
        found.set(_face_on_top(prism, face, lies, reach))
    exists &= negate(lies)

    face, faces_hit = _face_towards(box, hit, -hit.normal)
    start, edge, lies = zeros(3), zeros(3), False
    # The last of these is the one that MuJoCo C tries first.
    for k in (1, 2, 0):
        corner, own = prism.corners[k], prism.edges[k]
        is_level = (hit.edges[k] > 0) & (abs(normalize(own) @ face.normal) < _SINE)
        start, edge = where(is_level, corner, start), where(is_level, own, edge)
        lies |= is_level
    with if_any(lies := lies & exists & faces_hit):
        touches = _edge_on_face(face, start, edge, lies, reach)
        found.set(choose(lies, [*touches, _NOTHING, _NOTHING], found.get()))
    exists &= negate(lies) & (hit.normal @ up > _COSINE)

    start, edge, lies = box.corner(-hit.normal), zeros(3), False
    for j in reversed(range(3)):
        is_level = (hit.free.sum() < 1 + hit.free[j]) & (abs(box.axes[j] @ up) < _SINE)
        away = box.axes[j] * (-2 * box.halves[j] * sign(start @ box.axes[j]))
        edge, lies = where(is_level, away, edge), lies | is_level
    with if_any(lies := lies & exists):
        touches = _edge_on_top(prism, start, edge, lies, reach)
        found.set(choose(lies, [*touches, _NOTHING, _NOTHING], found.get()))
    return found.get()


def _face_towards(box: Core, hit: Hit, way: Scalars) -> tuple[_Face, Any]:
    """Return the box's face at the hit that looks nearly this way, and whether there is one."""
    spans = box.axes * box.halves[:, None]
    face, exists = _Face(zeros(3), Z, zeros(2, 3)), False
    for j, axis in enumerate(box.axes):
        side = sign(axis @ way)
        # MuJoCo C starts each face at its own corner, which decides the four that are kept.
        x, y, z = spans
        sides = [(y, z * side), (-z * side, -x), (y, -x * side)][j]
        looks = (hit.free[j] < 1) & (abs(axis @ way) > _COSINE)
        face = choose(looks, _Face(spans[j] * side, axis * side, np.array(sides)), face)
        exists |= looks
    return face, exists


def _edge_on_top(
    prism: Prism, start: Scalars, edge: Scalars, lies: Condition, reach: Scalar
) -> list[Touch]:
    """Touch at the two ends of the part of a geom's edge that is over the prism's top."""
    up, limits = prism.normal, zip(prism.outwards, prism.corners, strict=True)
    ends = _cut(start, edge, [(outward, outward @ corner) for outward, corner in limits], lies)
    touches = [(Touch(prism.height(x), x - up * (prism.height(x) / 2), up), on) for x, on in ends]
    return [touch.only_if(on & (touch.dist <= reach)) for touch, on in touches]


def _edge_on_face(
    face: _Face, start: Scalars, edge: Scalars, lies: Condition, reach: Scalar
) -> list[Touch]:
    """Touch at the two ends of the part of a prism's edge that is under a box's face."""
    touches = []
    for point, exists in _cut(start, edge, [(x, x @ x) for x in (*face.sides, *-face.sides)], lies):
        dist = (point - face.centre) @ face.normal
        touch = Touch(dist, point - face.normal * (dist / 2), -face.normal)
        touches.append(touch.only_if(exists & (dist <= reach)))
    return touches


def _cut(
    start: Scalars, edge: Scalars, limits: list[tuple[Scalars, Any]], lies: Condition
) -> list[tuple[Scalars, Any]]:
    """Cut an edge to where `way @ point <= most` for each limit. Return its ends, if it has any."""
    enters, leaves = 0.0, 1.0
    for way, most in limits:
        rate = way @ edge
        crossing = (most - way @ start) / where(abs(rate) < 1e-20, 1e-20, rate)
        enters = where(rate <= -1e-20, maximum(enters, crossing), enters)
        leaves = where(rate <= -1e-20, leaves, minimum(leaves, crossing))
    exists = lies & (enters <= leaves)
    return [(start + edge * where(exists, t, 0.0), exists) for t in (enters, leaves)]


class _Polygon:
    """A polygon in each lane, whose number of corners differs from lane to lane."""

    def __init__(self) -> None:
        self._rows, self._count = Records(_MOST_CORNERS + 1, point=(3,)), Variable(0.0)

    @property
    def count(self) -> Any:
        return self._count.get()

    def append(self, point: Scalars, exists: Any) -> None:
        count = self.count
        exists &= count < _MOST_CORNERS
        for i in loop(largest(where(exists, count + 1, 0.0))):
            row = self._rows[i]
            row.point = where(exists & (i.as_value() >= count), point, row.point)
        self._count.add(where(exists, 1.0, 0.0))

    def __getitem__(self, corner: Any) -> Scalars:
        return scalars(*self._rows.gather(corner))

    def sides(self) -> Iterator[tuple[Scalars, Scalars, Any]]:
        """Loop over the two ends of each side, and the lanes that have such a side."""
        count = self.count
        for i in loop(largest(count)):
            following = self._rows[i + 1].point
            end = where(i.as_value() + 1 < count, following, self._rows[0].point)
            yield self._rows[i].point, end, i.as_value() < count


def _face_on_top(prism: Prism, face: _Face, lies: Any, reach: Scalar) -> list[Touch]:
    """Touch at up to four corners of the part of a box's face that is over the prism's top."""
    polygon, (u, v) = _Polygon(), face.sides
    for corner in (u + v, u - v, -u - v, v - u):
        polygon.append(face.centre + corner, lies)
    for k in reversed(range(3)):
        outward, corner = prism.outwards[k], prism.corners[k]
        whole, polygon = polygon, _Polygon()
        for start, end, exists in whole.sides():
            before, after = (start - corner) @ outward, (end - corner) @ outward
            crossing = start + (end - start) * (before / (before - after))
            polygon.append(crossing, exists & (before * after < 0))
            polygon.append(end, exists & (after <= 0))
    whole, polygon = polygon, _Polygon()
    for start, _, exists in whole.sides():
        polygon.append(start, exists & (prism.height(start) <= reach))
    touches = []
    for corner in _four_corners(polygon):
        exists = corner < polygon.count
        point = where(exists, polygon[corner], 0.0)
        below = point - prism.normal * prism.height(point)
        dist = (below - point) @ face.normal
        touches.append(Touch(dist, below - face.normal * (dist / 2), -face.normal).only_if(exists))
    return touches


def _four_corners(polygon: _Polygon) -> Scalars:
    """Choose four corners that span a large area, by the same greedy search as MuJoCo C."""
    count, first = polygon.count, scalars(0.0, 1.0, 2.0, 3.0)
    chosen = Variable(first)

    def area(corners: Scalars) -> Any:
        a, b, c, d = (polygon[corner] for corner in corners)
        return abs(cross(a - c, b - d)[2])

    def after(corner: Any) -> Any:
        return where(corner + 1 < count, corner + 1, 0.0)

    def advance(which: int, active: Any) -> Any:
        """Move one corner on if that enlarges the area, and return the lanes in which it does."""
        moved = trial.get()
        moved[which] = after(moved[which])
        enlarges = active & (abs(moved[which] - moved[(which + 1) % 4]) > 0)
        enlarges &= (larger := area(moved)) > most.get()
        break_unless_any(enlarges)
        for variable, value in ((trial, moved), (chosen, moved), (most, larger)):
            variable.set(where(enlarges, value, variable.get()))
        return enlarges

    with if_any(count > 4):
        trial, most = Variable(first), Variable(area(first))
        for anchor in loop(largest(count)):
            corners, pushed = scalars(anchor.as_value(), *trial.get()[1:]), True
            for i in (1, 2, 3):
                pushed &= abs(corners[i] - corners[i - 1]) < 1
                corners[i] = where(pushed, after(corners[i]), corners[i])
            trial.set(corners)
            for _ in loop(_MOST_CORNERS):
                moves = advance(3, (count > 4) & (anchor.as_value() < count))
                for which in (2, 1):
                    for _ in loop(_MOST_CORNERS):
                        advance(which, moves)
    return chosen.get()
