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
        kind, made, (x,) = _promoted(self)
        return made(current().compute(f"fneg {kind} {x}"))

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

    def __eq__(self, other: object) -> bool:
        """Whether the two are known to be the same while tracing."""
        return isinstance(other, Value) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __bool__(self) -> bool:
        raise TypeError("A traced value is not known while tracing.")

    __radd__, __rmul__ = __add__, __mul__


class Double(Value):
    """A float64 in each lane. As in NumPy, arithmetic with one gives another."""

    __slots__ = ()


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
        if is_constant(other, 0):
            return self
        return Index(current().compute(f"add i64 {self.name}, {index_operand(other)}"))

    def __sub__(self, other: "Index | int") -> "Index":
        return Index(current().compute(f"sub i64 {self.name}, {index_operand(other)}"))

    def __rsub__(self, other: int) -> "Index":
        return Index(current().compute(f"sub i64 {other}, {self.name}"))

    def __mul__(self, other: "Index | int") -> "Index":
        if is_constant(other, 1):
            return self
        return Index(current().compute(f"mul i64 {self.name}, {index_operand(other)}"))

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
    kind, made, (first, second) = _promoted(chosen, otherwise)
    if first == second:
        return chosen
    choices = f"{kind} {first}, {kind} {second}"
    return made(current().compute(f"select {current().flags} {condition.name}, {choices}"))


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


def floor(x: Scalar) -> Any:
    """Round down to a whole number, for |x| < 2**31. NaN and larger numbers give 0."""
    if not isinstance(x, Value):
        return float(math.floor(x))
    # Without SSE4.1, LLVM's own floor would call libm for each lane.
    program, x = current(), where(abs(x) < 2.0**31, x, 0.0)
    whole = f"sitofp {program.integers} {as_integers(x)} to {program.floats}"
    truncated = Value(program.compute(whole))
    return truncated - where(truncated > x, 1.0, 0.0)


def widen(x: Any) -> Any:
    """Convert a traced scalar, or an array of them, to float64."""
    if isinstance(x, np.ndarray):
        return np.frompyfunc(widen, 1, 1)(x)
    return Double(double_operand(x)) if isinstance(x, Value) else x


def narrow(x: Any) -> Any:
    """Round a traced scalar, or an array of them, to float32."""
    if isinstance(x, np.ndarray):
        return np.frompyfunc(narrow, 1, 1)(x)
    return Value(operand(x)) if isinstance(x, Double) else x


def largest(x: Scalar) -> Index | int:
    """Return the largest over the lanes of a whole number."""
    if not isinstance(x, Value):
        return int(x)
    program = current()
    reduce = f"@llvm.vector.reduce.smax.v{program.width}i32"
    most = program.compute(f"call i32 {reduce}({program.integers} {as_integers(x)})")
    return Index(program.compute(f"sext i32 {most} to i64"))


def operand(x: Scalar) -> str:
    program = current()
    if isinstance(x, Double):
        return program.compute(f"fptrunc {program.doubles} {x.name} to {program.floats}")
    return x.name if isinstance(x, Value) else f"splat (float {float_literal(x)})"


def double_operand(x: Scalar) -> str:
    program = current()
    if not isinstance(x, Value):
        # Constants are rounded as they are beside a float32, so both solve the same problem.
        return f"splat (double {float_literal(x)})"
    extended = f"fpext {program.floats} {x.name} to {program.doubles}"
    return x.name if isinstance(x, Double) else program.compute(extended)


def as_integers(x: Value) -> str:
    """Return the operand of an int32 in each lane, for numbers that fit one."""
    return current().compute(f"fptosi {current().floats} {operand(x)} to {current().integers}")


def index_operand(index: Index | int) -> str:
    return index.name if isinstance(index, Index) else str(index)


def broadcast(single: str) -> Value:
    """One float, in every lane."""
    program = current()
    kind, lanes = program.floats, f"<{program.width} x i32> zeroinitializer"
    first = program.compute(f"insertelement {kind} poison, float {single}, i64 0")
    return Value(program.compute(f"shufflevector {kind} {first}, {kind} poison, {lanes}"))


def _promoted(*numbers: Scalar) -> tuple[str, type[Value], list[str]]:
    """Return the LLVM type and the class of a result, and the numbers as operands of that type."""
    for x in numbers:
        if type(x) is Double:
            return current().doubles, Double, [double_operand(x) for x in numbers]
    return current().floats, Value, [x.name if type(x) is Value else operand(x) for x in numbers]


def _arithmetic(operation: str, a: Any, b: Any) -> Any:
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return NotImplemented
    kind, made, operands = _promoted(a, b)
    if operation in ("fadd", "fmul"):
        operands.sort()
    # `contract` allows fused multiply-adds. Nothing may be reordered, or assumed to be finite.
    return made(current().compute(f"{operation} contract nsz {kind} {operands[0]}, {operands[1]}"))


def _compare(predicate: str, a: Value, b: Scalar) -> Mask:
    kind, _, (first, second) = _promoted(a, b)
    return Mask(current().compute(f"fcmp {predicate} {kind} {first}, {second}"))


def _intrinsic(name: str, x: Value) -> Value:
    kind, made, _ = _promoted(x)
    function = f"@llvm.{name}.v{current().width}f{64 if made is Double else 32}"
    return made(current().compute(f"call {kind} {function}({kind} {x.name})"))
