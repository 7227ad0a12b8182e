"""A function of one row of words, as a task on a block of rows: one in each lane."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from mcpjax.lanes.control import loop
from mcpjax.lanes.memory import Pointer
from mcpjax.lanes.program import Program, tracing
from mcpjax.lanes.values import BLOCK, SIZE, Value

OnRow = Callable[[Sequence[Value]], Sequence[Any]]


def over_rows(function: OnRow, inputs: int, width: int) -> Program:
    """Its argument has rows of `inputs` words, and its result the rows that `function` gives."""

    def each_word(array: Pointer, lanes: Pointer, columns: int) -> Iterator[tuple[Any, Any]]:
        # Lanes past the end of the batch repeat its last row.
        for lane in loop(width):
            row = (BLOCK * width + lane).at_most(SIZE // inputs + -1)
            for column in loop(columns):
                yield array + (row * columns + column), lanes + (column * width + lane)

    def read(array: Pointer) -> Pointer:
        if width == 1:
            return array + BLOCK * inputs
        lanes = Pointer.scratch(inputs * width)
        for in_row, in_lane in each_word(array, lanes, inputs):
            in_lane.copy(in_row)
        return lanes

    def write(array: Pointer, results: Sequence[Any]) -> None:
        outputs = len(results)
        lanes = array + BLOCK * outputs if width == 1 else Pointer.scratch(outputs * width)
        for i, result in enumerate(results):
            (lanes + i * width).store(result)
        for in_row, in_lane in each_word(array, lanes, outputs) if width > 1 else ():
            in_row.copy(in_lane)

    with tracing(width) as program:
        buffers = Pointer.buffers()
        lanes = read(next(buffers))
        results = function([(lanes + i * width).vector() for i in range(inputs)])
        write(next(buffers), results)
    return program
