import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mcpjax.config.catalogue import AntConfig
from mcpjax.tasks.ant import Ant

KEY = jax.random.key(0)


def starts(count, **settings):
    task = Ant(AntConfig(**settings), "native")
    return jax.jit(jax.vmap(task.reset))(jax.random.split(KEY, count))


def degrees(obs):
    return np.degrees(np.arctan2(obs[:, -1], obs[:, -2]))


def test_steps_equal_gymnasiums():
    task = Ant(AntConfig(headings=(30.0,)), "native")
    step, (state, _) = jax.jit(task.step), task.reset(KEY)
    env = gymnasium.make("Ant-v5", include_cfrc_ext_in_observation=False).unwrapped
    env.reset(seed=0)
    random, ours, theirs, endings = np.random.default_rng(0), [], [], 0
    for _ in range(600):
        physics = state.physics._replace(
            qpos=jnp.float32(env.data.qpos), qvel=jnp.float32(env.data.qvel)
        )
        action, before = random.uniform(-1, 1, 8).astype(np.float32), env.data.qpos[:2].copy()
        obs, _, terminated, _, info = env.step(action)
        _, outcome = step(state._replace(physics=physics), action, KEY)
        velocity = (env.data.qpos[:2] - before) / 0.05
        terms = outcome.metrics
        np.testing.assert_allclose(outcome.obs, [*obs, 0.8660254, 0.5], atol=2e-3)
        assert terms["reward_heading"] == pytest.approx(velocity @ [0.8660254, 0.5], abs=1e-3)
        assert terms["reward_control"] == pytest.approx(info["reward_ctrl"], abs=1e-5)
        assert terms["reward_alive"] == 1
        assert outcome.reward == pytest.approx(float(sum(terms.values())), abs=1e-5)
        assert outcome.terminated == terminated
        ours.append(terms["reward_contact"])
        theirs.append(info["reward_contact"])
        if terminated:
            endings += 1
            env.reset()
    assert endings > 0
    # Ours are the forces of the last substep and Gymnasium's of its end, so only the means agree.
    assert np.mean(theirs) < -1e-4
    assert np.mean(ours) == pytest.approx(np.mean(theirs), rel=0.25)


def test_reset_noise():
    state, _ = starts(2000)
    offsets = state.physics.qpos - np.array([[0, 0, 0.75, 1] + [0] * 11])
    assert 0.099 < np.abs(offsets).max() <= 0.1 + 1e-6
    assert np.std(offsets) == pytest.approx(0.1 / np.sqrt(3), rel=0.02)
    assert np.std(state.physics.qvel) == pytest.approx(0.1, rel=0.02)


def test_headings_from_a_list():
    values, counts = np.unique(degrees(starts(400)[1]).round() % 360, return_counts=True)
    assert values.tolist() == [0, 90, 180, 270]
    assert counts.min() > 70


def test_headings_from_a_range():
    drawn = degrees(starts(400, headings=(), heading_range=(270.0, 360.0))[1]) % 360
    assert 270 <= drawn.min() < 272
    assert 358 < drawn.max() <= 360


def test_a_hidden_heading_still_sets_the_reward():
    task = Ant(AntConfig(headings=(90.0,), observe_heading=False), "native")
    state, obs = task.reset(KEY)
    gliding = state.physics._replace(qvel=jnp.zeros(14).at[:2].set(jnp.array([5.0, 2.0])))
    _, outcome = task.step(state._replace(physics=gliding), jnp.zeros(8), KEY)
    assert obs.shape == outcome.obs.shape == (27,)
    assert outcome.metrics["reward_heading"] == pytest.approx(2, abs=0.2)


def test_observed_contact_forces_are_those_that_cost():
    task = Ant(AntConfig(contact_forces=True), "native")
    step, (state, _) = jax.jit(task.step), task.reset(KEY)
    for _ in range(40):
        state, outcome = step(state, jnp.zeros(8), KEY)
    forces = outcome.obs[27:111]
    assert outcome.obs.shape == (113,)
    assert np.abs(forces).max() == 1
    assert outcome.metrics["reward_contact"] == pytest.approx(-5e-4 * np.sum(forces**2))


@pytest.mark.parametrize(
    ("roll", "end_when_flipped", "ends"),
    [(180, True, True), (80, True, False), (180, False, False)],
)
def test_lying_on_its_back_ends_an_episode_only_if_asked(roll, end_when_flipped, ends):
    task = Ant(AntConfig(end_when_flipped=end_when_flipped), "native")
    state, _ = task.reset(KEY)
    half = np.radians(roll) / 2
    qpos = state.physics.qpos.at[2:7].set(jnp.array([0.9, np.cos(half), np.sin(half), 0, 0]))
    physics = state.physics._replace(qpos=qpos.at[8::2].set(jnp.array([1.0, -1, -1, 1])))
    _, outcome = task.step(state._replace(physics=physics), jnp.zeros(8), KEY)
    assert outcome.terminated == ends


def test_the_reference_is_gymnasiums_model():
    cheap = AntConfig(
        integrator="euler", substeps=10, solver_iterations=3, end_when_flipped=True, headings=(5.0,)
    )
    assert cheap.reference() == AntConfig(headings=(5.0,))
    ours = Ant(cheap.reference(), "native").model.opt
    assert ours == gymnasium.make("Ant-v5").unwrapped.model.opt
