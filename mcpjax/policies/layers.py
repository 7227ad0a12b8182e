"""The layers that every network is made of."""

import math
from collections.abc import Callable, Sequence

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
        return x @ self.kernel[...] + self.bias[...][..., None, :]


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
        for layer in self.layers:
            x = ACTIVATIONS[self.activation](layer(x))
        return x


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
        return self.output(self.encoder(x))
