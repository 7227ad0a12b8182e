"""The MJCF of a Kinova Jaco with three fingers, of its bricks and of the cradle."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

_HALF, _COS_30 = np.sqrt(0.5), np.sqrt(0.75)


class Placement(NamedTuple):
    """Within its parent's. A joint turns about its frame's z."""

    position: tuple[float, float, float]
    quaternion: tuple[float, float, float, float]


BASE = (0.0, 0.4, 0.0)
LINKS = (
    Placement((0, 0, 0.15675), (0, 0, 1, 0)),
    Placement((0, 0.0016, -0.11875), (0, 0, -_HALF, _HALF)),
    Placement((0, -0.41, 0), (0, 0, 1, 0)),
    Placement((0, 0.2073, -0.0114), (0, 0, -_HALF, _HALF)),
    Placement((0, -0.03703, -0.06414), (0, 0, 0.5, _COS_30)),
    Placement((0, -0.03703, -0.06414), (0, 0, 0.5, _COS_30)),
)
FINGERS = (
    Placement((0.00279, 0.03126, -0.11467), (0.24396, -0.63159, -0.38818, 0.62521)),
    Placement((-0.02226, -0.02707, -0.11482), (0.601679, -0.254671, 0.659653, -0.37146)),
    Placement((0.02226, -0.02707, -0.11482), (0.659653, -0.37146, 0.601679, -0.254671)),
)
PINCH = Placement((0.015, 0.0024, -0.193), (0, _HALF, _HALF, 0))
FINGER_RANGE = (0.15, 1.35)
TOP_SPEEDS = (*[np.pi / 5] * 3, *[4 * np.pi / 15] * 3, *[5.0] * 3)


CONTROL_STEP = 0.04
JOINTS = 9
BRICK_HALF_SIZE = (0.0159, 0.0318, 0.0096)
"""A brick's origin is the middle of its underside."""
BRICK_HEIGHT = 2 * BRICK_HALF_SIZE[2]

_COLOURS = (".9 .2 .15 1", ".15 .7 .25 1", ".2 .35 .95 1")
_LIMBS = (
    'class="drawn" size=".041" fromto="0 0 -.03 0 0 -.12" mass=".64"',
    'class="drawn" size=".03" fromto="0 0 -.02 0 -.41 -.02" mass="1.17"',
    'class="limb" size=".03" fromto="0 -.01 -.015 0 .18 -.015" mass=".67"',
    'class="drawn" size=".031" fromto="0 0 -.02 0 -.02 -.05" mass=".22"',
    'class="limb" size=".031" fromto="0 0 -.02 0 -.02 -.05" mass=".22"',
    'class="hand" size=".042" fromto="0 0 -.035 0 0 -.08" mass=".55" rgba=".2 .2 .22 1"',
)


