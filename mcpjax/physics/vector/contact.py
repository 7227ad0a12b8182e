"""Contacts as constraints."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import mujoco

from mcpjax.lanes.memory import Records, Table
from mcpjax.lanes.values import Index, Scalars, maximum, scalars, where
from mcpjax.physics.vector import algebra
from mcpjax.physics.vector.collision_driver import Slot, collision
from mcpjax.physics.vector.constraint import Softness, row_weight
from mcpjax.physics.vector.model import Model
from mcpjax.physics.vector.smooth import Data, PerLink

EDGES = 4


class Contacts:
    """The contacts of one state, as rows. Iterating is a traced loop over the slots in use.

    Each edge of a pyramid is a direction in the world, along which the contact can only push.
    A contact without friction has four equal edges, each with a quarter of the weight.
    """

    def __init__(self, d: Data, slots: list[Slot]) -> None:
        self.slots = slots
        self.found, self.geometry = collision(d, slots)
        self.rows = Records(len(slots), weight=(), edges=(EDGES, 3), aref=(EDGES,))
        if not slots:
            return
        self._shifts = Table([d.origin(s.bodies[1]) - d.origin(s.bodies[0]) for s in slots])
        materials = [_material(d.m, slot) for slot in slots]
        powers, table = sorted({x.softness.power for x in materials}), Table(materials)
        for slot, velocity in self.relative(d.cvel):
            found, (softness, margin, friction, inverse_weight) = self.geometry[slot], table[slot]
            normal, tangent, pos = found.normal, found.tangent, found.dist - margin
            sides = tangent * friction[0], algebra.cross(normal, tangent) * friction[1]
            edges = scalars(*(normal + side * way for side in sides for way in (1, -1)))
            impedance, row = softness.impedance(pos, powers), self.rows[slot]
            row.weight, row.edges = (
                where(pos < 0, row_weight(impedance, inverse_weight), 0.0),
                edges,
            )
            spring = where(pos < 0, softness.stiffness * impedance * pos, 0.0)
            row.aref = -(edges @ (velocity * softness.damping)) - spring

    def __iter__(self) -> Iterator[Index]:
        return iter(self.found if self.slots else ())

    def points(self, slot: Index) -> tuple[Scalars, Scalars]:
        """The contact's place, from the origin of its first body and of its second."""
        pos = self.geometry[slot].pos
        return pos + self._shifts[slot], pos

    def relative(self, motion: PerLink) -> Iterator[tuple[Index, Scalars]]:
        """Each contact, with the motion there of its second body less that of its first."""
        if self.slots:
            tables = [Table([motion[slot.links[i]] for slot in self.slots]) for i in (0, 1)]
        for slot in self:
            first, second = map(algebra.at_point, (x[slot] for x in tables), self.points(slot))
            yield slot, second - first


class _Material(NamedTuple):
    softness: Softness
    margin: float
    friction: Scalars
    inverse_weight: Any


def _material(m: Model, slot: Slot) -> _Material:
    pair, inverse_weight = slot.pair, m.body_invweight0[list(slot.bodies), 0].sum()
    if pair.condim == 1:
        friction, inverse_weight = algebra.zeros(2), inverse_weight * EDGES
    else:
        friction = scalars(*(maximum(x, mujoco.mjMINMU) for x in pair.friction))
        squared = friction[0] * friction[0]
        inverse_weight = inverse_weight * (2 * squared * (1 + squared) / m.opt.impratio)
    if slot.links[0] == slot.links[1]:
        # An explicit pair that cannot move exerts no force.
        inverse_weight = math.inf
    return _Material(
        Softness.of(m, pair.solref, pair.solimp), pair.margin, friction, inverse_weight
    )
