import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mcpjax import UsageError
from mcpjax.learning.rollout import as_rows
from mcpjax.config.sections import DiscoveryConfig
from mcpjax.config.catalogue import AntConfig
from mcpjax.methods.skills import metra
from mcpjax.methods.skills.objective import novelty
from mcpjax.methods.skills.masks import Masks, skill_masks, window_starts
from mcpjax.methods.skills.objective import SkillTransitions
from mcpjax.methods.skills.mutual_information import MutualInformation, spectral_norm
from mcpjax.spaces import Skills
from mcpjax.tasks.ant import Ant
from mcpjax.task.episodes import advance_all, begin_all
from mcpjax.methods.skills.features import Features, WithSkills
from tests import probes

KEY = jax.random.key(0)
FIELD = probes.Field(probes.FieldConfig(episode_steps=3))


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
    measure = MutualInformation(DiscoveryConfig(critic="lipschitz", skills=4), features=2)
    weights = {name: 50 * x for name, x in measure.init(KEY).items()}
    for kernel in (x for name, x in weights.items() if name.endswith("kernel")):
        assert spectral_norm(kernel) == pytest.approx(np.linalg.norm(kernel, 2), rel=0.05)
    one, other = jax.random.normal(KEY, (2, 100, 2))
    apart = measure.discriminator(weights)(one) - measure.discriminator(weights)(other)
    assert 0.05 < (jnp.linalg.norm(apart, axis=1) / jnp.linalg.norm(one - other, axis=1)).max() < 1


def test_features_in_a_fixed_unit_and_the_penalty_for_a_fall():
    masks = {"discovery.masks": "named", "discovery.named_masks": ["xy"] * 4}
    settings = probes.on_field("masks", discovery={"unit": 0.5, "fall_penalty": 7}) | masks
    trainer = probes.trainer(probes.config(**settings))
    state, objectives = jax.jit(trainer.init)(KEY), trainer.phases["policy"].objectives
    _, rollout = jax.jit(trainer.collect, static_argnums=0)("policy", state, KEY)
    rows = as_rows(rollout.batch)
    rows = rows._replace(discount=rows.discount.at[0].set(0))
    rewards, _ = objectives.label(objectives.observe(state.params, rollout)[0], rows)
    expected = 2 * np.linalg.norm(rows.action, axis=1) - 7 * (np.arange(64) == 0)
    np.testing.assert_allclose(rewards, expected, atol=1e-4)


def test_the_visit_bonus_falls_with_the_root_of_the_count():
    trainer = probes.trainer(probes.config(visit_bonus=2, task={"name": "field"}))
    state, objectives = jax.jit(trainer.init)(KEY), trainer.phases["policy"].objectives
    _, rollout = jax.jit(trainer.collect, static_argnums=0)("policy", state, KEY)
    rows, params = as_rows(rollout.batch), state.params
    places = np.floor(np.cumsum(rollout.batch.action, axis=0) - rollout.batch.action).reshape(-1, 2)
    counts = (places[:, None] == places[None]).all(axis=2).sum(axis=1)
    for rollouts in (1, 2):
        params, _ = objectives.observe(params, rollout)
        bonus = objectives.label(params, rows)[0] - rows.reward
        np.testing.assert_allclose(bonus, 2 / np.sqrt(rollouts * counts), rtol=1e-4)
    with pytest.raises(UsageError, match="cells of a plane"):
        probes.train("run", visit_bonus=1)


def test_metras_multiplier_rises_while_steps_are_too_long():
    objective = metra.Metra(DiscoveryConfig(skills=2, hidden=(1,)), features=1)
    weights = {name: jnp.zeros(shape) for name, shape in objective.network.shapes.items()}
    weights["critic/encoder/hidden/0/kernel"] = jnp.ones((1, 1))
    weights["critic/encoder/output/kernel"] = jnp.array([[2.0, -2.0]])
    weights[metra.MULTIPLIER] = jnp.float32(math.log(30))
    moves = SkillTransitions(
        jnp.ones((1, 1)), jnp.full((1, 1), 2.0), jnp.eye(2)[:1], jnp.zeros((1, 1))
    )
    gradients = jax.jit(jax.grad(objective.loss))(weights, moves)
    # The shift is (2, -2), so the slack is -3.
    assert objective.rewards(weights, moves)[0].tolist() == [4]
    assert gradients[metra.MULTIPLIER] == pytest.approx(-3)
    np.testing.assert_allclose(gradients["critic/encoder/output/kernel"], [[59, -59]], rtol=1e-5)


