"""A function of one row of words, as a task on a block of rows: one in each lane."""

from collections.abc import Callable, Sequence
from typing import Any

from mcpjax.lanes.control import loop
from mcpjax.lanes.memory import Pointer
from mcpjax.lanes.program import Program, tracing
from mcpjax.lanes.values import BLOCK, SIZE, Value

OnRow = Callable[[Sequence[Value]], Sequence[Any]]


def over_rows(function: OnRow, inputs: int, width: int) -> Program:
    """Its argument has rows of `inputs` words, and its result the rows that `function` gives."""

    def rows_of(array: Pointer, columns: int) -> list[Pointer]:
        # Lanes past the end of the batch repeat its last row.
        last = SIZE // inputs - 1
        return [array + (BLOCK * width + lane).at_most(last) * columns for lane in range(width)]

    def read(array: Pointer) -> Pointer:
        if width == 1:
            return array + BLOCK * inputs
        lanes, rows = Pointer.scratch(inputs * width), rows_of(array, inputs)
        for column in loop(inputs):
            (lanes + column * width).store(Pointer.gather([row + column for row in rows]))
        return lanes

    def write(array: Pointer, results: Sequence[Any]) -> None:
        outputs = len(results)
        lanes = array + BLOCK * outputs if width == 1 else Pointer.scratch(outputs * width)
        for i, result in enumerate(results):
            (lanes + i * width).store(result)
        if width > 1:
            rows = rows_of(array, outputs)
            for column in loop(outputs):
                for lane, row in enumerate(rows):
                    (row + column).copy(lanes + (column * width + lane))

    with tracing(width) as program:
        buffers = Pointer.buffers()
        lanes = read(next(buffers))
        results = function([(lanes + i * width).vector() for i in range(inputs)])
        write(next(buffers), results)
    return program
