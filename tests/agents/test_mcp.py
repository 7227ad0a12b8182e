import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.kernel import fused, looped, make_layer, operations
from mcpjax.agents.distributions import gaussian
from mcpjax.agents.mcp import compose

KEY = jax.random.key(0)
OBS = jax.random.normal(KEY, (16, 29))


def test_eight_unit_primitives_at_half_weight_give_half_the_std():
    mean, log_std = compose(jnp.zeros((8, 1)), jnp.ones((8, 1, 1)), jnp.zeros((8, 1, 1)))
    assert (mean.item(), jnp.exp(log_std).item()) == pytest.approx((1, 0.5))


def test_two_primitives_by_hand():
    # Weights 1/2 and 3/4 over variances 1 and 1/4: precisions 1/2 and 3.
    logits, variances = jnp.log(jnp.array([[1.0], [3.0]])), jnp.array([[[1.0]], [[0.25]]])
    mean, log_std = compose(logits, jnp.array([[[7.0]], [[-7.0]]]), jnp.log(variances))
    assert (mean.item(), jnp.exp(2 * log_std).item()) == pytest.approx((-5, 1 / 3.5))


@pytest.mark.parametrize("logit", [-100.0, 0.0, 100.0])
@pytest.mark.parametrize("log_vars", [(-40.0, -40.0), (20.0, 20.0), (-40.0, 20.0)])
def test_extreme_outputs_stay_finite(logit, log_vars):
    def log_prob(*outputs):
        distribution = gaussian(*compose(*outputs))
        sample = distribution.sample(seed=KEY)
        return distribution.log_prob(jax.lax.stop_gradient(sample)).sum(), sample

    outputs = jnp.full((2, 1), logit), jnp.ones((2, 1, 1)), jnp.array(log_vars).reshape(2, 1, 1)
    results = jax.value_and_grad(log_prob, (0, 1, 2), has_aux=True)(*outputs)
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(results))


def test_the_fused_kernel_equals_a_loop_over_primitives():
    layer, weights = make_layer(primitives=8, noise=0.1)

    def objective(kernel, weights):
        mean, std = kernel(layer, weights, OBS)
        return jnp.mean(jnp.sin(mean) + std**2), (mean, std)

    both = jax.jit(jax.value_and_grad(objective, 1, has_aux=True), static_argnums=0)
    ours, plain = both(fused, weights), both(looped, weights)
    assert all(np.abs(gradient).max() > 1e-4 for gradient in plain[1].values())
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5, rtol=0), ours, plain)


def test_the_compiled_program_does_not_grow_with_the_primitives():
    assert operations(4) == operations(32)


@pytest.mark.parametrize("primitives", [1, 8, 32])
def test_the_untrained_std_is_the_one_asked_for(primitives):
    layer, weights = make_layer(primitives)
    halves = weights | {"gate/output/kernel": 0 * weights["gate/output/kernel"]}
    assert jnp.exp(layer.network.bind(halves)(OBS).log_std).mean() == pytest.approx(0.5, rel=0.01)
    # The untrained gate's weights only scatter around 1/2.
    assert jnp.exp(layer.network.bind(weights)(OBS).log_std).mean() == pytest.approx(0.5, rel=0.3)


def test_only_the_gate_sees_the_goal():
    layer, weights = make_layer(primitives=4, noise=0.1)
    turned = OBS.at[:, -2:].multiply(-1)

    def moved(weights):
        policy = layer.network.bind(weights)
        return np.abs(policy(OBS).mean - policy(turned).mean).max()

    blind = {k: 0 * x if k.startswith("gate/goal") else x for k, x in weights.items()}
    assert moved(weights) > 1e-2
    assert moved(blind) == 0


def test_the_goal_moves_the_untrained_action():
    layer, weights = make_layer(primitives=8)
    policy = layer.network.bind(weights)
    east, west = (policy(OBS.at[:, -2:].set(jnp.array([[x, 0]]))).mean for x in (1.0, -1.0))
    assert np.abs(east - west).mean() > 0.02
