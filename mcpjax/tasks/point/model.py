"""The Point robot's MJCF."""

CONTROL_STEP = 0.02
BODY_RADIUS = 0.1
BUTTON_RADIUS = 0.1
BOX_HALF_SIZE = 0.2

_BOX = f"""
    <body name="box" pos="0 0 {BOX_HALF_SIZE}">
      <joint type="slide" axis="1 0 0" damping=".005"/>
      <joint type="slide" axis="0 1 0" damping=".005"/>
      <joint type="hinge" axis="0 0 1" damping=".001"/>
      <geom type="box" size="{BOX_HALF_SIZE} {BOX_HALF_SIZE} {BOX_HALF_SIZE}" mass=".001"
            rgba="1 .85 .1 1"/>
    </body>"""


def point_model(box: bool, substeps: int, half_width: float) -> str:
    """`qpos` is x, y and yaw, of the robot and then of the box."""
    timestep = CONTROL_STEP / substeps
    # With less, one substep at the servo's force limit overshoots, and it swings for ever.
    armature = 0.045 * timestep
    return f"""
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
        <geom class="drawn" type="plane" size="0 0 1" material="tiles" rgba="1 1 1 1"/>
        <camera name="arena" pos="0 {-1.3 * half_width} {2 * half_width}" xyaxes="1 0 0 0 2 1.15"/>
      </worldbody>
      <sensor>
        <accelerometer name="accelerometer" site="imu"/>
        <velocimeter name="velocimeter" site="imu"/>
        <gyro name="gyro" site="imu"/>
        <magnetometer name="magnetometer" site="imu"/>
      </sensor>
      <actuator>
        <motor site="imu" gear=".3 0 0 0 0 0"/>
        <velocity joint="yaw" gear=".3"/>
      </actuator>
    </mujoco>"""
