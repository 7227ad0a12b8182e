"""Randomised torque limits, joint offsets and contact softness, against MuJoCo C by hand."""

import copy

import jax
import mujoco
import numpy as np
import pytest

import mcpjax
from tests import probes
from tests.task.stepping import played

XML = """
<mujoco>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" priority="1"/>
    <body name="hip" pos="0 0 .25">
      <joint type="slide" axis="0 0 1"/><geom name="ball" size=".05"/>
      <body>
        <joint name="knee" axis="0 1 0" armature=".01" actuatorfrcrange="-3 1"/>
        <geom name="foot" size=".05" pos=".05 0 -.2"/><site name="foot" pos=".05 0 -.2"/>
      </body>
    </body>
  </worldbody>
  <actuator><position joint="knee" kp="9" ctrlrange="-1 1" forcerange="-1 3"/></actuator>
</mujoco>"""
ACTIONS = [1, 1, 1, -1, -1, -1]


class Leg(mcpjax.Task):
    mjcf = XML

    def start(self, state, key):
        return state

    def randomize_model(self, model, random):
        model.actuator_forcerange *= random.uniform(0.3, 1)
        model.jnt_actfrcrange *= random.uniform(0.3, 1)
        model.qpos0[1] += random.uniform(-0.2, 0.2)
        model.geom("floor").solref *= random.uniform(0.6, 2, 2)

    def observe(self, state):
        names = ("actuator_forcerange", "jnt_actfrcrange", "qpos0", "geom_solref")
        drawn = {name: getattr(state.model, name) for name in names}
        return drawn | {"qpos": state.qpos, "foot": state.site("foot").pos}

    def reward(self, before, action, after):
        return 0


@pytest.mark.parametrize(
    "engine",
    ["native", "vector", *(pytest.param(x, marks=pytest.mark.slow) for x in ("mjx", "warp"))],
)
def test_each_engine_steps_the_drawn_model(engine):
    seen = played(probes.environment(Leg, engine), ACTIONS, envs=4)[1].outcome.obs
    assert np.ptp(seen["qpos"][-1], axis=0).min() > 1e-3
    for index in range(4):
        obs, model = jax.tree.map(lambda x, i=index: x[-1, i], seen), copy.copy(Leg().model)
        data, qpos, foot = mujoco.MjData(model), obs.pop("qpos"), obs.pop("foot")
        for name, values in obs.items():
            getattr(model, name).flat = values
        mujoco.mj_setConst(model, mujoco.MjData(model))
        for action in ACTIONS:
            data.ctrl = action
            mujoco.mj_step(model, data, 5)
        mujoco.mj_kinematics(model, data)
        np.testing.assert_allclose(qpos, data.qpos, atol=2e-5)
        np.testing.assert_allclose(foot, data.site("foot").xpos, atol=2e-5)


@pytest.mark.parametrize(
    ("field", "index", "value", "message"),
    [
        ("jnt_actfrcrange", (0, 1), 1, "where there is no limit"),
        ("geom_solref", (0, 0), -100, "positive time constant"),
        ("geom_solref", (1, 0), 0.03, "geom of higher priority"),
    ],
)
def test_a_draw_that_cannot_act_is_refused(field, index, value, message):
    class Wrong(Leg):
        def randomize_model(self, model, random):
            getattr(model, field)[index] = value

    with pytest.raises(mcpjax.UsageError, match=message):
        probes.environment(Wrong)
