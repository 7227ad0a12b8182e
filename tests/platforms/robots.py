"""The steps of MuJoCo C that the code for every other platform is compared with."""

import functools
import importlib.util
from pathlib import Path

import jax
import mujoco
import numpy as np

from benchmarks.models.episodes import visited
from benchmarks.models.sources import Published
from benchmarks.robots import ROBOTS
from mcpjax.physics import agreement
from mcpjax.physics.convergence import solve_to_convergence
from mcpjax.physics.replay import Replay
from mcpjax.physics.vector.engine import VectorEngine
from tests import probes

ROWS = 70
"""More than two warps, and no whole number of warps or of vectors."""


def ant():
    model, substeps, *_ = ROBOTS["ant"]()
    return model, 2, visited(Published(model, substeps, {}), ROWS)


def go1_with_overrides():
    """Each row has a randomised model of its own, and a push."""
    env = probes.environment("go1-joystick")
    engine, inputs, _ = env.simulation
    keys = jax.random.split(jax.random.PRNGKey(0), ROWS)
    overrides = jax.device_get(jax.jit(jax.vmap(lambda k: inputs(env.reset(k)[0])))(keys)).overrides
    pushes = np.zeros_like(overrides["xfrc_applied"])
    pushes[:, 1] = np.random.default_rng(0).uniform(-20, 20, (ROWS, 6))
    states = visited(Published(engine.model, engine.substeps, {}), ROWS)
    return engine.model, 2, states._replace(overrides=overrides | {"xfrc_applied": pushes})


def g1(ground="flat"):
    """MuJoCo Playground's, without its visual meshes, which are not in that package."""
    package = Path(importlib.util.find_spec("mujoco_playground").origin).parent
    scene = package / f"_src/locomotion/g1/xmls/scene_mjx_feetonly_{ground}_terrain.xml"
    spec = mujoco.MjSpec.from_file(str(scene))
    for part in [*(geom for geom in spec.geoms if geom.meshname), *spec.meshes]:
        spec.delete(part)
    model = solve_to_convergence(spec.compile())
    return model, 1, visited(Published(model, 10, {}), ROWS)


CASES = {
    "ant": ant,
    "go1 with overrides": go1_with_overrides,
    "g1": g1,
    "g1 on a height field": functools.partial(g1, "rough"),
}


def assert_steps_as_mujoco(name, processor=None):
    model, substeps, inputs = CASES[name]()
    expected = Replay(agreement.converged(model), substeps).step(inputs)
    engine = VectorEngine(model, substeps, processor)
    after, readings = jax.device_get(jax.jit(jax.vmap(engine.step))(*inputs))
    assert not readings.diverged.any()
    # In the other rows, a contact may have begun a substep apart.
    assert np.mean(agreement.errors(after.qpos, expected["qpos"]) < 2e-5) > 0.95
    assert np.mean(agreement.errors(after.qvel, expected["qvel"]) < 1e-3) > 0.95
    assert np.mean(agreement.errors(inputs.physics.qvel, expected["qvel"]) < 1e-3) < 0.05
