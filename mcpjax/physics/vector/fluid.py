"""The forces of the surrounding fluid, and how they fall with velocity.

A body is taken for the box that has its inertia, unless it has geoms with `fluidshape="ellipsoid"`.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import mujoco
import numpy as np

from mcpjax.lanes.values import Scalars, maximum, scalars, sqrt, where
from mcpjax.physics.vector import algebra
from mcpjax.physics.vector.algebra import TINY, Frame, cross, norm, skew, spatial, zeros
from mcpjax.physics.vector.model import Model
from mcpjax.physics.vector.smooth import Data, PerLink

_GEOM = mujoco.mjtGeom
_EYE = np.eye(3, dtype=object)


def has_fluid(m: Model) -> bool:
    """Return whether fluid forces act on the model."""
    return m.has_passive and (m.opt.density > 0 or m.opt.viscosity > 0)


def forces(d: Data) -> PerLink:
    """Return the spatial force of the fluid on each link."""
    total = {link: zeros(6) for link in d.m.links}
    for link, (pos, mat), shape, velocity in _immersed(d):
        torque, force = shape.force(*velocity).reshape(2, 3) @ mat.T
        total[link] += spatial(torque + cross(pos, force), force)
    return total


def damping(d: Data) -> PerLink:
    """Return how much each link's force falls with its spatial velocity, as a 6 x 6 matrix."""
    total = {link: zeros(6, 6) for link in d.m.links}
    for link, (pos, mat), shape, velocity in _immersed(d):
        to_local = np.block([[mat.T, zeros(3, 3)], [mat.T @ skew(-pos), mat.T]])
        total[link] += to_local.T @ (shape.damping(*velocity) @ to_local)
    return total


class _Box(NamedTuple):
    """Along each of six axes, the drag is -(viscous + quadratic |v|) v."""

    viscous: Scalars
    quadratic: Scalars

    @classmethod
    def of(cls, m: Model, body: int) -> "_Box":
        mass, inertia = m.body_mass[body], m.body_inertia[body]
        spread = np.roll(inertia, 1) + np.roll(inertia, 2) - inertia
        scale = where(mass < mujoco.mjMINVAL, 0.0, 6 / maximum(mass, mujoco.mjMINVAL))
        sides = scalars(*(sqrt(maximum(x, mujoco.mjMINVAL) * scale) for x in spread))
        diameter, (a, b) = sides.sum() / 3, (np.roll(sides, k) for k in (1, 2))
        stokes = np.repeat(scalars(diameter * diameter * diameter, 3 * diameter), 3)
        areas = spatial(sides * (a * a * a * a + b * b * b * b) / 64, a * b / 2)
        return cls(stokes * (math.pi * m.opt.viscosity), areas * m.opt.density)

    def force(self, spin: Scalars, flow: Scalars) -> Scalars:
        velocity = spatial(spin, flow)
        return -(self.viscous + self.quadratic * abs(velocity)) * velocity

    def damping(self, spin: Scalars, flow: Scalars) -> Scalars:
        return np.diag(self.viscous + self.quadratic * 2 * abs(spatial(spin, flow)))