def arm_model(bricks: int, cradle: bool, substeps: int, armature: float = 0.0) -> str:
    """`qpos` has the 9 joints and the loose bricks. The one mocap body is the cradle or brick 0."""
    objects = [
        _brick(index, fixed=index == 0 and not cradle, armature=armature) for index in range(bricks)
    ]
    torques = [30.5] * 3 + [6.8] * 3 + [1.0] * 3
    servos = "".join(
        f'<velocity joint="{i}" kv="{500 if i < 6 else 10}" ctrlrange="{-speed} {speed}" '
        f'forcerange="{-torque} {torque}"/>'
        for i, (speed, torque) in enumerate(zip(TOP_SPEEDS, torques, strict=True))
    )
    sensors = "".join(f'<torque name="torque{i}" site="{i}"/>' for i in range(len(LINKS)))
    # The bits of contype: 1 meets the floor, 2 the bricks, 4 the cradle and 8 the fingertips.
    return f"""
    <mujoco model="arm">
      <compiler angle="radian"/>
      <option timestep="{CONTROL_STEP / substeps}" integrator="implicitfast"/>
      <visual><headlight ambient=".4 .4 .4" diffuse=".6 .6 .6" specular="0 0 0"/></visual>
      <asset>
        <texture type="skybox" builtin="flat" rgb1=".78 .83 .9" rgb2=".78 .83 .9" width="8"/>
      </asset>
      <default>
        <geom type="capsule" solref=".01 1" solimp=".99 .999 .001" contype="0" conaffinity="0"
              rgba=".2 .2 .22 1"/>
        <site group="5"/>
        <default class="drawn"/>
        <default class="limb"><geom contype="5"/></default>
        <default class="hand"><geom contype="7" rgba=".75 .75 .75 1"/></default>
        <default class="cradle"><geom conaffinity="4" rgba=".55 .5 .45 1"/></default>
      </default>
      <worldbody>
        <camera name="scene" pos=".5 -.55 .5" xyaxes=".75 .62 0 -.26 .32 .9"/>
        <light pos=".3 -.3 2" dir="-.1 .1 -1" diffuse=".3 .3 .3"/>
        <geom type="plane" size="0 0 1" conaffinity="1" friction=".4" rgba=".8 .8 .8 1"/>
        <body pos="{_text(BASE)}">
          <geom class="drawn" size=".041" fromto="0 0 0 0 0 .14"/>
          {_link(0)}
        </body>
        {"".join(objects)}
        {_cradle() if cradle else ""}
      </worldbody>
      <actuator>{servos}</actuator>
      <sensor>{sensors}</sensor>
    </mujoco>"""


def _link(index: int) -> str:
    armature, friction = (4, 2) if index < 3 else (2, 1)
    limits = {1: 'range=".820305 5.462881"', 2: 'range=".331613 5.951573"'}.get(index, "")
    return f"""
      <body {_placed(LINKS[index])}>
        <joint name="{index}" damping=".01" armature="{armature}" frictionloss="{friction}"
               {limits}/>
        <geom {_LIMBS[index]}/>
        <site name="{index}"/>
        {_link(index + 1) if index + 1 < len(LINKS) else _hand()}
      </body>"""


def _hand() -> str:
    fingers = (
        f"""
        <body {_placed(frame)}>
          <joint name="{index}" range="{_text(FINGER_RANGE)}" damping=".75" armature=".1"
                 frictionloss=".1"/>
          <geom class="hand" size=".0105" fromto="0 -.009 0 .042 -.009 0" mass=".0255"/>
          <geom class="hand" size=".007" fromto=".046 -.008 0 .081 -.008 0" mass=".0133"
                contype="15" conaffinity="8"/>
        </body>"""
        for index, frame in enumerate(FINGERS, start=len(LINKS))
    )
    return f'<site name="pinch" {_placed(PINCH)}/>{"".join(fingers)}'


def _brick(index: int, fixed: bool, armature: float) -> str:
    joint = f'<joint type="free" armature="{armature}"/>'
    return f"""
      <body mocap="{str(fixed).lower()}">
        {"" if fixed else joint}
        <geom type="box" size="{_text(BRICK_HALF_SIZE)}" pos="0 0 {BRICK_HALF_SIZE[2]}" mass=".0123"
              friction=".35" contype="{0 if fixed else 7}" conaffinity="2"
              rgba="{_COLOURS[index]}"/>
      </body>"""


def _cradle() -> str:
    """Three spheres on a column. Its origin is the target, in the hollow between them."""
    angles = np.radians([0, 120, 240])
    centres = 0.0343 * np.stack([np.sin(angles), np.cos(angles), -np.ones(3)], axis=1)
    spheres = (
        f'<geom class="cradle" type="sphere" size=".049" pos="{_text(c)}"/>' for c in centres
    )
    return f"""
      <body mocap="true">
        <geom class="cradle" size=".07" fromto="0 0 -.07 0 0 -.27"/>
        {"".join(spheres)}
      </body>"""


def _placed(frame: Placement) -> str:
    return f'pos="{_text(frame.position)}" quat="{_text(frame.quaternion)}"'


def _text(numbers: Iterable[float]) -> str:
    return " ".join(f"{x:.9g}" for x in numbers)
