"""The check of an engine against MuJoCo C, and what `auto` and training make of it."""

import time

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import mcpjax
from mcpjax.config.settings import task_config
from mcpjax.errors import EngineFailure, TrainingError
from mcpjax.physics import check
from mcpjax.physics.engine import Inputs, initial_physics
from mcpjax.physics.mjx import JaxEngine
from mcpjax.physics.replay import Replay
from mcpjax.physics.vector import engine as vector
from mcpjax.runs.folder import RunFolder
from mcpjax.task import engine_check
from mcpjax.task.engines import choose_engine
from mcpjax.task.environment import Pool
from tests import probes
from tests.carts import XML, cart

pytestmark = pytest.mark.usefixtures("own_catalogue")
SMALL = {"ppo": {"envs": 8, "rollout_steps": 8}, "eval": {"every": 0}, "devices": 1}


@pytest.fixture(autouse=True)
def no_earlier_verdicts(monkeypatch):
    monkeypatch.setattr(engine_check, "_VERDICTS", {})


def spoil(monkeypatch, when, engine=vector.VectorEngine):
    """Make the engine's velocities wrong in the steps for which `when` holds."""
    right = engine.step

    def step(self, physics, ctrl, overrides=None):
        after, readings = right(self, physics, ctrl, overrides)
        return after._replace(qvel=after.qvel + when(physics, ctrl, overrides)), readings

    monkeypatch.setattr(engine, "step", step)


def chosen(name, engine="auto"):
    return choose_engine(task_config(name, engine, {}).task, engine, Pool.TRAINING)


def train(name, updates, **settings):
    return mcpjax.train("mlp", task={"name": name}, steps=64 * updates, **SMALL | settings)


def heavier(_, model, random):
    model.body_mass *= random.uniform(1, 2)


def test_an_engine_that_is_wrong_in_an_eighth_of_the_steps_is_left(monkeypatch):
    spoil(monkeypatch, lambda physics, ctrl, overrides: ctrl[0] > 25)
    choice = chosen(cart())
    assert choice.engine == "native"
    assert "of 256 steps differ, in the velocities." in choice.failures
    with pytest.raises(EngineFailure, match=r"does not agree with MuJoCo C.*--engine native"):
        chosen(cart(), "vector")


@pytest.mark.slow
def test_a_rare_difference_is_let_pass(monkeypatch):
    spoil(monkeypatch, lambda physics, ctrl, overrides: ctrl[0] > 29.5)
    assert chosen(cart()).engine == "vector"


@pytest.mark.slow
def test_the_kernel_that_trains_is_checked_and_no_other_is_made(monkeypatch):
    monkeypatch.setattr(vector, "_KERNELS", {})
    name = cart(randomize_model=heavier, reward=lambda _, a, b, s: s.actuator_force[0])
    task, key = chosen(name, "vector").env, jax.random.PRNGKey(0)
    jax.eval_shape(lambda: task.step(task.reset(key)[0], jnp.zeros(1), key))
    assert len(vector.kernels()) == 1
    monkeypatch.setattr(engine_check, "_VERDICTS", {})
    spoil(monkeypatch, lambda physics, ctrl, overrides: "body_mass" in overrides)
    assert chosen(name).engine == "native"


@pytest.mark.slow
def test_mjx_is_checked_before_anything_is_written(monkeypatch, tmp_path):
    spoil(monkeypatch, lambda *_: 1, JaxEngine)
    with pytest.raises(EngineFailure, match="mjx engine does not agree"):
        train(cart(), 1, engine="mjx", out="run")
    assert not (tmp_path / "run").exists()


def test_only_a_step_that_rounding_changes_is_excused():
    """A stiff pendulum that stands on its head falls either way, and one that hangs does not."""
    model = mujoco.MjModel.from_xml_string("""<mujoco><option gravity="0 0 -100"/><worldbody>
        <body><joint axis="0 1 0"/><geom size=".01" pos="0 0 -.1"/></body></worldbody></mujoco>""")
    physics = jax.tree.map(lambda x: np.stack([x, x]), initial_physics(model))
    inputs = Inputs(physics._replace(qpos=np.float32([[np.pi], [1]])), np.zeros((2, 0)), {})
    expected = (replay := Replay(model, 200)).step(inputs)

    def differs(found, expected):
        return {"qpos": np.abs(found["qpos"] - expected["qpos"])[:, 0] > 1e-4}

    wrong = replay.unexcused(inputs, {"qpos": expected["qpos"] + 1}, expected, differs)
    assert wrong["qpos"].tolist() == [False, True]


