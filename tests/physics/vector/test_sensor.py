"""Contact sensors, rangefinders and limit sensors, against MuJoCo C."""

import mujoco
import numpy as np
import pytest

from mcpjax.physics.vector import support
from tests.physics.vector.oracle import check_xml, shake
from tests.physics.vector.test_features import TENDONS, arm

DATA = "found force torque dist pos normal tangent"


def pile(sensors, option="", flags=""):
    """A hinged pair of bodies and a free one on a floor. Some later geoms are of earlier types."""
    return f"""
    <mujoco>
      <option timestep=".002" {option}><flag {flags}/></option>
      <default><geom condim="4" friction=".8 .05" gap=".01"/></default>
      <worldbody>
        <geom name="floor" type="plane" size="0 0 1"/>
        <geom name="step" type="box" size=".1 .3 .03" pos=".2 0 0"/>
        <body name="trunk" pos="0 0 .1">
          <freejoint/><geom name="rod" type="capsule" size=".06 .1" euler="0 90 0"/>
          <geom size=".07" pos="0 .1 0"/><site name="zone" type="ellipsoid" size=".1 .2 .15"/>
          <body name="bump" pos="0 -.1 0"><geom name="bump" size=".07"/></body>
          <body name="leg" pos=".1 0 0">
            <joint axis="0 1 0"/><geom name="foot" size=".07" pos=".1 0 0"/>
          </body>
        </body>
        <body name="ball" pos=".1 .05 .2"><freejoint/><geom name="ball" size=".1"/></body>
      </worldbody>
      <contact><pair geom1="foot" geom2="floor" condim="6" friction=".7 .9 .02 .01 .01"/></contact>
      <sensor>{sensors}</sensor>
    </mujoco>"""


def heaped(data, random):
    data.qvel = random.uniform(-1, 1, data.model.nv)
    reach = [0.05] * 3 + [1] * 4 + [0.12] * 3 + [1] * 3
    mujoco.mj_integratePos(data.model, data.qpos, random.uniform(-1, 1, 13) * reach, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("option", "flags"),
    [("", ""), ('cone="elliptic"', 'midphase="disable"')],
    ids=["usual", "other"],
)
def test_contact_sensors_with_all_data_and_reductions(option, flags):
    sensors = f"""
        <contact num="12" data="{DATA} linvel angvel"/>
        <contact subtree1="trunk" body2="world" num="2" data="{DATA} linvel angvel"/>
        <contact geom1="ball" num="2" reduce="mindist" data="{DATA} linvel angvel"/>
        <contact body2="ball" num="3" reduce="maxforce" data="force dist normal tangent"/>
        <contact subtree1="trunk" reduce="netforce" data="{DATA}"/>
        <contact geom1="floor" subtree2="trunk" reduce="netforce" num="2" data="found force"/>
        <contact site="zone" num="2" data="found pos normal"/>
        <contact site="zone" body2="ball" data="force normal"/>
        <contact subtree1="leg" body2="ball" num="2"/>
        <contact body1="bump" geom2="floor" num="2"/>"""
    xml = pile(sensors, option, flags)
    cases = check_xml(xml, substeps=1, count=256, episode_steps=1, start=heaped)
    starts = mujoco.MjModel.from_xml_string(xml).sensor_adr
    assert ((cases.sensordata[:, starts] != 0).mean(axis=0) > 0.1).all()


