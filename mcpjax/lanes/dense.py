"""Several dense layers as one native call, and their gradient as another.

XLA runs each product, bias and activation by itself, and its threads gain little on such small
ones. Here a thread takes a tile of rows through all of the layers while it is in the cache.
Unlike in the rest of this package, the lanes of a vector are neighbouring units of one row.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mcpjax.lanes import cpu
from mcpjax.lanes.control import loop
from mcpjax.lanes.functions import elu, sigmoid, tanh
from mcpjax.lanes.memory import Pointer, Variable
from mcpjax.lanes.program import current, tracing
from mcpjax.lanes.values import BLOCK, Index, maximum, minimum, where

TILE, _LEAST_TILE = 64, 16
"""The rows that go through the layers together. A small batch has a smaller tile."""
_TILES_PER_SUM = 4
"""The gradient is summed over so many tiles here, and then by XLA, whatever the threads."""
_ROWS = 6
"""Of a product, that are summed at once. With two vectors each, they fill 12 of AVX2's 16
registers, and with four, 24 of AVX-512's 32."""
ACTIVATIONS: dict[str, tuple[Callable[[Any], Any], Callable[[Any, Any], Any]]] = {
    "": (lambda x: x, lambda y, gradient: gradient),
    "tanh": (tanh, lambda y, gradient: gradient * (1 - y * y)),
    "relu": (lambda x: maximum(x, 0.0), lambda y, gradient: where(y > 0, gradient, 0.0)),
    "elu": (elu, lambda y, gradient: gradient * minimum(y + 1, 1.0)),
    "silu": (lambda x: x * sigmoid(x), lambda slope, gradient: gradient * slope),
}
"""Each function, and how a gradient passes back through it, given its output or its slope."""
_SLOPES: dict[str, Callable[[Any], Any]] = {
    "silu": lambda x: sigmoid(x) * (1 + x * (1 - sigmoid(x)))
}
"""The functions whose slope does not follow from their output. The forward pass stores it."""
Weights = Sequence[tuple[Float[Array, "groups inputs outputs"], Float[Array, "groups outputs"]]]


class _Layer(NamedTuple):
    """Each group has its own run of the inputs, and of the outputs."""

    groups: int
    inputs: int
    outputs: int
    activation: str

    @property
    def width(self) -> int:
        return self.groups * self.outputs

    @property
    def stored(self) -> int:
        """The size of a row of its results: the outputs, and then any slopes."""
        return self.width * (1 + (self.activation in _SLOPES))


class _Matrix(NamedTuple):
    start: Pointer
    row_stride: int
    column_stride: int = 1

    def at(self, row: Index | int, column: Index | int) -> Pointer:
        return self.start + (row * self.row_stride + column * self.column_stride)

    def columns_from(self, column: Index | int) -> "_Matrix":
        return self._replace(start=self.at(0, column))

    def transposed(self) -> "_Matrix":
        return _Matrix(self.start, self.column_stride, self.row_stride)


def layers(
    x: Float[Array, "rows inputs"], weights: Weights, activations: Sequence[str]
) -> Float[Array, "rows groups outputs"]:
    """Pass `x` through each kernel, bias and activation in turn. It can be differentiated once.

    Zeros fill the rows up to whole tiles, and each group's units up to whole vectors.
    """
    rows, (groups, _, outputs) = len(x), weights[-1][0].shape
    padded, shapes = [], []
    for index, ((kernel, bias), name) in enumerate(zip(weights, activations, strict=True)):
        # The outputs of one group may be the inputs of several.
        readers = len(weights[min(index + 1, len(weights) - 1)][0]) // len(kernel)
        kernel, bias = (_whole_vectors(array, readers) for array in (kernel, bias))
        kernel = _whole_vectors(kernel.swapaxes(1, 2)).swapaxes(1, 2) if index else kernel
        padded.append((kernel, bias))
        shapes.append(_Layer._make((*kernel.shape, name)))
    missing = -rows % _tile(rows)
    y = _apply(tuple(shapes), jnp.pad(x, ((0, missing), (0, 0))) if missing else x, padded)
    return y[:rows].reshape(rows, groups, -1)[..., :outputs]


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _apply(shapes: tuple[_Layer, ...], x: Array, weights: Weights) -> Array:
    return _outputs(shapes, x, weights)[-1][:, : shapes[-1].width]


def _outputs(shapes: tuple[_Layer, ...], x: Array, weights: Weights) -> Sequence[Array]:
    results = [jax.ShapeDtypeStruct((len(x), layer.stored), jnp.float32) for layer in shapes]
    call = jax.ffi.ffi_call(_forward(shapes, _tile(len(x))), results, vmap_method="sequential")
    return call(x, *jax.tree.leaves(weights))


