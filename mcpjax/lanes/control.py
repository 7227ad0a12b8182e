"""Branches and loops, which all lanes take together.

A lane therefore runs code that only its neighbours need. For its bits not to depend on them, such
code must leave it as it was: by adding zeros, or through `where`. A value that is computed in a
branch or a loop can leave it only through `memory`.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

from mcpjax.lanes.program import current
from mcpjax.lanes.values import Condition, Index, Mask, index_operand

MOST_UNROLLED = 12


@contextlib.contextmanager
def if_any(condition: Condition) -> Iterator[None]:
    """The body is skipped when no lane needs it."""
    with _only_if(_any(condition)):
        yield


@contextlib.contextmanager
def if_equal(a: Index | int, b: Index | int) -> Iterator[None]:
    """The body runs only when the two integers are equal."""
    with _only_if(current().compute(f"icmp eq i64 {index_operand(a)}, {index_operand(b)}")):
        yield


@contextlib.contextmanager
def if_unequal(a: Index | int, b: Index | int) -> Iterator[None]:
    """The body runs only when the two integers differ."""
    with _only_if(current().compute(f"icmp ne i64 {index_operand(a)}, {index_operand(b)}")):
        yield


def loop(count: Index | int) -> Iterator[Index]:
    """`for index in loop(count)` traces its body once, and runs it `count` times."""
    program = current()
    counter, top, after = program.variable("i64"), program.label(), program.label()
    program.emit(f"store i64 0, ptr {counter}", f"br label %{top}", f"{top}:")
    program.loop_exits.append(after)
    with program.scope():
        index = Index(program.read(f"load i64, ptr {counter}"))
        more = program.compute(f"icmp slt i64 {index.name}, {index_operand(count)}")
        _go_on_if(more, otherwise=after)
        yield index
        program.emit(f"store i64 {(index + 1).name}, ptr {counter}", f"br label %{top}")
    program.emit(f"{program.loop_exits.pop()}:")


def short_loop(count: Index | int) -> Iterator[Any]:
    """Like `loop`, but a few turns are traced one by one, so that their table look-ups fold."""
    if isinstance(count, int) and count <= (0 if current().is_cold else MOST_UNROLLED):
        return iter(range(count))
    return loop(count)


@contextlib.contextmanager
def seldom_if_any(condition: Condition) -> Iterator[None]:
    """Like `if_any`, for a body that seldom runs. Its code is kept small rather than fast."""
    program = current()
    was_cold, program.is_cold = program.is_cold, True
    with if_any(condition):
        yield
    program.is_cold = was_cold


def break_unless_any(condition: Condition) -> None:
    """Leave the innermost loop when no lane needs it any more."""
    _go_on_if(_any(condition), otherwise=current().loop_exits[-1])


@contextlib.contextmanager
def _only_if(flag: str) -> Iterator[None]:
    program = current()
    after = program.label()
    _go_on_if(flag, otherwise=after)
    with program.scope():
        yield
    program.emit(f"br label %{after}", f"{after}:")


def _any(condition: Condition) -> str:
    if not isinstance(condition, Mask):
        return "true" if condition else "false"
    program = current()
    bits = program.compute(f"bitcast {program.flags} {condition.name} to i{program.width}")
    return program.compute(f"icmp ne i{program.width} {bits}, 0")


def _go_on_if(flag: str, otherwise: str) -> None:
    onward = current().label()
    current().emit(f"br i1 {flag}, label %{onward}, label %{otherwise}", f"{onward}:")
