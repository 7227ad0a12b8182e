"""The sensors that read contacts: `touch` and `contact`."""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import mujoco
import numpy as np

from mcpjax.lanes.control import if_any, if_equal, loop
from mcpjax.lanes.memory import Records, Table, Variable
from mcpjax.lanes.values import Condition, Scalars, negate, scalars, sqrt, where, widen
from mcpjax.physics.vector import ray
from mcpjax.physics.vector.algebra import TINY, X, Y, about, at_point, cross, spatial, zeros
from mcpjax.physics.vector.collision_primitive import NEVER
from mcpjax.physics.vector.contact import Contacts
from mcpjax.physics.vector.smooth import Data
from mcpjax.physics.vector.solver import Solver

FIELDS = "found", "force", "torque", "dist", "pos", "normal", "tangent", "linvel", "angvel"
REDUCTIONS = "none", "mindist", "maxforce", "netforce"
_OBJ = mujoco.mjtObj
_NET_FRAME = {"dist": 0.0, "normal": X, "tangent": Y}


class _Match(NamedTuple):
    """A contact, turned so that its normal points from the sensor's first object to its second."""

    matches: Condition
    slot: Any
    group: Any
    way: Any
    """1 if that is the direction in which the list of contacts has it, and otherwise -1."""
    mujocos_way: Any
    """The same, for the direction in which MuJoCo has it."""