def test_a_mask_reward_by_hand():
    masks = Masks(np.array([[True, True, False], [False, False, True]]), action_change_weight=0.5)
    after, change = jnp.array([[4.0, 5, 3]] * 2), jnp.array([[0.6, 0.8], [0, 0]])
    rewards, _ = masks.rewards({}, SkillTransitions(jnp.ones((2, 3)), after, jnp.eye(2), change))
    np.testing.assert_allclose(rewards, [5 - 2 + 0.5, 2 - 5])


def test_sliding_windows_span_the_observation():
    assert window_starts(DiscoveryConfig(skills=4), features=27, seed=0) == [0, 6, 11, 17]


def test_random_windows_are_seeded_distinct_and_reach_the_end():
    config = DiscoveryConfig(skills=20, masks="random_window")
    drawn = [window_starts(config, 68, seed) for seed in (0, *range(50))]
    assert drawn[0] == drawn[1] != drawn[2]
    assert all(len(set(starts)) == 20 and 56 <= max(starts) <= 58 for starts in drawn)


def test_masks_are_over_the_chosen_features():
    features = Features(FIELD, ["xy", "velocity"])
    named = DiscoveryConfig(masks="named", named_masks=("xy[1]+velocity[0]", "velocity[0:2]"))
    assert skill_masks(named, features, 0).tolist() == [[0, 1, 1, 0], [0, 0, 1, 1]]
    sliding = DiscoveryConfig(skills=2, window=3)
    assert skill_masks(sliding, features, 0).tolist() == [[1, 1, 1, 0], [0, 1, 1, 1]]
    with pytest.raises(UsageError, match=r"discovery\.features leaves out"):
        Features(FIELD, ["xy"]).mask(["velocity"])


def test_the_ant_shows_its_policy_27_values_and_a_critic_where_it_is():
    ant = Ant(AntConfig(headings=(0,), observe_heading=False), "native")
    state, obs = jax.jit(ant.reset)(KEY)
    np.testing.assert_array_equal(Features(ant, []).read(state, obs), obs)
    chosen = Features(ant, ["xy", "position[0]"]).read(state, obs)
    assert len(obs) == 27 and chosen.tolist() == state.physics.qpos[:3].tolist()


@pytest.mark.parametrize("frames", [1, 2])
def test_each_episode_draws_a_skill_and_no_step_spans_a_reset(frames):
    task = WithSkills(FIELD, frames, Skills(4), Features(FIELD, ["xy", "velocity[0]"]))

    def step(episodes, key):
        following, taken = advance_all(task, episodes, jnp.full((4, 2), 0.5), key)
        return following, (task.split(episodes.obs), task.split(taken.outcome.obs))

    play = jax.jit(lambda: jax.lax.scan(step, begin_all(task, 4, KEY), jax.random.split(KEY, 90)))
    (stack, skill, before), (_, _, after) = jax.device_get(play()[1])
    skills = skill.argmax(axis=-1).reshape(30, 3, 4)
    assert (skills == skills[:, :1]).all() and all(len(set(x)) == 4 for x in skills[:, 0].T)
    assert stack.shape[-1] == 3 * frames
    np.testing.assert_array_equal((after - before)[..., :2], 0.5)
    np.testing.assert_array_equal(before[:, 0, 2], [0, 0.5, 0.5] * 30)
    np.testing.assert_array_equal((after - before)[:, 0, 3], [0.5, 0, 0] * 30)


def test_a_skill_lasts_redraw_steps_on_average():
    task = WithSkills(FIELD, 1, Skills(4), Features(FIELD, []), redraw_steps=5)

    def changes(key):
        state, _ = task.reset(key)
        return (
            task.step(state, jnp.zeros(2), jax.random.fold_in(key, 7))[0].skill @ state.skill == 0
        )

    # A quarter of the draws give the same skill again.
    changed = jax.jit(jax.vmap(changes))(jax.random.split(KEY, 10_000))
    assert changed.mean() == pytest.approx(0.75 / 5, abs=0.01)


def test_novelty_is_the_log_distance_to_another_state():
    states = jnp.array([[0.0, 0], [0, 0], [3, 4], [3, 6]])
    np.testing.assert_allclose(novelty(states), np.log([0.01, 0.01, 2, 2]), rtol=1e-5)
