"""The sensors that read contacts: `touch` and `contact`.

A model may have dozens that differ only in what they watch. Those share one loop.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import mujoco
import numpy as np

from mcpjax.lanes.control import if_any, if_equal, loop
from mcpjax.lanes.memory import Records, Table, Variable
from mcpjax.lanes.values import Condition, Index, Scalars, negate, scalars, sqrt, where, widen
from mcpjax.physics.vector import ray
from mcpjax.physics.vector.algebra import (
    IDENTITY,
    TINY,
    Frame,
    X,
    Y,
    about,
    at_point,
    cross,
    spatial,
    zeros,
)
from mcpjax.physics.vector.collision.primitive import NEVER
from mcpjax.physics.vector.model import Model
from mcpjax.physics.vector.smooth import Data
from mcpjax.physics.vector.solver.contacts import Contacts
from mcpjax.physics.vector.solver.solve import Forces

FIELDS = "found", "force", "torque", "dist", "pos", "normal", "tangent", "linvel", "angvel"
REDUCTIONS = "none", "mindist", "maxforce", "netforce"
_OBJ, _SENSOR = mujoco.mjtObj, mujoco.mjtSensor
_NET_FRAME = {"dist": 0.0, "normal": X, "tangent": Y}


class _SensorKind(NamedTuple):
    """What the sensors that share their code have in common."""

    is_touch: bool
    fields: tuple[str, ...]
    reduction: str
    places: int
    zone: ray.RayShape | None
    """The shape of the sensor's site, if it has one."""


class _Watch(NamedTuple):
    """What one sensor watches."""

    geoms: Scalars
    """The start and the end of the range of geoms on its first side, and of that on its second."""
    origin: Scalars
    """That of a body nearby. Positions are taken from it, to be exact far out in the world too."""
    site: Frame
    size: Scalars


class _Match(NamedTuple):
    """A contact, turned so that its normal points from the sensor's first object to its second."""

    matches: Condition
    slot: Any
    group: Any
    way: Any
    """1 if that is the direction in which the list of contacts has it, and otherwise -1."""
    mujocos_way: Any
    """The same, for the direction in which MuJoCo has it."""


def contact_sensors(d: Data, contacts: Contacts, solved: Forces) -> dict[int, Scalars]:
    """Return the readings of all touch and contact sensors, by sensor."""
    m, kinds, readings = d.m, dict[_SensorKind, list[int]](), dict[int, Scalars]()
    for sensor, kind in enumerate(m.sensor_type):
        if kind in (_SENSOR.mjSENS_TOUCH.value, _SENSOR.mjSENS_CONTACT.value):
            kinds.setdefault(_kind(m, sensor), []).append(sensor)
    for kind, sensors in kinds.items():
        results = Records(len(sensors), values=(m.sensor_dim[sensors[0]],))
        watches = Table([_watch(d, sensor) for sensor in sensors])
        involved = Table([x for sensor in sensors for x in _involved(m, sensor, contacts)] or [0])
        for k in loop(len(sensors)):
            reader = _Reader(d, contacts, solved, kind, watches[k])
            seen = reader.matches(involved, k * len(contacts.sides))
            results[k].values = reader.touch(seen) if kind.is_touch else reader.contact(seen)
        readings |= {sensor: results[k].values for k, sensor in enumerate(sensors)}
    return readings


def _kind(m: Model, sensor: int) -> _SensorKind:
    has_site = m.sensor_objtype[sensor] == _OBJ.mjOBJ_SITE
    zone = ray.SOLIDS[m.site_type[m.sensor_objid[sensor]]] if has_site else None
    data, reduction, places = m.sensor_intprm[sensor, :3]
    fields = tuple(name for bit, name in enumerate(FIELDS) if data >> bit & 1)
    is_touch = m.sensor_type[sensor] == _SENSOR.mjSENS_TOUCH
    return _SensorKind(is_touch, fields, REDUCTIONS[reduction], places, zone)


def _watch(d: Data, sensor: int) -> _Watch:
    m, site, sides = d.m, d.m.sensor_objid[sensor], _sides(d.m, sensor)
    geoms = scalars(*([x.start, x.stop] for x in sides))
    if m.sensor_objtype[sensor] == _OBJ.mjOBJ_SITE:
        return _Watch(geoms, d.origin(m.site_bodyid[site]), d.site(site), m.site_size[site])
    bodies = (m.geom_bodyid[geom] for side in sorted(sides, key=len) for geom in side)
    return _Watch(geoms, d.origin(next(filter(m.link, bodies), 0)), IDENTITY, zeros(3))


