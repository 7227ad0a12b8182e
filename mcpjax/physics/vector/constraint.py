"""The rows of the constraint problem: limits and friction loss.

A row has a residual r = J qacc - aref, and pushes with the force clip(-D r, low, high).
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import mujoco
import numpy as np

from mcpjax.lanes.functions import power, sign
from mcpjax.lanes.values import Scalars, is_constant, maximum, minimum, where
from mcpjax.physics.vector import algebra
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
    """A limit, friction loss, or one row of an equality, whose `low` is minus infinity."""

    jacobian: dict[int, Any]
    weight: Any
    """D, which is zero in the lanes where the row does not exist."""
    aref: Any
    inverse_weight: Any
    """Roughly the acceleration along the row that a unit force gives."""
    low: Any = 0.0
    high: Any = math.inf


def make_rows(d: Data) -> list[Row]:
    m, rows = d.m, list[Row]()
    if m.has("constraint") and m.has("frictionloss"):
        rows += _friction_rows(d)
    if m.has("constraint") and m.has("limit"):
        rows += _limit_rows(d)
    return rows


def row_weight(impedance: Any, inverse_weight: Any) -> Any:
    return impedance / maximum((1 - impedance) * inverse_weight, mujoco.mjMINVAL)


def _friction_rows(d: Data) -> Iterator[Row]:
    def row(jacobian: dict[int, Any], loss: Any, inverse_weight: Any, *solver: Scalars) -> Row:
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
    return Row(
        jacobian, where(pos < 0, row_weight(impedance, inverse_weight), 0.0), aref, inverse_weight
    )
