"""The LLVM function that is being traced, as text."""

import contextlib
import contextvars
import itertools
import struct
from collections.abc import Iterator, Sequence

_CURRENT: contextvars.ContextVar["Program"] = contextvars.ContextVar("program")


class Program:
    """The body of a task: a function of `%buffers`, `%block`, `%size` and `%scratch`."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.floats, self.flags = f"<{width} x float>", f"<{width} x i1>"
        self.scratch_size = 0
        """In vectors."""
        self.loop_exits: list[str] = []
        self._numbers = itertools.count()
        self._constants: dict[str, str] = {}
        self._variables: list[str] = []
        self._lines: list[str] = []
        self._known: dict[str, str] = {}

    @property
    def constants(self) -> str:
        return "\n".join(
            f"{name} = private constant {data}" for data, name in self._constants.items()
        )

    @property
    def variables(self) -> str:
        """They go in the function's first block, where LLVM turns them into registers."""
        return "\n".join(self._variables)

    @property
    def instructions(self) -> str:
        return "\n".join(self._lines)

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

    def constant(self, kind: str, items: Sequence[str]) -> str:
        data = f"[{len(items)} x {kind}] [{', '.join(f'{kind} {item}' for item in items)}]"
        return self._constants.setdefault(data, f"@table{len(self._constants)}")

    def reserve(self, vectors: int) -> int:
        """The offset of so much room in the scratch memory."""
        self.scratch_size += vectors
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
