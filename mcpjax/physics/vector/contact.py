"""Contacts as constraints: their directions, weights and reference accelerations."""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import mujoco
import numpy as np

from mcpjax.lanes.memory import Records, Table
from mcpjax.lanes.values import Index, Scalars, maximum, scalars, where
from mcpjax.physics.vector import algebra
from mcpjax.physics.vector.algebra import at_point, cross, spatial, zeros
from mcpjax.physics.vector.collision_driver import Collisions
from mcpjax.physics.vector.collision_pairs import Parameters, friction_rows, mix_friction
from mcpjax.physics.vector.cones import Ellipse, Law, Pyramid
from mcpjax.physics.vector.constraint import Softness, row_weight
from mcpjax.physics.vector.contact_list import Group
from mcpjax.physics.vector.smooth import Data, PerLink


class _Material(NamedTuple):
    softness: Softness
    friction_damping: float
    margin: float
    condim: float


class Materials:
    """The parameters of each pair's contacts, as tables in which each lane finds its own."""

    def __init__(self, collisions: Collisions) -> None:
        m, pairs = collisions.m, collisions.pairs
        self.m, self.elliptic = m, m.opt.cone == mujoco.mjtCone.mjCONE_ELLIPTIC
        self.dim = max([3, *(pair.parameters.condim for pair in pairs)])
        """How many residuals every contact has. Those beyond its own `condim` are zero."""
        if not pairs:
            return

        @functools.cache
        def material(x: Parameters) -> _Material:
            solref, of_friction, solimp = map(np.array, (x.solref, x.solreffriction, x.solimp))
            damping = Softness.of(m, of_friction if self.elliptic else solref, solimp).damping
            return _Material(Softness.of(m, solref, solimp), damping, x.margin, float(x.condim))

        @functools.cache
        def inverse_weight(a: int, b: int) -> Any:
            # An explicit pair that cannot move exerts no force.
            return math.inf if m.link(a) == m.link(b) else m.body_invweight0[[a, b], 0].sum()

        self.powers = sorted({material(x.parameters).softness.power for x in pairs})
        self.by_pair = Table([material(x.parameters) for x in pairs])
        self.inverse_weights = Table([inverse_weight(*m.geom_bodyid[list(x.geoms)]) for x in pairs])
        # A terrain's friction is that of the geom that is touched, which -1 stands for.
        sources = [
            [-1 if x.terrain and row == x.terrain[0] else row for row in x.frictions] for x in pairs
        ]
        used = {row for x in pairs for row in x.frictions}.union(*{x.terrain for x in pairs})
        rows = friction_rows(m)[:, : self.dim - 1]
        self._frictions = Table([rows[i if i in used else min(used)] for i in range(len(rows))])
        self._sources, self._has_terrain = Table(sources), any(x.terrain for x in pairs)

    def friction(self, pair: Any, geom: Any) -> Scalars:
        """Return the coefficient of each direction of friction."""
        rows = [where(self._has_terrain and row < 0, geom, row) for row in self._sources[pair]]
        both = zip(*(self._frictions[row] for row in rows), strict=True)
        return scalars(*(maximum(mix_friction(self.m, *x), mujoco.mjMINMU) for x in both))


