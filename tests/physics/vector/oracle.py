"""The vector engine beside MuJoCo C."""

import jax
import mujoco
import numpy as np

from mcpjax.physics import agreement
from mcpjax.physics.engine import measures_forces
from mcpjax.physics.vector.engine import VectorEngine


def shake(data, random):
    """Any pose near the model's own, in brisk motion."""
    model = data.model
    mujoco.mj_integratePos(model, data.qpos, random.uniform(-0.5, 0.5, model.nv), 1)
    data.qvel, data.act = random.uniform(-2, 2, model.nv), random.uniform(-0.3, 0.3, model.na)
    data.mocap_pos += random.uniform(-0.1, 0.1, data.mocap_pos.shape)
    data.mocap_quat += random.uniform(-0.3, 0.3, data.mocap_quat.shape)


def beyond_their_ranges(data, random):
    return random.uniform(-1.5, 1.5, data.model.nu)


def assert_agrees(model, cases, substeps, share=0.98, engine=None):
    """In that share of the steps. In the others a contact may have begun a substep apart."""
    engine = engine or VectorEngine(model, substeps)
    after, readings = jax.device_get(jax.jit(jax.vmap(engine.step))(cases.before, cases.ctrl))
    compared = {
        "qpos": (after.qpos, cases.after.qpos, 2e-5),
        "qvel": (after.qvel, cases.after.qvel, 1e-3),
        "act": (after.act, cases.after.act, 1e-5),
    }
    if measures_forces(model):
        compared["cfrc_ext"] = readings.cfrc_ext, cases.cfrc_ext, 3e-3
    for sensor in map(model.sensor, range(model.nsensor)):
        columns = slice(sensor.adr[0], sensor.adr[0] + sensor.dim[0])
        name = f"{mujoco.mjtSensor(sensor.type[0]).name} {sensor.id}"
        compared[name] = readings.sensordata[:, columns], cases.sensordata[:, columns], 3e-3
    shares = {k: np.mean(agreement.errors(*both) <= most) for k, (*both, most) in compared.items()}
    wrong = {name: float(close) for name, close in shares.items() if close < share}
    assert not wrong, f"These are close in too small a share of the steps: {wrong}"
    assert not readings.diverged.any()


def check_xml(xml, substeps=2, count=256, episode_steps=16, start=shake, share=0.98):
    model = mujoco.MjModel.from_xml_string(xml)
    exact = agreement.converged(model)
    exact.opt.tolerance = 1e-14
    cases = agreement.record(exact, substeps, count, episode_steps, start, beyond_their_ranges)
    assert_agrees(model, cases, substeps, share)
    return cases