def _remember(shapes: tuple[_Layer, ...], x: Any, weights: Any) -> tuple[Array, Any]:
    weights = jax.custom_derivatives.custom_vjp_primal_tree_values(weights)
    outputs = _outputs(shapes, x.value, weights)
    # The first kernel is needed only if the input, too, has a gradient.
    kernels = [kernel for kernel, _ in weights[0 if x.perturbed else 1 :]]
    return outputs[-1][:, : shapes[-1].width], (x.value, outputs, kernels)


def _pull_back(shapes: tuple[_Layer, ...], remembered: Any, gradient: Array) -> tuple[Any, Any]:
    x, outputs, kernels = remembered
    (rows, inputs), to_input = x.shape, len(kernels) == len(shapes)
    tile = _tile(rows)
    tiles = math.gcd(rows // tile, _TILES_PER_SUM)
    parts = [s for g, i, o, _ in shapes for s in ((g, i, o), (g, o))]
    sizes = [math.prod(shape) for shape in parts]
    results = [(rows // tile // tiles, sum(sizes)), *[(rows, _round_up(inputs))] * to_input]
    sums, *by_input = jax.ffi.ffi_call(
        _backward(shapes, tile, tiles, to_input),
        [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in results],
        vmap_method="sequential",
    )(x, *outputs, gradient, *(_whole_vectors(kernel.swapaxes(1, 2)) for kernel in kernels))
    # XLA would hand a reduction to a library, whose threads cost more than a few additions.
    total = functools.reduce(jnp.add, jnp.unstack(sums)) if len(sums) <= 16 else sums.sum(axis=0)
    flat = list(map(jnp.reshape, jax.lax.split(jax.lax.optimization_barrier(total), sizes), parts))
    by_weights = list(zip(flat[::2], flat[1::2], strict=True))
    return by_input[0][:, :inputs] if to_input else None, by_weights


_apply.defvjp(_remember, _pull_back, symbolic_zeros=True)


@functools.cache
def _forward(shapes: tuple[_Layer, ...], tile: int) -> str:
    """From the input, kernels and biases to every layer's output."""
    with tracing(_lanes()) as program:
        buffers = Pointer.buffers()
        x = _rows(next(buffers), shapes[0].inputs, BLOCK * tile)
        for layer, (kernel, bias) in [(s, (next(buffers), next(buffers))) for s in shapes]:
            y = _rows(next(buffers), layer.stored, BLOCK * tile)
            activate, slope = ACTIVATIONS[layer.activation][0], _SLOPES.get(layer.activation)
            for group in loop(layer.groups):
                first = group * layer.outputs
                own = _Matrix(kernel + first * layer.inputs, layer.outputs)
                product = _product(x.columns_from(group * layer.inputs), own, tile, *layer[1:3])
                for row, column, total in product:
                    total += (bias + (first + column)).vector()
                    y.at(row, first + column).store(activate(total))
                    if slope:
                        y.at(row, first + column + layer.width).store(slope(total))
            x = y
    return cpu.register(program, tile * shapes[0].inputs)


@functools.cache
def _backward(shapes: tuple[_Layer, ...], tile: int, tiles: int, to_input: bool) -> str:
    """From the input, the outputs, the last one's gradient and the transposed kernels."""
    widths = [shapes[0].inputs, *(layer.width for layer in shapes)]
    stored = [shapes[0].inputs, *(layer.stored for layer in shapes)]
    starts = np.cumsum([0, *((layer.inputs + 1) * layer.width for layer in shapes)]).tolist()
    with tracing(_lanes()) as program:
        buffers = Pointer.buffers()
        *values, given = itertools.islice(buffers, len(shapes) + 2)
        kernels = {i: next(buffers) for i in range(0 if to_input else 1, len(shapes))}
        sums = next(buffers) + BLOCK * starts[-1]
        by_input = next(buffers) if to_input else sums
        for column in _vectors(starts[-1]):
            (sums + column).store(0.0)
        # The extra line in each row keeps a column from falling into a few sets of the cache.
        deltas = [_Matrix(Pointer.scratch(tile * (x + 16)), x + 16) for x in widths[1:]]
        for step in loop(tiles):
            top = (BLOCK * tiles + step) * tile
            xs = [_rows(start, size, top) for start, size in zip(values, stored, strict=True)]
            # An activation's gradient is taken from these: the outputs, or the slopes after them.
            kept = [x.columns_from(x.row_stride - n) for x, n in zip(xs, widths, strict=True)]
            last, through = _rows(given, widths[-1], top), ACTIVATIONS[shapes[-1].activation][1]
            for row in loop(tile):
                for column in _vectors(widths[-1]):
                    y, gradient = kept[-1].at(row, column).vector(), last.at(row, column).vector()
                    deltas[-1].at(row, column).store(through(y, gradient))
            for i, layer in reversed(list(enumerate(shapes))):
                _add_gradients(layer, tile, xs[i], deltas[i], sums + starts[i])
                if i in kernels:
                    earlier = deltas[i - 1] if i else _rows(by_input, _round_up(widths[0]), top)
                    activation = shapes[i - 1].activation if i else ""
                    _pass_back(layer, tile, kernels[i], deltas[i], kept[i], activation, earlier)
    return cpu.register(program, tiles * tile * widths[0])


def _add_gradients(layer: _Layer, tile: int, x: _Matrix, delta: _Matrix, sums: Pointer) -> None:
    """kernel += x' delta, and bias += the sum of delta's rows."""
    for group in loop(layer.groups):
        own = _Matrix(sums + group * (layer.inputs * layer.outputs), layer.outputs)
        left, right = (
            x.columns_from(group * layer.inputs),
            delta.columns_from(group * layer.outputs),
        )
        product = _product(left.transposed(), right, layer.inputs, tile, layer.outputs)
        for row, column, total in product:
            own.at(row, column).store(own.at(row, column).vector() + total)
    for column in _vectors(layer.width):
        bias = sums + (layer.inputs * layer.width + column)
        total = Variable(bias.vector())
        for rows in loop(tile // 4):
            total.add(sum(delta.at(rows * 4 + k, column).vector() for k in range(4)))
        bias.store(total.get())


def _pass_back(
    layer: _Layer,
    tile: int,
    transposed: Pointer,
    delta: _Matrix,
    x: _Matrix,
    activation: str,
    to: _Matrix,
) -> None:
    """to = delta kernel', through the activation that gave `x`."""
    inputs = _round_up(layer.inputs)
    for group in loop(layer.groups):
        own = _Matrix(transposed + group * (layer.outputs * inputs), inputs)
        left = delta.columns_from(group * layer.outputs)
        for row, column, total in _product(left, own, tile, layer.outputs, inputs):
            column += group * inputs
            y = x.at(row, column).vector() if activation else None
            to.at(row, column).store(ACTIVATIONS[activation][1](y, total))


def _product(
    a: _Matrix, b: _Matrix, rows: int, depth: int, columns: int
) -> Iterator[tuple[Index, Index, Any]]:
    """Each vector of a @ b, with its row and its first column."""
    lanes = current().width
    for first, count in _runs(columns // lanes, 4 if lanes == 16 else 2):
        across = [(first + j) * lanes for j in range(count)]
        for top, height in _runs(rows, _ROWS):
            down, sums = [top + i for i in range(height)], Variable(np.zeros((height, count)))
            for k in loop(depth):
                right = np.array([b.at(k, column).vector() for column in across])
                before = zip(down, sums.get(), strict=True)
                sums.set([old + right * a.at(row, k).broadcast() for row, old in before])
            # Through memory, so that what is done with the results is traced once for all rows.
            results = Pointer.scratch(height * count * lanes)
            for place, total in enumerate(sums.get().flat):
                (results + place * lanes).store(total)
            for i in loop(height):
                for j, column in enumerate(across):
                    yield top + i, column, (results + (i * count + j) * lanes).vector()


def _runs(total: int, size: int) -> Iterator[tuple[Any, int]]:
    """The start and the length of each: a loop of whole ones, and then what is left."""
    whole, rest = divmod(total, size)
    for index in loop(whole) if whole else ():
        yield index * size, size
    if rest:
        yield whole * size, rest


def _vectors(columns: int) -> Iterator[Index]:
    return (index * current().width for index in loop(columns // current().width))


def _rows(array: Pointer, width: int, top: Index) -> _Matrix:
    return _Matrix(array + top * width, width)


def _tile(rows: int) -> int:
    return min(rows + -rows % _LEAST_TILE, TILE)


def _lanes() -> int:
    return cpu.host().vectors[1]


def _round_up(size: int) -> int:
    return size + -size % _lanes()


def _whole_vectors(x: Array, runs: int = 1) -> Array:
    """Pad each of so many equal runs of the last axis."""
    if not (missing := -(x.shape[-1] // runs) % _lanes()):
        return x
    parts = x.reshape(*x.shape[:-1], runs, -1)
    return jnp.pad(parts, [(0, 0)] * x.ndim + [(0, missing)]).reshape(*x.shape[:-1], -1)
