"""The rows of the constraint problem: equalities, limits and friction loss.

A row has a residual r = J qacc - aref, and pushes with the force clip(-D r, low, high).
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import mujoco
import numpy as np

from mcpjax.lanes.functions import power, sign
from mcpjax.lanes.values import Scalars, Value, is_constant, maximum, minimum, scalars, where
from mcpjax.physics.vector import algebra
from mcpjax.physics.vector.equality import violations
from mcpjax.physics.vector.jacobian import Jacobian, Load, scaled
from mcpjax.physics.vector.model import BALL, FREE, Model
from mcpjax.physics.vector.smooth import Data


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
        low, high = float(low), float(high)
        # A solref that differs between environments is always a time and a damping ratio.
        if isinstance(solref[0], Value) or solref[0] > 0:
            time = high * maximum(solref[0], 2 * m.timestep * m.has("refsafe"))
            spring = 1 / ((time * solref[1]) * (time * solref[1])), 2 / time
        else:
            spring = -solref[0] / high**2, -solref[1] / high
        if width <= mujoco.mjMINVAL:
            low, high, width = (low + high) / 2, (low + high) / 2, 1.0
        factors = midpoint ** (1 - exponent), (1 - midpoint) ** (1 - exponent)
        return cls(*spring, *map(float, (low, high, 1 / width, midpoint, exponent, *factors)))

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

    def reference(self, pos: Any, speed: Any, impedance: Any) -> Any:
        """Return `aref`, the acceleration of the spring and damper that remove a violation."""
        return -self.damping * speed - self.stiffness * impedance * pos


class Row(NamedTuple):
    """A limit, friction loss, or one row of an equality, whose `low` is minus infinity."""

    jacobian: Jacobian
    weight: Any
    """D, which is zero in the lanes where the row does not exist."""
    aref: Any
    inverse_weight: Any
    """Roughly the acceleration along the row that a unit force gives."""
    low: Any = 0.0
    high: Any = math.inf
    loads: Sequence[Load] = ()
    """What a unit force along the row does to bodies, which force sensors feel."""
    limit: tuple[str, int] | None = None
    """For limit sensors: "joint" or "tendon", and the index of the one that the row limits."""
    pos: Any = 0.0
    """For limit sensors: the distance to the limit's margin."""


def make_rows(d: Data) -> list[Row]:
    m, rows = d.m, list[Row]()
    if m.has("constraint") and m.has("equality"):
        rows += _equality_rows(d)
    if m.has("constraint") and m.has("frictionloss"):
        rows += _friction_rows(d)
    if m.has("constraint") and m.has("limit"):
        rows += _limit_rows(d)
    return rows


def row_weight(impedance: Any, inverse_weight: Any) -> Any:
    return impedance / maximum((1 - impedance) * inverse_weight, mujoco.mjMINVAL)


def _equality_rows(d: Data) -> Iterator[Row]:
    m = d.m
    for i in np.flatnonzero(m.source.eq_active0).tolist():
        if not (parts := violations(d, i)):
            continue
        # All rows of an equality share the impedance of its whole violation.
        softness, errors = Softness.of(m, m.eq_solref[i], m.eq_solimp[i]), [x.pos for x in parts]
        impedance = softness.impedance(algebra.norm(scalars(*errors)) if errors[1:] else errors[0])
        for pos, jacobian, inverse_weight, bias, loads in parts:
            aref = softness.reference(pos, d.speed(jacobian), impedance) - bias
            weight = row_weight(impedance, inverse_weight)
            yield Row(jacobian, weight, aref, inverse_weight, -math.inf, loads=loads)


def _friction_rows(d: Data) -> Iterator[Row]:
    def row(jacobian: Jacobian, loss: Any, inverse_weight: Any, *solver: Scalars) -> Row:
        softness = Softness.of(m, *solver)
        weight = row_weight(softness.impedance(0.0), inverse_weight)
        return Row(
            jacobian, weight, -softness.damping * d.speed(jacobian), inverse_weight, -loss, loss
        )

    m = d.m
    for i, loss in enumerate(m.dof_frictionloss):
        if not is_constant(loss, 0):
            yield row({i: 1.0}, loss, m.dof_invweight0[i], m.dof_solref[i], m.dof_solimp[i])
    for i, loss in enumerate(m.tendon_frictionloss):
        if not is_constant(loss, 0):
            solver = m.tendon_solref_fri[i], m.tendon_solimp_fri[i]
            _, jacobian, loads = d.tendons[i]
            if m.tendon_dofs(i):
                yield row(jacobian, loss, m.tendon_invweight0[i], *solver)._replace(loads=loads)


class _Stop(NamedTuple):
    """One end of a range. `pos` is the distance that is left to its margin."""

    pos: Any
    jacobian: Jacobian
    loads: Sequence[Load] = ()


def _limit_rows(d: Data) -> Iterator[Row]:
    m = d.m
    for i in np.flatnonzero(m.source.jnt_limited & (m.source.jnt_type != FREE)).tolist():
        qpos, dofs, margin = d.qpos[m.joint_qpos(i)], m.joint_dofs(i), m.jnt_margin[i]
        if m.jnt_type[i] == BALL:
            axis, angle = algebra.quat_to_axis_angle(algebra.normalize(qpos))
            room = max(m.jnt_range[i]) - angle - margin
            stops = [_Stop(room, dict(zip(dofs, -axis, strict=True)))]
        else:
            stops = _stops(qpos[0], {dofs[0]: 1.0}, (), m.jnt_range[i], margin)
        softness, limit = Softness.of(m, m.jnt_solref[i], m.jnt_solimp[i]), ("joint", i)
        yield from (_limit(d, x, softness, m.dof_invweight0[dofs[0]], limit) for x in stops)
    for i in filter(m.tendon_dofs, np.flatnonzero(m.source.tendon_limited).tolist()):
        (length, jacobian, loads), limit = d.tendons[i], ("tendon", i)
        stops = _stops(length, jacobian, loads, m.tendon_range[i], m.tendon_margin[i])
        softness = Softness.of(m, m.tendon_solref_lim[i], m.tendon_solimp_lim[i])
        yield from (_limit(d, x, softness, m.tendon_invweight0[i], limit) for x in stops)


def _stops(
    length: Any, jacobian: Jacobian, loads: Sequence[Load], bounds: Scalars, margin: float
) -> list[_Stop]:
    """Return a range's nearer end, or both ends if both can act at once."""
    middle, room = (bounds[0] + bounds[1]) / 2, (bounds[1] - bounds[0]) / 2 - margin
    return [
        _Stop(room + way * (length - middle), scaled(jacobian, way), [x.times(way) for x in loads])
        for way in ([sign(middle - length)] if room >= 0 else [1.0, -1.0])
    ]


def _limit(
    d: Data, stop: _Stop, softness: Softness, inverse_weight: Any, limit: tuple[str, int]
) -> Row:
    pos, jacobian, loads = stop
    impedance = softness.impedance(pos)
    aref = softness.reference(pos, d.speed(jacobian), impedance)
    weight = where(pos < 0, row_weight(impedance, inverse_weight), 0.0)
    return Row(jacobian, weight, aref, inverse_weight, loads=loads, limit=limit, pos=pos)
