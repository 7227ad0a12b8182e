"""How a sphere, a capsule or a box meets one prism, as MuJoCo's GJK and EPA would find.

A prism is taken to go down for ever.
"""

from typing import Any, NamedTuple

import jax
import numpy as np

from mcpjax.lanes.control import if_any, loop
from mcpjax.lanes.functions import sign
from mcpjax.lanes.memory import Shared, Variable
from mcpjax.lanes.values import (
    Condition,
    Scalar,
    Scalars,
    clip,
    is_constant,
    minimum,
    scalars,
    where,
)
from mcpjax.physics.vector.algebra import TINY, Z, cross, norm, normalize, zeros
from mcpjax.physics.vector.collision.box import beyond
from mcpjax.physics.vector.collision.hfield.grid import Prism
from mcpjax.physics.vector.collision.primitive import NEVER, Touch

_ONE_HOT = np.eye(3).astype(object)


class Core(NamedTuple):
    """A geom as a point, a segment or a box, with a radius that rounds it."""

    axes: Scalars
    """A row for each direction in which it extends: none, one or three."""
    halves: Scalars
    radius: Any

    def corner(self, way: Scalars) -> Scalars:
        """Return the point that is furthest in a direction, without the radius."""
        ends = (x * (half * sign(x @ way)) for x, half in zip(self.axes, self.halves, strict=True))
        return sum(ends, zeros(3))

    def extent(self, way: Scalars) -> Any:
        """Return how far it reaches in a direction, without the radius."""
        return sum(abs(x @ way) * half for x, half in zip(self.axes, self.halves, strict=True))


class Hit(NamedTuple):
    """Where a geom is nearest a prism, or deepest in it."""

    dist: Any
    normal: Scalars
    point: Scalars
    """On the prism."""
    edges: Scalars
    """1 for each edge of the prism's top that the point is on or under, and 0 for the others."""
    on_wall: Any = 0.0
    """1 if the point is below the prism's top, and 0 if it is on the top."""
    free: Scalars = zeros(3)
    """1 for each axis of a box along which its touching edge or face extends."""

    def touch(self) -> Touch:
        return Touch(self.dist, self.point + self.normal * (self.dist / 2), self.normal)


def choose(condition: Condition, chosen: Any, otherwise: Any) -> Any:
    """Apply `where` to each field of two named tuples."""
    return jax.tree.map(lambda a, b: where(condition, a, b), chosen, otherwise)


def find(prism: Prism, core: Core, reach: Scalar) -> Hit:
    """Return the hit of a geom on a prism. A distance beyond `reach` is only a lower bound."""
    if len(core.axes) == 0:
        hit = _to_point(prism, zeros(3))
    elif len(core.axes) == 1:
        deepest = _by_separating_axes(prism, core)
        hit = choose(deepest.dist < 0, deepest, _to_segment(prism, core))
    else:
        hit = _by_separating_axes(prism, core)
        if not is_constant(reach, 0):
            found = Variable(hit, seldom_used=True)
            with if_any(is_apart := prism.near & (hit.dist > 1e-6) & (hit.dist < reach)):
                found.set(choose(is_apart, _to_box(prism, core), hit))
            hit = found.get()
    return hit._replace(dist=where(prism.near, hit.dist - core.radius, NEVER))


def on_top(prism: Prism, core: Core) -> Hit:
    """Return the hit of a geom on the whole plane of a prism's top."""
    hit = _on_face(prism.normal, prism.corners[0], core, zeros(3), 0.0)
    return hit._replace(dist=hit.dist - core.radius)


def _to_point(prism: Prism, point: Scalars) -> Hit:
    """Find the prism's nearest point. From inside it, the way out is through the nearest face."""
    height = prism.height(point)
    above = Hit(height, prism.normal, point - prism.normal * height, zeros(3))
    hit = Variable(choose(prism.covers(point, slack=0.0), above, _to_outline(prism.corners, point)))
    with if_any(low := prism.near & (point[2] < prism.summit)):
        level = np.column_stack([prism.corners[:, :2], [point[2]] * 3])
        beside = _to_outline(level, point)._replace(on_wall=1.0)
        a, b, c = ((point - level[k]) @ wall < 0 for k, wall in enumerate(prism.walls))
        inside = a & b & c
        within = beside._replace(dist=-beside.dist, normal=-beside.normal)
        within = choose(height > within.dist, above, within)
        applies = low & (where(inside, height, prism.height(beside.point)) < 0)
        hit.set(choose(applies, choose(inside, within, beside), hit.get()))
    return hit.get()


def _to_outline(corners: Scalars, point: Scalars) -> Hit:
    """Find the nearest point on a triangle's outline."""
    least, nearest, edges = NEVER, zeros(3), zeros(3)
    for k in range(3):
        start, edge = corners[k], corners[(k + 1) % 3] - corners[k]
        along = clip((point - start) @ edge / (edge @ edge), 0.0, 1.0)
        here = start + edge * along
        nearer = (square := (point - here) @ (point - here)) < least
        nearest, edges = where(nearer, here, nearest), where(nearer, _edges_at(k, along), edges)
        least = minimum(least, square)
    return Hit(norm(point - nearest), normalize(point - nearest), nearest, edges)


def _edges_at(k: int, along: Any) -> Scalars:
    """Return which edges a point is on, given how far along edge `k` it is, from 0 to 1."""
    return np.roll(scalars(1.0, where(along < 1, 0.0, 1.0), where(along > 0, 0.0, 1.0)), k)


