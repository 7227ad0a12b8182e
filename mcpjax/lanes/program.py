"""The LLVM function that is being traced, as text."""

import contextlib
import contextvars
import hashlib
import itertools
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_CURRENT: contextvars.ContextVar["Program"] = contextvars.ContextVar("program")


class Symbol(NamedTuple):
    """Something in this process that a program finds by name when it is loaded."""

    address: int
    owner: object
    """The object whose memory is at that address. It is kept for as long as the code is."""


class Program:
    """The body of a task: a function of `%buffers`, `%block`, `%size` and `%scratch`."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.floats, self.flags = f"<{width} x float>", f"<{width} x i1>"
        self.doubles, self.integers = f"<{width} x double>", f"<{width} x i32>"
        self.arrays: dict[str, NDArray[Any]] = {}
        """The constant arrays of 32-bit words, by their names in the code."""
        self.symbols: dict[str, Symbol] = {}
        """The foreign functions and data, by their names in the code. Only a CPU has them."""
        self.definitions: dict[str, str] = {}
        """The functions that the body calls, by name."""
        self.scratch_size = 0
        """In vectors."""
        self.is_cold = False
        """Whether the code that is being traced seldom runs."""
        self.loop_exits: list[str] = []
        self._numbers = itertools.count()
        self._held: dict[str, tuple[str, str]] = {}
        self._variables: list[str] = []
        self._lines: list[str] = []
        self._known: dict[str, str] = {}

    @property
    def variables(self) -> str:
        """They go in the function's first block, where LLVM turns them into registers."""
        return "\n".join(self._variables)

    @property
    def instructions(self) -> str:
        return "\n".join([*self._lines, *(release for _, release in self._held.values())])

    def emit(self, *lines: str) -> None:
        self._lines += lines

    def label(self) -> str:
        return f"v{next(self._numbers)}"

    def read(self, instruction: str) -> str:
        """The result of an instruction that may give another each time, such as a load."""
        name = f"%v{next(self._numbers)}"
        self._lines.append(f"{name} = {instruction}")
        return name

    def compute(self, instruction: str) -> str:
        """The result of a pure instruction, which is emitted only if it is not at hand."""
        if instruction not in self._known:
            self._known[instruction] = self.read(instruction)
        return self._known[instruction]

    def variable(self, kind: str) -> str:
        name = f"%{self.label()}"
        self._variables.append(f"{name} = alloca {kind}")
        return name

    def constant(self, array: NDArray[Any]) -> str:
        """Return the address of a constant array, which is named after its contents."""
        array = np.array(array, order="C")
        name = f"array_{hashlib.sha256(array.data).hexdigest()[:24]}"
        self.arrays.setdefault(name, array)
        return f"@{name}"

    def hold(self, acquire: str, release: str) -> str:
        """Run `acquire` once as the task begins and `release` as it ends, and return the result.

        `release` has `{}` in place of that result.
        """
        if acquire not in self._held:
            name = f"%{self.label()}"
            self._variables.append(f"{name} = {acquire}")
            self._held[acquire] = name, release.format(name)
        return self._held[acquire][0]

    def reserve(self, vectors: int, alignment: int = 1) -> int:
        """The offset of so much room in the scratch memory."""
        self.scratch_size += -self.scratch_size % alignment + vectors
        return self.scratch_size - vectors

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """For code that may not run: what it computes is not at hand afterwards."""
        before = len(self._known)
        yield
        while len(self._known) > before:
            self._known.popitem()


def current() -> Program:
    return _CURRENT.get()


@contextlib.contextmanager
def tracing(width: int) -> Iterator[Program]:
    token = _CURRENT.set(Program(width))
    try:
        yield current()
    finally:
        _CURRENT.reset(token)


def float_literal(number: float) -> str:
    """LLVM spells a float32 as the bits of the float64 that equals it."""
    (single,) = struct.unpack("f", struct.pack("f", number))
    return "0x" + struct.pack(">d", single).hex().upper()
