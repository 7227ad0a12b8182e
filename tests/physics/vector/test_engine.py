import copy
import functools
import os
import subprocess
import sys

import jax
import mujoco
import numpy as np
import pytest

import mcpjax
from benchmarks.robots import ROBOTS
from mcpjax.lanes.cpu import Processor, host
from mcpjax.physics import agreement
from mcpjax.physics.vector.engine import VectorEngine
from mcpjax.physics.vector.solver import newton
from mcpjax.physics.vector.support import OVERRIDABLE
from tests.physics.vector.oracle import assert_agrees, shake
from tests.physics.vector.test_features import ACTUATORS, arm


@functools.cache
def recorded(name):
    model, substeps, episode_steps, start = ROBOTS[name]()
    cases = agreement.record(agreement.converged(model), substeps, 200, episode_steps, start)
    return model, cases, substeps


def stepped(name, before, ctrl):
    model, _, substeps = recorded(name)
    return jax.device_get(jax.jit(jax.vmap(VectorEngine(model, substeps).step))(before, ctrl))


def bits(tree, rows=slice(None)):
    return [x[rows].tobytes() for x in jax.tree.leaves(tree)]


@pytest.mark.parametrize(
    "name",
    [pytest.param(x, marks=() if x in ("ant", "point") else pytest.mark.slow) for x in ROBOTS],
)
def test_each_robot_steps_as_in_mujoco(name):
    assert_agrees(*recorded(name))


@pytest.mark.slow
@pytest.mark.skipif("+sse2" not in host().features, reason="for x86")
@pytest.mark.parametrize("features", ["+sse2", "+sse2,+avx2,+fma"])
def test_narrower_instruction_sets_give_the_same_step(features):
    if not set(features.split(",")) <= set(host().features.split(",")):
        pytest.skip("this processor lacks them")
    model, cases, substeps = recorded("ant")
    engine = VectorEngine(model, substeps, Processor("x86-64", features))
    assert_agrees(model, cases, substeps, engine=engine)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ant-walls", "quadruped", "humanoid", "point-push"])
def test_a_lanes_bits_do_not_depend_on_its_neighbours(name):
    _, cases, _ = recorded(name)
    together = stepped(name, cases.before, cases.ctrl)
    order = np.random.default_rng(0).permutation(len(cases.ctrl))[:101]
    before, ctrl = jax.tree.map(lambda x: x[order], (cases.before, cases.ctrl))
    before.qvel[0::9, 0], before.qpos[1::9, 2], before.qvel[2::9, 1] = np.nan, np.inf, 1e12
    sound = np.arange(len(order)) % 9 > 2
    shuffled = stepped(name, before, ctrl)
    assert bits(shuffled, sound) == bits(together, order[sound])
    np.testing.assert_array_equal(shuffled[1].diverged, ~sound)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs to choose its cores")
def test_the_bits_do_not_depend_on_the_threads(request, tmp_path):
    script = f"""if True:
        import os, sys
        os.sched_setaffinity(0, list(os.sched_getaffinity(0))[:1])
        from {__name__} import *
        _, cases, _ = recorded("ant")
        sys.stdout.buffer.write(b"".join(bits(stepped("ant", cases.before, cases.ctrl))))"""
    command = [sys.executable, "-c", script]
    alone = subprocess.run(command, cwd=request.config.rootpath, capture_output=True, check=True)
    _, cases, _ = recorded("ant")
    assert alone.stdout == b"".join(bits(stepped("ant", cases.before, cases.ctrl)))


@pytest.mark.slow
def test_the_line_search_alone_converges(monkeypatch):
    """Full steps nearly always finish first, so here there is only the first of them."""
    monkeypatch.setattr(newton, "FULL_STEPS", 1)
    monkeypatch.setattr("mcpjax.physics.vector.engine._KERNELS", {})
    assert_agrees(*recorded("quadruped"))


def test_the_step_is_as_exact_far_from_the_origin():
    _, cases, _ = recorded("ant")
    far = cases.before._replace(qpos=cases.before.qpos + np.float32([1e4, -1e4] + [0] * 13))
    near, away = (stepped("ant", before, cases.ctrl)[0] for before in (cases.before, far))
    np.testing.assert_allclose(away.qvel, near.qvel, atol=1e-5)


@pytest.mark.slow
def test_each_environment_can_have_a_model_of_its_own():
    rest = """<worldbody><geom name="floor" type="plane" size="0 0 1" pos="0 0 .9" contype="1"/>
              </worldbody><contact><pair geom1="floor" geom2="plate"/></contact>"""
    xml = arm(ACTUATORS + rest, 'damping=".2" stiffness="2" frictionloss=".1"')
    nominal = mujoco.MjModel.from_xml_string(xml.replace('conaffinity="0"', 'conaffinity="1"'))
    random, models = np.random.default_rng(0), [copy.copy(nominal) for _ in range(3)]
    for model in models:
        for name in sorted(OVERRIDABLE):
            getattr(model, name)[:] *= random.uniform(0.6, 1.4, getattr(model, name).shape)
        mujoco.mj_setConst(model, mujoco.MjData(model))
    each = [agreement.record(model, 2, 32, start=shake) for model in models]
    cases = jax.tree.map(lambda *x: np.stack(x), *each)
    overrides = {name: np.float32([getattr(m, name) for m in models]) for name in OVERRIDABLE}
    step = jax.vmap(jax.vmap(VectorEngine(nominal, 2).step, (0, 0, None)))
    after, _ = jax.jit(step)(cases.before, cases.ctrl, overrides)
    np.testing.assert_allclose(after.qvel, cases.after.qvel, atol=2e-3)
    with pytest.raises(mcpjax.UsageError, match="cannot vary geom_size between environments"):
        step(cases.before, cases.ctrl, {"geom_size": np.zeros((3, nominal.ngeom, 3))})


def test_the_kernels_failures_are_flagged_and_an_overflow_ends_the_episode(monkeypatch):
    model, cases, substeps = recorded("point")
    engine = VectorEngine(model, substeps)
    stepped = jax.vmap(engine._run)(*jax.tree.map(lambda x: x[:3], cases[:2]), {})
    stepped = stepped._replace(unconverged=np.array([0, 2, 0]), overflowed=np.array([0, 0, 1]))
    monkeypatch.setattr(engine, "_run", lambda *_: stepped)
    flags = {name: x.tolist() for name, x in engine.step(*cases[:2])[1].flags.items()}
    assert flags == {"diverged": [0, 0, 1], "overflowed": [0, 0, 1], "unconverged": [0, 1, 0]}
