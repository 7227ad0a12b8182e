<mujoco model="go1">
  <!-- A Unitree Go1 in primitive shapes. The masses, lengths and limits are those that MuJoCo
       Menagerie publishes, and the servos MuJoCo Playground's. Only the feet collide. -->
  <compiler angle="radian"/>
  <option timestep=".004"><flag eulerdamp="disable"/></option>
  <statistic extent="3"/>
  <default>
    <joint axis="0 1 0" armature=".005" damping=".5" frictionloss=".3"/>
    <geom type="capsule" contype="0" conaffinity="0" rgba=".72 .74 .78 1"/>
    <site group="5"/>
    <position kp="35" inheritrange="1" forcerange="-23.7 23.7"/>
    <default class="hip">
      <joint axis="1 0 0" range="-.863 .863"/>
      <geom type="cylinder" size=".044" rgba=".3 .32 .36 1"/>
    </default>
    <default class="thigh">
      <joint range="-.686 4.501"/>
      <geom size=".019" fromto="0 0 0 0 0 -.205"/>
    </default>
    <default class="calf">
      <joint range="-2.818 -.888" frictionloss="1"/>
      <geom size=".011" fromto="0 0 0 0 0 -.2" rgba=".3 .32 .36 1"/>
      <position forcerange="-35.55 35.55"/>
    </default>
    <default class="foot">
      <geom type="sphere" size=".023" pos="0 0 -.213" conaffinity="1" rgba=".9 .45 .1 1"/>
      <site pos="0 0 -.213"/>
    </default>
  </default>
  <asset>
    <texture type="skybox" builtin="flat" rgb1=".78 .83 .9" rgb2=".78 .83 .9" width="8"/>
    <texture name="tiles" type="2d" builtin="checker" rgb1="0 0 0" rgb2="1 1 1" width="256" height="256"/>
    <material name="tiles" texture="tiles"/>
  </asset>
  <worldbody>
    <light pos="0 0 4" dir="0 .2 -1" directional="true" diffuse="1 1 1"/>
    <geom name="floor" type="plane" size="0 0 1" contype="1" priority="1" friction=".6" material="tiles" rgba="1 1 1 1"/>
    <body name="trunk" pos="0 0 .445">
      <freejoint/>
      <camera name="scene" mode="trackcom" pos="0 -1.1 .3" xyaxes="1 0 0 0 .33 1"/>
      <inertial mass="5.204" pos=".022 0 0" diaginertia=".0168 .063 .0717"/>
      <geom type="box" size=".15 .085 .055"/>
      <geom type="box" size=".05 .05 .04" pos=".21 0 .02" rgba=".2 .45 .75 1"/>
      <site name="imu" pos="-.016 -.067 -.006"/>
      <body name="FR_hip" pos=".1881 -.04675 0">
        <inertial mass=".68" pos="-.005 .008 0" diaginertia="4e-4 7.3e-4 4.7e-4"/>
        <joint name="FR_hip" class="hip"/>
        <geom class="hip" fromto="0 .01 0 0 -.065 0"/>
        <body name="FR_thigh" pos="0 -.08 0">
          <inertial mass="1.009" pos="-.003 .019 -.031" diaginertia="4.6e-3 4.7e-3 8e-4"/>
          <joint name="FR_thigh" class="thigh"/>
          <geom class="thigh"/>
          <body name="FR_calf" pos="0 0 -.213">
            <inertial mass=".196" pos=".004 0 -.146" diaginertia="1.5e-3 1.5e-3 4e-5"/>
            <joint name="FR_calf" class="calf"/>
            <geom class="calf"/>
            <geom name="FR" class="foot"/>
            <site name="FR" class="foot"/>
          </body>
        </body>
      </body>
      <body name="FL_hip" pos=".1881 .04675 0">
        <inertial mass=".68" pos="-.005 -.008 0" diaginertia="4e-4 7.3e-4 4.7e-4"/>
        <joint name="FL_hip" class="hip"/>
        <geom class="hip" fromto="0 -.01 0 0 .065 0"/>
        <body name="FL_thigh" pos="0 .08 0">
          <inertial mass="1.009" pos="-.003 -.019 -.031" diaginertia="4.6e-3 4.7e-3 8e-4"/>
          <joint name="FL_thigh" class="thigh"/>
          <geom class="thigh"/>
          <body name="FL_calf" pos="0 0 -.213">
            <inertial mass=".196" pos=".004 0 -.146" diaginertia="1.5e-3 1.5e-3 4e-5"/>
            <joint name="FL_calf" class="calf"/>
            <geom class="calf"/>
            <geom name="FL" class="foot"/>
            <site name="FL" class="foot"/>
          </body>
        </body>
      </body>
      <body name="RR_hip" pos="-.1881 -.04675 0">
        <inertial mass=".68" pos=".005 .008 0" diaginertia="4e-4 7.3e-4 4.7e-4"/>
        <joint name="RR_hip" class="hip"/>
        <geom class="hip" fromto="0 .01 0 0 -.065 0"/>
        <body name="RR_thigh" pos="0 -.08 0">
          <inertial mass="1.009" pos="-.003 .019 -.031" diaginertia="4.6e-3 4.7e-3 8e-4"/>
          <joint name="RR_thigh" class="thigh"/>
          <geom class="thigh"/>
          <body name="RR_calf" pos="0 0 -.213">
            <inertial mass=".196" pos=".004 0 -.146" diaginertia="1.5e-3 1.5e-3 4e-5"/>
            <joint name="RR_calf" class="calf"/>
            <geom class="calf"/>
            <geom name="RR" class="foot"/>
            <site name="RR" class="foot"/>
          </body>
        </body>
      </body>
      <body name="RL_hip" pos="-.1881 .04675 0">
        <inertial mass=".68" pos=".005 -.008 0" diaginertia="4e-4 7.3e-4 4.7e-4"/>
        <joint name="RL_hip" class="hip"/>
        <geom class="hip" fromto="0 -.01 0 0 .065 0"/>
        <body name="RL_thigh" pos="0 .08 0">
          <inertial mass="1.009" pos="-.003 -.019 -.031" diaginertia="4.6e-3 4.7e-3 8e-4"/>
          <joint name="RL_thigh" class="thigh"/>
          <geom class="thigh"/>
          <body name="RL_calf" pos="0 0 -.213">
            <inertial mass=".196" pos=".004 0 -.146" diaginertia="1.5e-3 1.5e-3 4e-5"/>
            <joint name="RL_calf" class="calf"/>
            <geom class="calf"/>
            <geom name="RL" class="foot"/>
            <site name="RL" class="foot"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position name="FR_hip" joint="FR_hip" class="hip"/>
    <position name="FR_thigh" joint="FR_thigh" class="thigh"/>
    <position name="FR_calf" joint="FR_calf" class="calf"/>
    <position name="FL_hip" joint="FL_hip" class="hip"/>
    <position name="FL_thigh" joint="FL_thigh" class="thigh"/>
    <position name="FL_calf" joint="FL_calf" class="calf"/>
    <position name="RR_hip" joint="RR_hip" class="hip"/>
    <position name="RR_thigh" joint="RR_thigh" class="thigh"/>
    <position name="RR_calf" joint="RR_calf" class="calf"/>
    <position name="RL_hip" joint="RL_hip" class="hip"/>
    <position name="RL_thigh" joint="RL_thigh" class="thigh"/>
    <position name="RL_calf" joint="RL_calf" class="calf"/>
  </actuator>
  <keyframe>
    <key name="home" qpos="0 0 .29  1 0 0 0  .1 .9 -1.8  -.1 .9 -1.8  .1 .9 -1.8  -.1 .9 -1.8"
         ctrl=".1 .9 -1.8  -.1 .9 -1.8  .1 .9 -1.8  -.1 .9 -1.8"/>
  </keyframe>
</mujoco>
