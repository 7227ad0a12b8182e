"""Contacts as constraints: their directions, weights and reference accelerations."""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

from mcpjax.lanes.control import if_any, if_equal
from mcpjax.lanes.memory import Records, Table
from mcpjax.lanes.values import Condition, Index, Scalars, maximum, scalars, where
from mcpjax.physics.vector.algebra import about, cross, moved, zeros
from mcpjax.physics.vector.collision.contact_list import ContactGroup
from mcpjax.physics.vector.collision.driver import Collisions
from mcpjax.physics.vector.collision.pairs import Parameters, friction_rows, mix_friction
from mcpjax.physics.vector.constraint import Softness, row_weight
from mcpjax.physics.vector.smooth import Data
from mcpjax.physics.vector.solver.cones import Bounded, Ellipse, Law, Pyramid, pushing
from mcpjax.physics.vector.solver.terms import Family, Term


class _Material(NamedTuple):
    softness: Softness
    friction_damping: float
    margin: float


class Materials:
    """The parameters of each pair's contacts, as tables in which each lane finds its own."""

    def __init__(self, collisions: Collisions) -> None:
        m, pairs = collisions.m, collisions.pairs
        self.m, self.elliptic = m, m.opt.cone == mujoco.mjtCone.mjCONE_ELLIPTIC
        self.dim = max([1, *(pair.parameters.condim for pair in pairs)])
        if not pairs:
            return

        @functools.cache
        def material(x: Parameters) -> _Material:
            solref, of_friction, solimp = (scalars(*y) for y in x[1:4])
            damping = Softness.of(m, of_friction if self.elliptic else solref, solimp).damping
            return _Material(Softness.of(m, solref, solimp), damping, x.margin)

        @functools.cache
        def inverse_weight(a: int, b: int) -> Any:
            # An explicit pair that cannot move exerts no force.
            return math.inf if m.link(a) == m.link(b) else m.body_invweight0[[a, b], 0].sum()

        self.powers = sorted({material(x.parameters).softness.power for x in pairs})
        self.by_pair = Table([material(x.parameters) for x in pairs])
        mobility = _mobilities(m.source).tolist()
        self.weights = Table(
            [
                (inverse_weight(*m.geom_bodyid[[a, b]]), mobility[a] + mobility[b])
                for (a, b), *_ in pairs
            ]
        )
        """Each pair's inverse weight, as MuJoCo has it, and its mobility."""
        # A terrain's friction is that of the geom that is touched, which -1 stands for.
        sources = [
            [-1 if x.terrain and row == x.terrain[0] else row for row in x.frictions] for x in pairs
        ]
        used = {row for x in pairs for row in x.frictions}.union(*{x.terrain for x in pairs})
        rows = friction_rows(m)[:, : max(self.dim - 1, 1)]
        self._frictions = Table([rows[i if i in used else min(used)] for i in range(len(rows))])
        self._sources, self._has_terrain = Table(sources), any(x.terrain for x in pairs)

    def friction(self, pair: Any, geom: Any) -> Scalars:
        """Return the coefficient of each direction of friction."""
        rows = [where(self._has_terrain and row < 0, geom, row) for row in self._sources[pair]]
        both = zip(*(self._frictions[row] for row in rows), strict=True)
        return scalars(*(maximum(mix_friction(self.m, *x), mujoco.mjMINMU) for x in both))


