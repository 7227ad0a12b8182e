import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mcpjax.agents.agent import Agent
from mcpjax.agents.policy import Policy, Transfer
from mcpjax.agents.agent import frozen
from mcpjax.config.schema import NormalizeConfig, PolicyConfig
from mcpjax.learning.trainer import Trainer
from tests import probes

KEY = jax.random.key(0)
SPACES = probes.Target.spaces


def mlp(index, kernel, bias, log_std, goal_mean=0.0):
    """Its mean is kernel . relu(state + 10, goal + 10) + bias, with the state standardised."""
    arrays = {
        "mlp/hidden/0/kernel": np.eye(2),
        "mlp/hidden/0/bias": [10, 10],
        "mlp/mean/kernel": np.array(kernel)[:, None],
        "mlp/mean/bias": [bias - 10 * sum(kernel)],
        "mlp/log_std": [log_std],
        "observations/mean": [100, goal_mean],
        "observations/var": [2500, 0],
        "observations/samples": [0, 1],
    }
    return {f"frozen/{index}/{name}": jnp.float32(np.array(x)) for name, x in arrays.items()}


def transfer(policy, count, follows_goal=False):
    common = {"normalize": NormalizeConfig(), "spaces": SPACES}
    source = Policy(policy=PolicyConfig(kind="mlp", hidden=(2,), activation="relu"), **common)
    sources = tuple(frozen(source, index, follows_goal) for index in range(count))
    return Transfer(policy=policy, **common, sources=sources)


@pytest.mark.parametrize(("follows_goal", "expected"), [(False, 0.7), (True, -0.3)])
def test_a_primitive_sees_its_own_statistics_and_its_own_goal(follows_goal, expected):
    layer = transfer(PolicyConfig(primitives=1), 1, follows_goal)
    params = mlp(0, [0.1, 0.5], 0, 0, goal_mean=1)
    means, _ = layer.frozen_features(params, jnp.array([[200.0, -1.0]]))
    assert means.item() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("explore", ["actions", "weights"])
def test_a_gate_learns_to_mix_two_constant_primitives(explore):
    config = probes.config(
        policy={"kind": "mcp", "primitives": 2, "explore": explore},
        ppo={"envs": 64, "gamma": 0.5, "learning_rate": 1e-2},
    )
    agent = Agent(SPACES, [transfer(config.policy, 2)])
    method = Trainer(config, probes.Target(config.task), agent)
    given = mlp(0, [0, 0], -1, -2) | mlp(1, [0, 0], 1, -2)
    update, state = jax.jit(method.update), jax.jit(method.init)(KEY, given)
    for left in reversed(range(150)):
        state, _ = update(state, jnp.float32(left))
    obs = jnp.array([[50.0, 1.0], [150.0, 1.0], [50.0, -1.0], [150.0, -1.0]])
    action, _, _ = agent.act(method.params(state), None, obs, jnp.zeros(4, bool), None)
    np.testing.assert_allclose(action[:, 0], [0.3, 0.7, -0.7, -0.3], atol=0.08)

    _, taken = jax.jit(lambda: method.collect("policy", state, KEY))()
    assert taken.sample.shape[-1] == (2 if explore == "weights" else 1)
    first_key = jax.random.split(KEY, (config.ppo.rollout_steps, 2))[0, 0]
    acted, _, _ = agent.act(
        method.params(state), None, taken.batch.obs[0], jnp.zeros(64, bool), first_key
    )
    np.testing.assert_allclose(acted[:, 0], taken.steps.outcome.metrics["action"][0], atol=1e-5)


def test_a_new_primitive_reaches_what_no_mixture_of_the_frozen_ones_does():
    config = probes.config(
        policy={"kind": "mcp", "primitives": 2, "new_primitive": True},
        ppo={"envs": 64, "gamma": 0.5, "learning_rate": 1e-2},
    )
    agent = Agent(SPACES, [transfer(config.policy, 2)])
    method = Trainer(config, probes.Target(config.task), agent)
    given = mlp(0, [0, 0], 0.2, -1) | mlp(1, [0, 0], 1, -1)
    update, state = jax.jit(method.update), jax.jit(method.init)(KEY, given)
    for left in reversed(range(200)):
        state, _ = update(state, jnp.float32(left))
    obs, params = jnp.array([[100.0, 1.0], [100.0, -1.0]]), method.params(state)
    action, _, info = agent.act(params, None, obs, jnp.zeros(2, bool), None)
    np.testing.assert_allclose(action[:, 0], [0.5, -0.5], atol=0.1)
    assert info["gate_weights"].shape == (2, 3)
    assert all(np.array_equal(params[name], x) for name, x in given.items())
