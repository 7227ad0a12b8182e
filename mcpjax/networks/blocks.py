"""The layers that every network is made of."""

import contextlib
import contextvars
import math
from collections.abc import Callable, Iterator, Sequence

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

Activation = Callable[[Array], Array]
ACTIVATIONS: dict[str, Activation] = {
    "tanh": jnp.tanh,
    "relu": jax.nn.relu,
    "elu": jax.nn.elu,
    "silu": jax.nn.silu,
}
QUIET = 0.01
"""The gain of an output layer that should start near its bias, whatever the input."""
_FUSING = contextvars.ContextVar("fusing", default=False)
_PRECISION = contextvars.ContextVar[str | None]("precision", default=None)


class Dense(nnx.Module):
    """An affine map, or a stack of them with `stack=(count,)`."""

    def __init__(
        self,
        name: str,
        inputs: int,
        outputs: int,
        rngs: nnx.Rngs,
        gain: Float[Array, " outputs"] | float = 1.0,
        bias: Float[Array, " outputs"] | float = 0.0,
        stack: tuple[int, ...] = (),
    ) -> None:
        # Uniform with variance gain^2 / inputs. It compiles much sooner than an orthogonal start.
        shape = (*stack, inputs, outputs)
        limit = jnp.broadcast_to(gain * math.sqrt(3 / inputs), shape)
        kernel = jax.random.uniform(rngs.params(), shape, minval=-limit, maxval=limit)
        self.kernel = nnx.Param(kernel, stored_as=f"{name}/kernel")
        self.bias = nnx.Param(jnp.zeros((*stack, outputs)) + bias, stored_as=f"{name}/bias")

    def __call__(self, x: Float[Array, "... rows inputs"]) -> Float[Array, "... rows outputs"]:
        x = x[None] if x.ndim < self.kernel.ndim else x
        product = jnp.matmul(x, self.kernel[...], precision=_PRECISION.get())
        return product + self.bias[...][..., None, :]


class Encoder(nnx.Module):
    """Hidden layers, each followed by the activation."""

    def __init__(
        self, name: str, inputs: int, widths: Sequence[int], activation: str, rngs: nnx.Rngs
    ) -> None:
        sizes = [inputs, *widths]
        self.layers = nnx.List(
            [Dense(f"{name}/{i}", sizes[i], sizes[i + 1], rngs) for i in range(len(widths))]
        )
        self.activation = activation

    def __call__(self, x: Float[Array, "rows inputs"]) -> Float[Array, "rows width"]:
        return _through([(layer, self.activation) for layer in self.layers], x)

    def then(
        self, x: Float[Array, "rows inputs"], *more: Dense
    ) -> Float[Array, "... rows outputs"]:
        """On through more layers, of which the last is linear."""
        *hidden, output = *self.layers, *more
        return _through([*((layer, self.activation) for layer in hidden), (output, "")], x)


class Perceptron(nnx.Module):
    """Hidden layers, if any, and a linear output."""

    def __init__(
        self,
        name: str,
        inputs: int,
        widths: Sequence[int],
        outputs: int,
        activation: str,
        rngs: nnx.Rngs,
        gain: float = 1.0,
    ) -> None:
        self.encoder = Encoder(f"{name}/hidden", inputs, widths, activation, rngs)
        self.output = Dense(f"{name}/output", [inputs, *widths][-1], outputs, rngs, gain)

    def __call__(self, x: Float[Array, "rows inputs"]) -> Float[Array, "rows outputs"]:
        return self.encoder.then(x, self.output)


@contextlib.contextmanager
def fused_layers() -> Iterator[None]:
    """What is traced in here runs consecutive layers as one native call, if it is for a CPU.

    Training does. All else gets plain JAX, which can be exported and differentiated at will.
    """
    token = _FUSING.set(jax.default_backend() == "cpu")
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


def _through(layers: Sequence[tuple[Dense, str]], x: Array) -> Array:
    """Each layer is followed by the activation of that name, if it has one."""
    if layers and _FUSING.get() and x.ndim == 2 and (fused := _fused(layers, x)) is not None:
        return fused
    for layer, activation in layers:
        x = ACTIVATIONS[activation](layer(x)) if activation else layer(x)
    return x


def _fused(layers: Sequence[tuple[Dense, str]], x: Array) -> Array | None:
    from mcpjax.lanes import dense

    weights, stack = [], tuple[int, ...]()
    for layer, _ in layers:
        kernel, bias = layer.kernel[...], layer.bias[...]
        if not stack:
            # A stack whose members share their input is one wide layer.
            stack, inputs = kernel.shape[:-2], kernel.shape[-2]
            kernel, bias = jnp.moveaxis(kernel, -2, 0).reshape(1, inputs, -1), bias.reshape(1, -1)
        weights.append((kernel, bias))
    activations = [activation for _, activation in layers]
    if not dense.fits(len(x), weights, activations):
        return None
    outputs = dense.layers(x.astype(jnp.float32), weights, activations)
    return jnp.moveaxis(outputs.reshape(len(x), *stack, -1), 0, -2)