class _Ellipsoid:
    """Added mass, Magnus and Kutta lift, and viscous and quadratic drag.

    `spin` is the geom's angular velocity, and `flow` its velocity through the fluid.
    """

    def __init__(self, m: Model, geom: int) -> None:
        self._scale, blunt, slender, angular, kutta, magnus = m.geom_fluid[geom, :6]
        density, axes = m.opt.density, _semiaxes(m, geom)
        _, middle, longest = sorted(axes)
        diameter, others = 2 * axes.mean(), (np.roll(axes, 1), np.roll(axes, 2))
        self._added_mass, self._added_inertia = m.geom_fluid[geom, 6:12].reshape(2, 3) * density
        self._magnus = magnus * density * 4 / 3 * math.pi * axes.prod()
        self._kutta, self._bluntness = kutta * density, (blunt - slender) * density
        self._slender_drag = slender * density * math.pi * longest * middle
        self._viscous = [math.pi * m.opt.viscosity * x for x in (diameter**3, 3 * diameter)]
        moments = axes * np.maximum(*others) ** 4
        drag = angular * moments + slender * (middle * longest**4 - moments)
        self._angular_drag = drag * (8 / 15 * math.pi * density)
        # The areas of the three cross-sections are taken relative to a disc's, for float32's sake.
        self._disc, self._sections = math.pi * longest**2, (others[0] * others[1] / longest**2) ** 2

    def force(self, spin: Scalars, flow: Scalars) -> Scalars:
        momentum, (speed, heading, normal, area) = self._added_mass * flow, self._facing(flow)
        torque = cross(momentum, flow) + cross(self._added_inertia * spin, spin)
        torque -= spin * (self._viscous[0] + norm(self._angular_drag * spin))
        force = cross(momentum - flow * self._magnus, spin)
        lift = (heading - normal) * (1 / (normal @ normal + TINY))
        force += lift * (self._kutta * area * speed * speed)
        force -= flow * (self._viscous[1] + speed * (self._slender_drag + self._bluntness * area))
        return spatial(torque, force) * self._scale

    def damping(self, spin: Scalars, flow: Scalars) -> Scalars:
        momentum, resisted = self._added_mass * flow, self._angular_drag * spin
        by_spin = skew(self._added_inertia * spin) - skew(spin) * self._added_inertia
        by_spin -= _EYE * (self._viscous[0] + norm(resisted))
        by_spin -= np.outer(spin, self._angular_drag * algebra.normalize(resisted))
        by_flow = skew(spin) * (self._magnus - self._added_mass) + self._lift_and_drag_slope(flow)
        return -np.block(
            [
                [by_spin, skew(momentum) - skew(flow) * self._added_mass],
                [skew(momentum - flow * self._magnus), by_flow],
            ]
        )

    def _facing(self, flow: Scalars) -> tuple[Any, Scalars, Scalars, Any]:
        """Return the flow's speed and direction, and the normal and area of the section it sees.

        The normal is scaled so that its product with the direction is 1.
        """
        speed = norm(flow)
        heading = flow * (1 / speed)
        weight = heading @ (self._sections * heading) + TINY
        normal = self._sections * heading * (1 / weight)
        return speed, heading, normal, self._disc * sqrt(weight * (normal @ normal))

    def _lift_and_drag_slope(self, flow: Scalars) -> Scalars:
        """Return the derivative by `flow` of Kutta lift and linear drag.

        The changes below are those with `flow`, times the speed.
        """
        speed, heading, normal, area = self._facing(flow)
        inverse = 1 / (normal @ normal + TINY)
        sections = self._sections * (1 / (heading @ (self._sections * heading) + TINY))
        heading_change = _EYE - np.outer(heading, heading)
        normal_change = np.diag(sections) + np.outer(normal, heading - 2 * normal)
        relative_length_change = normal @ normal_change * inverse
        relative_area_change = relative_length_change + normal - heading
        growth = 2 * heading + relative_area_change - 2 * relative_length_change
        lift = heading_change - normal_change + np.outer(heading - normal, growth)
        drag = (_EYE + np.outer(heading, heading)) * (self._slender_drag + self._bluntness * area)
        drag += np.outer(heading, relative_area_change * (self._bluntness * area))
        return (lift * (self._kutta * area * inverse) - drag) * speed - _EYE * self._viscous[1]


def _immersed(d: Data) -> Iterator[tuple[int, Frame, _Box | _Ellipsoid, Scalars]]:
    """Yield each shape with its link, its frame, and its two velocities in that frame."""
    m, wind = d.m, d.m.opt.wind.astype(object)
    for body in range(m.nbody):
        if not (link := m.link(body)) or m.source.body_mass[body] < mujoco.mjMINVAL:
            continue
        geoms = range(m.body_geomadr[body], m.body_geomadr[body] + m.body_geomnum[body])
        shapes: list[tuple[Frame, _Box | _Ellipsoid]] = [
            (d.geom(geom), _Ellipsoid(m, geom)) for geom in geoms if m.geom_fluid[geom, 0] > 0
        ]
        if not shapes:
            shapes = [(d.frame(body, m.body_ipos[body], m.body_iquat[body]), _Box.of(m, body))]
        for frame, shape in shapes:
            motion = d.cvel[link]
            velocity = np.array([motion[:3], algebra.at_point(motion, frame.pos) - wind])
            yield link, frame, shape, velocity @ frame.mat


def _semiaxes(m: Model, geom: int) -> Scalars:
    x, y, z = m.geom_size[geom]
    rounded = {
        _GEOM.mjGEOM_SPHERE.value: (x, x, x),
        _GEOM.mjGEOM_CAPSULE.value: (x, x, x + y),
        _GEOM.mjGEOM_CYLINDER.value: (x, x, y),
    }
    return scalars(*rounded.get(m.geom_type[geom], (x, y, z)))