class Contacts:
    """The contacts of one state. `found` is their `ContactList`.

    A contact's residual is its axes times the relative acceleration at its position, plus a bias.
    The first three axes are linear, and the others angular. All contacts of a group have the same
    `condim`, and only so many axes.
    """

    def __init__(self, d: Data, collisions: Collisions, materials: Materials) -> None:
        m, self.dim, self._elliptic = d.m, materials.dim, materials.elliptic
        self.pairs, self.found = collisions.pairs, collisions.find(d)
        self.sides = [sides for _, sides, _ in collisions.groups]
        """The two bodies of each group."""
        self.links = [(m.link(a), m.link(b)) for a, b in self.sides]
        self._geom_bodies = list(m.geom_bodyid)
        self._condims = [condim for _, _, condim in collisions.groups]
        self.families = {
            dim: Family("contact", self.found.capacity, dim, len(law.piece(pushing(dim))))
            for dim in sorted(set(self._condims))
            for law in [self._law(dim, 1.0, 1.0)]
        }
        self._rows = Records(
            self.found.capacity,
            axes=(self.dim, 3),
            bias=(self.dim,),
            weight=(),
            mu=(),
            mobility=(),
        )
        if not self.pairs:
            return
        self.offsets = Table([d.origin(b) - d.origin(a) for a, b in self.sides])
        """By group, the origin of the second body from that of the first."""
        velocities = [Table([d.cvel[links[i]] for links in self.links]) for i in (0, 1)]
        for group in self.groups():
            for dim, slot in self._slots(group):
                velocity = self.relative(group, slot, *(x[group.number] for x in velocities))
                self._make_row(slot, dim, velocity, materials)

    def groups(self) -> Iterator[ContactGroup]:
        """Loop over the groups in which some lane has a contact."""
        return self.found.groups() if self.pairs else iter(())

    def terms(self, group: ContactGroup, lanes: Condition) -> Iterator[Term]:
        """Loop over those of a group's contacts that act in any of these lanes."""
        for dim, slot in self._slots(group):
            row = self._rows[slot]
            with if_any((acts := row.weight > 0) & lanes):
                law = self._law(dim, row.weight, row.mu)
                yield Term(self.families[dim], slot, law, row.bias[:dim], row.mobility, acts)

    def geoms(self, slot: Index) -> tuple[Any, Any]:
        """Return the numbers of the contact's geoms on the first body and on the second."""
        found = self.found[slot]
        return found.geom, Table([pair.by_side[1] for pair in self.pairs])[found.pair]

    def bodies(self, slot: Index) -> list[Any]:
        """Return the numbers of the bodies that those geoms belong to."""
        return [Table(self._geom_bodies)[geom] for geom in self.geoms(slot)]

    def jacobian(self, term: Term) -> Scalars:
        """Return the matrix that turns a motion at the contact's position into its residuals."""
        return _jacobian(self._rows[term.number].axes[: term.family.dim])

    def relative(
        self, group: ContactGroup, slot: Index, first: Scalars, second: Scalars
    ) -> Scalars:
        """Return the second body's spatial motion less the first's, at the contact's position."""
        return moved(second - moved(first, self.offsets[group.number]), self.found[slot].pos)

    def wrench(self, slot: Index, force: Scalars) -> Scalars:
        """Return the torque and the force on the second body, at the contact's position."""
        return force @ _jacobian(self._rows[slot].axes[: len(force)])

    def spatial_force(self, slot: Index, force: Scalars) -> Scalars:
        """Return the spatial force on the second body, about its origin."""
        return about(self.wrench(slot, force), -self.found[slot].pos)

    def _slots(self, group: ContactGroup) -> Iterator[tuple[int, Index]]:
        """Loop over a group's slots, in the code for its `condim`."""
        for dim in self.families:
            with if_equal(Table(self._condims)[group.number], dim):
                for slot in group.slots():
                    yield dim, slot

    def _law(self, dim: int, weight: Any, mu: Any) -> Law:
        if dim == 1:
            return Bounded(weight)
        return Ellipse(weight, mu) if self._elliptic else Pyramid(weight)

    def _make_row(self, slot: Index, dim: int, velocity: Scalars, materials: Materials) -> None:
        found, row, impratio = self.found[slot], self._rows[slot], materials.m.opt.impratio
        softness, friction_damping, margin = materials.by_pair[found.pair]
        friction, pos = materials.friction(found.pair, found.geom), found.dist - margin
        inverse_weight, row.mobility = materials.weights[found.pair]
        if self._elliptic:
            row.mu = mu = friction[0] / math.sqrt(impratio)
            friction = friction * (1 / mu)
        elif dim > 1:
            squared = friction[0] * friction[0]
            inverse_weight = inverse_weight * (2 * squared * (1 + squared) / impratio)
        impedance = softness.impedance(pos, materials.powers)
        row.weight = where(pos < 0, row_weight(impedance, inverse_weight), 0.0)
        frame = scalars(found.normal, found.tangent, cross(found.normal, found.tangent))
        scales = scalars(1.0, *friction[: dim - 1], *zeros(self.dim - dim))
        row.axes = axes = np.vstack([frame, frame])[: self.dim] * scales[:, None]
        damping = scalars(softness.damping, *[friction_damping] * (self.dim - 1))
        bias = _jacobian(axes) @ velocity * damping
        bias[0] += where(pos < 0, softness.stiffness * impedance * pos, 0.0)
        row.bias = bias


def _mobilities(model: mujoco.MjModel) -> NDArray[np.float64]:
    """Return about the most acceleration that a unit force on each geom gives.

    A body's own inverse weight is that of its centre of mass, which for a wheel does not move.
    """
    arms = np.linalg.norm(model.geom_pos - model.body_ipos[model.geom_bodyid], axis=1)
    linear, angular = model.body_invweight0[model.geom_bodyid].T
    return np.asarray(linear + angular * (arms + model.geom_rbound) ** 2)


def _jacobian(axes: Scalars) -> Scalars:
    jacobian = zeros(len(axes), 6)
    jacobian[:3, 3:], jacobian[3:, :3] = axes[:3], axes[3:]
    return jacobian
