"""Which geoms can collide, with what parameters, and which of them do.

Every contact that could occur has a slot. A step lists the slots that some lane uses, and all that
follows loops over that list. So the code does not grow with the number of pairs.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import mujoco
import numpy as np

from mcpjax.lanes.control import if_any, loop
from mcpjax.lanes.memory import IndexList, Records, Table
from mcpjax.lanes.values import Condition, Index, Scalars, maximum, minimum, scalars, sqrt
from mcpjax.physics.vector import collision_box as box
from mcpjax.physics.vector import collision_primitive as primitive
from mcpjax.physics.vector.collision_primitive import Shape, Touch
from mcpjax.physics.vector.model import Model
from mcpjax.physics.vector.smooth import Data

_G = mujoco.mjtGeom
PLANE, SPHERE, CAPSULE, BOX = map(
    int, (_G.mjGEOM_PLANE, _G.mjGEOM_SPHERE, _G.mjGEOM_CAPSULE, _G.mjGEOM_BOX)
)
COLLIDERS: dict[tuple[int, int], tuple[Callable[[Shape, Shape], list[Touch]], int]] = {
    (PLANE, SPHERE): (primitive.plane_sphere, 1),
    (PLANE, CAPSULE): (primitive.plane_capsule, 2),
    (PLANE, BOX): (primitive.plane_box, 4),
    (SPHERE, SPHERE): (primitive.sphere_sphere, 1),
    (SPHERE, CAPSULE): (primitive.sphere_capsule, 1),
    (SPHERE, BOX): (box.sphere_box, 1),
    (CAPSULE, CAPSULE): (primitive.capsule_capsule, 2),
    (CAPSULE, BOX): (box.capsule_box, 2),
    (BOX, BOX): (box.box_box, 12),
}
"""For each two types of geom, the function and how many contacts it gives."""
_MIX_FRICTION = {
    int(mujoco.mjtFricMix.mjFRICMIX_MAX): maximum,
    int(mujoco.mjtFricMix.mjFRICMIX_MIN): minimum,
    int(mujoco.mjtFricMix.mjFRICMIX_GEOMETRIC): lambda a, b: sqrt(a * b),
}


class Pair(NamedTuple):
    """Two geoms, in the order of their types, and the parameters of their contacts."""

    geoms: tuple[int, int]
    condim: int
    friction: Scalars
    """Along each tangent."""
    solref: Scalars
    solimp: Scalars
    margin: float
    gap: float


class Slot(NamedTuple):
    """Room for one contact. If only one of its geoms can move, that one is the second."""

    pair: Pair
    geoms: tuple[int, int]
    bodies: tuple[int, int]
    links: tuple[int, int]


class Collisions(NamedTuple):
    found: IndexList
    """The slots in which some lane's geoms are within their margin and gap."""
    records: Records
    """By slot. `pos` is from the second body's origin, and `normal` points to that body."""


def geom_pairs(m: Model) -> list[Pair]:
    """All that MuJoCo would test, sorted by their types."""
    if not (m.has("contact") and m.has("constraint")):
        return []
    pairs = [
        Pair(
            _by_type(m, m.pair_geom1[i], m.pair_geom2[i]),
            m.pair_dim[i],
            m.pair_friction[i, :2],
            *(getattr(m, f"pair_{name}")[i] for name in ("solref", "solimp", "margin", "gap")),
        )
        for i in range(m.npair)
    ]
    explicit = {frozenset(pair.geoms) for pair in pairs}
    pairs += [_mix(m, *geoms) for geoms in _candidates(m) if frozenset(geoms) not in explicit]
    return sorted(pairs, key=lambda pair: types(m, pair))


def types(m: Model, pair: Pair) -> tuple[int, int]:
    return m.geom_type[pair.geoms[0]], m.geom_type[pair.geoms[1]]


def contact_slots(m: Model) -> list[Slot]:
    slots = []
    for pair in geom_pairs(m):
        a, b = pair.geoms if m.link(m.geom_bodyid[pair.geoms[1]]) else pair.geoms[::-1]
        bodies = m.geom_bodyid[a], m.geom_bodyid[b]
        slot = Slot(pair, (a, b), bodies, (m.link(bodies[0]), m.link(bodies[1])))
        slots += [slot] * COLLIDERS[types(m, pair)][1]
    return slots


def collision(d: Data, slots: list[Slot]) -> Collisions:
    records = Records(len(slots), dist=(), pos=(3,), normal=(3,), tangent=(3,))
    collisions, start = Collisions(IndexList(len(slots)), records), 0
    for kinds, group in itertools.groupby(slots, key=lambda slot: types(d.m, slot.pair)):
        alike = list(group)
        _collide(d, kinds, alike[:: COLLIDERS[kinds][1]], start, collisions)
        start += len(alike)
    return collisions


