"""The contacts of one state, in as few slots as the lanes can share.

Contacts between the same two rigid bodies, with the same `condim`, form a group. A slot belongs to
one group, so all lanes act on the same bodies in it. Slot k of a group holds each lane's k-th
contact there, whichever geoms that is between. A lane with fewer has a blank, which exerts nothing.
"""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from mcpjax.lanes.control import if_any, loop
from mcpjax.lanes.memory import Counter, Indices, Records, Variable
from mcpjax.lanes.program import current
from mcpjax.lanes.values import Condition, Index, Scalar, where
from mcpjax.physics.vector.collision.primitive import NEVER, Touch

MAX_CONTACTS = 512
"""In one environment. A step that has more is flagged, and its result is not used."""


class ContactGroup(NamedTuple):
    """A group in which some lane has a contact."""

    number: Index
    first: Index
    size: Index

    def slots(self) -> Iterator[Index]:
        for k in loop(self.size):
            yield self.first + k


class ContactList:
    """`contacts[slot]` has these fields, and iterating is a traced loop over the slots in use.

    `pos` is taken from the origin of the group's second body, and `normal` points to that body.
    `pair` is the number of the pair, and `geom` the geom on the first body.
    """

    def __init__(self, groups: int, most: float) -> None:
        """`most` is the number of contacts that one environment could have."""
        self.capacity = int(min(most, MAX_CONTACTS * current().width))
        self._bounded = most > MAX_CONTACTS
        self._slots = Records(self.capacity, precise=False, **_FIELDS)
        self._groups = [Indices(groups) for _ in ContactGroup._fields]
        self._length, self._group_count, self._first = Counter(), Counter(), Counter()
        self._in_group, self._in_all = Variable(0.0), Variable(0.0)

    def __getitem__(self, slot: Index) -> Any:
        return self._slots[slot]

    def __iter__(self) -> Iterator[Index]:
        return loop(self._length.get())

    def groups(self) -> Iterator[ContactGroup]:
        """Loop over the groups in which some lane has a contact."""
        for i in loop(self._group_count.get()):
            yield ContactGroup(*(column[i] for column in self._groups))

    @property
    def overflowed(self) -> Condition:
        return self._bounded and self._in_all.get() > MAX_CONTACTS

    @contextlib.contextmanager
    def filling(self, group: Index) -> Iterator[None]:
        """The contacts that are added within this belong to that group."""
        self._first.set(self._length.get())
        self._in_group.set(0.0)
        yield
        with if_any(self._in_group.get() > 0):
            first, i = self._first.get(), self._group_count.get()
            entries = group, first, self._length.get() - first
            for column, entry in zip(self._groups, entries, strict=True):
                column[i] = entry
            self._group_count.set(i + 1)

    def add(self, touch: Touch, exists: Condition, pair: Scalar, geom: Scalar) -> None:
        """Append a contact in the lanes in which it exists."""
        if self._bounded:
            self._in_all.add(where(exists, 1.0, 0.0))
            exists &= self._in_all.get() <= MAX_CONTACTS
        given = touch.dist, touch.pos, touch.normal, touch.tangent(), pair, geom
        first, length, place = self._first.get(), self._length.get(), self._in_group.get()
        for k in loop(length - first):
            with if_any(here := exists & (abs(place - k.as_value()) < 0.5)):
                slot = self._slots[first + k]
                for name, new in zip(_FIELDS, given, strict=True):
                    setattr(slot, name, where(here, new, getattr(slot, name)))
        with if_any(here := exists & (place >= (length - first).as_value())):
            for name, new in zip(_FIELDS, given, strict=True):
                setattr(self._slots[length], name, where(here, new, NEVER * (name == "dist")))
            self._length.set(length + 1)
        self._in_group.add(where(exists, 1.0, 0.0))


_FIELDS = {"dist": (), "pos": (3,), "normal": (3,), "tangent": (3,), "pair": (), "geom": ()}
