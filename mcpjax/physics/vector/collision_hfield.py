"""Contacts with a height field: those that MuJoCo C finds.

MuJoCo C collides the geom with each prism of the field as if it stood alone. A contact whose
normal could not occur on the whole surface, because a neighbouring prism is in the way, is then
moved onto the prism's top or dropped. Last, contacts that coincide are merged. With a margin,
the geom and the prism each grow by half of it.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import mujoco
import numpy as np

from mcpjax.lanes.control import if_any, loop
from mcpjax.lanes.memory import Records, Variable
from mcpjax.lanes.values import (
    Condition,
    Scalar,
    Scalars,
    clip,
    largest,
    maximum,
    minimum,
    negate,
    scalars,
    where,
)
from mcpjax.physics.vector.algebra import Z, cross, norm, normalize, zeros
from mcpjax.physics.vector.collision_primitive import NEVER, Context, Shape, Touch, Unsure
from mcpjax.physics.vector.collision_prism import MOST_HEIGHTS, Field, Prism

_KEEP, _PROJECT, _HIDE = 0.0, 1.0, 2.0
"""What becomes of a prism's contact. A hidden one survives only at the geom's deepest point."""
_SLACK = 1e-5
"""MuJoCo's tolerance, both for lengths and for the sines of angles."""
_ALIKE = 2e-5
"""Two unit vectors count as parallel if the square of their difference is below this."""


class _Hit(NamedTuple):
    """How a geom meets one prism by itself."""

    dist: Any
    normal: Scalars
    point: Scalars
    """The point of the prism at which it does."""
    edges: Scalars
    """1 for each edge of the prism that the point is on or under, and 0 for the others."""
    on_wall: Any
    """1 if the point is below the prism's top, and 0 if it is on the top."""


def hfield_sphere(hfield: Shape, sphere: Shape, context: Context) -> Iterator[Touch | Unsure]:
    """Touch each prism at its point that is nearest the sphere's centre."""
    if context.m.nhfielddata > MOST_HEIGHTS:
        yield Unsure(context.near)
        return
    field, radius, reach = Field(hfield, sphere, context), sphere.size[0], context.reach
    contacts = _Contacts(radius)
    for prism in field.prisms(np.full(3, radius, object)):
        # To a sphere that sticks out below it, the field is a flat one that is upside down.
        under = field.bottom > clip(prism.height(zeros(3)), -radius, 0.0)
        mirror = scalars(1.0, 1.0, where(under, -1.0, 1.0))
        corners = prism.corners.copy()
        corners[:, 2] = where(under, -field.bottom, corners[:, 2])
        prism = prism._replace(corners=corners)
        hit = _nearest(prism, zeros(3))
        hit = hit._replace(dist=where(prism.near, hit.dist - radius, NEVER))
        with if_any(hit.dist < reach):
            fate = _fate(field, prism, hit, is_flat=under)
            touch = _settle(prism, hit, fate, lambda way: way * (radius + reach / 2), reach)
            for x, add in ((touch, contacts.add), (_as_touch(hit), contacts.add_spare)):
                add(Touch(x.dist, x.pos * mirror, x.normal * mirror), reach)
    yield from contacts.placed(sphere.pos, hfield.mat, reach)


def may_touch_hfield(hfield: Shape, box: Shape, radius: Scalar, context: Context) -> Condition:
    """Return false only in lanes where a box, rounded by a radius, is out of the field's reach."""
    if context.m.nhfielddata > MOST_HEIGHTS:
        return context.near
    spans, found = hfield.mat.T @ box.mat * box.size, Variable(0.0)
    radius = radius + _SLACK
    for prism in Field(hfield, box, context).prisms(np.abs(spans).sum(axis=1) + radius):
        gap = prism.height(zeros(3)) - np.abs(prism.normal @ spans).sum() - radius
        found.set(where(prism.near & (gap < context.reach), 1.0, found.get()))
    return found.get() > 0


