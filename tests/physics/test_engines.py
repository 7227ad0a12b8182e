"""Every engine against MuJoCo's own `mj_step`."""

import functools
import os
from pathlib import Path

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

from benchmarks.robots import MAX_CONTACTS, shipped_robot
from mcpjax.physics import choice
from mcpjax.physics.engine import initial_physics
from tests import probes

MODEL = shipped_robot("ant", integrator="euler").model
BATCH = (2, 4)
slow = functools.partial(pytest.param, marks=pytest.mark.slow)
every_engine = pytest.mark.parametrize("engine", ["native", "vector", slow("mjx"), slow("warp")])


@functools.cache
def stepper(engine, max_contacts=MAX_CONTACTS):
    return jax.jit(jax.vmap(jax.vmap(choice.make_engine(engine, MODEL, 5, max_contacts).step)))


def standing():
    """Settled on its feet, with the lower legs some 50 degrees from the vertical."""
    data = mujoco.MjData(MODEL)
    data.qpos[2], data.qpos[8::2] = 0.5, np.radians([40, -40, -40, 40])
    mujoco.mj_step(MODEL, data, 20)
    return data


def batched(data):
    fields = {name: np.float32(getattr(data, name)) for name in ("qpos", "qvel")}
    physics = initial_physics(MODEL)._replace(**fields)
    return jax.tree.map(lambda x: jnp.broadcast_to(x, (*BATCH, *x.shape)), physics)


@every_engine
def test_a_step_equals_mujocos(engine):
    ctrl = np.random.default_rng(0).uniform(-0.3, 0.3, (*BATCH, 8)).astype(np.float32)
    physics, readings = stepper(engine)(batched(standing()), ctrl)
    for index in np.ndindex(BATCH):
        data = standing()
        data.ctrl = ctrl[index]
        mujoco.mj_step(MODEL, data, 5)
        np.testing.assert_allclose(physics.qpos[index], data.qpos, atol=1e-4)
        np.testing.assert_allclose(readings.cfrc_ext[index], data.cfrc_ext, atol=0.05)
    assert not readings.diverged.any()
    assert not (readings.overflowed | readings.unconverged).any()


@every_engine
def test_contact_forces_carry_the_ants_weight(engine):
    data = standing()
    mujoco.mj_step(MODEL, data, 1000)
    _, readings = stepper(engine)(batched(data), jnp.zeros((*BATCH, 8)))
    weight = MODEL.body_mass.sum() * 9.81
    np.testing.assert_allclose(readings.cfrc_ext[..., 5].sum(axis=-1), weight, rtol=0.05)


@every_engine
def test_blown_up_simulations_are_flagged_and_spoil_no_other(engine, capfd):
    step, healthy, ctrl = stepper(engine), batched(standing()), jnp.zeros((*BATCH, 8))
    expected, _ = step(healthy, ctrl)
    capfd.readouterr()
    poisoned = healthy.qvel.at[1, 1:, 0].set(np.float32([np.nan, np.inf, 1e20]))
    physics, readings = step(healthy._replace(qvel=poisoned), ctrl)
    assert np.argwhere(readings.diverged).tolist() == [[1, 1], [1, 2], [1, 3]]
    np.testing.assert_allclose(physics.qpos[0], expected.qpos[0], atol=1e-6)
    again, readings = step(healthy, ctrl)
    np.testing.assert_allclose(again.qpos, expected.qpos, atol=1e-6)
    assert not readings.diverged.any()
    assert capfd.readouterr() == ("", "")
    assert not Path("MUJOCO_LOG.TXT").exists()


@every_engine
def test_a_control_that_is_not_a_number_is_flagged(engine):
    ctrl = jnp.zeros((*BATCH, 8)).at[1, 2, 0].set(np.nan).at[0, 0, 0].set(1e20)
    _, readings = stepper(engine)(batched(standing()), ctrl)
    assert np.argwhere(readings.diverged).tolist() == [[1, 2]], "a huge one is clamped"


@pytest.mark.slow
def test_warp_reports_dropped_contacts():
    _, readings = stepper("warp", max_contacts=1)(batched(standing()), jnp.zeros((*BATCH, 8)))
    assert readings.overflowed.any()


@pytest.mark.parametrize(("engine", "derived"), [("native", ("cfrc_ext",)), slow("mjx", ())])
def test_a_solve_that_is_cut_short_is_flagged(engine, derived):
    """A tilted capsule is thrown at the floor, and a second one stays in the air."""
    model = mujoco.MjModel.from_xml_string("""<mujoco><option iterations="1"/><worldbody>
        <geom type="plane" size="0 0 1"/><body euler="0 88 0"><freejoint/>
        <geom type="capsule" size=".1 .3"/></body></worldbody></mujoco>""")
    physics = jax.tree.map(lambda x: jnp.stack([x, x]), initial_physics(model))
    physics = physics._replace(
        qpos=physics.qpos.at[:, 2].set(jnp.array([0.08, 1])), qvel=physics.qvel + jnp.arange(6)
    )
    step = jax.vmap(choice.make_engine(engine, model, 1, 4, derived).step)
    assert jax.jit(step)(physics, jnp.zeros((2, 0)))[1].unconverged.tolist() == [True, False]


ON_ONE_CORE = """
import os
os.sched_setaffinity(0, list(os.sched_getaffinity(0))[:1])
import jax, mujoco, numpy as np
from mcpjax.physics.engine import initial_physics
from mcpjax.physics.native import NativeEngine

xml = "<mujoco><worldbody><body><freejoint/><geom size='1'/></body></worldbody></mujoco>"
model, rows = mujoco.MjModel.from_xml_string(xml), 16384
batch = jax.tree.map(lambda x: np.repeat(np.asarray(x)[None], rows, 0), initial_physics(model))
step = jax.jit(jax.vmap(NativeEngine(model, 1).step))
for _ in range(3):
    batch, _ = step(batch, np.zeros((rows, 0), "f"))
print(batch.qvel[-1, 2])
"""


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs to choose its cores")
def test_native_steps_a_large_batch_in_a_process_with_one_core():
    """JAX copies a large array on its thread pool, whose only thread is then running the step."""
    with probes.start(program=("-c", ON_ONE_CORE)) as process:
        try:
            speed, errors = process.communicate(timeout=120)
        finally:
            process.kill()
    assert process.returncode == 0, errors
    assert float(speed) == pytest.approx(-3 * 0.002 * 9.81)
