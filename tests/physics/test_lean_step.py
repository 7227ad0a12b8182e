"""The solver gets only the rows that act, and MuJoCo's result all the same."""

import jax
import mujoco
import numpy as np
import pytest

from mcpjax.physics.engine import initial_physics
from mcpjax.physics.mjx import JaxEngine

BEADS = "".join(f'<geom size=".05" pos="{0.1 * i} {0.1 * (i % 2)} 0"/>' for i in range(20))
RAKE = mujoco.MjModel.from_xml_string(f"""
<mujoco>
  <option integrator="implicitfast"/>
  <default><geom contype="1" conaffinity="0"/></default>
  <worldbody>
    <geom type="plane" size="5 5 1" conaffinity="1"/>
    <body>
      <freejoint/><site name="imu"/>{BEADS}
      <body><joint name="a" frictionloss=".1"/><geom size=".02" pos=".2 0 1" contype="0"/></body>
      <body><joint name="b"/><geom size=".02" pos="0 .2 1" contype="0"/></body>
    </body>
  </worldbody>
  <equality><joint joint1="a" joint2="b"/></equality>
  <sensor><accelerometer site="imu"/><jointpos joint="a"/><jointvel joint="b"/></sensor>
</mujoco>
""")


def tilted(degrees):
    data = mujoco.MjData(RAKE)
    mujoco.mju_axisAngle2Quat(data.qpos[3:7], [0, -1, 0], np.radians(degrees))
    data.qpos[2], data.qvel[0], data.qvel[6] = 0.045, 0.3, 1
    return data


@pytest.mark.slow
def test_few_contacts_and_more_than_there_is_room_for_in_one_batch():
    states = [tilted(2), tilted(0)]
    starts = [initial_physics(RAKE)._replace(qpos=s.qpos, qvel=s.qvel) for s in states]
    batch = jax.tree.map(lambda *each: np.float32(each), *starts)
    physics, readings = jax.jit(jax.vmap(JaxEngine(RAKE, 3).step))(batch, np.zeros((2, 0), "f"))
    for row, data in enumerate(states):
        mujoco.mj_step(RAKE, data, 3)
        np.testing.assert_allclose(physics.qvel[row], data.qvel, atol=1e-4)
        np.testing.assert_allclose(readings.sensordata[row], data.sensordata, atol=1e-2)
        np.testing.assert_allclose(readings.cfrc_ext[row], data.cfrc_ext, atol=0.1)
    assert [data.ncon for data in states] == [2, 20]
