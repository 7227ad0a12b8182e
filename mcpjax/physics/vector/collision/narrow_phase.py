"""Finding the contacts of two geoms: in lanes for the frequent shapes, and else by MuJoCo C."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from mcpjax.lanes.control import if_any
from mcpjax.lanes.values import Condition, Index, Scalar, Scalars
from mcpjax.physics.vector.collision import bounds, box, native, primitive
from mcpjax.physics.vector.collision.bounds import Geom
from mcpjax.physics.vector.collision.gap import Gaps
from mcpjax.physics.vector.collision.hfield import colliders as hfield
from mcpjax.physics.vector.collision.hfield.grid import MOST_HEIGHTS
from mcpjax.physics.vector.collision.mesh import plane_mesh
from mcpjax.physics.vector.collision.pairs import (
    BOX,
    CAPSULE,
    CYLINDER,
    ELLIPSOID,
    HFIELD,
    MESH,
    PLANE,
    SPHERE,
)
from mcpjax.physics.vector.collision.primitive import PairContext, Touch
from mcpjax.physics.vector.model import Model


class Collider(NamedTuple):
    function: Callable[..., Iterable[Touch]]
    most: int
    """How many contacts it can give for one pair of geoms."""
    needs_context: bool = False
    """Whether the function takes a `PairContext` after the two shapes."""


_COLLIDERS: dict[tuple[int, int], Collider] = {
    (PLANE, SPHERE): Collider(primitive.plane_sphere, 1),
    (PLANE, CAPSULE): Collider(primitive.plane_capsule, 2),
    (PLANE, ELLIPSOID): Collider(primitive.plane_ellipsoid, 1),
    (PLANE, CYLINDER): Collider(primitive.plane_cylinder, 4),
    (PLANE, BOX): Collider(primitive.plane_box, 4),
    (PLANE, MESH): Collider(plane_mesh, 4, needs_context=True),
    (HFIELD, SPHERE): Collider(hfield.hfield_sphere, hfield.MOST_CONTACTS, needs_context=True),
    (HFIELD, CAPSULE): Collider(hfield.hfield_capsule, hfield.MOST_CONTACTS, needs_context=True),
    (HFIELD, BOX): Collider(hfield.hfield_box, hfield.MOST_CONTACTS, needs_context=True),
    (SPHERE, SPHERE): Collider(primitive.sphere_sphere, 1),
    (SPHERE, CAPSULE): Collider(primitive.sphere_capsule, 1),
    (SPHERE, CYLINDER): Collider(primitive.sphere_cylinder, 1),
    (SPHERE, BOX): Collider(box.sphere_box, 1),
    (CAPSULE, CAPSULE): Collider(primitive.capsule_capsule, 2),
    (CAPSULE, BOX): Collider(box.capsule_box, 2),
    (BOX, BOX): Collider(box.box_box, 12),
}
"""By the types of the two geoms."""


def in_lanes(m: Model, types: tuple[int, int]) -> Collider | None:
    """Return the collider for geoms of these types, or None if they need MuJoCo C."""
    # Without nativeccd, MuJoCo C collides height fields through libccd, whose contacts differ.
    if types[0] == HFIELD and (m.nhfielddata > MOST_HEIGHTS or not m.has("nativeccd")):
        return None
    return _COLLIDERS.get(types)


class NarrowPhase:
    """The narrow phase for so many pairs of geoms of the same types."""

    def __init__(self, m: Model, types: tuple[int, int], pairs: int) -> None:
        self._m, self._types, self._collider = m, types, in_lanes(m, types)
        self._gaps = None if self._collider or types[0] == HFIELD else Gaps(m, pairs)

    def touches(
        self,
        pair: Index,
        ids: Scalars,
        geoms: Callable[[], list[Geom]],
        reach: Scalar,
        near: Condition,
    ) -> Iterator[Touch]:
        """Loop over the contacts of two geoms, unless they are apart in every lane.

        Each test calls `geoms` again, so that it loads only what it needs.
        """
        m, collider = self._m, self._collider
        with contextlib.ExitStack() as branches:
            for test in bounds.tests(self._types, in_lanes=bool(collider)):
                a, b = geoms()
                branches.enter_context(if_any(near := near & test(a, b, reach)))
            if collider:
                context = [PairContext(m, reach, near)] if collider.needs_context else []
                for touch in collider.function(*(geom.shape for geom in geoms()), *context):
                    yield touch.only_if(near)
                return
            with if_any(near := self._may_touch(pair, geoms(), PairContext(m, reach, near))):
                a, b = geoms()
                yield from native.collide(m, ids, a.shape, b.shape, reach, near)

    def _may_touch(self, pair: Index, geoms: list[Geom], context: PairContext) -> Condition:
        """Look closer than bounding volumes can, since a call of MuJoCo C costs microseconds."""
        a, b = geoms
        if self._gaps:
            shapes, solids = (a.shape, b.shape), (a.bounds.solid, b.bounds.solid)
            return self._gaps.may_touch(pair, shapes, solids, context.reach, context.near)
        if self._m.nhfielddata > MOST_HEIGHTS:
            return context.near
        around = b.shape._replace(pos=b.centre, size=b.bounds.half)
        return hfield.may_touch_hfield(a.shape, around, b.bounds.radius, context)
