import math
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mcpjax import UsageError
from mcpjax.config.sections import DiscoveryConfig
from mcpjax.extensions import Steps
from mcpjax.methods.skills import metra
from mcpjax.methods.skills.features import Features
from mcpjax.methods.skills.masks import Masks, skill_masks, window_starts
from mcpjax.methods.skills.mutual_information import MutualInformation, spectral_norm
from mcpjax.methods.skills.objective import SkillTransitions, novelty
from tests import probes
from tests.learning.trainers import KEY, collect


@pytest.fixture(scope="module")
def field():
    return probes.environment("field")


def test_metra_by_hand():
    shift = jnp.array([[3.0, 0, 0], [0.3, 0.6, 0]])
    np.testing.assert_allclose(metra.directions("axes", 3)[1], [-0.5, 1, -0.5])
    compass = [[1, 0], [0, 1], [-1, 0], [0, -1]]
    np.testing.assert_allclose(metra.directions("circle", 4), compass, atol=1e-9)
    np.testing.assert_allclose(metra.slack(shift), [-2, 1e-3], rtol=1e-6)


def test_shifts_along_one_line_are_anisotropic_and_those_of_a_cross_are_not():
    assert metra.anisotropy(jnp.array([[1.0, 1], [-1, -1]])) == pytest.approx(2)
    assert metra.anisotropy(jnp.array([[2.0, 0], [0, -2]])) == 0


def test_a_lipschitz_discriminator_is_no_surer_with_larger_weights():
    config = DiscoveryConfig(discriminator="lipschitz", skills=4, hidden=(16,))
    objective = MutualInformation(config, SimpleNamespace(size=2), 0)
    shapes = {name: x.shape for name, x in jax.eval_shape(objective.init, KEY).items()}
    weights = {name: 50 * x for name, x in probes.random_arrays(shapes).items()}
    for kernel in (x for name, x in weights.items() if name.endswith("kernel")):
        assert jax.jit(spectral_norm)(kernel) == pytest.approx(np.linalg.norm(kernel, 2), rel=0.05)
    one, other = 100 * np.random.default_rng(0).normal(size=(2, 100, 2))
    apart = np.subtract(*(jax.jit(objective.scores)(weights, x) for x in (one, other)))
    assert 0.05 < (np.linalg.norm(apart, axis=1) / np.linalg.norm(one - other, axis=1)).max() < 1


@pytest.mark.slow
def test_features_in_a_fixed_unit_and_the_penalty_for_a_fall():
    masks = {"discovery.masks": "named", "discovery.named_masks": ["xy"] * 4}
    settings = probes.on_field("masks", discovery={"unit": 0.5, "fall_penalty": 7}) | masks
    trainer = probes.trainer(probes.config(**settings))

    @jax.jit
    def labelled():
        state, objectives = trainer.init(KEY), trainer.jobs["policy"].objectives
        rows = collect(trainer, state).rows
        rows = rows._replace(discount=rows.discount.at[0].set(0))
        return rows.action, objectives.label(objectives.observe(state.params, rows), rows)[0]

    action, rewards = labelled()
    expected = 2 * np.linalg.norm(action, axis=1) - 7 * (np.arange(64) == 0)
    np.testing.assert_allclose(rewards, expected, atol=1e-4)


def test_metras_multiplier_rises_while_steps_are_too_long():
    config = DiscoveryConfig(skills=2, hidden=(1,), fall_penalty=0)
    objective = metra.Metra(config, SimpleNamespace(size=1), 0)
    weights = {name: np.zeros(x.shape) for name, x in jax.eval_shape(objective.init, KEY).items()}
    weights["critic/encoder/hidden/0/kernel"] = np.ones((1, 1))
    weights["critic/encoder/output/kernel"] = np.array([[2.0, -2.0]])
    weights[metra.MULTIPLIER] = math.log(30)
    one, skill, statistics = np.ones((1, 1)), np.eye(2)[:1], objective.initial_statistics()
    steps = Steps(skill, one, 0, skill, 1, False, features=one, next_features=2 * one)
    gradients = jax.jit(jax.grad(lambda x: objective.loss(x | statistics, steps)))(weights)
    # The shift is (2, -2), so the slack is -3.
    assert jax.jit(objective.rewards)(weights | statistics, steps)[0].tolist() == [4]
    assert gradients[metra.MULTIPLIER] == pytest.approx(-3)
    np.testing.assert_allclose(gradients["critic/encoder/output/kernel"], [[59, -59]], rtol=1e-5)


def test_a_mask_reward_by_hand(field):
    named = {"masks": "named", "named_masks": ("xy", "velocity[0]"), "skills": 2}
    config = DiscoveryConfig(**named, action_change_weight=0.5)
    masks = Masks(config, Features(field, ["xy", "velocity[0]"]), 0)
    after, change = np.array([[4.0, 5, 3]] * 2), np.array([[0.6, 0.8], [0, 0]])
    steps = SkillTransitions(np.ones((2, 3)), after, np.eye(2), change)
    np.testing.assert_allclose(jax.jit(masks.measure)({}, steps)[0], [5 - 2 + 0.5, 2 - 5])


def test_sliding_windows_span_the_observation():
    assert window_starts(DiscoveryConfig(skills=4), features=27, seed=0) == [0, 6, 11, 17]


def test_random_windows_are_seeded_distinct_and_reach_the_end():
    config = DiscoveryConfig(skills=20, masks="random_window")
    drawn = [window_starts(config, 68, seed) for seed in (0, *range(50))]
    assert drawn[0] == drawn[1] != drawn[2]
    assert all(len(set(starts)) == 20 and 56 <= max(starts) <= 58 for starts in drawn)


def test_masks_are_over_the_chosen_features(field):
    features = Features(field, ["xy", "velocity"])
    named = DiscoveryConfig(masks="named", named_masks=("xy[1]+velocity[0]", "velocity[0:2]"))
    assert skill_masks(named, features, 0).tolist() == [[0, 1, 1, 0], [0, 0, 1, 1]]
    sliding = DiscoveryConfig(skills=2, window=3)
    assert skill_masks(sliding, features, 0).tolist() == [[1, 1, 1, 0], [0, 1, 1, 1]]
    with pytest.raises(UsageError, match=r"discovery\.features leaves out"):
        Features(field, ["xy"]).mask(["velocity"])


def test_the_ant_shows_its_policy_27_values_and_a_critic_where_it_is():
    ant = probes.environment("ant", headings=(0,), observe_heading=False)
    state, obs = jax.device_get(jax.jit(jax.vmap(ant.reset))(jax.random.split(KEY, 1)))
    np.testing.assert_array_equal(Features(ant, []).read(obs), ant.spaces.join(obs))
    chosen = Features(ant, ["xy", "position[0]"]).read(obs)
    assert ant.spaces.obs_size == 27 and chosen.tolist() == state.physics.qpos[:, :3].tolist()


def test_novelty_is_the_log_distance_to_another_state():
    states = jnp.array([[0.0, 0], [0, 0], [3, 4], [3, 6]])
    np.testing.assert_allclose(jax.jit(novelty)(states), np.log([0.01, 0.01, 2, 2]), rtol=1e-5)
