"""The fused MCP kernel against a loop over primitives: error, program size and time."""

import functools
import re
import time
import timeit
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from benchmarks import machine
from mcpjax.agents.dense import Weights
from mcpjax.agents.policy import PolicyLayer
from mcpjax.config.schema import NormalizeConfig, PolicyConfig
from mcpjax.spaces import Group, Spaces

ROWS = 1024
ANT = Spaces((Group("state", 27), Group("heading", 2, goal=True)), (-1.0,) * 8, (1.0,) * 8)
Kernel = Callable[[PolicyLayer, Weights, Array], tuple[Array, Array]]


def make_layer(primitives: int, noise: float = 0.0) -> tuple[PolicyLayer, Weights]:
    """An MCP of the Ant's sizes. Noise on its weights makes the primitives differ."""
    layer = PolicyLayer(
        policy=PolicyConfig(primitives=primitives), normalize=NormalizeConfig(), spaces=ANT
    )
    weights = layer.network.init(jax.random.key(0))
    random = np.random.default_rng(0)
    return layer, {k: x + noise * random.normal(size=x.shape) for k, x in weights.items()}


def fused(layer: PolicyLayer, weights: Weights, obs: Array) -> tuple[Array, Array]:
    distribution = layer.network(weights, obs)
    return distribution.mean, jnp.exp(distribution.log_std)


def looped(layer: PolicyLayer, weights: Weights, obs: Array) -> tuple[Array, Array]:
    """The paper's formula as it is written, one primitive at a time."""

    def dense(name: str, x: Array, index: Any = ...) -> Array:
        return x @ weights[f"{name}/kernel"][index] + weights[f"{name}/bias"][index]

    def encode(name: str, x: Array) -> Array:
        return jnp.tanh(dense(f"{name}/1", jnp.tanh(dense(f"{name}/0", x))))

    state, goal = obs[:, :27], obs[:, 27:]
    joined = jnp.hstack([encode("gate/state", state), encode("gate/goal", goal)])
    gate = jax.nn.sigmoid(dense("gate/output", jnp.tanh(dense("gate/hidden/0", joined))))
    features = encode("primitives/encoder", state)
    precision = weighted = jnp.zeros(())
    for i in range(layer.policy.primitives):
        output = dense("primitives/output", jnp.tanh(dense("primitives/hidden", features, i)), i)
        mean, variance = output[:, :8], jnp.exp(output[:, 8:])
        precision += gate[:, i, None] / variance
        weighted += gate[:, i, None] * mean / variance
    return weighted / precision, precision**-0.5


def compiled(kernel: Kernel, primitives: int, backward: bool) -> tuple[Any, tuple[Any, ...]]:
    layer, weights = make_layer(primitives, noise=0.1)
    arguments = weights, jax.random.normal(jax.random.key(1), (ROWS, ANT.obs_size))

    def loss(weights: Weights, obs: Array) -> Array:
        mean, std = kernel(layer, weights, obs)
        return jnp.mean(jnp.sin(mean) + std**2)

    function = jax.grad(loss) if backward else functools.partial(kernel, layer)
    with jax.default_matmul_precision("highest"):
        return jax.jit(function).lower(*arguments).compile(), arguments


def count(program: Any) -> int:
    """The operations that the compiled program launches. A fusion is one."""
    entry = program.as_text().partition("\nENTRY ")[2].partition("\n}")[0]
    return len(re.findall(r"^\s+(?:ROOT )?%?[\w.-]+ = ", entry, re.MULTILINE))


def operations(primitives: int) -> tuple[int, ...]:
    return tuple(count(compiled(fused, primitives, backward)[0]) for backward in (False, True))


def measure(kernel: Kernel, primitives: int, backward: bool) -> tuple[str, Any]:
    began = time.perf_counter()
    program, arguments = compiled(kernel, primitives, backward)
    compiling = time.perf_counter() - began
    times = timeit.repeat(lambda: jax.block_until_ready(program(*arguments)), number=20, repeat=7)
    figures = f"{count(program)} | {min(times) / 20 * 1e3:.2f} | {compiling:.1f}"
    return figures, program(*arguments)


def main() -> None:
    print(f"{machine.describe()}; {ROWS} rows")
    print(
        "| primitives | pass | fused: ops | ms | compile s | loop: ops | ms | compile s | error |"
    )
    for primitives in (4, 8, 32):
        make_layer(primitives, noise=0.1)  # So that neither kernel's time includes drawing these.
        for backward in (False, True):
            ours, our_result = measure(fused, primitives, backward)
            plain, plain_result = measure(looped, primitives, backward)
            errors = jax.tree.map(lambda a, b: jnp.abs(a - b).max(), our_result, plain_result)
            error, name = max(jax.tree.leaves(errors)), "gradient" if backward else "forward"
            print(f"| {primitives} | {name} | {ours} | {plain} | {error:.0e} |")


if __name__ == "__main__":
    main()