def _nearest(prism: Prism, point: Scalars) -> _Hit:
    """Find the prism's nearest point. From inside it, the way out is through the nearest face."""
    height = prism.height(point)
    on_top = _Hit(height, prism.normal, point - prism.normal * height, zeros(3), 0.0)
    on_edge = _nearest_on_edges(prism.corners, point)
    hit = Variable(_choose(prism.covers(point, slack=0.0), on_top, on_edge))
    highest = maximum(maximum(prism.corners[0, 2], prism.corners[1, 2]), prism.corners[2, 2])
    with if_any(low := prism.near & (point[2] < highest)):
        level = np.column_stack([prism.corners[:, :2], [point[2]] * 3])
        beside = _nearest_on_edges(level, point)._replace(on_wall=1.0)
        a, b, c = ((point - level[k]) @ prism.walls[k] < 0 for k in range(3))
        inside = a & b & c
        within = beside._replace(dist=-beside.dist, normal=-beside.normal)
        within = _choose(height > within.dist, on_top, within)
        applies = low & (where(inside, height, prism.height(beside.point)) < 0)
        hit.set(_choose(applies, _choose(inside, within, beside), hit.get()))
    return hit.get()


def _nearest_on_edges(corners: Scalars, point: Scalars) -> _Hit:
    """Find the nearest point on a triangle's outline."""
    least, nearest, edges = NEVER, zeros(3), zeros(3)
    for k in range(3):
        start, edge = corners[k], corners[(k + 1) % 3] - corners[k]
        along = clip((point - start) @ edge / (edge @ edge), 0.0, 1.0)
        here = start + edge * along
        touched = np.roll(scalars(1.0, where(along < 1, 0.0, 1.0), where(along > 0, 0.0, 1.0)), k)
        nearer = (square := (point - here) @ (point - here)) < least
        nearest, edges = where(nearer, here, nearest), where(nearer, touched, edges)
        least = minimum(least, square)
    return _Hit(norm(point - nearest), normalize(point - nearest), nearest, edges, 0.0)


def _fate(field: Field, prism: Prism, hit: _Hit, is_flat: Condition = False) -> Any:
    """Decide what becomes of a hit, by the neighbours beyond the edges that it is on."""
    fate, all_rim, off_rim = _KEEP, True, False
    for k, outward in enumerate(prism.outwards):
        beyond, is_rim = field.across(prism, k)
        beyond, touched = where(is_flat, Z, beyond), hit.edges[k] > 0
        # Over a ridge, any normal between those of the two tops is one of the whole surface.
        passes = hit.normal @ normalize(cross(prism.edges[k], beyond)) > _SLACK
        ridge = where(passes, _PROJECT, _KEEP)
        valley = where(_parallel(beyond, prism.normal), _HIDE, _PROJECT)
        leans = touched & negate(is_rim) & (hit.normal @ outward > _SLACK)
        fate = maximum(fate, where(leans, where(beyond @ outward > _SLACK, ridge, valley), _KEEP))
        all_rim &= is_rim | negate(touched)
        off_rim |= touched & is_rim & (hit.normal @ prism.walls[k] > 1e-3)
    sideways = (hit.on_wall > 0) | (hit.normal @ prism.normal <= 1e-3)
    fate = where(sideways, _PROJECT, where(_parallel(hit.normal, prism.normal), _KEEP, fate))
    return where(all_rim, _KEEP, where(off_rim & (fate > _KEEP), _HIDE, fate))