def _involved(m: Model, sensor: int, contacts: Contacts) -> list[int]:
    """Return 1 for each group of contacts that may match the sensor, and 0 for the others."""
    ours, theirs = (set(m.body_weldid[m.source.geom_bodyid[x]]) for x in _sides(m, sensor))
    return [
        int((a in ours and b in theirs) or (b in ours and a in theirs)) for a, b in contacts.sides
    ]


def _sides(m: Model, sensor: int) -> tuple[range, range]:
    first = m.sensor_objtype[sensor], m.sensor_objid[sensor]
    if m.sensor_type[sensor] == _SENSOR.mjSENS_TOUCH:
        first = _OBJ.mjOBJ_BODY.value, m.site_bodyid[first[1]]
    return _geoms(m, *first), _geoms(m, m.sensor_reftype[sensor], m.sensor_refid[sensor])


def _geoms(m: Model, kind: int, index: int) -> range:
    """Return the geoms that one side of a sensor accepts. MuJoCo numbers them by body."""
    if kind == _OBJ.mjOBJ_GEOM:
        return range(index, index + 1)
    if kind not in (_OBJ.mjOBJ_BODY.value, _OBJ.mjOBJ_XBODY.value):
        return range(m.ngeom)
    last = index if kind == _OBJ.mjOBJ_BODY else m.subtree(index)[-1]
    return range(*np.searchsorted(m.source.geom_bodyid, [index, last + 1]).tolist())


