<mujoco model="quadruped">
  <!-- Twelve servos, about the size of a Go1. Feet, legs and trunk collide with the floor. -->
  <compiler angle="radian"/>
  <option timestep=".004" integrator="implicitfast"/>
  <default>
    <joint damping=".5" armature=".005" frictionloss=".3"/>
    <geom type="capsule" size=".018" conaffinity="0" friction=".6"/>
    <position kp="35" inheritrange="1" forcerange="-23.7 23.7"/>
    <default class="roll"><joint axis="1 0 0" range="-.86 .86"/></default>
    <default class="pitch"><joint axis="0 1 0" range="-.69 2.5"/></default>
    <default class="knee"><joint axis="0 1 0" range="-2.8 -.89" frictionloss="1"/></default>
    <default class="hip"><geom type="sphere" size=".04" mass=".68" contype="0"/></default>
    <default class="thigh"><geom fromto="0 0 0 0 0 -.19" mass="1"/></default>
    <default class="calf"><geom fromto="0 0 0 0 0 -.18" size=".01" mass=".14"/></default>
    <default class="foot">
      <geom type="sphere" size=".023" pos="0 0 -.213" mass=".06" priority="1" solimp=".9 .95 .023"/>
    </default>
  </default>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" conaffinity="1"/>
    <body name="trunk" pos="0 0 .44">
      <freejoint/>
      <geom type="box" size=".19 .05 .055" mass="5.2"/>
      <site name="imu"/>
      <body pos="0.19 -0.047 0">
        <joint name="fr_roll" class="roll"/><geom class="hip"/>
        <body pos="0 -0.08 0">
          <joint name="fr_pitch" class="pitch"/><geom class="thigh"/>
          <body pos="0 0 -.213">
            <joint name="fr_knee" class="knee"/><geom class="calf"/><geom name="fr" class="foot"/>
          </body>
        </body>
      </body>
      <body pos="0.19 0.047 0">
        <joint name="fl_roll" class="roll"/><geom class="hip"/>
        <body pos="0 0.08 0">
          <joint name="fl_pitch" class="pitch"/><geom class="thigh"/>
          <body pos="0 0 -.213">
            <joint name="fl_knee" class="knee"/><geom class="calf"/><geom name="fl" class="foot"/>
          </body>
        </body>
      </body>
      <body pos="-0.19 -0.047 0">
        <joint name="rr_roll" class="roll"/><geom class="hip"/>
        <body pos="0 -0.08 0">
          <joint name="rr_pitch" class="pitch"/><geom class="thigh"/>
          <body pos="0 0 -.213">
            <joint name="rr_knee" class="knee"/><geom class="calf"/><geom name="rr" class="foot"/>
          </body>
        </body>
      </body>
      <body pos="-0.19 0.047 0">
        <joint name="rl_roll" class="roll"/><geom class="hip"/>
        <body pos="0 0.08 0">
          <joint name="rl_pitch" class="pitch"/><geom class="thigh"/>
          <body pos="0 0 -.213">
            <joint name="rl_knee" class="knee"/><geom class="calf"/><geom name="rl" class="foot"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="fr_roll"/><position joint="fr_pitch"/><position joint="fr_knee"/>
    <position joint="fl_roll"/><position joint="fl_pitch"/><position joint="fl_knee"/>
    <position joint="rr_roll"/><position joint="rr_pitch"/><position joint="rr_knee"/>
    <position joint="rl_roll"/><position joint="rl_pitch"/><position joint="rl_knee"/>
  </actuator>
  <sensor>
    <gyro site="imu"/><velocimeter site="imu"/><accelerometer site="imu"/>
    <framezaxis objtype="site" objname="imu"/>
    <contact geom1="fr" geom2="floor"/>
    <contact geom1="fl" geom2="floor"/>
    <contact geom1="rr" geom2="floor"/>
    <contact geom1="rl" geom2="floor"/>
  </sensor>
  <keyframe>
    <key qpos="0 0 .29 1 0 0 0  .1 .9 -1.8  -.1 .9 -1.8  .1 .9 -1.8  -.1 .9 -1.8"/>
  </keyframe>
</mujoco>
