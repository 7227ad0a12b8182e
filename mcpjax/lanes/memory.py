"""Values that outlive a branch, go round a loop, or are found by an index known only at run time.

A loop over a table is traced once however long the table is, which keeps the code small.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import numpy as np
from numpy.typing import NDArray

from mcpjax.lanes.control import loop
from mcpjax.lanes.program import current
from mcpjax.lanes.values import (
    Double,
    Index,
    Scalar,
    Value,
    as_integers,
    broadcast,
    clip,
    double_operand,
    index_operand,
    is_constant,
    operand,
    where,
)

Tree = TypeVar("Tree")
"""A scalar, an array of them, or any pytree of those."""


class Variable(Generic[Tree]):
    """A pytree of scalars that can be assigned. They are float32, or float64 if `precise` is set.

    One that is `seldom_used` stays in memory, and leaves the registers to the others.
    """

    def __init__(self, initial: Tree, seldom_used: bool = False, precise: bool = False) -> None:
        program, self._like, self._precise = current(), initial, precise
        kind, vectors = (program.doubles, 2) if precise else (program.floats, 1)
        self._places = [
            _at("%scratch", program.reserve(vectors, vectors))
            if seldom_used
            else program.variable(kind)
            for _ in flatten(initial)
        ]
        self.set(initial)

    def get(self) -> Any:
        return unflatten(self._like, [_load(place, self._precise) for place in self._places])

    def set(self, tree: Any) -> None:
        for place, x in zip(self._places, flatten(tree), strict=True):
            _store(place, x, self._precise)

    def add(self, amount: Any) -> None:
        self.set(self.get() + amount)


class Records:
    """An array of records in memory: `records[i].field` loads, and assigning to it stores.

    Each keyword names a field and gives its shape. A field holds garbage until it is assigned.
    The numbers are float32, or float64 if `precise` is set.
    """

    def __init__(self, count: int, precise: bool = False, **shapes: tuple[int, ...]) -> None:
        self._fields, self._stride, self._count = {}, 0, count
        self._vectors = 2 if precise else 1
        for name, shape in shapes.items():
            self._fields[name] = self._stride, shape
            self._stride += math.prod(shape) * self._vectors
        self._start = current().reserve(count * self._stride, self._vectors)

    def __getitem__(self, index: Index | int) -> Any:
        address = _at("%scratch", index * self._stride + self._start)
        return _Record(self._fields, address, self._vectors)

    def gather(self, index: Value) -> list[Value]:
        """Return all the float32 entries of each lane's own record."""
        width, first = current().width, _at("%scratch", self._start)
        starts = [
            _element("float", first, row * (self._stride * width) + lane)
            for lane, row in enumerate(_lane_indices(index, self._count))
        ]
        return [_gather(starts, i * width) for i in range(self._stride)]


class _Record:
    def __init__(
        self, fields: dict[str, tuple[int, tuple[int, ...]]], address: str, vectors: int
    ) -> None:
        vars(self).update(_fields=fields, _address=address, _vectors=vectors)

    def __getattr__(self, name: str) -> Any:
        offset, shape = self._fields[name]
        loaded = [
            _load(_at(self._address, offset + i * self._vectors), precise=self._vectors == 2)
            for i in range(math.prod(shape))
        ]
        return np.array(loaded, object).reshape(shape)[()]

    def __setattr__(self, name: str, tree: Any) -> None:
        offset, shape = self._fields[name]
        for i, x in enumerate(np.broadcast_to(np.array(tree, object), shape).flat):
            _store(_at(self._address, offset + i * self._vectors), x, precise=self._vectors == 2)


class Shared:
    """A constant array of float32 that all lanes share, such as a height field.

    An index may be a traced scalar that holds a whole number, and differs from lane to lane. Such
    an index is clamped to the array, and is exact up to 2**24. Indexing a matrix gives a row.
    """

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = np.asarray(array, np.float32)
        self._address = current().constant(self._array)

    def __getitem__(self, index: "Index | Scalar") -> Any:
        if isinstance(index, int | float):
            return np.array(self._array[int(index)].tolist(), object)[()]
        count, *shape = self._array.shape
        rows = [index] if isinstance(index, Index) else _lane_indices(index, count)
        starts = [_element("float", self._address, row * math.prod(shape)) for row in rows]
        entries = [_gather(starts, i) for i in range(math.prod(shape))]
        return np.array(entries, object).reshape(shape)[()]