def test_rangefinders_see_every_shape_and_a_field_of_boxes():
    random = np.random.default_rng(0)
    shapes = [f'type="{x}" size=".2 .3 .25"' for x in ("sphere", "capsule", "ellipsoid", "box")]
    shapes += ['type="cylinder" size=".3 .2"', 'type="mesh" mesh="lump"']
    shapes += ['size=".5" rgba="1 1 1 0"', 'size=".5" material="glass"']

    def scattered(shapes, spread, height):
        return "".join(
            f'<geom {shape} pos="{x} {y} {height}" euler="{90 * x} {70 * y} 0"/>'
            for shape, (x, y) in zip(shapes, random.uniform(-spread, spread, (99, 2)), strict=False)
        )

    eyes = [" ".join(map(str, axis)) for axis in random.normal(size=(6, 3))]
    sites = "".join(f'<site name="{k}" zaxis="{axis}"/>' for k, axis in enumerate(eyes))
    data = 'data="dist dir origin point normal depth"'
    xml = f"""
    <mujoco>
      <option><flag contact="disable"/></option>
      <asset>
        <mesh name="lump" vertex="-.3 -.3 -.3  .4 -.3 -.3  0 .4 -.3  0 0 .4"/>
        <hfield name="hill" nrow="3" ncol="3" size=".7 .7 .4 .1" elevation="0 1 0 2 3 1 0 1 2"/>
        <material name="glass" rgba="1 1 1 0"/>
      </asset>
      <worldbody>
        <geom type="plane" size="2 0 1" pos="0 0 -1"/>
        <geom type="hfield" hfield="hill" pos="1 0 -.9"/>
        {scattered(['type="box" size=".15 .1 .2"'] * 70, 1.5, -0.7)}
        <body mocap="true">{scattered(shapes, 0.9, 0.7)}</body>
        <body><joint type="ball"/>{scattered(shapes, 0.9, 0)}</body>
        <body pos="0 0 .2"><freejoint/><geom size=".1"/>{sites}</body>
      </worldbody>
      <sensor>
        {"".join(f'<rangefinder site="{k}" {data}/>' for k in range(5))}
        <rangefinder site="5" cutoff=".6"/>
      </sensor>
    </mujoco>"""

    def anywhere(data, random):
        shake(data, random)
        data.qpos[-4:] = random.normal(size=4)

    cases = check_xml(xml, substeps=1, episode_steps=1, start=anywhere, share=0.995)
    assert 0.05 < np.mean(cases.sensordata[:, 0] < 0) < 0.5
    assert support.unsupported(mujoco.MjModel.from_xml_string(xml), on_cuda=True) == [
        "rangefinders that see hfield geoms on a GPU",
        "rangefinders that see mesh geoms on a GPU",
    ]


def instrumented_arm(flags=""):
    targets = ("joint", "slide"), ("joint", "hip"), ("joint", "ball"), ("tendon", "along")
    sensors = "".join(
        f'<{kind}limit{quantity} {kind}="{name}"/>'
        for kind, name in targets
        for quantity in ("pos", "vel", "frc")
    )
    sensors += '<tendonactuatorfrc tendon="along"/><accelerometer site="tip"/>'
    sensors += '<insidesite site="room" objtype="site" objname="tip"/>'
    sensors += '<framequat objtype="camera" objname="eye"/>'
    sensors += '<framelinvel objtype="body" objname="tail" reftype="camera" refname="eye"/>'
    rest = f"""
      <worldbody><site name="room" type="cylinder" size=".5 .3" pos="0 0 1"/></worldbody>
      {TENDONS.format('range="-.2 .3"')}
      <actuator><motor tendon="along" gear="2"/><position tendon="along" kp="2"/></actuator>
      <sensor>{sensors}</sensor>"""
    xml = arm(rest, flags=flags).replace('name="slide"', 'name="slide" margin=".3"', 1)
    return xml.replace('<site name="tip"', '<camera name="eye" euler="0 50 0"/><site name="tip"')


def test_sensors_of_limits_cameras_and_volumes():
    assert check_xml(instrumented_arm()).sensordata.any(axis=0).all()


def test_contact_sensors_read_zero_where_nothing_can_collide():
    xml = pile('<touch site="zone"/><contact data="found pos"/>', flags='contact="disable"')
    assert not check_xml(xml, count=16).sensordata.any()


@pytest.mark.slow
def test_the_flag_turns_sensors_off():
    assert not check_xml(instrumented_arm('sensor="disable"')).sensordata.any()
