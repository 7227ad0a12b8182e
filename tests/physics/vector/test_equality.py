"""Equality constraints, against MuJoCo C."""

import numpy as np
import pytest

from tests.physics.vector.oracle import check_xml

LIMB = '<geom type="capsule" fromto="0 0 0 .2 .05 -.1" size=".04"/>'


def linkage(equalities, option="", flags=""):
    """A floating body with two arms, a second tree far from the first, and a mocap body."""
    return f"""
    <mujoco>
      <option timestep=".004" {option}><flag {flags}/></option>
      <default><joint armature=".01" damping=".05"/><geom contype="0" conaffinity="0"/></default>
      <worldbody>
        <site name="hook" pos="1.2 0 1.1" euler="10 0 20"/>
        <body name="handle" mocap="true" pos="1.1 .1 1" euler="0 20 0"/>
        <body name="trunk" pos="0 0 1" euler="10 20 30">
          <freejoint/>{LIMB}
          <body name="left" pos=".1 .1 0">
            <joint name="a" axis="0 1 0" ref="10"/><joint name="b" type="slide" axis="1 0 1"/>{LIMB}
            <site name="left" pos=".2 -.1 0" euler="0 10 40"/>
          </body>
          <body name="right" pos=".1 -.1 0">
            <joint type="ball"/><joint type="slide" axis="1 1 0"/>{LIMB}
            <body name="hand" pos=".2 0 0" euler="30 0 0">
              {LIMB}<site name="hand" pos="0 .1 0" euler="-20 0 30"/>
            </body>
          </body>
        </body>
        <body name="post" pos="1 0 1">
          <joint name="c" axis="1 2 3"/>{LIMB}
          <body name="flag" pos=".2 0 0">
            <joint name="d" axis="0 1 0" ref="-5"/>{LIMB}<site name="flag" euler="0 0 30"/>
          </body>
        </body>
      </worldbody>
      <tendon>
        <fixed name="ac"><joint joint="a" coef=".5"/><joint joint="c" coef="-1"/></fixed>
        <spatial name="rope"><site site="left"/><site site="flag"/></spatial>
      </tendon>
      <equality>{equalities}</equality>
      <sensor><force site="hand"/><torque site="hand"/><torque site="flag"/></sensor>
    </mujoco>"""


SOFT = 'solref=".05 .8" solimp=".5 .95 .4 .4 3"'
BETWEEN_BODIES = f"""
    <connect body1="left" body2="hand" anchor=".2 0 .05" {SOFT}/>
    <weld body1="handle" body2="flag" anchor=".1 0 0" torquescale=".3" {SOFT}/>
    <joint joint1="a" joint2="d" polycoef=".1 -.8 .3 .2 -.4"/>
    <weld body1="trunk" active="false"/>"""
BETWEEN_SITES = f"""
    <weld site1="left" site2="hand" {SOFT}/>
    <connect site1="flag" site2="hook" solref="-300 -20"/>
    <tendon tendon1="ac" tendon2="rope" polycoef="0 .7 .5 0 0" {SOFT}/>
    <joint joint1="b" polycoef=".05 0 0 0 0"/>"""
BETWEEN_TREES = f"""
    <weld body1="hand" body2="post" relpose=".8 0 .1 1 .2 0 .1" torquescale="1.2" solref=".1 1"/>
    <connect body1="left" anchor=".1 0 0" solref=".1 1"/>
    <connect body1="handle" anchor="0 0 0"/>
    <tendon tendon1="rope" polycoef=".1 0 0 0 0" {SOFT}/>"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("equalities", "integrator"),
    [(BETWEEN_BODIES, "Euler"), (BETWEEN_SITES, "implicitfast"), (BETWEEN_TREES, "RK4")],
    ids=["bodies", "sites", "trees"],
)
def test_equalities_and_their_forces_on_bodies(equalities, integrator):
    cases = check_xml(linkage(equalities, f'integrator="{integrator}"'))
    assert np.abs(cases.cfrc_ext).any(axis=(1, 2)).all()


def test_the_flag_turns_equalities_off():
    assert not check_xml(linkage(BETWEEN_BODIES, flags='equality="disable"')).cfrc_ext.any()
