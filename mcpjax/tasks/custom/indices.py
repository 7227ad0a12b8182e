"""Constant indices that lie outside their array. JAX clamps or drops them, where NumPy raises."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from jax.extend import core, source_info_util
from jax.lax import GatherScatterMode


def _broadcast(x: Any, shape: Any, broadcast_dimensions: Any, **_: Any) -> Any:
    new = [axis for axis in range(len(shape)) if axis not in broadcast_dimensions]
    return np.broadcast_to(np.expand_dims(x, new), shape)


_IN_NUMPY: dict[str, Callable[..., Any]] = {
    "add": lambda x, y, **_: x + y,
    "sub": lambda x, y, **_: x - y,
    "mul": lambda x, y, **_: x * y,
    "lt": lambda x, y, **_: x < y,
    "select_n": lambda which, *cases, **_: np.choose(which.astype(int), cases),
    "convert_element_type": lambda x, new_dtype, **_: x.astype(new_dtype),
    "concatenate": lambda *parts, dimension, **_: np.concatenate(parts, dimension),
    "broadcast_in_dim": _broadcast,
    "iota": lambda shape, dimension, **_: np.indices(shape, np.int32)[dimension],
}
"""The operations that make an index. JAX would take milliseconds to compile each of them."""


def bad_indices(
    program: Any, constants: Sequence[Any], inputs: Sequence[Any] = ()
) -> Iterator[str]:
    """Describe each such index in a jaxpr. An input is None if it is not a constant."""
    given = [*zip(program.constvars, constants, strict=False)]
    given += zip(program.invars, inputs, strict=False)
    known = {name: np.asarray(x) for name, x in given if x is not None and _is_whole(name)}

    def read(value: Any) -> Any:
        return np.asarray(value.val) if isinstance(value, core.Literal) else known.get(value)

    for step in program.eqns:
        values = [read(x) if _is_whole(x) else None for x in step.invars]
        rule = _IN_NUMPY.get(step.primitive.name)
        if rule and _is_whole(step.outvars[0]) and all(x is not None for x in values):
            known[step.outvars[0]] = np.asarray(rule(*values, **step.params))
        for axis, index, length in _windows(step, values):
            shape = step.invars[0].aval.shape
            if index.size and (index.min() < 0 or index.max() + length > shape[axis]):
                wrong = index.min() - shape[axis] if index.min() < 0 else index.max() + length - 1
                yield (
                    f"index {wrong} is out of bounds for axis {axis} of an array of shape {shape}, "
                    f"at {source_info_util.summarize(step.source_info)}"
                )
        for option in step.params.values():
            for inner in option if isinstance(option, tuple) else (option,):
                if isinstance(inner, core.Jaxpr | core.ClosedJaxpr):
                    passed = values if step.primitive.name == "jit" else ()
                    consts = getattr(inner, "consts", ())
                    yield from bad_indices(getattr(inner, "jaxpr", inner), consts, passed)


def _is_whole(value: Any) -> bool:
    return getattr(getattr(value.aval, "dtype", None), "kind", None) in ("b", "i", "u")


def _windows(step: Any, values: list[Any]) -> Iterator[tuple[int, Any, int]]:
    """Give the axis, the constant first indices and the length of what an operation indexes."""
    name, options = step.primitive.name, step.params
    if name == "dynamic_slice":
        for axis, length in enumerate(options["slice_sizes"]):
            if values[1 + axis] is not None:
                yield axis, values[1 + axis], length
    elif name == "gather" and options["mode"] == GatherScatterMode.PROMISE_IN_BOUNDS:
        for column, axis in enumerate(options["dimension_numbers"].start_index_map):
            if values[1] is not None:
                yield axis, values[1][..., column], options["slice_sizes"][axis]
    elif name.startswith("scatter") and options["mode"] != GatherScatterMode.CLIP:
        for column, axis in enumerate(options["dimension_numbers"].scatter_dims_to_operand_dims):
            if values[1] is not None:
                yield axis, values[1][..., column], 1
