import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mcpjax.agents.normalization import RunningStats, named_stats
from mcpjax.learning.rollout import as_numbers
from tests import probes
from tests.learning.trainers import KEY, collect

RANDOM = np.random.default_rng(0)


def guarded(**safety):
    settings = probes.at_crossing(safety=safety, trains=["policy", "instinct"])
    return probes.trainer(probes.config(**settings))


def collected(trainer, layer):
    """With weights that make both networks depend on all that they see."""
    shapes = {k: shape for k, shape in trainer.course.agent.shapes.items() if k.endswith("kernel")}
    given = {name: np.float32(RANDOM.normal(0, 0.3, shape)) for name, shape in shapes.items()}

    @jax.jit
    def labelled():
        state = trainer.init(KEY, given=given)
        rows = collect(trainer, state, layer).rows
        return rows, trainer.jobs[layer].objectives.label(state.params, rows)[0]

    return jax.device_get(labelled())


def as_bytes(tree):
    return [np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(tree)]


def test_the_blend_and_its_clipped_trust():
    samples = jnp.array([[-1, 7.0], [-1, -7.0], [-5, 0.5]])
    action, info = guarded().course.agent.instinct.act(None, jnp.ones((3, 1)), samples)
    assert (action.ravel().tolist(), info["takeover"].tolist()) == ([1, -1, 0.5], [0, 1, 0.25])


def test_the_instinct_sees_no_goal_and_no_input_that_was_always_zero():
    instinct = guarded().course.agent.instinct
    assert [group.name for group in instinct.inputs.groups] == ["red", "proposal"]
    own = named_stats("observations", RunningStats(jnp.array([0, 0.0]), jnp.array([0, 1.0]), None))
    assert instinct.standardize(own, jnp.array([[3, 0.5]])).tolist() == [[0, 0.5]]


def test_each_layer_has_a_reward_of_its_own():
    trainer = guarded(penalty=10, instinct_penalty=3, takeover_penalty=0.5)
    rows, reward = collected(trainer, "instinct")
    expected = rows.reward - 3 * rows.cost - 0.5 * rows.takeover
    np.testing.assert_allclose(reward, expected, atol=1e-6)
    rows, reward = collected(trainer, "policy")
    assert rows.cost.any()
    np.testing.assert_allclose(reward, rows.reward - 10 * rows.cost, atol=1e-6)


@pytest.mark.slow
def test_some_environments_hold_random_actions_and_the_others_follow_the_policy():
    trainer = guarded(random_action_fraction=0.5, hold_steps=2)
    obs = jax.jit(lambda: collect(trainer, trainer.init(KEY), "instinct").steps.obs)()
    assert obs.shape == (4, 8, 2)
    assert np.abs(obs[:, 4:, 1]).max() < 0.05 < np.abs(obs[:, :4, 1]).mean()


@pytest.mark.slow
def test_turns_alternate_in_one_program_and_the_resting_learner_keeps_every_byte():
    trainer, traces = guarded(turn_updates=2, hold_steps=2), []

    @jax.jit
    def update(state):
        traces.append(1)
        return trainer.update(state, jnp.float32(10))

    state, turns = jax.jit(trainer.init)(KEY), []
    for _ in range(5):
        before, (state, metrics) = state, update(state)
        turns.append(as_numbers(metrics)["instinct_turn"])
        for layer, rests in (("policy", turns[-1]), ("instinct", not turns[-1])):
            names = [k for k in state.params if k.startswith("instinct/") == (layer == "instinct")]
            old, new = ((x.learners[layer], [x.params[k] for k in names]) for x in (before, state))
            assert (as_bytes(old) == as_bytes(new)) == rests
    assert (turns, traces) == ([1, 1, 0, 0, 1], [1])