def _to_segment(prism: Prism, core: Core) -> Hit:
    """Find the prism's nearest point to a segment that is outside it."""
    (axis,), (half,) = core.axes, core.halves
    # The segment's nearest point is an end, or is its nearest to one of the prism's edges.
    best, other = (_to_point(prism, axis * end) for end in (half, -half))
    best = choose(other.dist < best.dist, other, best)
    for k, (corner, edge) in enumerate(zip(prism.corners, prism.edges, strict=True)):
        across = cross(edge, axis)
        along = clip(across @ cross(-corner, axis) / (across @ across + TINY), 0.0, 1.0)
        own = axis * clip((corner + edge * along) @ axis, -half, half)
        along = clip((own - corner) @ edge / (edge @ edge), 0.0, 1.0)
        point = corner + edge * along
        top = Hit(norm(own - point), normalize(own - point), point, _edges_at(k, along))
        own = axis * clip(corner[:2] @ axis[:2] / (axis[:2] @ axis[:2] + TINY), -half, half)
        point = scalars(*corner[:2], own[2])
        dist = where(own[2] < corner[2], norm(own - point), NEVER)
        upright = Hit(dist, normalize(own - point), point, _edges_at(k, 0.0), 1.0)
        for hit in (top, upright):
            best = choose(hit.dist < best.dist, hit, best)
    return best


def _to_box(prism: Prism, box: Core) -> Hit:
    """Find the prism's nearest point to a box that is outside it."""
    # The box's nearest point is on one of its edges, or is its nearest to a corner of the top.
    best = Variable(Hit(NEVER, Z, zeros(3), zeros(3)))
    for k, corner in enumerate(prism.corners):
        along = box.axes @ corner
        gap = -beyond(along, box.halves) @ box.axes
        free = scalars(*(where(x < 0, 1.0, 0.0) for x in np.abs(along) - box.halves))
        hit = Hit(norm(gap), normalize(gap), corner, _edges_at(k, 0.0), 0.0, free)
        best.set(choose((hit.dist < best.get().dist) & (free.sum() > 1), hit, best.get()))
    signs = [np.roll([0.0, y, z], j) for j in range(3) for y in (-1, 1) for z in (-1, 1)]
    for i in loop(len(signs)):
        side = Shared(np.array(signs))[i]
        free, middle = 1 - np.abs(side), side * box.halves @ box.axes
        edge = Core((free @ box.axes)[None], scalars(free @ box.halves), 0.0)
        hit = _to_segment(prism._replace(corners=prism.corners - middle), edge)
        is_within = abs((hit.point + hit.normal * hit.dist) @ edge.axes[0]) < edge.halves[0] - 1e-7
        hit = hit._replace(point=hit.point + middle, free=where(is_within, free, 0.0))
        best.set(choose(hit.dist < best.get().dist, hit, best.get()))
    return best.get()


def _by_separating_axes(prism: Prism, core: Core) -> Hit:
    """Find the shortest way out of the prism for a segment or a box that is in it."""
    best = _on_face(prism.normal, prism.corners[0], core, zeros(3), 0.0)
    others = [
        _on_face(wall, prism.corners[k], core, _ONE_HOT[k], 1.0)
        for k, wall in enumerate(prism.walls)
    ]
    for j in range(len(core.axes)):
        others += [
            _across(prism, core, j, k, is_upright) for k in range(3) for is_upright in (0, 1)
        ]
        if len(core.axes) == 3:
            others.append(_on_corner(prism, core, j))
    for hit in others:
        best = choose(hit.dist > best.dist, hit, best)
    return best


def _on_face(normal: Scalars, corner: Scalars, core: Core, edges: Scalars, on_wall: float) -> Hit:
    """Measure along the normal of one of the prism's faces, which has this corner."""
    dist = -core.extent(normal) - corner @ normal
    return Hit(dist, normal, core.corner(-normal) - normal * dist, edges, on_wall)


def _on_corner(prism: Prism, core: Core, j: int) -> Hit:
    """Measure along the normal of the box's face on axis `j` that looks down."""
    normal = core.axes[j] * sign(core.axes[j][2])
    point, edges = prism.corners[0], _edges_at(0, 0.0)
    for k in (1, 2):
        higher = prism.corners[k] @ normal > point @ normal
        point, edges = (
            where(higher, prism.corners[k], point),
            where(higher, _edges_at(k, 0.0), edges),
        )
    return Hit(-core.halves[j] - point @ normal, normal, point, edges, 0.0, 1 - _ONE_HOT[j])


def _across(prism: Prism, core: Core, j: int, k: int, is_upright: int) -> Hit:
    """Measure across the geom's axis `j` and the prism's edge `k`, or its edge below corner `k`."""
    corner, axis = prism.corners[k], core.axes[j]
    edge = Z if is_upright else prism.edges[k]
    across = cross(edge, axis)
    ahead, behind = (prism.corners[(k + i) % 3] - corner for i in (1, 2))
    way = -sign(across @ behind)
    normal = normalize(across) * way
    # Only a direction in which this edge is the prism's furthest can be the shortest way out.
    exists = (normal @ ahead <= 0 if is_upright else normal[2] >= 0) & (
        across @ across > 1e-10 * (edge @ edge)
    )
    dist = where(exists, -core.extent(normal) - corner @ normal, -NEVER)
    along = cross(core.corner(-normal) - corner, axis) @ across / (across @ across + TINY)
    point = corner + edge * (minimum(along, 0.0) if is_upright else clip(along, 0.0, 1.0))
    edges = _edges_at(k, 0.0) if is_upright else _ONE_HOT[k]
    return Hit(dist, normal, point, edges, float(is_upright), _ONE_HOT[j])