class Contacts:
    """The contacts of one state. `found` is their `ContactList`, and `rows[slot]` has the rest.

    A contact's residual is `axes` times the relative acceleration at its position, plus `bias`.
    The first three axes are linear, and the others angular.
    """

    def __init__(self, d: Data, collisions: Collisions, materials: Materials) -> None:
        m, self.dim, self._elliptic = d.m, materials.dim, materials.elliptic
        self.pairs, self.found = collisions.pairs, collisions.find(d)
        self._geom_bodies = list(m.geom_bodyid)
        self.sides = collisions.groups
        """The two bodies of each group."""
        self.links = [(m.link(a), m.link(b)) for a, b in self.sides]
        self.piece_size = (Ellipse if self._elliptic else Pyramid).piece_size(self.dim)
        self.rows = Records(
            self.found.capacity,
            axes=(self.dim, 3),
            bias=(self.dim,),
            cone=(2 if self._elliptic else self.dim // 2,),
            inverse_weight=(),
        )
        if self.pairs:
            self.offsets = Table([d.origin(b) - d.origin(a) for a, b in self.sides])
            """By group, the origin of the second body from that of the first."""
            for slot, velocity in self._relative(d.cvel):
                self._make_row(slot, velocity, materials)

    def __iter__(self) -> Iterator[Index]:
        """Loop over the slots in use."""
        return iter(self.found if self.pairs else ())

    def groups(self) -> Iterator[Group]:
        return self.found.groups() if self.pairs else iter(())

    def geoms(self, slot: Index) -> tuple[Any, Any]:
        """Return the numbers of the contact's geoms on the first body and on the second."""
        found = self.found[slot]
        return found.geom, Table([pair.by_side[1] for pair in self.pairs])[found.pair]

    def bodies(self, slot: Index) -> list[Any]:
        """Return the numbers of the bodies that those geoms belong to."""
        return [Table(self._geom_bodies)[geom] for geom in self.geoms(slot)]

    def law(self, slot: Index) -> Law:
        cone = self.rows[slot].cone
        return Ellipse(*cone) if self._elliptic else Pyramid(cone[[0, 0, 1, 2, 2][: self.dim - 1]])

    def along_axes(self, motion: PerLink) -> Iterator[tuple[Index, Scalars]]:
        """Loop over the slots, with the links' relative motion along each of the contact's axes."""
        for slot, relative in self._relative(motion):
            yield slot, self._jacobian(self.rows[slot].axes) @ relative

    def wrench(self, slot: Index, force: Scalars) -> Scalars:
        """Return the torque and the force on the second body, at the contact's position."""
        return force @ self._jacobian(self.rows[slot].axes)

    def spatial_force(self, slot: Index, force: Scalars) -> Scalars:
        """Return the spatial force on the second body, about its origin."""
        return algebra.about(self.wrench(slot, force), -self.found[slot].pos)

    def spatial_stiffness(self, slot: Index, stiffness: Scalars) -> Scalars:
        """Return a stiffness along the contact's axes as a 6 x 6 one about the second origin."""
        jacobian, to_point = self._jacobian(self.rows[slot].axes), np.eye(6, dtype=object)
        to_point[3:, :3] = -algebra.skew(self.found[slot].pos)
        at_contact = algebra.symmetric(jacobian.T @ (stiffness @ jacobian))
        return algebra.symmetric(to_point.T @ (at_contact @ to_point))

    def _jacobian(self, axes: Scalars) -> Scalars:
        jacobian = zeros(self.dim, 6)
        jacobian[:3, 3:], jacobian[3:, :3] = axes[:3], axes[3:]
        return jacobian

    def _relative(self, motion: PerLink) -> Iterator[tuple[Index, Scalars]]:
        """Loop over the slots, with the second body's motion less the first's at the contact."""
        if self.pairs:
            firsts, seconds = (Table([motion[links[i]] for links in self.links]) for i in (0, 1))
        for group in self.groups():
            for slot in group.slots():
                first = _moved(firsts[group.number], self.offsets[group.number])
                yield slot, _moved(seconds[group.number] - first, self.found[slot].pos)

    def _make_row(self, slot: Index, velocity: Scalars, materials: Materials) -> None:
        found, row, impratio = self.found[slot], self.rows[slot], materials.m.opt.impratio
        softness, friction_damping, margin, condim = materials.by_pair[found.pair]
        friction, pos = materials.friction(found.pair, found.geom), found.dist - margin
        impedance = softness.impedance(pos, materials.powers)
        row.inverse_weight = inverse_weight = materials.inverse_weights[found.pair]
        if self._elliptic:
            mu = friction[0] / math.sqrt(impratio)
            row.cone = where(pos < 0, row_weight(impedance, inverse_weight), 0.0), mu
            friction = friction * (1 / mu)
        else:
            # A contact without friction has four equal edges, each with a quarter of the weight.
            squared = friction[0] * friction[0]
            factor = where(condim > 1, 2 * squared * (1 + squared) / impratio, 4.0)
            weight = where(pos < 0, row_weight(impedance, inverse_weight * factor), 0.0)
            row.cone = [where(condim > least, weight, 0.0) for least in (0, 3, 4)[: self.dim // 2]]
        scales = scalars(1.0, *(where(condim > i, x, 0.0) for i, x in enumerate(friction, 1)))
        frame = scalars(found.normal, found.tangent, cross(found.normal, found.tangent))
        row.axes = axes = np.vstack([frame, frame])[: self.dim] * scales[:, None]
        damping = scalars(softness.damping, *[friction_damping] * (self.dim - 1))
        bias = self._jacobian(axes) @ velocity * damping
        bias[0] += where(pos < 0, softness.stiffness * impedance * pos, 0.0)
        row.bias = bias


def _moved(motion: Scalars, point: Scalars) -> Scalars:
    """Return a spatial motion, taken about that point and not the origin."""
    return spatial(motion[:3], at_point(motion, point))
