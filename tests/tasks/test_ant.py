import gymnasium
import jax
import mujoco
import numpy as np
import pytest

import mcpjax
from mcpjax.config.settings import task_config
from mcpjax.tasks.locomotion import gymnasium_file
from tests import probes
from tests.task.stepping import changed, row, shipped


def degrees(obs):
    return np.degrees(np.arctan2(obs["heading"][:, 1], obs["heading"][:, 0]))


def test_steps_equal_gymnasiums():
    ant, heading = shipped("ant"), [0.8660254, 0.5]
    env = gymnasium.make("Ant-v5", include_cfrc_ext_in_observation=False).unwrapped
    env.reset(seed=0)
    random, ours, theirs, endings = np.random.default_rng(0), [], [], 0
    start = ant.start(heading=heading)
    for _ in range(600):
        state = changed(start, qpos=env.data.qpos, qvel=env.data.qvel)
        action, before = random.uniform(-1, 1, 8).astype(np.float32), env.data.qpos[:2].copy()
        obs, _, terminated, _, info = env.step(action)
        _, outcome = ant.step(state, action)
        velocity = (env.data.qpos[:2] - before) / 0.05
        terms = outcome.metrics
        np.testing.assert_allclose(ant.env.spaces.join(outcome.obs), [*obs, *heading], atol=2e-3)
        assert terms["reward_heading"] == pytest.approx(velocity @ heading, abs=1e-3)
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
    state, _ = shipped("ant").starts
    offsets = state.physics.qpos - np.array([[0, 0, 0.75, 1] + [0] * 11])
    assert 0.099 < np.abs(offsets).max() <= 0.1 + 1e-6
    assert np.std(offsets) == pytest.approx(0.1 / np.sqrt(3), rel=0.02)
    assert np.std(state.physics.qvel) == pytest.approx(0.1, rel=0.02)


def test_headings_from_a_list():
    values, counts = np.unique(degrees(shipped("ant").starts[1]).round() % 360, return_counts=True)
    assert values.tolist() == [0, 90, 180, 270]
    assert counts.min() > 200


def test_headings_from_a_range():
    drawn = degrees(shipped("ant", heading_range=(270, 360)).starts[1]) % 360
    assert 270 <= drawn.min() < 272
    assert 358 < drawn.max() <= 360


def with_every_option():
    options = {"observe_heading": False, "contact_forces": True, "end_when_flipped": True}
    return shipped("ant", headings=90, **options)


def test_a_hidden_heading_still_sets_the_reward():
    ant = with_every_option()
    _, outcome = ant.step(ant.start(qvel=[5, 2] + [0] * 12))
    assert ant.env.spaces.describe() == "111 (position 13, velocity 14, contact_forces 84)"
    assert outcome.metrics["reward_heading"] == pytest.approx(2, abs=0.2)


def test_observed_contact_forces_are_those_that_cost():
    ant = with_every_option()
    state = ant.start()
    for _ in range(40):
        state, outcome = ant.step(state)
    forces = outcome.obs["contact_forces"]
    assert np.abs(forces).max() == 1
    assert outcome.metrics["reward_contact"] == pytest.approx(-5e-4 * np.sum(forces**2))


@pytest.mark.parametrize(
    ("roll", "end_when_flipped", "ends"),
    [(180, True, True), (80, True, False), (180, False, False)],
)
def test_lying_on_its_back_ends_an_episode_only_if_asked(roll, end_when_flipped, ends):
    ant, half = with_every_option() if end_when_flipped else shipped("ant"), np.radians(roll) / 2
    qpos = [0, 0, 0.9, np.cos(half), np.sin(half), 0, 0, 0, 1, 0, -1, 0, -1, 0, 1]
    assert ant.step(ant.start(qpos=qpos))[1].terminated == ends


def test_the_reference_is_gymnasiums_model():
    shortcuts = {"integrator": "euler", "substeps": 10, "solver_iterations": 3}
    cheap = task_config("ant", "native", shortcuts | {"end_when_flipped": True}).task
    assert cheap.reference() == shipped("ant").env.config
    assert shipped("ant").env.model.opt == gymnasium.make("Ant-v5").unwrapped.model.opt


@pytest.mark.parametrize(("span", "scored"), [((0.5, 2), 1), ((2,), 2), ((0.3, 0.6), 0.6)])
def test_evaluations_use_the_scale_nearest_to_one(span, scored):
    assert task_config("ant", "native", {"mass_scale": span}).task.reference().mass_scale == (
        scored,
    )


def compiled_from_xml(mass, friction):
    """The oracle: MuJoCo's own compiler, given another density and friction."""
    xml = gymnasium_file("ant.xml").read_text()
    xml = xml.replace('density="5.0"', f'density="{5 * mass}"').replace("RK4", "Euler")
    return mujoco.MjModel.from_xml_string(xml.replace('friction="1 ', f'friction="{friction} '))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "mass", "friction"),
    [("native", (1.9,), (0.2,)), ("vector", (0.5, 2), (0.1, 2))],
)
def test_each_episode_moves_as_a_model_compiled_with_its_scales(engine, mass, friction):
    ant = shipped("ant", engine, integrator="euler", mass_scale=mass, friction_scale=friction)
    nominal, ctrl = compiled_from_xml(1, 1), [0.3, -0.3] * 4
    # It settles on the floor, and is then pushed sideways.
    sliding = mujoco.MjData(nominal)
    sliding.qpos[7:] = [0, 0.6, 0, -0.6, 0, -0.6, 0, 0.6]
    mujoco.mj_step(nominal, sliding, 300)
    sliding.qvel[0] = 2

    def expected_qpos(model):
        data = mujoco.MjData(model)
        data.qpos, data.qvel, data.ctrl = np.float32(sliding.qpos), np.float32(sliding.qvel), ctrl
        mujoco.mj_step(model, data, 5)
        return data.qpos

    def scales_of(state):
        model = ant.env.shown(state).model
        return model.body_mass[1] / nominal.body_mass[1], model.geom_friction[0, 0]

    masses, frictions = jax.device_get(jax.jit(jax.vmap(scales_of))(ant.starts[0]))
    for drawn, span in ((masses, mass), (frictions, friction)):
        np.testing.assert_allclose([drawn.min(), drawn.max()], [span[0], span[-1]], atol=0.02)
    for index in (masses.argmin(), masses.argmax(), frictions.argmin()):
        state = changed(row(ant.starts[0], index), qpos=sliding.qpos, qvel=sliding.qvel)
        expected = expected_qpos(compiled_from_xml(masses[index], frictions[index]))
        assert np.abs(expected - expected_qpos(nominal)).max() > 5e-3
        np.testing.assert_allclose(ant.step(state, ctrl)[0].physics.qpos, expected, atol=1e-4)


@pytest.mark.slow
def test_a_shipped_recipe_learns_to_walk_with_xlas_optimisations_on(monkeypatch):
    monkeypatch.delenv("JAX_DISABLE_MOST_OPTIMIZATIONS")
    monkeypatch.delenv("XLA_FLAGS")
    arguments = "train", "ant-sprint", "--out", "run", "--steps", "1M", "--eval.every", "0"
    done = probes.command(*arguments, program=("-m", "mcpjax"))
    assert done.returncode == 0, done.stderr
    episodes = mcpjax.rollout("run", which="latest", episodes=8)
    returns, metres = np.transpose([(x.reward.sum(), x.qpos[-1, 0]) for x in episodes])
    # An Ant that stands still earns 1,000.
    assert returns.mean() > 3000 and np.median(metres) > 150
