"""Calls from traced code into a C library, which work on one lane at a time and only on a CPU."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mcpjax.lanes.control import if_any, loop
from mcpjax.lanes.program import Symbol, current
from mcpjax.lanes.values import (
    Condition,
    Index,
    Mask,
    Scalar,
    Value,
    as_integers,
    broadcast,
    index_operand,
    operand,
)

_BORROW = """
define internal ptr @borrow(ptr %rows, i64 %count, i64 %words) {
entry:
  br label %try
try:
  %turn = phi i64 [0, %entry], [%next, %try]
  %next = add i64 %turn, 1
  %number = urem i64 %turn, %count
  %offset = mul i64 %number, %words
  %row = getelementptr i64, ptr %rows, i64 %offset
  %busy = atomicrmw xchg ptr %row, i64 1 acquire
  %free = icmp eq i64 %busy, 0
  br i1 %free, label %done, label %try
done:
  ret ptr %row
}"""


class Argument(NamedTuple):
    """One number with its LLVM type, as a C function takes it."""

    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


class Lane(NamedTuple):
    """One of the lanes, in a loop over them."""

    number: Index
    only: Mask
    """True in this lane alone."""

    def double(self, x: Scalar) -> Argument:
        """Return this lane's number as a C `double`."""
        single = self._entry(f"{current().floats} {operand(x)}")
        return Argument("double", current().compute(f"fpext float {single} to double"))

    def integer(self, x: Scalar) -> Argument:
        """Return this lane's whole number as a C `int`."""
        if not isinstance(x, Value):
            return Argument("i32", str(int(x)))
        return Argument("i32", self._entry(f"{current().integers} {as_integers(x)}"))

    def position(self, x: Scalar) -> Index:
        """Return this lane's whole number as an index."""
        return Index(current().compute(f"sext {self.integer(x)} to i64"))

    def _entry(self, vector: str) -> str:
        return current().compute(f"extractelement {vector}, i64 {self.number.name}")


def each_lane(condition: Condition) -> Iterator[Lane]:
    """Loop over the lanes in which the condition holds."""
    program = current()
    numbers = ", ".join(f"float {float(i)}" for i in range(program.width))
    for number in loop(program.width):
        same = f"fcmp oeq {program.floats} <{numbers}>, {number.as_value().name}"
        only = Mask(program.compute(same))
        with if_any(only & condition):
            yield Lane(number, only)


class Address:
    """The address of a 64-bit word, or of a function. Adding to it moves it by so many words."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __str__(self) -> str:
        return f"ptr {self.name}"

    def __add__(self, words: Index | int) -> "Address":
        return Address(current().compute(f"getelementptr i64, {self}, i64 {index_operand(words)}"))

    @staticmethod
    def of(name: str, address: int, owner: object) -> "Address":
        """Refer to something in this process. One name must always stand for the same contents."""
        current().symbols.setdefault(name, Symbol(address, owner))
        return Address(f"@{name}")

    @staticmethod
    def local(words: int) -> "Address":
        """Make room for so many words."""
        return Address(current().variable(f"[{words} x i64]"))

    def follow(self) -> "Address":
        """Load the address that is stored here."""
        return Address(current().read(f"load ptr, {self}"))

    def load(self) -> Value:
        """Load the `double` that is stored here into every lane."""
        double = current().read(f"load double, {self}")
        return broadcast(current().compute(f"fptrunc double {double} to float"))

    def store(self, numbers: Sequence[Argument]) -> None:
        """Store one `double` after another from here on."""
        for offset, number in enumerate(numbers):
            current().emit(f"store {number}, {self + offset}")

    def call(self, *arguments: "Argument | Address") -> Index:
        """Call the function at this address, which returns an `int`."""
        result = current().read(f"call i32 {self.name}({', '.join(map(str, arguments))})")
        return Index(current().compute(f"sext i32 {result} to i64"))

    def call_for_double(self, *arguments: "Argument | Address") -> Value:
        """Call a function that returns a `double`, and give every lane the result."""
        result = current().read(f"call double {self.name}({', '.join(map(str, arguments))})")
        return broadcast(current().compute(f"fptrunc double {result} to float"))


def borrow(name: str, rows: Sequence[Sequence[int]], owner: object) -> Address:
    """Return one of these rows of addresses, which no other thread has until the task ends.

    If there are more threads than rows, a thread waits for one.
    """
    # The first word of a row is its lock.
    table = np.array([[0, *row] for row in rows], np.uint64)
    start, program = Address.of(name, table.ctypes.data, (table, owner)), current()
    program.definitions["borrow"] = _BORROW
    acquire = f"call ptr @borrow({start}, i64 {len(table)}, i64 {table.shape[1]})"
    return Address(program.hold(acquire, "store atomic i64 0, ptr {} release, align 8")) + 1
