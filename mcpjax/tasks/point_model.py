"""The Point robot's MJCF: a lean model to simulate, and a scene to draw."""

import mujoco

CONTROL_STEP = 0.02
BODY_RADIUS = 0.1
BUTTON_RADIUS = 0.1
BOX_HALF_SIZE = 0.2
MAX_CONTACTS = 12
"""The sphere and the nose on the box. Nothing touches the floor."""

_BOX = f"""
    <body name="box" pos="0 0 {BOX_HALF_SIZE}">
      <joint type="slide" axis="1 0 0" damping=".005"/>
      <joint type="slide" axis="0 1 0" damping=".005"/>
      <joint type="hinge" axis="0 0 1" damping=".001"/>
      <geom type="box" size="{BOX_HALF_SIZE} {BOX_HALF_SIZE} {BOX_HALF_SIZE}" mass=".001"
            rgba="1 .85 .1 1"/>
    </body>"""


def point_model(box: bool, substeps: int, scenery: str = "") -> mujoco.MjModel:
    """`qpos` is x, y and yaw, of the robot and then of the box."""
    timestep = CONTROL_STEP / substeps
    # With less, one substep at the servo's force limit overshoots, and it swings for ever.
    armature = 0.045 * timestep
    return mujoco.MjModel.from_xml_string(f"""
    <mujoco model="point">
      <option timestep="{timestep}" integrator="implicitfast">
        <flag contact="{"enable" if box else "disable"}"/>
      </option>
      <visual><headlight ambient=".5 .5 .5" diffuse=".5 .5 .5" specular="0 0 0"/></visual>
      <asset>
        <texture name="tiles" type="2d" builtin="checker" width="256" height="256"
                 rgb1=".8 .8 .8" rgb2=".86 .86 .86"/>
        <material name="tiles" texture="tiles"/>
      </asset>
      <default>
        <geom density="1"/>
        <general ctrlrange="-1 1" forcerange="-.05 .05"/>
        <default class="drawn"><geom contype="0" conaffinity="0"/></default>
      </default>
      <worldbody>
        <body name="robot" pos="0 0 {BODY_RADIUS}">
          <joint type="slide" axis="1 0 0" damping=".01"/>
          <joint type="slide" axis="0 1 0" damping=".01"/>
          <joint name="yaw" type="hinge" axis="0 0 1" damping=".005" armature="{armature}"/>
          <geom type="sphere" size="{BODY_RADIUS}" rgba=".95 .25 .15 1"/>
          <geom type="box" size=".05 .05 .05" pos="{BODY_RADIUS} 0 0" rgba=".95 .25 .15 1"/>
          <site name="imu" group="5"/>
          <camera name="scene" mode="track" pos="0 -1.7 2.2" xyaxes="1 0 0 0 2.2 1.7"/>
        </body>
        {_BOX if box else ""}
        {scenery}
      </worldbody>
      <sensor>
        <accelerometer site="imu"/>
        <velocimeter site="imu"/>
        <gyro site="imu"/>
        <magnetometer site="imu"/>
      </sensor>
      <actuator>
        <motor site="imu" gear=".3 0 0 0 0 0"/>
        <velocity joint="yaw" gear=".3"/>
      </actuator>
    </mujoco>""")


def point_scenery(hazards: list[float], buttons: int, goal_radius: float, half_width: float) -> str:
    """A floor, a camera, and mocap bodies: the hazards of these radii, the buttons and the goal."""
    shapes = [f'type="cylinder" size="{radius} .004" rgba=".3 .35 .95 1"' for radius in hazards]
    shapes += [f'type="sphere" size="{BUTTON_RADIUS}" rgba="1 .6 .1 1"'] * buttons
    shapes += [f'type="cylinder" size="{goal_radius} .008" rgba=".15 .8 .3 1"']
    markers = "".join(f'<body mocap="true"><geom class="drawn" {s}/></body>' for s in shapes)
    return f"""
        <geom class="drawn" type="plane" size="0 0 1" material="tiles" rgba="1 1 1 1"/>
        <camera name="arena" pos="0 {-1.3 * half_width} {2 * half_width}" xyaxes="1 0 0 0 2 1.15"/>
        {markers}"""
