"""Mistakes that JAX traces without complaint, after which a task does not do what its code says."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core, source_info_util
from jax.lax import GatherScatterMode
from jaxtyping import Array, PRNGKeyArray

from mcpjax import digests
from mcpjax.errors import UsageError
from mcpjax.task.calls import Calls
from mcpjax.task.derived import Fields, Robot, as_state
from mcpjax.task.description import results


def audit(calls: Calls, robot: Robot, shown: Fields) -> None:
    """Refuse such a task. Each method must have been called before, to fill any cache it has."""
    owner, key = type(calls.task).__name__, jax.random.PRNGKey(0)
    arguments = key, jnp.zeros(shown["action"].shape), shown, shown

    def trace() -> tuple[Any, dict[str, str]]:
        # JAX would reuse its trace of a function that it has seen.
        anew = functools.partial(results, calls, robot, 0)
        traced, shapes = jax.make_jaxpr(anew, return_shape=True)(*arguments)
        if any(isinstance(x, jax.core.Tracer) for x in traced.consts):
            raise UsageError(
                f"A method of {owner} uses an array that an earlier call stored, for example on "
                "self. Later steps cannot see such an array. Keep it in state.extras, or create it "
                "in __init__ if it is constant."
            )
        return traced, digests.of_trace(traced, shapes, arguments)

    with calls.without_side_effects():
        (traced, first), (_, second) = trace(), trace()
    for name in first:
        if first[name] != second.get(name):
            raise UsageError(
                f"In {owner}, {name} computes a different result each time it is called. JAX "
                "runs it only once, so every step would get the same value. Draw random numbers "
                "with jax.random in start or update, and keep what changes in state.extras."
            )
    for problem in bad_indices(traced.jaxpr, traced.consts):
        raise UsageError(f"In {owner}, {problem}. Correct the index.")
    for name in _sensors_in_start(calls, robot, shown):
        raise UsageError(
            f"{owner}.start reads the sensor '{name}', which has no reading until start has "
            "returned. Use state.body or state.site, which are computed from qpos. Or store "
            "jnp.zeros_like of the sensor in start, and read the sensor in update."
        )


def _sensors_in_start(calls: Calls, robot: Robot, shown: Fields) -> list[str]:
    """Return the sensors whose values, and not only their shapes, bear on what `start` returns."""

    def start(sensors: dict[str, Array], key: PRNGKeyArray, others: Fields) -> Any:
        fields = others | {"sensors": sensors, "extras": {}}
        states = as_state(robot, fields | {"persistent": {}}), as_state(robot, fields)
        return [vars(calls.start(x, key)) | {"sensors": None, "_derived": None} for x in states]

    if not (shown["sensors"] and calls.defines("start")):
        return []
    program = jax.make_jaxpr(start)(shown["sensors"], jax.random.PRNGKey(0), shown).jaxpr
    needed = set(map(id, program.outvars))
    for step in reversed(program.eqns):
        if needed.intersection(map(id, step.outvars)):
            needed.update(map(id, step.invars))
    # JAX flattens a dictionary in the order of its keys.
    inputs = zip(sorted(shown["sensors"]), program.invars, strict=False)
    return [name for name, x in inputs if id(x) in needed]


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