def _settle(
    prism: Prism, hit: _Hit, fate: Any, support: Callable[[Scalars], Scalars], reach: Scalar
) -> Touch:
    """Keep a hit, move it onto the prism's top, or drop it.

    `support` gives the grown geom's furthest point in a direction.
    """
    up, slack, middle = prism.normal, reach + _SLACK, prism.corners.sum(axis=0) / 3

    def sunk(point: Scalars) -> Any:
        return reach / 2 - prism.height(point)

    deepest, limit = support(-up), 7 * (reach - hit.dist) + slack
    emerges = prism.height(support(up)) >= -_SLACK
    is_deepest = prism.covers(deepest) & ((deepest - hit.point) @ hit.normal <= slack + reach / 2)
    # Failing that, the geom's own point of the hit is used, or else its point under the middle.
    witness = hit.point + hit.normal * (hit.dist - reach / 2)
    inward = middle - deepest - up * ((middle - deepest) @ up)
    slope = support(normalize(normalize(inward) * 0.25 - up)) - deepest
    run = slope @ normalize(inward)
    beneath = deepest + slope * minimum(norm(inward) / maximum(run, 1e-15), 1.0)
    spans = (run > 1e-15) & (norm(inward) <= run + _SLACK) & (sunk(beneath) <= limit)
    other = where(prism.covers(witness), witness, beneath)
    is_other = (fate < _HIDE) & (sunk(deepest) <= limit) & (prism.covers(witness) | spans)
    is_other &= (other @ up <= slack) & (sunk(other) > 0) & negate(is_deepest)
    other = where(prism.covers(witness), witness, middle + up * prism.height(beneath))
    buried = prism.covers(zeros(3)) & ((prism.height(zeros(3)) <= slack) | emerges & (fate > 1.5))
    point = where(emerges & is_other, other, deepest)
    moved = Touch(reach - sunk(point), point + up * (sunk(point) / 2), up)
    moved = moved.only_if((hit.dist < reach) & (emerges & (is_deepest | is_other) | buried))
    return _choose(fate > _KEEP, moved, _as_touch(hit))


class _Contacts:
    """Each lane's contacts with the field so far. Like MuJoCo C, it takes no more than 50."""

    def __init__(self, bounding_radius: Scalar) -> None:
        self._rows = Records(mujoco.mjMAXCONPAIR + 1, dist=(), pos=(3,), normal=(3,))
        self._count, self._apart = Variable(0.0), bounding_radius * 1e-3
        self._spare = Variable(Touch(NEVER, zeros(3), Z), seldom_used=True)

    def add(self, touch: Touch, reach: Scalar) -> None:
        """Append a contact. If it coincides with an earlier one, keep the deeper of the two."""
        count = self._count.get()
        is_new = (touch.dist < reach) & (count < mujoco.mjMAXCONPAIR)
        pending = Variable(where(is_new, 1.0, 0.0))
        for i in loop(largest(where(is_new, count + 1, 0.0))):
            row, waits, is_end = self._rows[i], pending.get() > 0, i.as_value() >= count
            gap = row.pos - touch.pos
            twin = (gap @ gap <= self._apart * self._apart) & (row.normal @ touch.normal > 0.99)
            write = waits & (is_end | twin & (touch.dist < row.dist))
            row.dist, row.pos, row.normal, _ = _choose(write, touch, _read(row))
            self._count.add(where(waits & is_end, 1.0, 0.0))
            pending.set(where(is_end | twin, 0.0, pending.get()))

    def add_spare(self, touch: Touch, reach: Scalar) -> None:
        """Remember the deepest hit, which is the contact if all of them are dropped."""
        spare = self._spare.get()
        self._spare.set(_choose(touch.dist < minimum(spare.dist, reach), touch, spare))

    def placed(self, pos: Scalars, mat: Scalars, reach: Scalar) -> Iterator[Touch]:
        """Loop over the contacts, given the geom's centre and the field's axes."""
        spare = self._spare.get()
        self.add(spare.only_if(self._count.get() < 1), reach)
        count = self._count.get()
        for i in loop(largest(count)):
            touch = _choose(i.as_value() < count, _read(self._rows[i]), Touch(NEVER, zeros(3), Z))
            yield Touch(touch.dist, pos + mat @ touch.pos, mat @ touch.normal)


def _read(row: Any) -> Touch:
    return Touch(row.dist, row.pos, row.normal)


def _as_touch(hit: _Hit) -> Touch:
    return Touch(hit.dist, hit.point + hit.normal * (hit.dist / 2), hit.normal)


def _parallel(a: Scalars, b: Scalars) -> Any:
    return (a - b) @ (a - b) < _ALIKE


def _choose(condition: Condition, chosen: Any, otherwise: Any) -> Any:
    """Apply `where` to each field of two named tuples."""
    return jax.tree.map(lambda a, b: where(condition, a, b), chosen, otherwise)
