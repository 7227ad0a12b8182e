<mujoco model="biped">
  <!-- A biped of 42 kg and 1.34 m, like that of the MCP paper, but with a rigid trunk and ankles of
       two joints. Collision bit 1 is the floor, bit 2 a ball, and bit 4 the leg of a table. -->
  <compiler angle="radian"/>
  <option timestep=".00833333333333333" integrator="implicitfast"/>
  <statistic extent="4"/>
  <default>
    <joint axis="0 1 0" armature=".02"/>
    <geom type="capsule" contype="0" conaffinity="0" rgba=".8 .62 .42 1"/>
    <site group="5"/>
    <position inheritrange="1"/>
    <default class="limb">
      <geom conaffinity="4"/>
    </default>
    <default class="shin">
      <geom conaffinity="6"/>
    </default>
    <default class="instep">
      <geom conaffinity="2" mass="0" rgba=".25 .27 .31 1"/>
    </default>
    <default class="sole">
      <geom type="sphere" size=".01" conaffinity="1" mass="0" rgba=".25 .27 .31 1"/>
    </default>
    <default class="hip">
      <position kp="500" kv="25" forcerange="-200 200"/>
    </default>
    <default class="knee">
      <position kp="500" kv="25" forcerange="-150 150"/>
    </default>
    <default class="ankle">
      <position kp="300" kv="15" forcerange="-90 90"/>
    </default>
  </default>
  <asset>
    <texture type="skybox" builtin="flat" rgb1=".78 .83 .9" rgb2=".78 .83 .9" width="8"/>
    <texture name="tiles" type="2d" builtin="checker" rgb1="0 0 0" rgb2="1 1 1" width="256" height="256"/>
    <material name="tiles" texture="tiles"/>
  </asset>
  <worldbody>
    <light pos="0 0 4" dir="0 .2 -1" directional="true" diffuse="1 1 1"/>
    <geom name="floor" type="plane" size="0 0 1" contype="1" friction=".9" material="tiles" rgba="1 1 1 1"/>
    <body name="pelvis" pos="0 0 .88">
      <freejoint/>
      <camera name="scene" mode="trackcom" pos="0 -3.4 1.2" xyaxes="1 0 0 0 .42 1"/>
      <geom size=".08" fromto="0 -.04 .06 0 .04 .06" mass="6"/>
      <geom size=".12" fromto="0 0 .25 0 0 .34" mass="19"/>
      <geom type="sphere" size=".03" pos=".11 0 .36" mass="0" rgba=".2 .45 .75 1"/>
      <site name="chest" pos="0 0 .3"/>
      <body name="left_thigh" pos="0 .085 0">
        <joint name="left_hip_yaw" axis="0 0 1" range="-1 1"/>
        <joint name="left_hip_roll" axis="1 0 0" range="-.8 .8"/>
        <joint name="left_hip_pitch" range="-2 1"/>
        <geom class="limb" size=".055" fromto="0 0 -.06 0 0 -.36" mass="4.5"/>
        <body name="left_shin" pos="0 0 -.42">
          <joint name="left_knee" range="0 2.6"/>
          <geom class="shin" size=".048" fromto="0 0 -.04 0 0 -.35" mass="3"/>
          <body name="left_foot" pos="0 0 -.41">
            <joint name="left_ankle_pitch" range="-1 1"/>
            <joint name="left_ankle_roll" axis="1 0 0" range="-.55 .55"/>
            <geom type="box" size=".095 .045 .022" pos=".04 0 -.026" mass="1" rgba=".25 .27 .31 1"/>
            <geom class="instep" size=".035" fromto="-.02 0 -.012 .1 0 -.012"/>
            <geom class="sole" pos="-.05 0 -.04"/>
            <geom class="sole" pos=".125 .04 -.04"/>
            <geom class="sole" pos=".125 -.04 -.04"/>
            <site name="left_sole" pos=".04 0 -.05"/>
          </body>
        </body>
      </body>
      <body name="right_thigh" pos="0 -.085 0">
        <joint name="right_hip_yaw" axis="0 0 1" range="-1 1"/>
        <joint name="right_hip_roll" axis="1 0 0" range="-.8 .8"/>
        <joint name="right_hip_pitch" range="-2 1"/>
        <geom class="limb" size=".055" fromto="0 0 -.06 0 0 -.36" mass="4.5"/>
        <body name="right_shin" pos="0 0 -.42">
          <joint name="right_knee" range="0 2.6"/>
          <geom class="shin" size=".048" fromto="0 0 -.04 0 0 -.35" mass="3"/>
          <body name="right_foot" pos="0 0 -.41">
            <joint name="right_ankle_pitch" range="-1 1"/>
            <joint name="right_ankle_roll" axis="1 0 0" range="-.55 .55"/>
            <geom type="box" size=".095 .045 .022" pos=".04 0 -.026" mass="1" rgba=".25 .27 .31 1"/>
            <geom class="instep" size=".035" fromto="-.02 0 -.012 .1 0 -.012"/>
            <geom class="sole" pos="-.05 0 -.04"/>
            <geom class="sole" pos=".125 .04 -.04"/>
            <geom class="sole" pos=".125 -.04 -.04"/>
            <site name="right_sole" pos=".04 0 -.05"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position name="left_hip_yaw" joint="left_hip_yaw" class="hip"/>
    <position name="left_hip_roll" joint="left_hip_roll" class="hip"/>
    <position name="left_hip_pitch" joint="left_hip_pitch" class="hip"/>
    <position name="left_knee" joint="left_knee" class="knee"/>
    <position name="left_ankle_pitch" joint="left_ankle_pitch" class="ankle"/>
    <position name="left_ankle_roll" joint="left_ankle_roll" class="ankle"/>
    <position name="right_hip_yaw" joint="right_hip_yaw" class="hip"/>
    <position name="right_hip_roll" joint="right_hip_roll" class="hip"/>
    <position name="right_hip_pitch" joint="right_hip_pitch" class="hip"/>
    <position name="right_knee" joint="right_knee" class="knee"/>
    <position name="right_ankle_pitch" joint="right_ankle_pitch" class="ankle"/>
    <position name="right_ankle_roll" joint="right_ankle_roll" class="ankle"/>
  </actuator>
  <keyframe>
    <key name="home" qpos="0 0 .843  1 0 0 0  0 0 -.3 .6 -.3 0  0 0 -.3 .6 -.3 0"/>
  </keyframe>
</mujoco>