class _Reader:
    """The code of one sensor of a kind."""

    def __init__(
        self, d: Data, contacts: Contacts, solved: Forces, kind: _SensorKind, watch: _Watch
    ) -> None:
        self._d, self._m, self._contacts, self._solved = d, d.m, contacts, solved
        self._kind, self._watch = kind, watch
        self._wanted = [name for name in kind.fields if name != "found"]

    def matches(self, involved: Table[int], start: Index) -> Iterator[_Match]:
        """Loop over the contacts that match in some lane.

        From `start` on, `involved` says which groups of contacts to look at.
        """
        contacts, (first, second) = self._contacts, self._watch.geoms
        for group in contacts.groups():
            with if_equal(involved[start + group.number], 1):
                for slot in group.slots():
                    found, (a, b) = contacts.found[slot], contacts.geoms(slot)
                    forwards = _within(a, first) & _within(b, second)
                    backwards = _within(b, first) & _within(a, second)
                    with if_any(matches := (forwards | backwards) & (found.dist < NEVER)):
                        flip = Table([1.0 - 2 * x.flipped for x in contacts.pairs])[found.pair]
                        way = where(negate(backwards), 1.0, where(forwards, flip, -1.0))
                        contact = _Match(matches, slot, group.number, way, way * flip)
                        yield contact._replace(matches=matches & self._in_zone(contact))

    def touch(self, seen: Iterator[_Match]) -> Any:
        """Return the sum of the contacts' normal forces."""
        total = Variable(0.0)
        for contact in seen:
            total.add(where(contact.matches, self._solved.contact_force(contact.slot)[0], 0.0))
        return total.get()

    def contact(self, seen: Iterator[_Match]) -> Scalars:
        """Return the data of each of the sensor's `num` places. Those that stay empty are zero."""
        places, is_net = self._kind.places, self._kind.reduction == "netforce"
        count, rows = self._net(seen) if is_net else self._best(seen)
        found = [count] * ("found" in self._kind.fields)
        filled = [scalars(*found, *row) * where(count > k, 1.0, 0.0) for k, row in enumerate(rows)]
        return np.concatenate([*filled, zeros((places - len(rows)) * len(filled[0]))])

    def _in_zone(self, contact: _Match) -> Any:
        """Return whether the contact is in the site. For touch, its way out may cross the site."""
        zone, (_, _, (pos, mat), size) = self._kind.zone, self._watch
        if zone is None:
            return True
        point = (self._position(contact) - pos) @ mat
        if not self._kind.is_touch:
            return zone.contains(size, point)
        direction = self._contacts.found[contact.slot].normal @ mat * contact.way
        return zone.distance(size, point, direction) >= 0

    def _net(self, seen: Iterator[_Match]) -> tuple[Any, list[Scalars]]:
        """Return the number of contacts, and the data of one contact that stands for them all."""
        sums = Variable(zeros(11))
        for contact in seen:
            pos, wrench = self._position(contact), self._wrench(contact)
            weight = sqrt(wrench[3:] @ wrench[3:])
            terms = scalars(1.0, weight, *pos * weight, *about(wrench, -pos))
            sums.add(where(contact.matches, terms, 0.0))
        (count, weight), moment, wrench = np.split(sums.get(), [2, 5])
        centre = moment * (1 / (weight + TINY))
        torque, force = about(wrench, centre).reshape(2, 3)
        pos = where(weight > 0, self._watch.origin + centre, 0.0)
        return count, [self._packed({"force": force, "torque": torque, "pos": pos} | _NET_FRAME)]

    def _best(self, seen: Iterator[_Match]) -> tuple[Any, list[Scalars]]:
        """Return the number of contacts, and the data of the first few in the reduction's order."""
        places, wanted = self._kind.places, self._wanted
        size = sum(1 if name == "dist" else 3 for name in wanted)
        count, best = Variable(0.0), Records(places, precise=True, rank=(2,))
        kept = Records(places, values=(size,))
        for place in loop(places if wanted else 0):
            best[place].rank, kept[place].values = math.inf, 0.0
        for contact in seen:
            count.add(where(contact.matches, 1.0, 0.0))
            if not wanted:
                continue
            values = self._values(contact)
            criteria = {"mindist": values["dist"], "maxforce": -(values["force"] @ values["force"])}
            rank = scalars(criteria.get(self._kind.reduction, 0.0), self._order(contact))
            # An insertion sort: once the contact has a place, each later one moves down by one.
            in_hand = Variable(rank, precise=True), Variable(self._packed(values))
            placed = Variable(0.0)
            for place in loop(places):
                new, old = [x.get() for x in in_hand], (best[place].rank, kept[place].values)
                swaps = contact.matches & ((placed.get() > 0) | _precedes(new[0], old[0]))
                best[place].rank, kept[place].values = map(
                    functools.partial(where, swaps), new, old
                )
                for variable, mine, theirs in zip(in_hand, new, old, strict=True):
                    variable.set(where(swaps, theirs, mine))
                placed.set(where(swaps, 1.0, 0.0))
        return count.get(), [kept[place].values for place in range(places)]

    def _values(self, contact: _Match) -> dict[str, Any]:
        d, contacts, found = self._d, self._contacts, self._contacts.found[contact.slot]
        normal, tangent = found.normal * contact.way, found.tangent * contact.mujocos_way
        frame = np.array([normal, tangent, cross(normal, tangent)])
        torque, force = self._wrench(contact).reshape(2, 3) @ frame.T
        first, second = Table([[d.cvel[x] for x in pair] for pair in contacts.links])[contact.group]
        from_first = found.pos + contacts.offsets[contact.group]
        linear = at_point(second, found.pos) - at_point(first, from_first)
        angvel, linvel = spatial((second - first)[:3], linear).reshape(2, 3) @ frame.T * contact.way
        return {
            "force": force,
            "torque": torque,
            "dist": found.dist,
            "pos": self._watch.origin + self._position(contact),
            "normal": normal,
            "tangent": tangent,
            "linvel": linvel,
            "angvel": angvel,
        }

    def _wrench(self, contact: _Match) -> Scalars:
        force = self._solved.contact_force(contact.slot)
        return self._contacts.wrench(contact.slot, force) * contact.way

    def _position(self, contact: _Match) -> Scalars:
        """Return the contact's position from the sensor's origin."""
        origins = Table([self._d.origin(second) for _, second in self._contacts.sides])
        shift = origins[contact.group] - self._watch.origin
        return shift + self._contacts.found[contact.slot].pos

    def _packed(self, values: dict[str, Any]) -> Scalars:
        return scalars(*(x for name in self._wanted for x in np.array(values[name], object).flat))

    def _order(self, contact: _Match) -> Any:
        """Return a number that rises along MuJoCo's list of contacts.

        That list is sorted by bodies, then has explicit pairs first, and is then sorted by geoms.
        """
        m, contacts = self._m, self._contacts
        geoms = scalars(*contacts.geoms(contact.slot))
        bodies = scalars(*contacts.bodies(contact.slot))
        traits = [(float(x.flipped), float(x.frictions[0] < m.ngeom)) for x in contacts.pairs]
        flipped, implicit = Table(traits)[contacts.found[contact.slot].pair]
        low, high = where(bodies[0] < bodies[1], bodies, bodies[::-1])
        backwards = flipped > 0.5 if m.has("midphase") else geoms[0] > geoms[1]
        first, second = where(backwards, geoms[::-1], geoms)
        return (((widen(low) * m.nbody + high) * 2 + implicit) * m.ngeom + first) * m.ngeom + second


def _within(geom: Any, bounds: Scalars) -> Any:
    return (geom >= bounds[0]) & (geom < bounds[1])


def _precedes(a: Scalars, b: Scalars) -> Any:
    return (a[0] < b[0]) | ((a[0] <= b[0]) & (a[1] < b[1]))
