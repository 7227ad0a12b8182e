"""The dense layers that every shipped network is made of, as functions of named arrays."""

import contextlib
import contextvars
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from numpy.typing import NDArray

Weights = dict[str, Array]
Shapes = dict[str, tuple[int, ...]]
Value = TypeVar("Value")

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "tanh": jnp.tanh,
    "relu": jax.nn.relu,
    "elu": jax.nn.elu,
    "silu": jax.nn.silu,
}
QUIET = 0.01
"""The gain of an output layer that should start near its bias, whatever the input."""
LEAST_FUSED = 20_000
"""With fewer multiplications than this, a native call costs more than it saves."""
_FUSING = contextvars.ContextVar("fusing", default=False)
_PRECISION = contextvars.ContextVar[str | None]("precision", default=None)


class Dense(NamedTuple):
    """An affine map and an activation, or a stack of them with `stack=(count,)`."""

    name: str
    inputs: int
    outputs: int
    activation: str = ""
    gain: Any = 1.0
    bias: Any = 0.0
    stack: tuple[int, ...] = ()


def hidden_layers(name: str, inputs: int, widths: Sequence[int], activation: str) -> list[Dense]:
    sizes = itertools.pairwise([inputs, *widths])
    return [Dense(f"{name}/{index}", *pair, activation) for index, pair in enumerate(sizes)]


def perceptron(
    name: str, inputs: int, widths: Sequence[int], outputs: int, activation: str, gain: float = 1.0
) -> list[Dense]:
    """Return hidden layers, if there are any, and a linear output."""
    output = Dense(f"{name}/output", [inputs, *widths][-1], outputs, gain=gain)
    return [*hidden_layers(f"{name}/hidden", inputs, widths, activation), output]


def initial_weights(layers: Sequence[Dense], key: PRNGKeyArray) -> Weights:
    """Draw kernels with variance gain^2 / inputs. Orthogonal ones take far longer to compile."""
    weights = {}
    for layer, own_key in zip(layers, jax.random.split(key, len(layers)), strict=True):
        shape = (*layer.stack, layer.inputs, layer.outputs)
        limit = jnp.broadcast_to(layer.gain * math.sqrt(3 / layer.inputs), shape)
        weights[f"{layer.name}/kernel"] = jax.random.uniform(own_key, shape, float, -limit, limit)
        weights[f"{layer.name}/bias"] = jnp.full(
            (*layer.stack, layer.outputs), layer.bias, jnp.float32
        )
    return weights


def forward(
    layers: Sequence[Dense], weights: Weights, x: Float[Array, "rows inputs"]
) -> Float[Array, "... rows outputs"]:
    """Apply the layers in turn."""
    arrays = [(weights[f"{layer.name}/kernel"], weights[f"{layer.name}/bias"]) for layer in layers]
    activations = [layer.activation for layer in layers]
    if _FUSING.get() and len(x) * sum(kernel.size for kernel, _ in arrays) >= LEAST_FUSED:
        return _fused(arrays, activations, x)
    for (kernel, bias), activation in zip(arrays, activations, strict=True):
        x = x[None] if x.ndim < kernel.ndim else x
        x = jnp.matmul(x, kernel, precision=_PRECISION.get()) + bias[..., None, :]
        x = ACTIVATIONS[activation](x) if activation else x
    return x


def columns(obs: Float[Array, "rows obs"], chosen: NDArray[np.bool_]) -> Array:
    """Return the chosen columns. Neighbours are taken as a slice, which is quicker."""
    places = np.flatnonzero(chosen)
    are_adjacent = len(places) and places[-1] - places[0] + 1 == len(places)
    return obs[:, places[0] : places[-1] + 1] if are_adjacent else obs[:, places]


def shapes_of(init: Callable[[PRNGKeyArray], Weights]) -> Shapes:
    return {name: x.shape for name, x in jax.eval_shape(init, np.zeros(2, np.uint32)).items()}


def under(prefix: str, named: Mapping[str, Value]) -> dict[str, Value]:
    """Return the arrays of a part, as the whole names them."""
    return {f"{prefix}/{name}" if prefix else name: value for name, value in named.items()}


def within(prefix: str, named: Mapping[str, Value]) -> dict[str, Value]:
    """Return the arrays of a part, as that part names them. This is the inverse of `under`."""
    start = prefix and f"{prefix}/"
    return {name.removeprefix(start): x for name, x in named.items() if name.startswith(start)}


@contextlib.contextmanager
def fused_layers() -> Iterator[None]:
    """What is traced in here runs consecutive layers as one native call, if it is for a CPU.

    Training does. All else gets plain JAX, which can be exported and differentiated at will.
    """
    from mcpjax.lanes import cpu, selftest

    runs = jax.default_backend() == "cpu" and not selftest.obstacle()
    # Without vector instructions, XLA's own products are the faster.
    token = _FUSING.set(runs and cpu.host().vectors[1] > 1)
    try:
        yield
    finally:
        _FUSING.reset(token)


@contextlib.contextmanager
def network_precision(precision: str) -> Iterator[None]:
    """For the layers that are traced in here. Every other product gets the highest."""
    token = _PRECISION.set(precision)
    try:
        with jax.default_matmul_precision("highest"):
            yield
    finally:
        _PRECISION.reset(token)


def _fused(arrays: Sequence[tuple[Array, Array]], activations: list[str], x: Array) -> Array:
    from mcpjax.lanes import dense

    weights, stack = [], tuple[int, ...]()
    for kernel, bias in arrays:
        if not stack:
            # A stack whose members share their input is one wide layer.
            stack, inputs = kernel.shape[:-2], kernel.shape[-2]
            kernel, bias = jnp.moveaxis(kernel, -2, 0).reshape(1, inputs, -1), bias.reshape(1, -1)
        weights.append((kernel, bias))
    outputs = dense.layers(x.astype(jnp.float32), weights, activations)
    return jnp.moveaxis(outputs.reshape(len(x), *stack, -1), 0, -2)
