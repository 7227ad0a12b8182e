from pathlib import Path

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

from mcpjax.config.catalogue import AntConfig
from mcpjax.physics.choice import make_engine
from mcpjax.physics.dynamics import Dynamics
from mcpjax.physics.engine import initial_physics
from mcpjax.tasks.ant import Ant
from mcpjax.tasks.ant import MAX_CONTACTS, ant_model
from mcpjax.task.episodes import advance, begin
from mcpjax.tasks.locomotion import asset

SCALES = np.float32([[0.6, 1.4], [1.9, 0.2], [1.0, 1.0]])
CTRL = np.float32([0.3, -0.3] * 4)


def compiled_from_xml(mass, friction):
    """The oracle: MuJoCo's own compiler, given another density and friction."""
    xml = Path(asset("ant.xml")).read_text()
    xml = xml.replace('density="5.0"', f'density="{5 * mass}"').replace("RK4", "Euler")
    return mujoco.MjModel.from_xml_string(xml.replace('friction="1 ', f'friction="{friction} '))


def sliding():
    """Settled on the floor, then pushed sideways."""
    model = compiled_from_xml(1, 1)
    data = mujoco.MjData(model)
    data.qpos[7:] = [0, 0.6, 0, -0.6, 0, -0.6, 0, 0.6]
    mujoco.mj_step(model, data, 300)
    data.qvel[0] = 2
    return np.float32(data.qpos), np.float32(data.qvel)


def expected_qpos(mass, friction):
    model = compiled_from_xml(mass, friction)
    data = mujoco.MjData(model)
    (data.qpos, data.qvel), data.ctrl = sliding(), CTRL
    mujoco.mj_step(model, data, 5)
    return data.qpos


@pytest.mark.parametrize("engine", ["native", "vector", "mjx", "warp"])
def test_each_environment_moves_as_a_model_compiled_with_its_scales(engine):
    dynamics = Dynamics(ant_model(AntConfig(integrator="euler")), (0.5, 2), (0.1, 2))
    stepper = make_engine(engine, dynamics.model, 5, MAX_CONTACTS)
    qpos, qvel = sliding()
    start = initial_physics(dynamics.model)._replace(qpos=qpos, qvel=qvel)
    step = jax.vmap(lambda scales: stepper.step(start, CTRL, dynamics.overrides(scales))[0].qpos)
    expected = np.array([expected_qpos(*scales) for scales in SCALES])
    assert np.abs(expected[:2] - expected[2]).max(axis=1).min() > 5e-3
    np.testing.assert_allclose(jax.jit(step)(SCALES), expected, atol=1e-4)


def test_one_factor_changes_the_model_itself():
    ant = Ant(AntConfig(mass_scale=(1.9,), friction_scale=(0.2,)), "native")
    expected = compiled_from_xml(1.9, 0.2)
    for name in ("body_mass", "body_inertia", "dof_invweight0", "geom_friction"):
        np.testing.assert_allclose(getattr(ant.model, name), getattr(expected, name), rtol=1e-6)
    assert ant.reset(jax.random.key(0))[0].scales is None


def test_each_episode_draws_its_own_scales():
    ant = Ant(AntConfig(mass_scale=(0.5, 2), friction_scale=(0.7,), episode_steps=2), "native")
    keys = jax.random.split(jax.random.key(0), (3, 200))
    step = jax.jit(jax.vmap(lambda episode, key: advance(ant, episode, jnp.zeros(8), key)[0]))
    first = jax.vmap(lambda key: begin(ant, key))(keys[0])
    second = step(first, keys[1])
    mass, friction = first.state.scales.T
    assert 0.5 <= mass.min() < 0.6 and 1.9 < mass.max() <= 2
    np.testing.assert_allclose(friction, 0.7)
    np.testing.assert_array_equal(second.state.scales, first.state.scales)
    assert (step(second, keys[2]).state.scales[:, 0] != mass).all()


@pytest.mark.parametrize(("span", "scored"), [((0.5, 2), 1), ((2,), 2), ((0.3, 0.6), 0.6)])
def test_scores_use_the_scale_nearest_to_one(span, scored):
    assert AntConfig(mass_scale=span).reference().mass_scale == (scored,)
