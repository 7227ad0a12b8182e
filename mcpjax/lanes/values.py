"""Traced numbers and their arithmetic.

Python's own numbers and booleans mix with them and fold away, so a constant 0 or 1 costs nothing.
NumPy arrays of dtype `object` hold them, which gives sparse linear algebra with no more code.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from mcpjax.lanes.program import current, float_literal

Scalar: TypeAlias = "Value | float"
Condition: TypeAlias = "Mask | bool"
Scalars: TypeAlias = Any
"""A NumPy array of any shape, with a `Scalar` in each entry. NumPy's types cannot say that."""


class Value:
    """A float32 in each lane. A comparison with NaN is false."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name

    def __add__(self, other: Any) -> Any:
        return self if is_constant(other, 0) else _arithmetic("fadd", self, other)

    def __sub__(self, other: Any) -> Any:
        if other is self:
            return 0.0
        return self if is_constant(other, 0) else _arithmetic("fsub", self, other)

    def __rsub__(self, other: Any) -> Any:
        return -self if is_constant(other, 0) else _arithmetic("fsub", other, self)

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, int | float) and other in (0, 1, -1):
            return 0.0 if other == 0 else self if other == 1 else -self
        return _arithmetic("fmul", self, other)

    def __truediv__(self, other: Scalar) -> Any:
        return _arithmetic("fdiv", self, other) if isinstance(other, Value) else self * (1 / other)

    def __rtruediv__(self, other: Any) -> Any:
        return 0.0 if is_constant(other, 0) else _arithmetic("fdiv", other, self)

    def __neg__(self) -> "Value":
        return Value(current().compute(f"fneg {current().floats} {self.name}"))

    def __abs__(self) -> "Value":
        return _intrinsic("fabs", self)

    def __lt__(self, other: Scalar) -> "Mask":
        return _compare("olt", self, other)

    def __le__(self, other: Scalar) -> "Mask":
        return _compare("ole", self, other)

    def __gt__(self, other: Scalar) -> "Mask":
        return _compare("ogt", self, other)

    def __ge__(self, other: Scalar) -> "Mask":
        return _compare("oge", self, other)

    def __bool__(self) -> bool:
        raise TypeError("A traced value is not known while tracing.")

    __radd__, __rmul__ = __add__, __mul__


class Mask:
    """A boolean in each lane."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name

    def __and__(self, other: Condition) -> Condition:
        return self._with("and", other.name) if isinstance(other, Mask) else other and self

    def __or__(self, other: Condition) -> Condition:
        return self._with("or", other.name) if isinstance(other, Mask) else other or self

    def __bool__(self) -> bool:
        raise TypeError("A traced condition is not known while tracing: use where or if_any.")

    def _with(self, operation: str, other: str) -> "Mask":
        return Mask(current().compute(f"{operation} {current().flags} {self.name}, {other}"))

    __rand__, __ror__ = __and__, __or__


class Index:
    """An integer that all lanes share, such as a loop's counter."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name

    def __add__(self, other: "Index | int") -> "Index":
        return Index(current().compute(f"add i64 {self.name}, {index_operand(other)}"))

    def __mul__(self, other: int) -> "Index":
        return Index(current().compute(f"mul i64 {self.name}, {other}"))

    def __floordiv__(self, other: int) -> "Index":
        return Index(current().compute(f"udiv i64 {self.name}, {other}"))

    def at_most(self, limit: "Index") -> "Index":
        operands = f"i64 {self.name}, i64 {limit.name}"
        return Index(current().compute(f"call i64 @llvm.smin.i64({operands})"))

    def as_value(self) -> Value:
        return broadcast(current().compute(f"sitofp i64 {self.name} to float"))

    __radd__, __rmul__ = __add__, __mul__


BLOCK, SIZE = Index("%block"), Index("%size")
"""The number of the task's block, and the words in its first argument."""


def is_constant(x: object, number: float) -> bool:
    """Whether `x` is known to be that number while tracing."""
    return isinstance(x, int | float) and x == number


def scalars(*items: Any) -> Scalars:
    return np.array(items, dtype=object)


def where(condition: Condition, chosen: Any, otherwise: Any) -> Any:
    """Of scalars, or of arrays of them under the one condition."""
    if not isinstance(condition, Mask):
        return chosen if condition else otherwise
    if isinstance(chosen, np.ndarray) or isinstance(otherwise, np.ndarray):
        return np.frompyfunc(lambda a, b: where(condition, a, b), 2, 1)(chosen, otherwise)
    if (first := operand(chosen)) == (second := operand(otherwise)):
        return chosen
    program = current()
    choices = f"{program.floats} {first}, {program.floats} {second}"
    return Value(program.compute(f"select {program.flags} {condition.name}, {choices}"))


def negate(condition: Condition) -> Condition:
    if isinstance(condition, Mask):
        return condition._with("xor", "splat (i1 true)")
    return not condition


def minimum(a: Scalar, b: Scalar) -> Any:
    """`a` if either is NaN."""
    return a if is_constant(b, math.inf) else where(b < a, b, a)


def maximum(a: Scalar, b: Scalar) -> Any:
    """`a` if either is NaN."""
    return a if is_constant(b, -math.inf) else where(b > a, b, a)


def clip(x: Scalar, low: Scalar, high: Scalar) -> Any:
    return minimum(maximum(x, low), high)


def sqrt(x: Scalar) -> Any:
    return _intrinsic("sqrt", x) if isinstance(x, Value) else math.sqrt(x)


def operand(x: Scalar) -> str:
    return x.name if isinstance(x, Value) else f"splat (float {float_literal(x)})"


def index_operand(index: Index | int) -> str:
    return index.name if isinstance(index, Index) else str(index)


def broadcast(single: str) -> Value:
    """One float, in every lane."""
    program = current()
    kind, lanes = program.floats, f"<{program.width} x i32> zeroinitializer"
    first = program.compute(f"insertelement {kind} poison, float {single}, i64 0")
    return Value(program.compute(f"shufflevector {kind} {first}, {kind} poison, {lanes}"))


def _arithmetic(operation: str, a: Any, b: Any) -> Any:
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return NotImplemented
    program, operands = current(), [operand(a), operand(b)]
    if operation in ("fadd", "fmul"):
        operands.sort()
    # `contract` allows fused multiply-adds. Nothing may be reordered, or assumed to be finite.
    return Value(
        program.compute(f"{operation} contract nsz {program.floats} {operands[0]}, {operands[1]}")
    )


def _compare(predicate: str, a: Value, b: Scalar) -> Mask:
    return Mask(current().compute(f"fcmp {predicate} {current().floats} {a.name}, {operand(b)}"))


def _intrinsic(name: str, x: Value) -> Value:
    program = current()
    function = f"@llvm.{name}.v{program.width}f32"
    return Value(program.compute(f"call {program.floats} {function}({program.floats} {x.name})"))
