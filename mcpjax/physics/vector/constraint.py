"""The rows of the constraint problem: limits, friction loss, and the edges of friction pyramids.

A row has a residual r = J qacc - aref, and pushes with the force clip(-D r, low, high).
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import mujoco
import numpy as np

from mcpjax.lanes.functions import power, sign
from mcpjax.lanes.memory import Records, Table
from mcpjax.lanes.values import Index, Scalars, is_constant, maximum, minimum, scalars, where
from mcpjax.physics.vector import algebra
from mcpjax.physics.vector.collision_driver import Slot, collision
from mcpjax.physics.vector.model import BALL, FREE, Model
from mcpjax.physics.vector.smooth import Data, PerLink

EDGES = 4


class Softness(NamedTuple):
    """`solref` and `solimp`, in the form that a step uses."""

    stiffness: float
    damping: float
    low: float
    high: float
    inverse_width: float
    midpoint: float
    power: float
    below: float
    above: float
    """The factors on the two halves of the impedance's curve."""

    @classmethod
    def of(cls, m: Model, solref: Scalars, solimp: Scalars) -> "Softness":
        low, high, midpoint = np.clip(solimp[[0, 1, 3]], mujoco.mjMINIMP, mujoco.mjMAXIMP)
        width, exponent = solimp[2], max(solimp[4], 1.0)
        if solref[0] > 0:
            time = max(solref[0], 2 * m.timestep * m.has("refsafe"))
            spring = 1 / (high * time * solref[1]) ** 2, 2 / (high * time)
        else:
            spring = -solref[0] / high**2, -solref[1] / high
        if width <= mujoco.mjMINVAL:
            low, high, width = (low + high) / 2, (low + high) / 2, 1.0
        factors = midpoint ** (1 - exponent), (1 - midpoint) ** (1 - exponent)
        return cls(*map(float, (*spring, low, high, 1 / width, midpoint, exponent, *factors)))

    def impedance(self, pos: Any, powers: Sequence[float] = ()) -> Any:
        """`powers` are those that `power` may be, rising, if it is not known while tracing."""
        x = minimum(abs(pos) * self.inverse_width, 1.0)
        lower = x < self.midpoint
        base, (least, *others) = where(lower, x, 1 - x), powers or [self.power]
        curve = power(base, least)
        for exponent in others:
            curve = where(self.power >= exponent, power(base, exponent), curve)
        y = where(lower, curve * self.below, 1 - curve * self.above)
        return self.low + y * (self.high - self.low)


class Row(NamedTuple):
    """A limit or friction loss."""

    jacobian: dict[int, Any]
    weight: Any
    """D, which is zero in the lanes where the row does not exist."""
    aref: Any
    low: Any = 0.0
    high: Any = math.inf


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
            row.weight, row.edges = where(pos < 0, _weight(impedance, inverse_weight), 0.0), edges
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


def make_rows(d: Data) -> list[Row]:
    m, rows = d.m, list[Row]()
    if m.has("constraint") and m.has("frictionloss"):
        rows += _friction_rows(d)
    if m.has("constraint") and m.has("limit"):
        rows += _limit_rows(d)
    return rows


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


def _weight(impedance: Any, inverse_weight: Any) -> Any:
    return impedance / maximum((1 - impedance) * inverse_weight, mujoco.mjMINVAL)


def _friction_rows(d: Data) -> Iterator[Row]:
    def row(jacobian: dict[int, Any], loss: Any, inverse_weight: Any, *solver: Scalars) -> Row:
        softness = Softness.of(m, *solver)
        weight = _weight(softness.impedance(0.0), inverse_weight)
        return Row(jacobian, weight, -softness.damping * d.speed(jacobian), -loss, loss)

    m = d.m
    for i, loss in enumerate(m.dof_frictionloss):
        if not is_constant(loss, 0):
            yield row({i: 1.0}, loss, m.dof_invweight0[i], m.dof_solref[i], m.dof_solimp[i])
    for i, loss in enumerate(m.tendon_frictionloss):
        if not is_constant(loss, 0):
            solver = m.tendon_solref_fri[i], m.tendon_solimp_fri[i]
            yield row(d.tendon(i)[1], loss, m.tendon_invweight0[i], *solver)


def _limit_rows(d: Data) -> Iterator[Row]:
    m = d.m
    for i in np.flatnonzero(m.source.jnt_limited & (m.source.jnt_type != FREE)).tolist():
        qpos, dofs, margin = d.qpos[m.joint_qpos(i)], m.joint_dofs(i), m.jnt_margin[i]
        if m.jnt_type[i] == BALL:
            axis, angle = algebra.quat_to_axis_angle(algebra.normalize(qpos))
            stops = [(max(m.jnt_range[i]) - angle - margin, dict(zip(dofs, -axis, strict=True)))]
        else:
            stops = _stops(qpos[0], {dofs[0]: 1.0}, m.jnt_range[i], margin)
        softness = Softness.of(m, m.jnt_solref[i], m.jnt_solimp[i])
        yield from (_limit(d, *stop, softness, m.dof_invweight0[dofs[0]]) for stop in stops)
    for i in np.flatnonzero(m.source.tendon_limited).tolist():
        stops = _stops(*d.tendon(i), m.tendon_range[i], m.tendon_margin[i])
        softness = Softness.of(m, m.tendon_solref_lim[i], m.tendon_solimp_lim[i])
        yield from (_limit(d, *stop, softness, m.tendon_invweight0[i]) for stop in stops)


def _stops(
    length: Any, jacobian: dict[int, Any], bounds: Scalars, margin: float
) -> list[tuple[Any, dict[int, Any]]]:
    """The distance and Jacobian of a range's nearer end, or of both if both can act at once."""
    middle, room = (bounds[0] + bounds[1]) / 2, (bounds[1] - bounds[0]) / 2 - margin
    return [
        (room + way * (length - middle), {dof: x * way for dof, x in jacobian.items()})
        for way in ([sign(middle - length)] if room >= 0 else [1.0, -1.0])
    ]


def _limit(
    d: Data, pos: Any, jacobian: dict[int, Any], softness: Softness, inverse_weight: Any
) -> Row:
    impedance = softness.impedance(pos)
    aref = -softness.damping * d.speed(jacobian) - softness.stiffness * impedance * pos
    return Row(jacobian, where(pos < 0, _weight(impedance, inverse_weight), 0.0), aref)
