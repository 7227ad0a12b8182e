"""The forces that equalities and spatial tendons exert on bodies, which are part of `cfrc_ext`."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from mcpjax.lanes.values import Scalars
from mcpjax.physics.vector.actuation import Actuation, on_tendon
from mcpjax.physics.vector.algebra import zeros
from mcpjax.physics.vector.constraint import Row
from mcpjax.physics.vector.jacobian import Load
from mcpjax.physics.vector.passive import tendon_spring_damper
from mcpjax.physics.vector.smooth import Data


def body_loads(
    d: Data, actuation: Actuation, rows: Sequence[Row], row_force: Callable[[int], Any]
) -> Scalars:
    """Return the spatial force on each body, about its origin."""
    total = zeros(d.m.nbody, 6)
    for load in _loads(d, actuation, rows, row_force):
        total[load.bodies[0]] += load.wrenches[0]
        total[load.bodies[1]] -= load.wrenches[1]
    return total


def _loads(
    d: Data, actuation: Actuation, rows: Sequence[Row], row_force: Callable[[int], Any]
) -> Iterator[Load]:
    m = d.m
    for index, row in enumerate(rows):
        yield from (load.times(row_force(index)) for load in row.loads)
    for tendon in range(m.ntendon):
        force = tendon_spring_damper(d, tendon).force
        for index in on_tendon(m, tendon):
            force += actuation.actuators[index].force * m.actuator_gear[index, 0]
        yield from (load.times(force) for load in d.tendon(tendon).loads)
