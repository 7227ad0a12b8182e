import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mcpjax.agents.instinct import GuardedAgent, Instinct, blend
from mcpjax.agents.rollout import as_numbers
from mcpjax.networks.normalization import RunningStats
from mcpjax.training.instinct import Guarded
from tests import probes

KEY = jax.random.key(0)
RANDOM = np.random.default_rng(0)


def guarded(frames=1, **safety):
    safety = {"method": "instinct", "trains": "both"} | safety
    config = probes.config(**probes.at_crossing(safety=safety, normalize={"frames": frames}))
    task = probes.Crossing(config.task)
    common = config.policy, config.normalize, task.spaces
    return Guarded(config, task, GuardedAgent(*common, Instinct.new(*common)))


def lively(method):
    """Weights that make both networks depend on all that they see."""
    shapes = {k: shape for k, shape in method.agent.shapes.items() if k.endswith("kernel")}
    given = {name: np.float32(RANDOM.normal(0, 0.3, shape)) for name, shape in shapes.items()}
    return jax.jit(method.init)(KEY, given)


def as_bytes(tree):
    return [np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(tree)]


def test_the_blend_and_its_clipped_trust():
    assert blend(jnp.array([1.0, -1]), jnp.array([0.0, 1]), 0.75).tolist() == [0.75, -0.5]
    samples = jnp.array([[-1, 7.0], [-1, -7.0], [-5, 0.5]])
    action, takeover = guarded().agent.overrule(jnp.ones((3, 1)), samples)
    assert (action.ravel().tolist(), takeover.tolist()) == ([1, -1, 0.5], [0, 1, 0.25])


def test_the_instinct_sees_no_goal_and_no_input_that_was_always_zero():
    instinct = guarded().agent.instinct
    assert [group.name for group in instinct.spaces.groups] == ["red", "proposal"]
    moments = RunningStats(jnp.array([0, 0.0]), jnp.array([0, 1.0]), None)
    assert instinct.standardize(moments, jnp.array([[3, 0.5]])).tolist() == [[0, 0.5]]


@pytest.mark.parametrize("frames", [1, 2])
def test_the_instinct_trains_on_the_action_that_the_agent_shows_it(frames):
    method = guarded(frames, instinct_penalty=3, takeover_penalty=0.5)
    state = lively(method)
    _, taken = jax.jit(method.collect_for_instinct)(state, KEY)
    red = taken.obs[..., 0]
    earlier = jnp.stack([red[0], jnp.ones(8)], axis=1) if frames > 1 else None
    obs, first = jnp.stack([red[1], jnp.ones(8)], axis=1), taken.done[0]
    _, _, extras = method.agent.act(method.params(state), earlier, obs, first, None)
    np.testing.assert_allclose(taken.obs[1, :, 1:], extras["proposed"], atol=1e-6)
    own = taken.extras.outcome
    expected = own.reward - 3 * own.metrics["cost"] - 0.5 * own.metrics["takeover"]
    np.testing.assert_allclose(taken.reward, expected, atol=1e-6)


def test_the_policy_trains_under_the_instinct_that_the_agent_has():
    method = guarded(penalty=10)
    state = lively(method)
    state.policy.weights["mlp/log_std"] = jnp.full(1, -5.0)
    _, taken = jax.jit(method.collect_for_policy)(state, KEY)
    action, _, _ = method.agent.act(method.params(state), None, taken.obs[0], None, None)
    own = taken.extras.outcome
    np.testing.assert_allclose(own.reward[0], action[:, 0], atol=0.02)
    np.testing.assert_allclose(taken.reward, own.reward - 10 * own.metrics["cost"], atol=1e-6)


def test_wanderers_hold_random_actions_and_the_others_follow_the_policy():
    method = guarded(wanderers=0.5, hold_steps=2)
    _, taken = jax.jit(lambda: method.collect_for_instinct(method.init(KEY, {}), KEY))()
    assert taken.obs.shape == (4, 8, 2)
    assert np.abs(taken.obs[:, 4:, 1]).max() < 0.05 < np.abs(taken.obs[:, :4, 1]).mean()


def test_turns_alternate_in_one_program_and_the_resting_learner_keeps_every_byte():
    method, traces = guarded(turn_updates=2, hold_steps=2), []

    @jax.jit
    def update(state):
        traces.append(1)
        return method.update(state, jnp.float32(10))

    state, turns = jax.jit(method.init)(KEY, {}), []
    for _ in range(5):
        before, (state, metrics) = state, update(state)
        turns.append(as_numbers(metrics)["instinct_turn"])
        assert (as_bytes(before.policy) == as_bytes(state.policy)) == turns[-1]
        assert (as_bytes(before.instinct) != as_bytes(state.instinct)) == turns[-1]
    assert (turns, traces) == ([1, 1, 0, 0, 1], [1])
