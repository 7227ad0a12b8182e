"""The linear system of one Newton step: (M + J' K J) step = force.

To the Hessian, a contact with a fixed geom is extra inertia on its link. So the mass matrix's own
algorithm takes in any number of them, and no Jacobian is ever formed. Only contacts between two
moving links add entries of their own.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mcpjax.lanes.control import if_any, if_equal, loop
from mcpjax.lanes.memory import Counter, Indices, Records, Table, Variable
from mcpjax.lanes.values import Index, Scalars, widen
from mcpjax.physics.vector import algebra, smooth
from mcpjax.physics.vector.algebra import Solution, zeros
from mcpjax.physics.vector.constraint import Row
from mcpjax.physics.vector.contact import Contacts
from mcpjax.physics.vector.smooth import Data, PerLink
from mcpjax.physics.vector.tiles import SIDE, Tiles, cut_into_tiles

MOST_UNROLLED = 450
"""A matrix with more entries than this is factorised in loops."""
_LOWER = np.tril_indices(6)

Linearised = tuple[Scalars, Scalars]
"""A constraint's force, and the matrix by which that falls with its residual."""


class Hessian:
    def __init__(self, d: Data, rows: Sequence[Row], contacts: Contacts, precise: bool) -> None:
        self._d, self._rows, self._contacts, self._precise = d, rows, contacts, precise
        self._couples = [a != b and bool(a) for a, b in contacts.links]

    def solve(
        self,
        qfrc: Scalars,
        of_rows: Sequence[Linearised],
        of_contact: Callable[[Index], Linearised],
    ) -> Solution:
        """Return the change in `qacc` that balances `qfrc` and the constraints' forces."""
        d, coupling = self._d, _Coupling(self._d, self._contacts, self._couples, self._precise)
        inertias, forces = self._add_contacts(of_contact, coupling)
        matrix, right = smooth.crb(d, inertias), qfrc + smooth.to_joints(d, forces)
        for row, (force, stiffness) in zip(self._rows, of_rows, strict=True):
            algebra.add_outer(matrix, row.jacobian, stiffness[0, 0])
            for dof, x in row.jacobian.items():
                right[dof] += x * force[0]
        if not (self._precise or any(self._couples) or len(matrix) > MOST_UNROLLED):
            return algebra.factorise_and_solve(matrix, right)
        tiles = Tiles(d.m, matrix, self._precise)
        if any(self._couples):
            coupling.add_to(tiles)
        return tiles.solve(right)

    def _add_contacts(
        self, of_contact: Callable[[Index], Linearised], coupling: "_Coupling"
    ) -> tuple[PerLink, PerLink]:
        """Return the links' inertias and the forces on them, with the contacts added."""
        d, contacts = self._d, self._contacts
        inertias, forces = dict(d.cinert), {link: zeros(6) for link in d.m.links}
        both = list(zip(contacts.links, self._couples, strict=True))
        pushed = sorted({link for links in contacts.links for link in links} - {0})
        loaded = sorted({second for (_, second), couples in both if not couples} - {0})
        sums = Records(d.m.nbody, self._precise, inertia=(len(_LOWER[0]),), force=(6,))
        for link in pushed:
            sums[link].force = 0.0
        for link in loaded:
            sums[link].inertia = inertias[link][_LOWER]
        for group in contacts.groups():
            first, second, couples = Table([(*x, int(c)) for x, c in both])[group.number]
            with if_equal(couples, 0):
                for slot in group.slots():
                    force, stiffness = of_contact(slot)
                    sums[second].force += contacts.spatial_force(slot, force)
                    sums[second].inertia += contacts.spatial_stiffness(slot, stiffness)[_LOWER]
            if any(self._couples):
                with if_equal(couples, 1):
                    between, total = coupling.append(group.number), self._zeros()
                    for slot in group.slots():
                        force, stiffness = of_contact(slot)
                        total.add(contacts.spatial_force(slot, force))
                        between.stiffness += contacts.spatial_stiffness(slot, stiffness)[_LOWER]
                    sums[second].force += total.get()
                    sums[first].force -= algebra.about(total.get(), -contacts.offsets[group.number])
        for link in pushed:
            forces[link] = sums[link].force
        for link in loaded:
            inertias[link] = _from_lower(sums[link].inertia)
        return inertias, forces

    def _zeros(self) -> Variable[Scalars]:
        return Variable(zeros(6), precise=self._precise)


class _Coupling:
    """The groups of contacts between two moving links, each with its spatial stiffness.

    Only the degrees of freedom that move one link and not the other take part.
    """

    def __init__(self, d: Data, contacts: Contacts, couples: list[bool], precise: bool) -> None:
        self._d, self._contacts, self._couples, self._precise = d, contacts, couples, precise
        count = min(sum(couples), contacts.found.capacity)
        self._sums = Records(count, precise, stiffness=(len(_LOWER[0]),))
        self._groups, self._count = Indices(count), Counter()

    def append(self, group: Index) -> Any:
        """Return the record of one more group, whose stiffness is zero."""
        i = self._count.get()
        self._groups[i], self._sums[i].stiffness = group, 0.0
        self._count.set(i + 1)
        return self._sums[i]

    def add_to(self, tiles: Tiles) -> None:
        spans, members = self._members()
        columns = Records(len(tiles.dofs) * SIDE, self._precise, motion=(6,))
        for n in loop(self._count.get()):
            group, trace = self._groups[n], _from_lower(self._sums[n].stiffness).trace()
            start, count = spans[group]
            with if_any(trace > 0):
                for i in loop(count):
                    tile, signs = members[i + start]
                    weighted = zeros(SIDE, 6)
                    for c, motion in enumerate(self._motions(group, self._cdof[tile], signs)):
                        columns[i * SIDE + c].motion = motion
                        weighted[c] = motion @ _from_lower(self._sums[n].stiffness)
                    for j in loop(i + 1):
                        others = (columns[j * SIDE + c].motion for c in range(SIDE))
                        tiles.add_product(tile, members[j + start][0], weighted, others)

    def _motions(self, group: Index, cdof: Scalars, signs: Scalars) -> list[Scalars]:
        """Return what each of a tile's dofs adds to the second link's motion less the first's."""
        motions = []
        for motion, sign in zip(widen(cdof) if self._precise else cdof, signs, strict=True):
            offset = self._contacts.offsets[group] * (sign * (sign - 1) / 2)
            motions.append(algebra.spatial(motion[:3], algebra.at_point(motion, offset)) * sign)
        return motions

    def _members(self) -> tuple[Table[Any], Table[Any]]:
        """Return each group's span in a list of rows of tiles, with a sign for each dof."""
        m, spans, members = self._d.m, [], list[tuple[int, Scalars]]()
        padded = np.array([[*dofs, -1, -1][:SIDE] for dofs in cut_into_tiles(m)])
        chains = {link: np.isin(padded, m.chain(link)) * 1.0 for link in [0, *m.links]}
        self._cdof = Table(list(np.array([*self._d.cdof, zeros(6)])[padded]))
        for (first, second), couples in zip(self._contacts.links, self._couples, strict=True):
            signs = (chains[second] - chains[first]) * couples
            own = [(tile, row) for tile, row in enumerate(signs) if row.any()]
            spans.append((len(members), len(own)))
            members += own
        return Table(spans), Table(members)


def _from_lower(entries: Scalars) -> Scalars:
    matrix = zeros(6, 6)
    matrix[_LOWER] = matrix[_LOWER[::-1]] = entries
    return matrix
