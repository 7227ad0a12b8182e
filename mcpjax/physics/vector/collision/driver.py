"""Finding the contacts of one state.

The code has a loop over the groups of pairs, and in it a loop for each kind of pair. So its size
does not grow with the number of geoms. Bounding volumes rule out a group, and then a pair, before
the narrow phase runs.
"""

import collections
import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from mcpjax.lanes.control import if_any, loop
from mcpjax.lanes.memory import Table
from mcpjax.lanes.values import Condition, Index, Scalars, where
from mcpjax.physics.vector.algebra import zeros
from mcpjax.physics.vector.collision import native
from mcpjax.physics.vector.collision.bounds import BoundingVolumes, Geom
from mcpjax.physics.vector.collision.contact_list import ContactList
from mcpjax.physics.vector.collision.narrow_phase import NarrowPhase, in_lanes
from mcpjax.physics.vector.collision.pairs import HFIELD, MESH, PLANE, Pair, geom_pairs
from mcpjax.physics.vector.collision.primitive import Shape
from mcpjax.physics.vector.collision.terrain import Terrain
from mcpjax.physics.vector.model import Model
from mcpjax.physics.vector.smooth import UNTURNED, Data


class _Kind(NamedTuple):
    """What the pairs that share their code have in common."""

    types: tuple[int, int]
    """Shapes that go to MuJoCo C all count as meshes, apart from height fields."""
    terrain: int
    """Which of the two geoms stands for a terrain, or -1."""

    @classmethod
    def of(cls, m: Model, pair: Pair) -> "_Kind":
        first = HFIELD if pair.types[0] == HFIELD else MESH
        types = pair.types if in_lanes(m, pair.types) else (first, MESH)
        return cls(types, int(pair.flipped) if pair.terrain else -1)


class Collisions:
    """All that is known of a model's collisions before any state is."""

    def __init__(self, m: Model) -> None:
        self.m = m
        self.pairs = sorted(geom_pairs(m), key=lambda pair: (_Kind.of(m, pair), pair.group))
        self.groups = sorted({pair.group for pair in self.pairs})
        geoms = {geom for pair in self.pairs for geom in pair.geoms}
        self.mounts = {
            geom: m.in_weld(m.geom_bodyid[geom], m.geom_pos[geom], m.geom_quat[geom])
            for geom in sorted(geoms.union(*{pair.terrain for pair in self.pairs}))
        }
        """The frame of each geom that can collide, in that of the body it is welded to."""

    def find(self, d: Data) -> ContactList:
        """Return the contacts of a state."""
        most = sum(_most_contacts(self.m, pair) for pair in self.pairs)
        contacts = ContactList(len(self.groups), most)
        if not self.pairs:
            return contacts
        places, kinds, first = _Places(self, d), [], 0
        for kind, alike in itertools.groupby(self.pairs, lambda pair: _Kind.of(self.m, pair)):
            kinds.append(_Pairs(self, places, kind, members := list(alike), first))
            first += len(members)
        may_touch = self._group_test(d)
        for group in loop(len(self.groups)):
            with if_any(may_touch(group)), contacts.filling(group):
                for pairs in kinds:
                    pairs.collide(group, contacts)
        return contacts

    def _group_test(self, d: Data) -> Callable[[Index], Condition]:
        """Return a test of whether the spheres round a group's two bodies are close."""
        members: dict[int, set[int]] = {}
        reaches = dict.fromkeys(self.groups, 0.0)
        for pair in self.pairs:
            unbounded = pair.types[0] == PLANE or pair.terrain
            reaches[pair.group] = max(reaches[pair.group], math.inf if unbounded else pair.reach)
            for side, geom in zip(pair.sides, pair.by_side, strict=True):
                members.setdefault(side, set()).add(geom)
        bounded = {
            side for (_, sides, _), reach in reaches.items() if reach < math.inf for side in sides
        }
        if not bounded:
            return lambda group: True
        centres, radii = {side: zeros(3) for side in members}, dict.fromkeys(members, 0.0)
        for side in sorted(bounded):
            centre, radii[side] = self._sphere(sorted(members[side]))
            centres[side] = d.origin(side) + d.frame(side, centre, UNTURNED).pos
        firsts, seconds = (
            Table([centres[sides[i]] for _, sides, _ in self.groups]) for i in (0, 1)
        )
        # The last term covers the rounding errors of positions in the world.
        limits = Table(
            [radii[a] + radii[b] + reach + 5e-3 for (_, (a, b), _), reach in reaches.items()]
        )

        def may_touch(group: Index) -> Any:
            apart, limit = firsts[group] - seconds[group], limits[group]
            return apart @ apart < limit * limit

        return may_touch

    def _sphere(self, geoms: list[int]) -> tuple[Scalars, float]:
        """Return the centre and the radius of a sphere round geoms that are welded together."""
        centres = np.array([self.mounts[geom].pos for geom in geoms], float)
        radii = self.m.source.geom_rbound[geoms, None]
        centre = ((centres - radii).min(axis=0) + (centres + radii).max(axis=0)) / 2
        reach = np.linalg.norm(centres - centre, axis=1, keepdims=True) + radii
        return centre.astype(object), float(reach.max())


