import jax
import numpy as np
import pytest

from mcpjax.agents.agent import Agent
from mcpjax.agents.policy import PolicyLayer, Transfer
from mcpjax.config.schema import NormalizeConfig, PolicyConfig
from mcpjax.spaces import Group, Spaces
from tests import probes
from tests.agents.stacks import frozen
from tests.learning.trainers import act, collect, trained, trainer_of

SPACES = Spaces((Group("state", 1), Group("goal", 1, normalize=False, goal=True)), (-1.0,), (1.0,))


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
    return {f"frozen/{index}/{name}": np.array(x, np.float32) for name, x in arrays.items()}


def transfer(policy, count, follows_goal=False):
    common = {"normalize": NormalizeConfig(), "spaces": SPACES}
    source = PolicyLayer(policy=PolicyConfig(kind="mlp", hidden=(2,), activation="relu"), **common)
    sources = tuple(frozen(source, index, follows_goal) for index in range(count))
    return Transfer(policy=policy, **common, sources=sources)


@pytest.mark.parametrize(("follows_goal", "expected"), [(False, 0.7), (True, -0.3)])
def test_a_primitive_sees_its_own_statistics_and_its_own_goal(follows_goal, expected):
    layer = transfer(PolicyConfig(primitives=1), 1, follows_goal)
    params = mlp(0, [0.1, 0.5], 0, 0, goal_mean=1)
    means, _ = jax.jit(layer.frozen_features)(params, np.array([[200.0, -1.0]]))
    assert means.item() == pytest.approx(expected, abs=1e-5)


def gate_over(given, **policy):
    ppo = {"envs": 64, "gamma": 0.5, "learning_rate": 1e-2}
    config = probes.config(policy={"kind": "mcp", "primitives": 2} | policy, ppo=ppo)
    return trainer_of(config, Agent(SPACES, [transfer(config.policy, 2)]), given)


@pytest.mark.parametrize("explore", ["actions", pytest.param("weights", marks=pytest.mark.slow)])
def test_a_gate_learns_to_mix_two_constant_primitives(explore):
    trainer = gate_over(mlp(0, [0, 0], -1, -2) | mlp(1, [0, 0], 1, -2), explore=explore)
    state, _ = trained(trainer, 150)
    action, _ = act(trainer.course.agent, state.params, [[50, 1], [150, 1], [50, -1], [150, -1]])
    np.testing.assert_allclose(action[:, 0], [0.3, 0.7, -0.7, -0.3], atol=0.08)
    sample = jax.eval_shape(lambda: collect(trainer, state).sample)
    assert sample.shape[-1] == (2 if explore == "weights" else 1)


@pytest.mark.slow
def test_a_new_primitive_reaches_what_no_mixture_of_the_frozen_ones_does():
    given = mlp(0, [0, 0], 0.2, -1) | mlp(1, [0, 0], 1, -1)
    state, _ = trained(trainer := gate_over(given, new_primitive=True), 200)
    action, info = act(trainer.course.agent, state.params, [[100, 1], [100, -1]])
    np.testing.assert_allclose(action[:, 0], [0.5, -0.5], atol=0.1)
    assert info["gate_weights"].shape == (2, 3)
    assert all(np.array_equal(state.params[name], x) for name, x in given.items())


@pytest.mark.slow
def test_borrowed_primitives_train_if_they_are_named():
    given = mlp(0, [0, 0], -1, -2) | mlp(1, [0, 0], 1, -2)
    config = probes.config(policy={"kind": "mcp", "primitives": 2}, trains=["gate", "primitives"])
    state, _ = trained(trainer_of(config, Agent(SPACES, [transfer(config.policy, 2)]), given), 1)
    changed = {name for name, x in given.items() if not np.array_equal(state.params[name], x)}
    assert "frozen/0/mlp/mean/kernel" in changed and all("/mlp/" in name for name in changed)