def _collide(
    d: Data, kinds: tuple[int, int], pairs: list[Slot], start: int, collisions: Collisions
) -> None:
    """Test pairs of one kind, each given by its first slot, from the slot `start` on."""
    m, (collide, count) = d.m, COLLIDERS[kinds]
    geoms = {geom for slot in pairs for geom in slot.geoms}
    shapes = {geom: Shape(*d.geom(geom), m.geom_size[geom]) for geom in sorted(geoms)}
    firsts, seconds = (Table([shapes[slot.pair.geoms[i]] for slot in pairs]) for i in (0, 1))
    swapped = [slot.geoms != slot.pair.geoms for slot in pairs]
    shifts = Table([d.origin(slot.bodies[0]) - d.origin(slot.bodies[1]) for slot in pairs])
    constants = Table(
        [
            scalars(swap, slot.pair.margin + slot.pair.gap, *m.geom_rbound[list(slot.pair.geoms)])
            for slot, swap in zip(pairs, swapped, strict=True)
        ]
    )

    def placed(i: Index) -> tuple[Shape, Shape]:
        """From the origin of the slot's second body. Each use loads only what it needs."""
        a, b, shift, swap = firsts[i], seconds[i], shifts[i], constants[i][0]
        return a._replace(pos=a.pos + shift * (1 - swap)), b._replace(pos=b.pos + shift * swap)

    for i in loop(len(pairs)):
        swap, reach, *bounds = constants[i]
        with if_any(near := _may_touch(kinds, *placed(i), bounds, reach)):
            for k, touch in enumerate(collide(*placed(i))):
                touch = touch.only_if(near)
                with if_any(touch.dist < reach):
                    slot = i * count + (start + k)
                    collisions.found.append(slot)
                    record = collisions.records[slot]
                    record.dist, record.pos = touch.dist, touch.pos
                    record.normal = touch.normal * (1 - 2 * swap)
                    record.tangent = touch.tangent()


def _may_touch(kinds: tuple[int, int], a: Shape, b: Shape, bounds: Any, reach: Any) -> Condition:
    """By bounding spheres. A wall's would be too loose, so a box stands for itself."""
    if kinds[0] == PLANE:
        return True
    apart, reach = a.pos - b.pos, reach + bounds[0]
    if kinds[1] == BOX:
        apart = box.beyond(apart @ b.mat, b.size)
    else:
        reach += bounds[1]
    return apart @ apart < reach * reach


def _candidates(m: Model) -> Iterator[tuple[int, int]]:
    excluded, source = set(m.exclude_signature), m.source
    matching = source.geom_contype[:, None] & source.geom_conaffinity[None]
    for first, second in np.argwhere(np.triu(matching | matching.T, 1)).tolist():
        bodies = sorted(m.geom_bodyid[[first, second]])
        a, b = m.body_weldid[bodies]
        adjacent = a == m.body_weldid[m.body_parentid[b]] or b == m.body_weldid[m.body_parentid[a]]
        filtered = m.has("filterparent") and a and b and adjacent
        moves = m.link(a) or m.link(b)
        if a != b and moves and not filtered and (bodies[0] << 16) + bodies[1] not in excluded:
            yield _by_type(m, first, second)


def _by_type(m: Model, a: int, b: int) -> tuple[int, int]:
    return (a, b) if m.geom_type[a] <= m.geom_type[b] else (b, a)


def _mix(m: Model, *geoms: int) -> Pair:
    """The geom of higher priority decides. Margins and gaps add, whatever the priorities."""
    a, b = geoms
    margin, gap = m.geom_margin[a] + m.geom_margin[b], m.geom_gap[a] + m.geom_gap[b]
    if m.geom_priority[a] != m.geom_priority[b]:
        a = b = max(geoms, key=lambda geom: m.geom_priority[geom])
    friction = _MIX_FRICTION[m.opt.fricmix](m.geom_friction[a, 0], m.geom_friction[b, 0])
    solrefs = m.geom_solref[[a, b]]
    return Pair(
        (geoms[0], geoms[1]),
        max(m.geom_condim[a], m.geom_condim[b]),
        scalars(friction, friction),
        solrefs.sum(axis=0) / 2 if min(solrefs[:, 0]) > 0 else solrefs.min(axis=0),
        (m.geom_solimp[a] + m.geom_solimp[b]) / 2,
        margin,
        gap,
    )