class _Places:
    """Where the bodies and the geoms of one state are, as tables."""

    def __init__(self, collisions: Collisions, d: Data) -> None:
        sides = {side for pair in collisions.pairs for side in pair.sides}
        frames = {side: d.frame(side, zeros(3), UNTURNED) for side in sorted(sides)}
        welds, groups = d.m.body_weldid[d.m.source.geom_bodyid], collisions.groups
        geoms = sorted({geom for pair in collisions.pairs for geom in pair.geoms})
        self.rows = {geom: row for row, geom in enumerate(geoms)}
        self.centres = Table([frames[welds[x]].then(collisions.mounts[x]).pos for x in geoms])
        """By row, from the origin of the geom's body."""
        self.mats = Table([frames[welds[x]].mat for x in geoms])
        """By row, of the body that the geom is welded to."""
        self.shifts = Table([d.origin(a) - d.origin(b) for _, (a, b), _ in groups])
        """By group, the origin of the first body from that of the second."""


class _Pairs:
    """The pairs of one kind, as tables. Their numbers among all pairs start at `first`."""

    def __init__(
        self, collisions: Collisions, places: _Places, kind: _Kind, pairs: list[Pair], first: int
    ) -> None:
        self._collisions, self._places = collisions, places
        self._kind, self._pairs, self._first = kind, pairs, first
        counts = collections.Counter(pair.group for pair in pairs)
        sizes = [counts[group] for group in collisions.groups]
        self._spans = Table(list(zip(itertools.accumulate([0, *sizes]), sizes, strict=False)))
        self._numbers = Table([(float(x.flipped), x.reach, np.array(x.geoms)) for x in pairs])
        self._geoms = [self._as_mounted([pair.geoms[i] for pair in pairs]) for i in (0, 1)]
        self._rows = [Table([places.rows[pair.geoms[i]] for pair in pairs]) for i in (0, 1)]
        self._narrow_phase = NarrowPhase(collisions.m, kind.types, len(pairs))

    def collide(self, group: Index, contacts: ContactList) -> None:
        """Add the contacts that the group's pairs of this kind have."""
        start, count = self._spans[group]
        for k in loop(count):
            pair = k + start
            flipped, reach, _ = self._numbers[pair]
            for ids, geoms, near in self._candidates(group, pair):
                for touch in self._narrow_phase.touches(pair, ids, geoms, reach, near):
                    with if_any(exists := touch.dist < reach):
                        touch = touch._replace(normal=touch.normal * (1 - 2 * flipped))
                        geom = where(flipped > 0.5, ids[1], ids[0])
                        contacts.add(touch, exists, (pair + self._first).as_value(), geom)

    def _candidates(
        self, group: Index, pair: Index
    ) -> Iterator[tuple[Scalars, Callable[[], list[Geom]], Condition]]:
        """Loop over the two geoms of a pair, or over those that it stands for on a terrain.

        Each turn gives their numbers, a function that places them, and the lanes to test.
        """
        ids, static = self._numbers[pair][2], self._kind.terrain

        def both(found: Geom | None = None) -> list[Geom]:
            return [
                found if found and i == static else self._placed(group, pair, i) for i in (0, 1)
            ]

        if static < 0:
            yield ids, both, True
            return
        members = set().union(*{x.terrain for x in self._pairs})
        last = max(members)
        by_number = self._as_mounted([x if x in members else last for x in range(last + 1)])
        centre = self._placed(group, pair, 1 - static).shape.pos - self._places.shifts[group]
        for ids[static], near in Terrain(self._collisions.m, self._pairs).near(pair, centre):
            yield ids, functools.partial(both, self._in_world(group, by_number(ids[static]))), near

    def _placed(self, group: Index, pair: Index, which: int) -> Geom:
        """Return one of a pair's geoms, from the origin of the group's second body."""
        geom, places, row = self._geoms[which](pair), self._places, self._rows[which][pair]
        if all(x.sides[0] == 0 and x.flipped == which for x in self._pairs):
            return self._in_world(group, geom)
        flipped = self._numbers[pair][0]
        pos = places.centres[row] + places.shifts[group] * (flipped if which else 1 - flipped)
        return Geom(
            geom.shape._replace(pos=pos, mat=places.mats[row] @ geom.shape.mat), geom.bounds
        )

    def _in_world(self, group: Index, geom: Geom) -> Geom:
        """Return a geom of the world's body, from the origin of the group's second body."""
        return Geom(
            geom.shape._replace(pos=geom.shape.pos + self._places.shifts[group]), geom.bounds
        )

    def _as_mounted(self, geoms: list[int]) -> Callable[[Any], Geom]:
        """Return a look-up of these geoms by their place in the list, in their bodies' frames."""
        m, mounts = self._collisions.m, self._collisions.mounts
        distinct = {geom: row for row, geom in enumerate(dict.fromkeys(geoms))}
        shapes = {x: Shape(*mounts[x], m.geom_size[x], float(m.geom_dataid[x])) for x in distinct}
        rows = Table([distinct[geom] for geom in geoms])
        table = Table([Geom(shape, BoundingVolumes.of(m, x)) for x, shape in shapes.items()])
        return lambda place: table[rows[place]]


def _most_contacts(m: Model, pair: Pair) -> float:
    collider = in_lanes(m, pair.types)
    most = collider.most if collider else native.MOST_CONTACTS
    return most * max(len(pair.terrain), 1)
