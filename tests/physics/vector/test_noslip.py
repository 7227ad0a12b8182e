"""The NoSlip pass against MuJoCo C's, with so few sweeps that their order matters."""

import pytest

from tests.physics.vector.oracle import check_xml

MODEL = """
<mujoco>
  <option timestep=".004" cone="{cone}" noslip_iterations="3" noslip_tolerance="0"/>
  <worldbody>
    <geom type="plane" size="0 0 1"/>
    <body pos="0 0 .12">
      <freejoint/><geom type="box" size=".2 .15 .1"/><site name="middle"/>
      <body pos=".3 0 0">
        <joint name="hip" axis="0 1 0" frictionloss=".4"/><site name="hip"/>
        <geom type="capsule" fromto="0 0 0 .2 0 -.05" size=".05" condim="{condim}"
          friction=".7 .03 .02" priority="1"/>
        <body pos=".2 0 -.05">
          <joint name="knee" axis="0 0 1" frictionloss=".1"/>
          <geom pos=".15 0 0" size=".06" condim="1" priority="1"/>
        </body>
      </body>
    </body>
    <body pos="-.5 0 .1">
      <joint name="flap" axis="0 1 0"/><geom pos="-.2 0 -.05" size=".06"/>
    </body>
  </worldbody>
  <tendon>
    <fixed frictionloss=".2"><joint joint="hip" coef="1"/><joint joint="knee" coef="-.5"/></fixed>
  </tendon>
  <actuator><motor joint="hip"/><motor joint="knee" gear=".3"/></actuator>
  <sensor><accelerometer site="middle"/><force site="hip"/></sensor>
</mujoco>"""


def sliding(data, random):
    """On the ground, where the flap's one hinge cannot let its contact slide both ways."""
    data.qvel = random.uniform(-0.5, 0.5, data.model.nv)
    data.qpos[2] = 0.1


@pytest.mark.slow
@pytest.mark.parametrize(("cone", "condim"), [("pyramidal", 4), ("elliptic", 6)])
def test_friction_holds_as_in_mujoco(cone, condim):
    check_xml(MODEL.format(cone=cone, condim=condim), start=sliding)
