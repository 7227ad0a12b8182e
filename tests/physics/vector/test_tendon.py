"""Spatial tendons, against MuJoCo C."""

import mujoco
import numpy as np
import pytest

from tests.physics.vector.oracle import check_xml, shake


def rigging(tendons, rest="", option=""):
    """An arm with a drum and a knob, a branch of it, and a free weight."""
    names = [f"t{k}" for k in range(len(tendons))]
    elements = "".join(
        f'<spatial name="{name}" {options}>{path}</spatial>'
        for name, (options, path) in zip(names, tendons, strict=True)
    )
    sensors = "".join(f'<tendonpos tendon="{x}"/><tendonvel tendon="{x}"/>' for x in names)
    return f"""
    <mujoco>
      <option timestep=".004" {option}><flag contact="disable"/></option>
      <default><joint armature=".02" damping=".1"/></default>
      <worldbody>
        <site name="wall" pos="-.3 .05 1.05"/><site name="ceiling" pos=".1 0 1.4"/>
        <body pos="0 0 1">
          <joint axis="0 1 0"/><joint type="slide" axis="0 0 1" stiffness="50"/>
          <geom name="drum" type="cylinder" size=".08 .1" euler="80 10 0"/>
          <geom name="knob" size=".1" pos=".05 0 0"/>
          <site name="above" pos="0 0 .2"/><site name="hub" pos=".02 .01 0"/>
          <body pos=".15 0 0">
            <joint axis="0 1 .3"/><geom type="capsule" fromto="0 0 0 .2 0 0" size=".03"/>
            <site name="tip" pos=".2 .05 0"/><site name="elbow" pos="-.08 0 .03"/>
          </body>
          <body pos="0 .2 0">
            <joint type="ball"/><geom size=".05" pos="0 .1 0"/><site name="tail" pos="0 .1 .1"/>
          </body>
        </body>
        <body pos=".3 0 .6"><freejoint/><geom size=".06"/><site name="weight" pos="0 0 .06"/></body>
      </worldbody>
      <tendon>{elements}</tendon>
      <sensor>{sensors}<force site="tip"/><torque site="hub"/></sensor>
      {rest}
    </mujoco>"""


def through(*sites):
    return "".join(f'<site site="{site}"/>' for site in sites)


def around(geom, side=None):
    sidesite = f'sidesite="{side}"' if side else ""
    return f'{through("wall")}<geom geom="{geom}" {sidesite}/>{through("tip")}'


@pytest.mark.slow
@pytest.mark.parametrize("integrator", ["Euler", "implicitfast", "RK4"])
def test_tendons_with_pulleys_limits_springs_and_actuators(integrator):
    pulley = '<pulley divisor="2"/>'
    block = through("wall", "above") + pulley + through("above", "tip")
    block += pulley + through("above", "ceiling", "weight")
    tendons = [
        ('range="1.1 1.3" margin=".01" frictionloss=".3" solreflimit=".05 1"', block),
        ('stiffness="30" springlength=".5 .6" damping="3"', around("drum", "above")),
        ('stiffness="80" springlength="0 .6" damping="9"', through("ceiling", "weight")),
        ('damping="4" actuatorfrcrange="-3 2"', through("tail", "tip")),
        ('actuatorfrcrange="-2 3"', through("ceiling", "tip")),
    ]
    actuators = """
      <actuator>
        <position tendon="t1" kp="5" kv="2" gear="1.5"/><position tendon="t3" kp="4" kv="3"/>
        <velocity tendon="t4" kv="3" forcerange="-2.5 2.5"/><motor tendon="t4" gear="2"/>
      </actuator>"""
    check_xml(rigging(tendons, actuators, f'integrator="{integrator}"'))


def test_every_way_around_spheres_and_cylinders():
    def swing(data, random):
        shake(data, random)
        data.qpos[:3] = random.uniform(-1, 1, 3) * (2, 0.3, 2)

    # The hub is inside both geoms, and the elbow moves in and out of them.
    sides = None, "above", "hub", "elbow"
    tendons = [('stiffness="5"', around(geom, x)) for geom in ("drum", "knob") for x in sides]
    cases = check_xml(rigging(tendons), substeps=1, count=512, episode_steps=1, start=swing)
    data, wrapped = mujoco.MjData(mujoco.MjModel.from_xml_string(rigging(tendons))), []
    for data.qpos in cases.before.qpos:
        mujoco.mj_fwdPosition(data.model, data)
        wrapped.append(data.ten_wrapnum > 2)
    assert all(0.1 < share < 0.9 for share in np.mean(wrapped, axis=0))
