"""`Policy.distribution`."""

import distrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mcpjax
from mcpjax.api.policy import Origin
from mcpjax.config.schema import NormalizeConfig, PolicyConfig
from mcpjax.spaces import Group, Spaces
from tests import probes

ROWS = 3


def untrained(**settings):
    spaces = Spaces((Group("state", 4),), (-1.0, 0.0), (3.0, 0.5))
    agent = probes.plain(PolicyConfig(hidden=(8,), **settings), NormalizeConfig(), spaces)
    return mcpjax.Policy(agent, probes.random_arrays(agent.shapes), 0, Origin("nowhere", 0))


def inputs(policy):
    return np.float32(np.random.default_rng(0).normal(size=(ROWS, policy._agent.spaces.obs_size)))


POLICIES = {
    "plain": lambda: untrained(kind="mlp"),
    "mcp": lambda: untrained(kind="mcp"),
    "squashed": lambda: untrained(kind="mlp", squash=True),
    "skills": lambda: mcpjax.load("pretrained:car-skills"),
    "selector": lambda: mcpjax.load("pretrained:ant-hierarchy"),
}


@pytest.mark.parametrize("kind", POLICIES)
def test_log_prob_entropy_and_kl_under_jit_and_grad(kind):
    policy = POLICIES[kind]()
    obs, skill = inputs(policy), np.arange(ROWS) if policy.skills else None
    moved = jax.tree.map(lambda x: 1.02 * np.asarray(x), policy.params)

    def measures(params):
        old = policy.distribution(obs, None, skill=skill)
        new = policy.distribution(obs, None, params=params, skill=skill)
        assert isinstance(new, distrax.Distribution)
        found = jnp.stack([new.log_prob(old.mode()), new.entropy(), old.kl_divergence(new)])
        return found.sum(), (found, old.mode())

    compiled = jax.jit(jax.grad(measures, has_aux=True))
    gradient, (found, mode) = jax.device_get(compiled(moved))
    assert found.shape == (3, ROWS) and np.isfinite(found).all() and found[2].sum() > 0
    assert 0 < sum(np.abs(x).sum() for x in gradient.values()) < np.inf
    np.testing.assert_allclose(compiled(policy.params)[1][0][2], 0, atol=1e-5)

    action, state = policy.predict(obs, deterministic=True, skill=skill)
    if kind == "selector":
        np.testing.assert_array_equal(mode, state[:, 0], "the state begins with the held skill")
    else:
        spaces = policy._agent.spaces
        bounded = mode.clip(spaces.action_low, spaces.action_high)
        np.testing.assert_allclose(bounded, action, atol=1e-5)


def test_a_squashed_distribution_is_that_of_the_actions_that_predict_samples():
    policy = POLICIES["squashed"]()
    obs = inputs(policy)[0]
    actions, _ = policy.predict(np.tile(obs, (20_000, 1)))

    @jax.jit
    def measures(params):
        ours, other = policy.distribution(obs), policy.distribution(obs, params=params)
        ratio = ours.log_prob(actions) - other.log_prob(actions)
        estimates = [-ours.log_prob(actions).mean(), ratio.mean(), *actions.mean(axis=0)]
        samples = ours.sample(seed=jax.random.key(0), sample_shape=len(actions))
        exact = [ours.entropy(), ours.kl_divergence(other), *samples.mean(axis=0)]
        return estimates, exact, ours.log_prob(jnp.array([3.0, 0.0]))

    estimates, exact, at_the_bounds = measures(jax.tree.map(lambda x: 0.7 * x, policy.params))
    np.testing.assert_allclose(estimates, exact, atol=0.04)
    assert np.isfinite(at_the_bounds)


def test_mistakes():
    selector = POLICIES["selector"]()
    with pytest.raises(mcpjax.UsageError, match="distribution needs the state"):
        selector.distribution(inputs(selector))
    with pytest.raises(mcpjax.UsageError, match=r"all of policy\.params"):
        selector.distribution(inputs(selector), None, params={})
