"""Values that outlive a branch, go round a loop, or are found by an index known only at run time.

A loop over a table is traced once however long the table is, which keeps the code small.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import numpy as np

from mcpjax.lanes.control import loop
from mcpjax.lanes.program import current, float_literal
from mcpjax.lanes.values import Index, Scalar, Value, broadcast, index_operand, is_constant, operand

Tree = TypeVar("Tree")
"""A scalar, an array of them, or any pytree of those."""


class Variable(Generic[Tree]):
    def __init__(self, initial: Tree, seldom_used: bool = False) -> None:
        """One that is `seldom_used` stays in memory, and leaves the registers to the others."""
        program, self._like = current(), initial
        self._places = [
            _at("%scratch", program.reserve(1)) if seldom_used else program.variable(program.floats)
            for _ in flatten(initial)
        ]
        self.set(initial)

    def get(self) -> Any:
        return unflatten(self._like, [_load(place) for place in self._places])

    def set(self, tree: Any) -> None:
        for place, x in zip(self._places, flatten(tree), strict=True):
            _store(place, x)

    def add(self, amount: Any) -> None:
        self.set(self.get() + amount)


class Records:
    """An array of records in memory: `records[i].field` loads, and assigning to it stores.

    Each keyword names a field and gives its shape. A field holds garbage until it is assigned.
    """

    def __init__(self, count: int, **shapes: tuple[int, ...]) -> None:
        self._fields, self._stride = {}, 0
        for name, shape in shapes.items():
            self._fields[name] = self._stride, shape
            self._stride += math.prod(shape)
        self._start = current().reserve(count * self._stride)

    def __getitem__(self, index: Index | int) -> Any:
        return _Record(self._fields, _at("%scratch", index * self._stride + self._start))


class _Record:
    def __init__(self, fields: dict[str, tuple[int, tuple[int, ...]]], address: str) -> None:
        vars(self).update(_fields=fields, _address=address)

    def __getattr__(self, name: str) -> Any:
        offset, shape = self._fields[name]
        loaded = [_load(_at(self._address, offset + i)) for i in range(math.prod(shape))]
        return np.array(loaded, object).reshape(shape)[()]

    def __setattr__(self, name: str, tree: Any) -> None:
        offset, shape = self._fields[name]
        for i, x in enumerate(np.broadcast_to(np.array(tree, object), shape).flat):
            _store(_at(self._address, offset + i), x)


class Table(Generic[Tree]):
    """A list of like pytrees that an `Index` can look up. Python's integers come back as indices.

    Equal rows are kept once, and an entry that is the same in all rows is not kept at all.
    """

    def __init__(self, rows: Sequence[Tree]) -> None:
        distinct: dict[tuple[Any, ...], int] = {}
        places = [distinct.setdefault(tuple(flatten(row)), len(distinct)) for row in rows]
        self._like, self._places = rows[0], places if len(distinct) < len(rows) else None
        self._columns = list(zip(*distinct, strict=True))
        self._traced = [
            i
            for i, column in enumerate(self._columns)
            if len(set(column)) > 1 and any(isinstance(x, Value) for x in column)
        ]
        self._records = Records(len(distinct), values=(len(self._traced),))
        for place, row in enumerate(distinct):
            self._records[place].values = [row[i] for i in self._traced]

    def __getitem__(self, index: Index | int) -> Tree:
        place = index if self._places is None else _look_up(self._places, index)
        traced = dict(zip(self._traced, self._records[place].values, strict=True))
        entries = [
            traced[i] if i in traced else _look_up(column, place)
            for i, column in enumerate(self._columns)
        ]
        return unflatten(self._like, entries)


class IndexList:
    """A list that grows at run time. A `for` over it is a traced loop."""

    def __init__(self, capacity: int) -> None:
        program = current()
        self._length = program.variable("i64")
        self._items = _at("%scratch", program.reserve(-(-capacity // program.width)))
        program.emit(f"store i64 0, ptr {self._length}")

    def append(self, index: Index | int) -> None:
        program, length = current(), self._load_length()
        item = program.compute(f"trunc i64 {index_operand(index)} to i32")
        program.emit(
            f"store i32 {item}, ptr {_element('i32', self._items, length)}",
            f"store i64 {(length + 1).name}, ptr {self._length}",
        )

    def __iter__(self) -> Iterator[Index]:
        for position in loop(self._load_length()):
            yield _load_index(self._items, position)

    def _load_length(self) -> Index:
        return Index(current().read(f"load i64, ptr {self._length}"))


class Pointer(NamedTuple):
    """The address of a 32-bit word. Adding to it moves it by so many words."""

    address: str

    @staticmethod
    def buffers() -> Iterator["Pointer"]:
        """The task's arguments, and then its results."""
        for i in itertools.count():
            yield Pointer(current().read(f"load ptr, ptr {_element('ptr', '%buffers', i)}"))

    @staticmethod
    def scratch(words: int) -> "Pointer":
        return Pointer(_at("%scratch", current().reserve(-(-words // current().width))))

    def __add__(self, words: Any) -> Any:
        return Pointer(_element("float", self.address, words))

    def vector(self) -> Value:
        """The words from here on, one in each lane."""
        return Value(current().read(f"load {current().floats}, ptr {self.address}, align 4"))

    def broadcast(self) -> Value:
        return broadcast(current().read(f"load float, ptr {self.address}"))

    def store(self, x: Scalar) -> None:
        current().emit(f"store {current().floats} {operand(x)}, ptr {self.address}, align 4")

    def copy(self, source: "Pointer", words: int = 1) -> None:
        """From `source` to here, bit for bit."""
        operands = f"ptr {self.address}, ptr {source.address}, i64 {4 * words}, i1 false"
        current().emit(f"call void @llvm.memcpy.p0.p0.i64({operands})")


def flatten(tree: Any) -> list[Any]:
    """The scalars of a pytree. Those of an array count as floats, whatever their type."""
    entries: list[Any] = []
    for leaf in jax.tree.leaves(tree):
        if isinstance(leaf, np.ndarray):
            entries += [x if isinstance(x, Value) else float(x) for x in leaf.flat]
        else:
            entries.append(leaf)
    return entries


def unflatten(like: Any, entries: Sequence[Any]) -> Any:
    """The inverse of `flatten`, for a pytree with the structure and shapes of `like`."""
    remaining = iter(entries)

    def fill(leaf: Any) -> Any:
        if not getattr(leaf, "shape", ()):
            return next(remaining)
        return np.array([next(remaining) for _ in range(leaf.size)], object).reshape(leaf.shape)

    return jax.tree.map(fill, like)


def _look_up(column: Sequence[Any], index: Index | int) -> Any:
    if isinstance(index, int):
        return column[index]
    if len(set(column)) == 1:
        return column[0]
    program = current()
    if all(isinstance(x, int) for x in column):
        return _load_index(program.constant("i32", [str(x) for x in column]), index)
    table = program.constant("float", [float_literal(x) for x in column])
    return broadcast(program.read(f"load float, ptr {_element('float', table, index)}"))


def _load_index(array: str, position: Index) -> Index:
    item = current().read(f"load i32, ptr {_element('i32', array, position)}")
    return Index(current().compute(f"sext i32 {item} to i64"))


def _element(kind: str, array: str, index: Index | int) -> str:
    if is_constant(index, 0):
        return array
    return current().compute(f"getelementptr {kind}, ptr {array}, i64 {index_operand(index)}")


def _at(vectors: str, index: Index | int) -> str:
    return _element(current().floats, vectors, index)


def _load(address: str) -> Value:
    return Value(current().read(f"load {current().floats}, ptr {address}"))


def _store(address: str, x: Scalar) -> None:
    current().emit(f"store {current().floats} {operand(x)}, ptr {address}")
