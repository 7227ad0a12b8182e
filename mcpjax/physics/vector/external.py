"""The forces on each body that do not come through its joints, which make up `cfrc_ext`."""

import bisect
from collections.abc import Iterator

from mcpjax.lanes.control import loop
from mcpjax.lanes.memory import Records, Table
from mcpjax.lanes.values import Scalars, where
from mcpjax.physics.vector.actuation import Actuation, on_tendon
from mcpjax.physics.vector.algebra import about, zeros
from mcpjax.physics.vector.constraint import Row
from mcpjax.physics.vector.jacobian import Load
from mcpjax.physics.vector.model import Model
from mcpjax.physics.vector.passive import tendon_spring_damper
from mcpjax.physics.vector.smooth import Data
from mcpjax.physics.vector.solver.contacts import Contacts
from mcpjax.physics.vector.solver.solve import Forces


def external_forces(
    d: Data, actuation: Actuation, rows: list[Row], contacts: Contacts, solved: Forces
) -> Scalars:
    """Return the spatial force on each body, about its origin. The world's is left at zero.

    It comes from contacts, equalities, spatial tendons and `xfrc_applied`.
    """
    total = _of_contacts(d.m, contacts, solved)
    for load in _loads(d, actuation, rows, solved):
        total[load.bodies[0]] += load.wrenches[0]
        total[load.bodies[1]] -= load.wrenches[1]
    for body in range(1, d.m.nbody):
        total[body] += d.applied(body)
    total[0] = 0.0
    return total


def _of_contacts(m: Model, contacts: Contacts, solved: Forces) -> Scalars:
    """Add up the contacts' forces. A group's lanes may differ in which welded body is touched."""
    geoms = {x for pair in contacts.pairs for x in pair.geoms}
    geoms = geoms.union(*{pair.terrain for pair in contacts.pairs})
    touched = sorted(set(m.geom_bodyid[sorted(geoms)]) - {0}, key=lambda x: m.body_weldid[x])
    welds, sums = [m.body_weldid[body] for body in touched], Records(len(touched), force=(6,))
    for place in range(len(touched)):
        sums[place].force = 0.0
    spans = [
        [(bisect.bisect_left(welds, side), welds.count(side)) for side in sides]
        for sides in contacts.sides
    ]
    for group in contacts.groups() if touched else ():
        for slot in group.slots():
            force = contacts.spatial_force(slot, solved.contact_force(slot))
            forces = -about(force, -contacts.offsets[group.number]), force
            sides = zip(Table(spans)[group.number], contacts.bodies(slot), forces, strict=True)
            for (start, count), body, on_side in sides:
                for k in loop(count):
                    is_it = abs(body - Table([float(x) for x in touched])[k + start]) < 0.5
                    sums[k + start].force += where(is_it, on_side, 0.0)
    total = zeros(m.nbody, 6)
    for place, body in enumerate(touched):
        total[body] = sums[place].force
    return total


def _loads(d: Data, actuation: Actuation, rows: list[Row], solved: Forces) -> Iterator[Load]:
    m = d.m
    for index, row in enumerate(rows):
        yield from (load.times(solved.row_force(index)) for load in row.loads)
    for tendon in range(m.ntendon):
        force = tendon_spring_damper(d, tendon).force
        for index in on_tendon(m, tendon):
            force += actuation.actuators[index].force * m.actuator_gear[index, 0]
        yield from (load.times(force) for load in d.tendons[tendon].loads)
