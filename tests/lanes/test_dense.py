import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mcpjax.agents.dense import fused_layers
from mcpjax.config.schema import NormalizeConfig, PolicyConfig
from mcpjax.lanes import dense
from mcpjax.spaces import Group, Spaces
from tests import probes

ACTIVATIONS = {"tanh": jnp.tanh, "relu": jax.nn.relu, "elu": jax.nn.elu, "": lambda x: x}
ACTIVATIONS["silu"] = jax.nn.silu


def plain(x, weights, activations):
    for (kernel, bias), name in zip(weights, activations, strict=True):
        grouped = x.reshape(len(x), len(kernel), -1)
        x = ACTIVATIONS[name](jnp.einsum("rgi,gio->rgo", grouped, kernel) + bias[None])
    return x


def drawn(rows, shapes):
    normal = np.random.default_rng(0).normal
    weights = [(normal(size=(g, i, o)) / i**0.5, normal(size=(g, o))) for g, i, o in shapes]
    return jax.tree.map(np.float32, (normal(size=(rows, shapes[0][1])), weights))


@pytest.mark.parametrize(
    ("rows", "shapes", "activations"),
    [
        (64, [(1, 5, 3)], ["tanh"]),
        (192, [(1, 27, 48), (1, 48, 16), (1, 16, 1)], ["relu", "elu", ""]),
        (5, [(1, 3, 10), (1, 10, 15), (3, 5, 2)], ["silu", "tanh", "silu"]),
        pytest.param(100, [(1, 4, 33), (1, 33, 2)], ["elu", ""], marks=pytest.mark.slow),
        pytest.param(
            512,
            [(1, 2, 16), (1, 16, 96), (3, 32, 18)],
            ["tanh", "tanh", ""],
            marks=pytest.mark.slow,
        ),
    ],
)
def test_values_and_gradients_are_those_of_plain_jax(rows, shapes, activations):
    assert_as_in_plain_jax(rows, shapes, activations)


def assert_as_in_plain_jax(rows, shapes, activations):
    x, weights = drawn(rows, shapes)

    def results(layers):
        def loss(x, weights):
            return jnp.sin(layers(x, weights, activations)).sum()

        both, weights_alone = jax.grad(loss, (0, 1)), jax.grad(loss, 1)
        return layers(x, weights, activations), both(x, weights), weights_alone(x, weights)

    found, expected = (jax.jit(results, static_argnums=0)(f) for f in (dense.layers, plain))
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-5 * np.abs(theirs).max())


@pytest.mark.slow
def test_an_mcp_is_the_same_fused_and_under_vmap():
    spaces = Spaces((Group("state", 5), Group("goal", 2, goal=True)), (-1.0,) * 3, (1.0,) * 3)
    layer = probes.plain(
        PolicyConfig(hidden=(13,), head_size=10, primitives=3), NormalizeConfig(), spaces
    ).top
    weights = jax.jit(jax.vmap(layer.network.init))(jax.random.split(jax.random.key(0), 2))
    obs = np.random.default_rng(0).normal(size=(200, 7))

    def gradients(fused):
        def loss(weights):
            return layer.distribution(weights, obs, None).log_prob(obs[:, :3]).mean()

        with fused_layers() if fused else contextlib.nullcontext():
            traced = jax.jit(jax.vmap(jax.grad(loss))).trace(weights)
        assert ("ffi_call" in str(traced.jaxpr)) == fused
        return traced.lower().compile()(weights)

    found, expected = gradients(True), gradients(False)
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], atol=2e-5, err_msg=name)