class Table(Generic[Tree]):
    """A list of like pytrees, to be looked up while the program runs.

    For an `Index`, Python's integers come back as indices. For a traced scalar, which may differ
    from lane to lane as for `Shared`, they come back as traced scalars. Traced entries that
    repeat are stored once, and an entry that is the same in all rows is not stored at all.
    """

    def __init__(self, rows: Sequence[Tree]) -> None:
        self._like, self._columns = rows[0], list(zip(*map(flatten, rows), strict=True))
        varying = [i for i, column in enumerate(self._columns) if len(set(column)) > 1]
        self._traced = [i for i in varying if any(isinstance(x, Value) for x in self._columns[i])]
        self._constant = [i for i in varying if i not in self._traced]
        distinct: dict[tuple[Any, ...], int] = {}
        traced = zip(*(self._columns[i] for i in self._traced), strict=True)
        places = [distinct.setdefault(row, len(distinct)) for row in traced]
        precise = any(isinstance(x, Double) for row in distinct for x in row)
        self._records = Records(len(distinct), precise, values=(len(self._traced),))
        for place, row in enumerate(distinct):
            self._records[place].values = row
        self._repeats = len(distinct) < len(places)
        columns = [self._columns[i] for i in self._constant] + [tuple(places)] * self._repeats
        self._whole = [all(isinstance(x, int) for x in column) for column in columns]
        self._numbers = np.array(columns, float).T

    def __getitem__(self, index: "Index | Scalar") -> Tree:
        if isinstance(index, int | float):
            return unflatten(self._like, [column[int(index)] for column in self._columns])
        numbers = self._look_up(index) if self._numbers.size else []
        place = numbers.pop() if self._repeats else index
        if isinstance(place, Value):
            loaded = self._records.gather(place) if self._traced else []
        else:
            loaded = self._records[place].values
        found = dict(zip(self._constant + self._traced, [*numbers, *loaded], strict=True))
        entries = [found.get(i, column[0]) for i, column in enumerate(self._columns)]
        return unflatten(self._like, entries)

    def _look_up(self, index: Index | Value) -> list[Any]:
        """Return the constant numbers of a row."""
        numbers = list(Shared(self._numbers)[index])
        if isinstance(index, Index) and (whole := np.flatnonzero(self._whole).tolist()):
            integers = current().constant(self._numbers[:, whole].astype(np.int32))
            row = _element("i32", integers, index * len(whole))
            for k, column in enumerate(whole):
                numbers[column] = _load_index(row, k)
        return numbers


class Indices:
    """An array of integers that all lanes share. An entry holds garbage until it is assigned."""

    def __init__(self, count: int) -> None:
        self._items = _at("%scratch", current().reserve(-(-count // current().width)))

    def __getitem__(self, position: Index | int) -> Index:
        return _load_index(self._items, position)

    def __setitem__(self, position: Index | int, index: Index | int) -> None:
        item = current().compute(f"trunc i64 {index_operand(index)} to i32")
        current().emit(f"store i32 {item}, ptr {_element('i32', self._items, position)}")

    def fill(self, numbers: Sequence[int]) -> None:
        """Set the first entries to these constants."""
        if numbers:
            source = current().constant(np.array(numbers, np.int32))
            Pointer(self._items).copy(Pointer(source), len(numbers))


class Counter:
    """A variable that holds an `Index`."""

    def __init__(self, initial: Index | int = 0) -> None:
        self._place = current().variable("i64")
        self.set(initial)

    def get(self) -> Index:
        return Index(current().read(f"load i64, ptr {self._place}"))

    def set(self, index: Index | int) -> None:
        current().emit(f"store i64 {index_operand(index)}, ptr {self._place}")


class IndexList:
    """A list that grows at run time. A `for` over it is a traced loop."""

    def __init__(self, capacity: int) -> None:
        self._length, self._items = Counter(), Indices(capacity)

    def append(self, index: Index | int) -> None:
        length = self._length.get()
        self._items[length] = index
        self._length.set(length + 1)

    def __iter__(self) -> Iterator[Index]:
        for position in loop(self._length.get()):
            yield self._items[position]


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

    @staticmethod
    def gather(places: Sequence["Pointer"]) -> Value:
        """Load each lane's word from its own place."""
        return _gather([place.address for place in places], 0)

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


def _lane_indices(index: Value, count: int) -> list[Index]:
    """Return each lane's index, clamped to an array of that length."""
    program = current()
    last = float(min(count - 1, 2**24))
    whole = f"{program.integers} {as_integers(clip(where(index > 0, index, 0.0), -math.inf, last))}"
    entries = (program.compute(f"extractelement {whole}, i64 {i}") for i in range(program.width))
    return [Index(program.compute(f"zext i32 {entry} to i64")) for entry in entries]


def _gather(starts: list[str], offset: int) -> Value:
    """Load the word at that offset from each lane's address, or from one that they all share."""
    program, vector = current(), "poison"
    words = [
        program.read(f"load float, ptr {_element('float', start, offset)}") for start in starts
    ]
    if len(words) == 1:
        return broadcast(words[0])
    for lane, word in enumerate(words):
        vector = program.compute(
            f"insertelement {program.floats} {vector}, float {word}, i64 {lane}"
        )
    return Value(vector)


def _load_index(array: str, position: Index | int) -> Index:
    item = current().read(f"load i32, ptr {_element('i32', array, position)}")
    return Index(current().compute(f"sext i32 {item} to i64"))


def _element(kind: str, array: str, index: Index | int) -> str:
    if is_constant(index, 0):
        return array
    return current().compute(f"getelementptr {kind}, ptr {array}, i64 {index_operand(index)}")


def _at(vectors: str, index: Index | int) -> str:
    return _element(current().floats, vectors, index)


def _load(address: str, precise: bool = False) -> Value:
    program = current()
    if precise:
        return Double(program.read(f"load {program.doubles}, ptr {address}, {_aligned()}"))
    return Value(program.read(f"load {program.floats}, ptr {address}"))


def _store(address: str, x: Scalar, precise: bool = False) -> None:
    program = current()
    if precise:
        program.emit(f"store {program.doubles} {double_operand(x)}, ptr {address}, {_aligned()}")
    else:
        program.emit(f"store {program.floats} {operand(x)}, ptr {address}")


def _aligned() -> str:
    """A vector of float64 is aligned to its size, but scratch memory only to a cache line."""
    return f"align {min(8 * current().width, 64)}"