class ContactSensors:
    """The readings of one state. Each is a loop over the contacts of the bodies that it watches."""

    def __init__(self, d: Data, contacts: Contacts, solver: Solver) -> None:
        self._d, self._m, self._contacts, self._solver = d, d.m, contacts, solver

    def touch(self, site: int) -> Any:
        """Return the normal forces on the site's body whose line, on its way out, crosses it."""
        m, total = self._m, Variable(0.0)
        own = self._geoms(_OBJ.mjOBJ_BODY.value, m.site_bodyid[site])
        for contact in self._matching(own, range(m.ngeom)):
            normal = self._contacts.found[contact.slot].normal * contact.way
            start, direction = self._in_site(site, contact), normal @ self._d.site(site).mat
            distance = ray.SOLIDS[m.site_type[site]].distance(m.site_size[site], start, direction)
            force = self._solver.contact_force(contact.slot)[0]
            total.add(where(contact.matches & (distance >= 0), force, 0.0))
        return total.get()

    def contact(self, sensor: int) -> Scalars:
        """Return a row for each of the sensor's `num` places. Those that stay empty are zero."""
        data, reduction, places = self._m.sensor_intprm[sensor, :3]
        wanted = [name for bit, name in enumerate(FIELDS) if data >> bit & 1 and name != "found"]
        if REDUCTIONS[reduction] == "netforce":
            count, values = self._net(sensor)
            rows = [_packed(values, wanted)] * places
            filled = [count > 0, *[False] * (places - 1)]
        else:
            count, rows = self._best(sensor, wanted, REDUCTIONS[reduction], places)
            filled = [count > k for k in range(places)]
        found = [count] * (data & 1)
        return np.array(
            [
                scalars(*found, *row) * where(x, 1.0, 0.0)
                for x, row in zip(filled, rows, strict=True)
            ]
        )

    def _net(self, sensor: int) -> tuple[Any, dict[str, Any]]:
        """Return the number of contacts, and the data of one contact that stands for them all."""
        # Positions are taken from a moving body nearby, so that torques are exact far out too.
        origin = self._d.origin(self._nearby_body(sensor))
        sums = Variable(zeros(11))
        for contact in self._seen_by(sensor):
            pos = self._position(contact, origin)
            wrench = self._wrench(contact)
            weight = sqrt(wrench[3:] @ wrench[3:])
            terms = scalars(1.0, weight, *pos * weight, *about(wrench, -pos))
            sums.add(where(contact.matches, terms, 0.0))
        (count, weight), moment, wrench = np.split(sums.get(), [2, 5])
        centre = moment * (1 / (weight + TINY))
        torque, force = about(wrench, centre).reshape(2, 3)
        pos = where(weight > 0, origin + centre, 0.0)
        return count, {"force": force, "torque": torque, "pos": pos} | _NET_FRAME

    def _best(
        self, sensor: int, wanted: list[str], reduction: str, places: int
    ) -> tuple[Any, list[Scalars]]:
        """Return the number of contacts, and the data of the first few in the reduction's order."""
        size = self._m.sensor_dim[sensor] // places - (self._m.sensor_intprm[sensor, 0] & 1)
        count, best = Variable(0.0), Records(places, precise=True, rank=(2,))
        kept = Records(places, values=(size,))
        for place in loop(places if wanted else 0):
            best[place].rank, kept[place].values = math.inf, 0.0
        for contact in self._seen_by(sensor):
            count.add(where(contact.matches, 1.0, 0.0))
            if not wanted:
                continue
            values = self._values(contact)
            criteria = {"mindist": values["dist"], "maxforce": -(values["force"] @ values["force"])}
            rank = scalars(criteria.get(reduction, 0.0), self._order(contact))
            # An insertion sort: once the contact has a place, each later one moves down by one.
            in_hand = Variable(rank, precise=True), Variable(_packed(values, wanted))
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
            "pos": self._position(contact, zeros(3)),
            "normal": normal,
            "tangent": tangent,
            "linvel": linvel,
            "angvel": angvel,
        }

    def _wrench(self, contact: _Match) -> Scalars:
        force = self._solver.contact_force(contact.slot)
        return self._contacts.wrench(contact.slot, force) * contact.way

    def _position(self, contact: _Match, origin: Scalars) -> Scalars:
        shifts = Table([self._d.origin(second) - origin for _, second in self._contacts.sides])
        return shifts[contact.group] + self._contacts.found[contact.slot].pos

    def _in_site(self, site: int, contact: _Match) -> Scalars:
        pos, mat = self._d.site(site)
        return (self._position(contact, self._d.origin(self._m.site_bodyid[site])) - pos) @ mat

    def _order(self, contact: _Match) -> Any:
        """Return a number that rises along MuJoCo's list of contacts.

        That list is sorted by bodies, then has explicit pairs first, and is then sorted by geoms.
        """
        m, contacts = self._m, self._contacts
        geoms, bodies = (
            scalars(*contacts.geoms(contact.slot)),
            scalars(*contacts.bodies(contact.slot)),
        )
        traits = Table(
            [(float(x.flipped), float(x.frictions[0] < m.ngeom)) for x in contacts.pairs]
        )
        flipped, implicit = traits[contacts.found[contact.slot].pair]
        low, high = where(bodies[0] < bodies[1], bodies, bodies[::-1])
        backwards = flipped > 0.5 if m.has("midphase") else geoms[0] > geoms[1]
        first, second = where(backwards, geoms[::-1], geoms)
        return (((widen(low) * m.nbody + high) * 2 + implicit) * m.ngeom + first) * m.ngeom + second

    def _seen_by(self, sensor: int) -> Iterator[_Match]:
        """Loop over the contacts that match the sensor in some lane."""
        m, kind, index = self._m, self._m.sensor_objtype[sensor], self._m.sensor_objid[sensor]
        second = self._geoms(m.sensor_reftype[sensor], m.sensor_refid[sensor])
        for contact in self._matching(self._geoms(kind, index), second):
            if kind == _OBJ.mjOBJ_SITE:
                solid, point = ray.SOLIDS[m.site_type[index]], self._in_site(index, contact)
                inside = solid.contains(m.site_size[index], point)
                contact = contact._replace(matches=contact.matches & inside)
            yield contact

    def _matching(self, first: range, second: range) -> Iterator[_Match]:
        """Loop over the contacts between two ranges of geoms."""
        m, contacts = self._m, self._contacts
        ours, theirs = (set(m.body_weldid[m.source.geom_bodyid[x]]) for x in (first, second))
        involved = [
            int((a in ours and b in theirs) or (b in ours and a in theirs))
            for a, b in contacts.sides
        ]
        if not any(involved):
            return
        flips = Table([1.0 - 2 * pair.flipped for pair in contacts.pairs])
        for group in contacts.groups():
            with if_equal(Table(involved)[group.number], 1):
                for slot in group.slots():
                    found, (a, b) = contacts.found[slot], contacts.geoms(slot)
                    forwards = _within(a, first) & _within(b, second)
                    backwards = _within(b, first) & _within(a, second)
                    with if_any(matches := (forwards | backwards) & (found.dist < NEVER)):
                        flip = flips[found.pair]
                        way = where(negate(backwards), 1.0, where(forwards, flip, -1.0))
                        yield _Match(matches, slot, group.number, way, way * flip)

    def _geoms(self, kind: int, index: int) -> range:
        """Return the geoms that one side of a sensor accepts. MuJoCo numbers them by body."""
        m = self._m
        if kind == _OBJ.mjOBJ_GEOM:
            return range(index, index + 1)
        if kind not in (_OBJ.mjOBJ_BODY.value, _OBJ.mjOBJ_XBODY.value):
            return range(m.ngeom)
        last = index if kind == _OBJ.mjOBJ_BODY else m.subtree(index)[-1]
        return range(*np.searchsorted(m.source.geom_bodyid, [index, last + 1]).tolist())

    def _nearby_body(self, sensor: int) -> int:
        """Return a moving body that the narrower side of the sensor has, or else the world."""
        m = self._m
        first = self._geoms(m.sensor_objtype[sensor], m.sensor_objid[sensor])
        second = self._geoms(m.sensor_reftype[sensor], m.sensor_refid[sensor])
        bodies = (m.geom_bodyid[geom] for x in sorted([first, second], key=len) for geom in x)
        return next(filter(m.link, bodies), 0)


def _within(geom: Any, geoms: range) -> Any:
    return (geom >= geoms.start) & (geom < geoms.stop)


def _precedes(a: Scalars, b: Scalars) -> Any:
    return (a[0] < b[0]) | ((a[0] <= b[0]) & (a[1] < b[1]))


def _packed(values: dict[str, Any], wanted: list[str]) -> Scalars:
    return scalars(*(x for name in wanted for x in np.array(values[name], object).flat))
