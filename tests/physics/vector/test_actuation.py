"""Transmissions, and what turns actuators off, against MuJoCo C."""

import pytest

from tests.physics.vector.oracle import check_xml, shake

LIMB = '<geom type="capsule" fromto="0 0 0 .2 .05 -.1" size=".04"/>'


def puppet(option="", flags=""):
    """A floating body with two branches, and an actuator of each kind."""
    return f"""
    <mujoco>
      <option timestep=".004" {option}><flag contact="disable" {flags}/></option>
      <default><joint armature=".02" damping=".05"/></default>
      <worldbody>
        <site name="post" pos=".1 .2 .3" euler="30 0 10"/>
        <body pos="0 0 1" gravcomp=".5">
          <freejoint name="free"/>{LIMB}<site name="trunk" euler="0 20 0"/>
          <body pos=".2 0 0" gravcomp="1.2">
            <joint name="hinge" axis="0 1 0" actuatorgravcomp="true" actuatorfrcrange="-1.5 1"/>
            {LIMB}<site name="arm" pos=".2 0 0" euler="10 0 70"/>
          </body>
          <body pos="0 .1 0" gravcomp=".7">
            <joint name="ball" type="ball" actuatorgravcomp="true"/>
            {LIMB}<site name="tail" pos=".1 0 0" euler="0 40 10"/>
          </body>
        </body>
      </worldbody>
      <actuator>
        <motor jointinparent="free" gear="1 0 2 .1 .3 0"/>
        <position jointinparent="hinge" kp="2" kv=".5"/>
        <position name="parent" jointinparent="ball" gear=".1 .2 -.1" kp="3" kv="2"/>
        <position name="ball" joint="ball" gear="0 .15 .1" kp="4" timeconst=".03"/>
        <intvelocity joint="ball" gear=".05 0 0" kp="9" actrange="-1 1"/>
        <position name="reach" site="arm" refsite="post" gear="1 0 .5 0 .1 0" kp="3" kv="1"/>
        <position name="turn" site="tail" refsite="trunk" gear="0 0 0 .1 0 .1" kp="5" kv="4"/>
        <position name="across" site="arm" refsite="tail" gear="0 1 1 0 0 .2" kp="2" kv="2"/>
        <position name="spare" joint="hinge" kp="5" kv="1" timeconst=".02" forcerange=".2 1"
                  group="3"/>
      </actuator>
      <sensor>
        <actuatorpos actuator="parent"/><actuatorpos actuator="reach"/>
        <actuatorpos actuator="turn"/><actuatorvel actuator="across"/>
        <actuatorfrc actuator="ball"/><actuatorfrc actuator="spare"/>
        <actuatorvel actuator="spare"/><jointactuatorfrc joint="hinge"/>
      </sensor>
    </mujoco>"""


def twist(data, random):
    shake(data, random)
    data.qpos[-4:] = random.normal(size=4)


@pytest.mark.slow
@pytest.mark.parametrize("integrator", ["Euler", "implicit", "implicitfast", "RK4"])
def test_transmissions_servos_on_rotations_and_gravity_compensation(integrator):
    check_xml(puppet(f'integrator="{integrator}" actuatorgroupdisable="3"'), start=twist)


@pytest.mark.slow
@pytest.mark.parametrize("flags", ['actuation="disable"', 'spring="disable" damper="disable"'])
def test_flags_that_turn_actuators_or_their_gravity_compensation_off(flags):
    check_xml(puppet('integrator="implicitfast"', flags), start=twist)


def test_a_joint_that_is_locked_by_its_damping():
    def gently(data, random):
        shake(data, random)
        data.qvel[6] *= 1e-8

    xml = puppet().replace('<joint name="hinge"', '<joint damping="1e8" name="hinge"')
    check_xml(xml.replace('actuatorfrcrange="-1.5 1"', 'range="-10 10"'), start=gently)
