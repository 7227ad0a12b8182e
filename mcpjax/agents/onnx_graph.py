"""A traced JAX function as an ONNX graph, so that every kind of agent exports in the same way.

It knows the operations that agents use. jax2onnx knows more, but needs an older Orbax than we do.
"""

import string
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import onnx
from jax.extend.core import Literal
from onnx import helper, numpy_helper

from mcpjax.errors import UsageError

Value = str | np.ndarray
"""The name of a tensor in the graph, or a constant."""

_SAME = {
    **{name: name.capitalize() for name in ("abs", "add", "div", "exp", "log", "max", "min")},
    **{name: name.capitalize() for name in ("mul", "neg", "sqrt", "sub", "tanh")},
    **{"logistic": "Sigmoid", "eq": "Equal", "gt": "Greater", "lt": "Less", "or": "Or"},
    **{"copy": "Identity", "stop_gradient": "Identity"},
}


class Graph:
    """The one dimension that may vary is the length of the input named `rows_of`."""

    def __init__(self, rows_of: str) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._rows = self.op("Shape", rows_of, end=1)

    def op(self, kind: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        name = name or f"{kind}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, [*map(self._named, inputs)], [name], **attributes))
        return name

    def shape(self, sizes: Sequence[Any]) -> Value:
        if _is_static(sizes):
            return _ints(sizes)
        if any(not _is_static([size]) and not str(size).isidentifier() for size in sizes):
            raise UsageError(
                f"ONNX export cannot compute the shape {sizes}, which the network has."
            )
        parts = [_ints([size]) if _is_static([size]) else self._rows for size in sizes]
        return self.op("Concat", *parts, axis=0)

    def add(self, jaxpr: Any, constants: Sequence[Any], inputs: Sequence[Value]) -> list[Value]:
        """Append the jaxpr's equations, and give its results."""
        values: dict[Any, Value] = dict(
            zip(jaxpr.constvars, map(np.asarray, constants), strict=True)
        )
        values |= zip(jaxpr.invars, inputs, strict=True)

        def read(atom: Any) -> Value:
            is_literal = isinstance(atom, Literal)
            return np.asarray(atom.val, atom.aval.dtype) if is_literal else values[atom]

        for equation in jaxpr.eqns:
            results = self._translate(equation, [read(atom) for atom in equation.invars])
            values |= zip(equation.outvars, results, strict=True)
        return [read(atom) for atom in jaxpr.outvars]

    def _translate(self, equation: Any, inputs: list[Value]) -> list[Value]:
        primitive, params = equation.primitive, equation.params
        if primitive.name in ("jit", "custom_jvp_call"):
            inner = params["jaxpr" if primitive.name == "jit" else "call_jaxpr"]
            return self.add(inner.jaxpr, inner.consts, inputs)
        static = all(_is_static(result.aval.shape) for result in equation.outvars)
        if static and not any(isinstance(value, str) for value in inputs):
            results = primitive.bind(*inputs, **params)
        elif primitive.name in _SAME:
            results = self.op(_SAME[primitive.name], *inputs)
        elif primitive.name in _RULES:
            results = _RULES[primitive.name](self, equation, *inputs)
        else:
            raise UsageError(
                f"ONNX export does not support the JAX operation {primitive.name}, which the "
                "network uses."
            )
        return [x if isinstance(x, str) else np.asarray(x) for x in jax.tree.leaves(results)]

    def _named(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def _ints(values: Any) -> np.ndarray:
    return np.array(values, np.int64)


def _is_static(sizes: Sequence[Any]) -> bool:
    return not any(map(jax.export.is_symbolic_dim, sizes))


def _reshape(graph: Graph, equation: Any, x: Value) -> str:
    return graph.op("Reshape", x, graph.shape(equation.outvars[0].aval.shape), allowzero=1)


def _broadcast(graph: Graph, equation: Any, x: Value, *_: Value) -> str:
    shape, kept = equation.params["shape"], equation.params["broadcast_dimensions"]
    if new := [axis for axis in range(len(shape)) if axis not in kept]:
        x = graph.op("Unsqueeze", x, _ints(new))
    return graph.op("Expand", x, graph.shape(shape))


def _select(graph: Graph, equation: Any, which: Value, no: Value, yes: Value) -> str:
    return graph.op("Where", which, yes, no)


def _slice(graph: Graph, equation: Any, x: Value) -> str:
    params = equation.params
    ends = graph.shape(params["limit_indices"])
    strides = params["strides"] or [1] * len(params["start_indices"])
    axes = np.arange(len(strides), dtype=np.int64)
    return graph.op("Slice", x, _ints(params["start_indices"]), ends, axes, _ints(strides))


def _split(graph: Graph, equation: Any, x: Value) -> list[str]:
    ends, axis = np.cumsum(equation.params["sizes"]), _ints([equation.params["axis"]])
    bounds = zip([0, *ends], ends, strict=False)
    return [graph.op("Slice", x, _ints([start]), _ints([end]), axis) for start, end in bounds]


def _gather(graph: Graph, equation: Any, x: Value, indices: Value) -> str:
    """Indexing along one axis: with an array, or with a slice."""
    numbers = equation.params["dimension_numbers"]
    (axis,) = numbers.start_index_map
    if not numbers.collapsed_slice_dims:
        start, size = _ints(indices), equation.params["slice_sizes"][axis]
        return graph.op("Slice", x, start, start + size, _ints([axis]))
    return graph.op("Gather", x, graph.op("Squeeze", indices, _ints([-1])), axis=axis)


def _dot(graph: Graph, equation: Any, x: Value, y: Value) -> str:
    summed, batch = equation.params["dimension_numbers"]
    x_rank, y_rank = (atom.aval.ndim for atom in equation.invars)
    if (x_rank, y_rank, summed, batch) == (2, 2, ((1,), (0,)), ((), ())):
        return graph.op("MatMul", x, y)
    left, right = string.ascii_lowercase[:x_rank], list(string.ascii_lowercase[-y_rank:])
    for on_left, on_right in [*zip(*summed, strict=True), *zip(*batch, strict=True)]:
        right[on_right] = left[on_left]
    result = [left[axis] for axis in batch[0]]
    result += [c for c in left if c not in right] + [c for c in right if c not in left]
    return graph.op("Einsum", x, y, equation=f"{left},{''.join(right)}->{''.join(result)}")


def _reduction(kind: str) -> Callable[..., str]:
    return lambda g, e, x: g.op(kind, x, _ints(e.params["axes"]), keepdims=0)


def _cast(graph: Graph, equation: Any, x: Value) -> str:
    return graph.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(equation.params["new_dtype"]))


def _argmax(graph: Graph, equation: Any, x: Value) -> str:
    (axis,), kind = equation.params["axes"], equation.params["index_dtype"]
    index = graph.op("ArgMax", x, axis=axis, keepdims=0)
    return graph.op("Cast", index, to=helper.np_dtype_to_tensor_dtype(kind))


_RULES: dict[str, Callable[..., str | list[str]]] = {
    "argmax": _argmax,
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda g, e, *xs: g.op("Concat", *xs, axis=e.params["dimension"]),
    "convert_element_type": _cast,
    "dot_general": _dot,
    "expm1": lambda g, e, x: g.op("Sub", g.op("Exp", x), np.float32(1)),
    "gather": _gather,
    "log1p": lambda g, e, x: g.op("Log", g.op("Add", x, np.float32(1))),
    "ne": lambda g, e, x, y: g.op("Not", g.op("Equal", x, y)),
    "reduce_max": _reduction("ReduceMax"),
    "reduce_sum": _reduction("ReduceSum"),
    "reshape": _reshape,
    "select_n": _select,
    "slice": _slice,
    "split": _split,
    "squeeze": _reshape,
    "transpose": lambda g, e, x: g.op("Transpose", x, perm=e.params["permutation"]),
}
