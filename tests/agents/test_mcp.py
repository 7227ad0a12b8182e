import functools

import distrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mcpjax.agents.distributions import gaussian
from mcpjax.agents.mcp import MCP, compose
from mcpjax.agents.networks import SizedNetwork
from mcpjax.config.schema import PolicyConfig
from mcpjax.spaces import Group, Spaces

KEY = jax.random.key(0)
RANDOM = np.random.default_rng(0)
OBS = np.float32(RANDOM.normal(size=(16, 29)))
ANT = Spaces((Group("state", 27), Group("heading", 2, goal=True)), (-1.0,) * 8, (1.0,) * 8)


@functools.cache
def untrained(primitives):
    """Return an MCP of the Ant's sizes, and its first weights."""
    network = SizedNetwork(MCP, PolicyConfig(primitives=primitives), ANT)
    return jax.jit(network), jax.device_get(jax.jit(network.init)(KEY))


def with_noise(weights):
    random = np.random.default_rng(0)
    return {k: x + np.float32(random.normal(0, 0.1, x.shape)) for k, x in weights.items()}


def with_goal(goal):
    return np.hstack([OBS[:, :27], np.broadcast_to(goal, (16, 2))])


def looped(weights, obs):
    """The paper's formula as it is written, one primitive at a time."""

    def dense(name, x, index=...):
        return x @ weights[f"{name}/kernel"][index] + weights[f"{name}/bias"][index]

    def encode(name, x):
        return jnp.tanh(dense(f"{name}/1", jnp.tanh(dense(f"{name}/0", x))))

    state, goal = obs[:, :27], obs[:, 27:]
    joined = jnp.hstack([encode("gate/state", state), encode("gate/goal", goal)])
    gate = jax.nn.sigmoid(dense("gate/output", jnp.tanh(dense("gate/hidden/0", joined))))
    features, precision, weighted = encode("primitives/encoder", state), 0, 0
    for i in range(gate.shape[1]):
        output = dense("primitives/output", jnp.tanh(dense("primitives/hidden", features, i)), i)
        mean, variance = output[:, :8], jnp.exp(output[:, 8:])
        precision += gate[:, i, None] / variance
        weighted += gate[:, i, None] * mean / variance
    return weighted / precision, -0.5 * jnp.log(precision)


def test_two_primitives_by_hand():
    # Weights 1/2 and 3/4 over variances 1 and 1/4: precisions 1/2 and 3.
    logits, variances = np.log([[1.0], [3.0]]), np.array([[[1.0]], [[0.25]]])
    mean, log_std = jax.jit(compose)(logits, np.array([[[7.0]], [[-7.0]]]), np.log(variances))
    assert (mean.item(), np.exp(2 * log_std.item())) == pytest.approx((-5, 1 / 3.5))


def test_the_composition_is_the_normalised_product_of_the_primitives_to_their_weights():
    logits, (means, log_vars) = RANDOM.normal(size=(5, 1)), RANDOM.normal(size=(2, 5, 1, 1))
    actions = np.linspace(-10, 10, 2001)[:, None]

    @jax.jit
    def densities():
        each = distrax.Normal(means, jnp.exp(log_vars / 2)).log_prob(actions[None])[..., 0]
        product = jax.nn.softmax(jnp.sum(jax.nn.sigmoid(logits) * each, axis=0)) / 0.01
        return jnp.exp(gaussian(*compose(logits, means, log_vars)).log_prob(actions)), product

    np.testing.assert_allclose(*densities(), atol=1e-5)


def test_extreme_outputs_stay_finite():
    def log_prob(*outputs):
        distribution = gaussian(*compose(*outputs))
        sample = distribution.sample(seed=KEY)
        return distribution.log_prob(jax.lax.stop_gradient(sample)).sum(), sample

    results = jax.jit(jax.value_and_grad(log_prob, (0, 1, 2), has_aux=True))
    for logit in (-100.0, 0.0, 100.0):
        for log_vars in ((-40.0, -40.0), (20.0, 20.0), (-40.0, 20.0)):
            outputs = np.full((2, 1), logit), np.ones((2, 1, 1)), np.reshape(log_vars, (2, 1, 1))
            assert all(np.isfinite(x).all() for x in jax.tree.leaves(results(*outputs)))


def test_the_network_equals_a_loop_over_primitives():
    network, weights = untrained(8)

    def objective(kernel, weights):
        mean, log_std = kernel(weights, OBS)
        return jnp.mean(jnp.sin(mean) + jnp.exp(2 * log_std)), (mean, log_std)

    both = jax.jit(jax.value_and_grad(objective, 1, has_aux=True), static_argnums=0)
    ours, plain = (both(kernel, with_noise(weights)) for kernel in (network, looped))
    assert all(np.abs(gradient).max() > 1e-4 for gradient in plain[1].values())
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5, rtol=0), ours, plain)


def test_the_program_does_not_grow_with_the_primitives():
    def operations(primitives):
        network = SizedNetwork(MCP, PolicyConfig(primitives=primitives), ANT)
        gradient = jax.grad(lambda weights: sum(map(jnp.sum, network(weights, OBS))))
        return len(jax.make_jaxpr(gradient)(jax.eval_shape(network.init, KEY)).eqns)

    assert operations(4) == operations(32)


@pytest.mark.parametrize("primitives", [pytest.param(1, marks=pytest.mark.slow), 8])
def test_the_untrained_std_is_the_one_asked_for(primitives):
    network, weights = untrained(primitives)
    halves = weights | {"gate/output/kernel": 0 * weights["gate/output/kernel"]}
    assert np.exp(network(halves, OBS).log_std).mean() == pytest.approx(0.5, rel=0.01)
    # The untrained gate's weights only scatter around 1/2.
    assert np.exp(network(weights, OBS).log_std).mean() == pytest.approx(0.5, rel=0.3)


def test_the_goal_moves_the_untrained_action_and_only_the_gate_sees_it():
    network, weights = untrained(8)

    def moved(weights):
        east, west = (np.array(network(weights, with_goal([x, 0.0])).mean) for x in (1, -1))
        return np.abs(east - west).mean()

    noisy = with_noise(weights)
    assert moved(weights) > 0.02 and moved(noisy) > 0.01
    assert moved({k: 0 * x if k.startswith("gate/goal") else x for k, x in noisy.items()}) == 0
