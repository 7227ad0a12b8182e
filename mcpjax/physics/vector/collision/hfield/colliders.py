"""Contacts of a height field with a sphere, a capsule or a box: those that MuJoCo C finds."""

from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np

from mcpjax.lanes.control import if_any, loop
from mcpjax.lanes.memory import Records, Variable
from mcpjax.lanes.values import Condition, Scalar, Scalars, largest, minimum, scalars, where
from mcpjax.physics.vector.algebra import X, Y, Z, norm, zeros
from mcpjax.physics.vector.collision.hfield import hits, manifold, seams
from mcpjax.physics.vector.collision.hfield.grid import Field, Prism
from mcpjax.physics.vector.collision.hfield.hits import Core, Hit, choose
from mcpjax.physics.vector.collision.primitive import NEVER, PairContext, Shape, Touch

MOST_CONTACTS = mujoco.mjMAXCONPAIR
"""Between a field and one geom. MuJoCo C has the same limit."""


def hfield_sphere(hfield: Shape, sphere: Shape, context: PairContext) -> Iterator[Touch]:
    """Touch each prism once."""
    return _collide(hfield, sphere, Core(zeros(0, 3), zeros(0), sphere.size[0]), context)


def hfield_capsule(hfield: Shape, capsule: Shape, context: PairContext) -> Iterator[Touch]:
    """Touch each prism once, or twice where the capsule lies on its top."""
    axes = (capsule.axis @ hfield.mat)[None]
    return _collide(hfield, capsule, Core(axes, capsule.size[1:2], capsule.size[0]), context)


def hfield_box(hfield: Shape, box: Shape, context: PairContext) -> Iterator[Touch]:
    """Touch each prism at up to four points."""
    return _collide(hfield, box, Core(box.mat.T @ hfield.mat, box.size, 0.0), context)


def may_touch_hfield(hfield: Shape, box: Shape, radius: Scalar, context: PairContext) -> Condition:
    """Return false only in lanes where a box, rounded by a radius, is out of the field's reach."""
    core, found = Core(box.mat.T @ hfield.mat, box.size, radius + 1e-5), Variable(0.0)
    for prism in _prisms(Field(hfield, box, context), core, context.reach):
        found.set(where(prism.near, 1.0, found.get()))
    return found.get() > 0


def _collide(hfield: Shape, geom: Shape, core: Core, context: PairContext) -> Iterator[Touch]:
    """Loop over a geom's contacts with all the prisms, once those that coincide are merged."""
    field, reach = Field(hfield, geom, context), context.reach
    contacts = _Contacts(bounding_radius=norm(core.halves) + core.radius)
    for prism in _prisms(field, core, reach):
        hit = hits.find(prism, core, reach)
        with if_any(hit.dist < reach):
            for touch in _touches(field, prism, core, hit, contacts, context):
                contacts.add(touch, reach)
    yield from contacts.placed(geom.pos, hfield.mat, reach)


def _touches(
    field: Field, prism: Prism, core: Core, hit: Hit, contacts: "_Contacts", context: PairContext
) -> list[Touch]:
    """Turn a hit on a prism into contacts.

    To a geom that sticks out below the field and is nearer to leaving that way, the field is a
    flat one that is upside down.
    """
    reach = context.reach
    flat = prism._replace(corners=np.column_stack([prism.corners[:, :2], [-field.bottom] * 3]))
    below = hits.on_top(flat, core._replace(axes=core.axes * scalars(1, 1, -1)))
    under = (below.dist > hit.dist) & (field.bottom > -core.extent(Z) - core.radius)
    mirror = scalars(1.0, 1.0, where(under, -1.0, 1.0))

    def unmirrored(touch: Touch) -> Touch:
        return Touch(touch.dist, touch.pos * mirror, touch.normal * mirror)

    contacts.add_spare(unmirrored(choose(under, below, hit).touch()), reach)
    below = below._replace(dist=where(flat.covers(below.point), below.dist, NEVER))
    hit = choose(under, below, seams.settle(field, prism, core, hit, reach))
    if not context.m.has("multiccd"):
        return [unmirrored(hit.touch())]
    prism = prism._replace(corners=where(under, flat.corners, prism.corners))
    touches = manifold.spread(prism, core._replace(axes=core.axes * mirror), hit, reach)
    return [unmirrored(touch) for touch in touches]


def _prisms(field: Field, core: Core, reach: Scalar) -> Iterator[Prism]:
    """Loop over the prisms that the geom is near, and whose tops' planes it reaches."""
    for prism in field.prisms(scalars(*(core.extent(way) + core.radius for way in (X, Y, Z)))):
        gap = prism.height(zeros(3)) - core.extent(prism.normal) - core.radius
        with if_any(near := prism.near & (gap < reach)):
            yield prism._replace(near=near)


class _Contacts:
    """Each lane's contacts with the field so far."""

    def __init__(self, bounding_radius: Scalar) -> None:
        self._rows = Records(MOST_CONTACTS, dist=(), pos=(3,), normal=(3,))
        self._count, self._apart = Variable(0.0), bounding_radius * 1e-3
        self._spare = Variable(Touch(NEVER, zeros(3), Z), seldom_used=True)

    def add(self, touch: Touch, reach: Scalar) -> None:
        """Append a contact. If it coincides with an earlier one, keep the deeper of the two."""
        count = self._count.get()
        is_new = (touch.dist < reach) & (count < MOST_CONTACTS)
        pending = Variable(where(is_new, 1.0, 0.0))
        for i in loop(largest(where(is_new, count + 1, 0.0))):
            row, waits, is_end = self._rows[i], pending.get() > 0, i.as_value() >= count
            gap = row.pos - touch.pos
            twin = (gap @ gap <= self._apart * self._apart) & (row.normal @ touch.normal > 0.99)
            write = waits & (is_end | twin & (touch.dist < row.dist))
            row.dist, row.pos, row.normal, _ = choose(write, touch, _read(row))
            self._count.add(where(waits & is_end, 1.0, 0.0))
            pending.set(where(is_end | twin, 0.0, pending.get()))

    def add_spare(self, touch: Touch, reach: Scalar) -> None:
        """Remember the deepest hit, which is the contact if all of them are dropped."""
        spare = self._spare.get()
        self._spare.set(choose(touch.dist < minimum(spare.dist, reach), touch, spare))

    def placed(self, pos: Scalars, mat: Scalars, reach: Scalar) -> Iterator[Touch]:
        """Loop over the contacts, given the geom's centre and the field's axes."""
        spare = self._spare.get()
        self.add(spare.only_if(self._count.get() < 1), reach)
        count = self._count.get()
        for i in loop(largest(count)):
            touch = choose(i.as_value() < count, _read(self._rows[i]), Touch(NEVER, zeros(3), Z))
            yield Touch(touch.dist, pos + mat @ touch.pos, mat @ touch.normal)


def _read(row: Any) -> Touch:
    return Touch(row.dist, row.pos, row.normal)
