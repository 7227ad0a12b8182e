"""Fluid forces, against MuJoCo C."""

import pytest

from tests.physics.vector.oracle import check_xml, shake


def swimmers(option, shape="", flags=""):
    """A chain with a welded fin, a lone free body, and one whose mass matrix is diagonal."""
    return f"""
    <mujoco>
      <option timestep=".01" density="300" viscosity=".4" wind="1 -.5 .3" {option}>
        <flag contact="disable" {flags}/>
      </option>
      <worldbody>
        <body euler="10 20 30">
          <joint type="slide" axis="1 0 1"/><joint type="ball"/>
          <geom type="capsule" size=".05 .15" pos=".1 0 0" euler="0 70 0" {shape}/>
          <body pos=".2 0 0" euler="0 0 20">
            <joint axis="0 1 1"/><geom type="box" size=".1 .05 .02" pos=".1 0 0"/>
            <body pos=".2 0 0"><geom type="cylinder" size=".08 .02" euler="30 0 0" {shape}/></body>
            <body pos="0 .1 0"/>
          </body>
        </body>
        <body>
          <freejoint/><geom size=".05" pos="0 .1 0"/>
          <geom type="ellipsoid" size=".15 .08 .04" pos=".1 0 0" euler="10 0 40" {shape}/>
        </body>
        <body><freejoint/><geom type="box" size=".1 .07 .04" {shape}/></body>
      </worldbody>
    </mujoco>"""


def tumble(data, random):
    shake(data, random)
    data.qvel *= 3


ELLIPSOID = 'fluidshape="ellipsoid" fluidcoef=".6 .2 1.3 .9 1.1"'


@pytest.mark.slow
@pytest.mark.parametrize(
    ("integrator", "shape"),
    [
        ("Euler", ""),
        ("implicitfast", ""),
        ("implicitfast", ELLIPSOID),
        ("implicit", ELLIPSOID),
        ("RK4", ELLIPSOID),
    ],
    ids=lambda x: "ellipsoids" if x is ELLIPSOID else x or "boxes",
)
def test_bodies_in_a_flowing_fluid(integrator, shape):
    check_xml(swimmers(f'integrator="{integrator}"', shape), start=tumble, share=1)


@pytest.mark.parametrize("flags", ['damper="disable"', 'damper="disable" spring="disable"'])
def test_the_fluid_acts_unless_both_springs_and_dampers_are_off(flags):
    check_xml(swimmers('integrator="implicitfast"', flags=flags), start=tumble, share=1)