@pytest.mark.slow
def test_training_stops_and_saves_where_the_policy_meets_a_wrong_step(monkeypatch):
    def update(_, state, key):
        return state.replace(qpos=state.qpos + 100)

    name = cart(update=update, episode_steps=1000)
    spoil(monkeypatch, lambda physics, ctrl, overrides: physics.qpos[0] > 50)
    with pytest.raises(TrainingError, match=r"does not agree.* step 256,.*--engine native"):
        train(name, 6, out="run")
    assert RunFolder.open("run").checkpoint_steps()[-1] == 256
    assert train(name, 6, out="run", engine="native").metrics[-1]["step"] == 384


@pytest.mark.slow
def test_the_checks_in_training_change_no_bit(monkeypatch):
    checked = train(name := cart(), 5, out="checked")
    monkeypatch.setattr(engine_check.EngineCheck, "applies", False)
    assert probes.arrays(train(name, 5, out="unchecked")) == probes.arrays(checked)


@pytest.mark.slow
def test_auto_takes_native_where_that_is_clearly_faster_and_a_run_stays_there(monkeypatch, capsys):
    right = vector.VectorEngine.step

    def slow(self, physics, ctrl, overrides=None):
        def wait(x):
            time.sleep(0.05)
            return x

        ctrl = jax.pure_callback(wait, ctrl, ctrl, vmap_method="broadcast_all")
        return right(self, physics, ctrl, overrides)

    with monkeypatch.context() as patch:
        patch.setattr(vector.VectorEngine, "step", slow)
        assert chosen(cart(), "vector").engine == "vector"
        train(cart(), 1, out="run")
    assert "times as long as MuJoCo C on this model." in capsys.readouterr().err
    monkeypatch.setattr(engine_check, "_VERDICTS", {})
    monkeypatch.setattr(check.Check, "slowdown", lambda *_: 1.1)
    assert chosen(cart()).engine == "vector"
    assert RunFolder(train(cart(), 2, out="run").path).manifest()["engine"] == "native"


@pytest.mark.slow
def test_every_engine_solves_to_convergence_and_the_run_records_it(capsys):
    xml = XML.replace("<option", '<option solver="PGS" iterations="1"')
    name = cart(mjcf=xml.replace('damping="10"', 'damping="10" frictionloss="3" range="-1 1"'))
    envs = [mcpjax.Env(name, engine=engine) for engine in ("vector", "native")]
    steps = [env.step(env.reset(jax.random.key(1)), np.ones(1)).obs for env in envs]
    np.testing.assert_allclose(*steps, atol=1e-5)
    run = train(name, 1, engine="native")
    assert "to convergence, and ignores solver=pgs, iterations=1." in capsys.readouterr().err
    assert RunFolder(run.path).manifest()["solver"] == "Newton, to convergence"
    assert run.metrics[-1]["unconverged"] == 0


@pytest.mark.slow
def test_a_solve_that_is_cut_short_is_counted_and_reported_once(capsys):
    task = {"name": "hopper", "solver_iterations": 1}
    settings = SMALL | {"ppo": {"envs": 8, "rollout_steps": 32}}
    run = mcpjax.train("mlp", task=task, steps=512, engine="native", **settings)
    assert all(row["unconverged"] > 0 for row in run.metrics)
    assert capsys.readouterr().err.count("A constraint solve did not converge") == 1
    assert RunFolder(run.path).manifest()["solver"] == "Newton, at most 1 iterations"


@pytest.mark.slow
def test_the_check_goes_on_until_a_robot_has_had_time_to_fall(monkeypatch):
    xml = XML.replace('timestep=".02"', 'timestep=".002"').replace('"1 0 0"', '"0 0 1"')
    name = cart(mjcf=xml.replace('damping="10"', "").replace("-10 30", "-1 1"), substeps=1)
    spoil(monkeypatch, lambda physics, ctrl, overrides: physics.qvel[0] < -5)
    assert chosen(name).engine == "native"
