"""Products with the contacts' Jacobian, which is never formed.

The stiffness of a group of contacts is a 6 x 6 matrix, like an inertia. With a fixed body, it joins
the Hessian as that inertia would in the composite rigid body algorithm, on the branches that have
contacts. Between two moving bodies, it acts on the dofs that move one and not the other.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mcpjax.lanes.control import if_equal, if_unequal, loop, short_loop
from mcpjax.lanes.memory import Counter, Indices, Records, Table
from mcpjax.lanes.values import Condition, Index, Scalars, is_constant, scalars
from mcpjax.physics.vector import algebra
from mcpjax.physics.vector.algebra import zeros
from mcpjax.physics.vector.model import FREE
from mcpjax.physics.vector.smooth import Data
from mcpjax.physics.vector.solver.contacts import Contacts
from mcpjax.physics.vector.solver.terms import Term
from mcpjax.physics.vector.solver.tiles import SIDE, Tiles, Tiling, Vector

_LOWER = np.tril_indices(6)
_NONE = -1


class ContactJacobian:
    def __init__(self, d: Data, contacts: Contacts, tiling: Tiling) -> None:
        self._m, self._contacts, self._tiling = d.m, contacts, tiling
        self._world = tiling.size * SIDE
        """The place that stands for whatever no dof moves."""
        self._cdof = Table(list(np.array([*d.cdof, zeros(6)])[tiling.dofs.ravel()]))
        self._couples = [bool(a) and a != b for a, b in contacts.links]
        ends = [[self._last_place(link) for link in links] for links in contacts.links]
        self._ends = Table([(*x, int(both)) for x, both in zip(ends, self._couples, strict=True)])
        # Only the dofs that move a geom which can collide matter here.
        m, places = d.m, [*tiling.places, self._world]
        dofs = sorted({x for links in contacts.links for link in links for x in m.chain(link)})
        free = [x for x in dofs if m.jnt_type[m.dof_jntid[x]] == FREE]
        self._dofs, self._free = [x for x in dofs if x not in free], free[::6]
        if self._dofs:
            self._tree = Table([(places[x], places[m.dof_parentid[x]]) for x in self._dofs])
        if self._free:
            # Most of a free joint's motions are constants, which fold in a table of their own.
            rows = [(places[x] // SIDE, np.array(d.cdof[x : x + 6])) for x in self._free]
            self._roots = Table(rows)

    def times(
        self, rates: Vector, lanes: Condition, precise: bool
    ) -> Iterator[tuple[Term, Scalars]]:
        """Loop over the contacts of these lanes, each with its Jacobian times the joints' rates."""
        contacts, motions = self._contacts, Records(self._world + 1, precise, value=(6,))
        motions[self._world].value = 0.0
        for n in short_loop(len(self._free)):
            i, cdof = self._roots[n]
            motions[i * SIDE + 5].value = np.append(rates.run(i), rates.run(i + 1)) @ cdof
        for n in short_loop(len(self._dofs)):
            place, parent = self._tree[n]
            motions[place].value = motions[parent].value + self._cdof[place] * rates[place]
        for group in contacts.groups():
            first, second, _ = self._ends[group.number]
            for term in contacts.terms(group, lanes):
                is_fixed = is_constant(first, self._world)
                on_first = zeros(6) if is_fixed else motions[first].value
                relative = contacts.relative(group, term.number, on_first, motions[second].value)
                yield term, contacts.jacobian(term) @ relative

    def add(
        self,
        linearised: Callable[[Term], tuple[Scalars, Scalars]],
        matrix: Tiles,
        qfrc: Vector,
        lanes: Condition,
        precise: bool,
    ) -> None:
        """Add J' K J to the matrix and J' f to `qfrc`. `linearised` gives a term's piece and f."""
        contacts, count = self._contacts, Counter()
        capacity = min(len(contacts.links), contacts.found.capacity)
        sums = Records(capacity, precise, stiffness=(len(_LOWER[0]),), force=(6,))
        owners = Indices(self._world + 1)
        """For each place, the record that holds what acts on its link and on those below."""
        owners.fill([_NONE] * (self._world + 1))
        for group in contacts.groups():
            own, acting = sums[count.get()], Counter()
            own.stiffness = own.force = 0.0
            for term in contacts.terms(group, lanes):
                piece, force = linearised(term)
                at_contact = term.law.stiffness(piece, contacts.jacobian(term))
                own.stiffness += _about_origin(at_contact, contacts.found[term.number].pos)[_LOWER]
                own.force += contacts.spatial_force(term.number, force)
                acting.set(1)
            with if_equal(acting.get(), 1):
                _, second, couples = self._ends[group.number]
                with if_equal(couples, 0):
                    _hand_on(sums, count.get(), owners, second)
                if any(self._couples):
                    with if_equal(couples, 1):
                        self._add_between(group.number, own, matrix, qfrc)
                count.set(count.get() + 1)
        self._add_on_tree(sums, owners, matrix, qfrc)

    def _add_on_tree(self, sums: Records, owners: Indices, matrix: Tiles, qfrc: Vector) -> None:
        """Add the contacts with fixed bodies, from the leaves to the roots."""
        spans, runs = self._ancestors()
        for step in short_loop(len(spans)):
            n = len(spans) - 1 - step
            (place, parent), (i, r, start, count, root) = self._tree[n], Table(spans)[n]
            with if_unequal(owner := owners[place], _NONE):
                qfrc[place] += self._cdof[place] @ sums[owner].force
                momentum = _from_lower(sums[owner].stiffness) @ self._cdof[place]
                if self._free:
                    with if_unequal(root, _NONE):
                        j, cdof = self._roots[root]
                        matrix.add_to_row(i, j, r, cdof[:SIDE], momentum)
                        matrix.add_to_row(i, j + 1, r, cdof[SIDE:], momentum)
                for k in short_loop(count):
                    j = Table(runs)[k + start]
                    matrix.add_to_row(i, j, r, self._run(j), momentum)
                _hand_on(sums, owner, owners, parent)
        for n in short_loop(len(self._free)):
            i, cdof = self._roots[n]
            with if_unequal(owner := owners[i * SIDE + 5], _NONE):
                for dof, motion in enumerate(cdof):
                    qfrc[i * SIDE + dof] += motion @ sums[owner].force
                    momentum, (a, r) = (
                        _from_lower(sums[owner].stiffness) @ motion,
                        divmod(dof, SIDE),
                    )
                    for b in range(a + 1):
                        matrix.add_to_row(i + a, i + b, r, cdof[b * SIDE :][:SIDE], momentum)

    def _ancestors(self) -> tuple[list[Any], list[int]]:
        """Describe each dof but those of free joints, and list the runs from those dofs upward.

        A dof has its run, its row there, its span in that list, and its free joint if it has one.
        """
        m, places, spans, runs = self._m, self._tiling.places, [], list[int]()
        for dof in self._dofs:
            chain = [x for x in m.chain(m.dof_bodyid[dof]) if x <= dof]
            root = self._free.index(chain[0]) if chain[0] in self._free else _NONE
            above = sorted({places[x] // SIDE for x in chain[0 if root == _NONE else 6 :]})
            spans.append((*divmod(places[dof], SIDE), len(runs), len(above), root))
            runs += above
        return spans, runs

    def _add_between(self, group: Index, own: Any, matrix: Tiles, qfrc: Vector) -> None:
        """Add a group of contacts between two moving bodies."""
        spans, members = self._members()
        (start, count), columns = spans[group], Records(self._world, motion=(6,))
        for n in loop(count):
            i, signs = members[n + start]
            for c, sign in enumerate(signs):
                # This is what the dof adds to the second body's motion less the first's.
                offset = self._contacts.offsets[group] * (sign * (sign - 1) / 2)
                motion = algebra.moved(self._cdof[i * SIDE + c], offset) * sign
                columns[n * SIDE + c].motion = motion
                qfrc[i * SIDE + c] += motion @ own.force
            for k in loop(n + 1):
                matrix.use(i, members[k + start][0])
            for r in loop(SIDE):
                momentum = _from_lower(own.stiffness) @ columns[n * SIDE + r].motion
                for k in loop(n + 1):
                    j = members[k + start][0]
                    run = scalars(*(columns[k * SIDE + c].motion for c in range(SIDE)))
                    matrix.add_to_row(i, j, r, run, momentum)

    def _members(self) -> tuple[Table[Any], Table[Any]]:
        """Return each group's span in a list of runs of dofs, which have a sign for each dof."""
        m, spans, members = self._m, [], list[tuple[int, Scalars]]()
        chains = {link: np.isin(self._tiling.dofs, m.chain(link)) * 1.0 for link in [0, *m.links]}
        for (first, second), couples in zip(self._contacts.links, self._couples, strict=True):
            signs = (chains[second] - chains[first]) * couples
            own = [(run, signs[run]) for run in np.flatnonzero(signs.any(axis=1)).tolist()]
            spans.append((len(members), len(own)))
            members += own
        return Table(spans), Table(members)

    def _run(self, i: Any) -> Scalars:
        return scalars(*(self._cdof[i * SIDE + c] for c in range(SIDE)))

    def _last_place(self, link: int) -> int:
        return self._tiling.places[self._m.body_dofs(link)[-1]] if link else self._world


def _hand_on(sums: Records, record: Index, owners: Indices, place: Index | int) -> None:
    """Add a record to that of a place. A place that has none yet takes the record itself."""
    with if_unequal(owner := owners[place], _NONE):
        sums[owner].stiffness += sums[record].stiffness
        sums[owner].force += sums[record].force
    with if_equal(owner, _NONE):
        owners[place] = record


def _about_origin(stiffness: Scalars, point: Scalars) -> Scalars:
    """Return a spatial stiffness that is given about a point, about the origin."""
    to_point = np.eye(6, dtype=object)
    to_point[3:, :3] = -algebra.skew(point)
    return to_point.T @ (stiffness @ to_point)


def _from_lower(entries: Scalars) -> Scalars:
    matrix = zeros(6, 6)
    matrix[_LOWER] = matrix[_LOWER[::-1]] = entries
    return matrix
