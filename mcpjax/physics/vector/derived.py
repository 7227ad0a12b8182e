"""Fields of `mjData` that a task may ask for. Spatial ones are about a tree's centre of mass."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mcpjax.lanes.values import Scalars, scalars
from mcpjax.physics.vector.algebra import at_point, spatial, zeros
from mcpjax.physics.vector.sensor import Sensors


def _cinert(s: Sensors, body: int) -> Scalars:
    own = s.d.mass(body)
    own = own._replace(com=own.com - s.tree_com(body))
    inertia = own.spatial()[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]
    return scalars(*inertia, *own.com * own.mass, own.mass)


def _cvel(s: Sensors, body: int) -> Scalars:
    velocity = s.d.cvel[s.m.link(body)]
    return spatial(velocity[:3], at_point(velocity, s.tree_com(body)))


def _by_body(read: Callable[[Sensors, int], Scalars], size: int) -> Callable[[Sensors], Scalars]:
    return lambda s: np.array([zeros(size), *(read(s, body) for body in range(1, s.m.nbody))])


DERIVERS: dict[str, Callable[[Sensors], Any]] = {
    "actuator_force": lambda s: scalars(*(x.force for x in s.actuation.actuators)),
    "qfrc_actuator": lambda s: s.actuation.qfrc,
    "cfrc_ext": _by_body(Sensors.cfrc_ext, 6),
    "cinert": _by_body(_cinert, 10),
    "cvel": _by_body(_cvel, 6),
    "subtree_com": lambda s: np.array([s.subtree_com(body) for body in range(s.m.nbody)]),
}
