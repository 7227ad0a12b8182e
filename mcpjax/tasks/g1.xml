<mujoco model="g1">
  <!-- A Unitree G1 with 29 joints, in primitive shapes. The masses, lengths, limits and servo gains
       are those that MuJoCo Menagerie publishes. The right side mirrors the left, and products of
       inertia are left out. Only the soles collide, with three points each. -->
  <compiler angle="radian"/>
  <option timestep=".005" integrator="implicitfast"/>
  <statistic extent="3"/>
  <default>
    <geom type="capsule" contype="0" conaffinity="0" rgba=".72 .74 .78 1"/>
    <site group="5"/>
    <position kv="2" inheritrange="1"/>
    <default class="dark">
      <geom rgba=".25 .27 .31 1"/>
    </default>
    <default class="sole">
      <geom type="sphere" size=".01" conaffinity="1" rgba=".9 .45 .1 1"/>
    </default>
    <default class="hip">
      <joint armature=".0102"/>
      <position kp="75" forcerange="-88 88"/>
    </default>
    <default class="knee">
      <joint armature=".0251"/>
      <position kp="75" forcerange="-139 139"/>
    </default>
    <default class="ankle">
      <joint armature=".0072"/>
      <position kp="20" forcerange="-50 50"/>
    </default>
    <default class="waist">
      <joint armature=".0072"/>
      <position kp="75" forcerange="-50 50"/>
    </default>
    <default class="arm">
      <joint armature=".0036"/>
      <position kp="75" forcerange="-25 25"/>
    </default>
    <default class="forearm">
      <joint armature=".0036"/>
      <position kp="20" forcerange="-25 25"/>
    </default>
    <default class="wrist">
      <joint armature=".0043"/>
      <position kp="20" forcerange="-5 5"/>
    </default>
  </default>
  <asset>
    <texture type="skybox" builtin="flat" rgb1=".78 .83 .9" rgb2=".78 .83 .9" width="8"/>
    <texture name="tiles" type="2d" builtin="checker" rgb1="0 0 0" rgb2="1 1 1" width="256" height="256"/>
    <material name="tiles" texture="tiles"/>
  </asset>
  <worldbody>
    <light pos="0 0 4" dir="0 .2 -1" directional="true" diffuse="1 1 1"/>
    <geom name="floor" type="plane" size="0 0 1" contype="1" priority="1" friction=".7" solref=".014 1" material="tiles" rgba="1 1 1 1"/>
    <body name="pelvis" pos="0 0 .793">
      <inertial mass="3.813" pos="0 0 -.076" diaginertia="1.05e-2 9.31e-3 7.92e-3"/>
      <freejoint/>
      <site name="imu" pos=".045 0 -.083"/>
      <camera name="scene" mode="trackcom" pos="0 -2.4 .4" xyaxes="1 0 0 0 .2 1"/>
      <geom class="dark" size=".06" fromto="0 -.04 -.08 0 .04 -.08"/>
      <body name="left_hip_pitch_link" pos="0 .0645 -.1027">
        <inertial mass="1.35" pos=".003 .048 -.026" diaginertia="1.81e-3 1.42e-3 1.28e-3"/>
        <joint name="left_hip_pitch_joint" class="hip" axis="0 1 0" range="-2.531 2.88"/>
        <geom size=".048" fromto="0 .02 -.02 0 .05 -.03"/>
        <body name="left_hip_roll_link" pos="0 .052 -.0305" euler="0 -.175 0">
          <inertial mass="1.52" pos=".03 -.001 -.088" diaginertia="2.38e-3 2.41e-3 1.66e-3"/>
          <joint name="left_hip_roll_joint" class="knee" axis="1 0 0" range="-.524 2.967"/>
          <geom size=".05" fromto=".02 0 0 .025 0 -.11"/>
          <body name="left_hip_yaw_link" pos=".025 0 -.1241">
            <inertial mass="1.702" pos="-.058 -.011 -.151" diaginertia="5.78e-3 7.61e-3 3.15e-3"/>
            <joint name="left_hip_yaw_joint" class="hip" axis="0 0 1" range="-2.758 2.758"/>
            <geom size=".048" fromto="0 0 0 -.07 0 -.16"/>
            <body name="left_knee_link" pos="-.0783 .0021 -.1773" euler="0 .175 0">
              <inertial mass="1.932" pos=".005 .004 -.121" diaginertia="1.13e-2 1.13e-2 1.52e-3"/>
              <joint name="left_knee_joint" class="knee" axis="0 1 0" range="-.087 2.88"/>
              <geom class="dark" type="sphere" size=".05"/>
              <geom size=".038" fromto=".01 0 -.04 .005 0 -.15"/>
              <geom size=".026" fromto=".005 0 -.15 0 0 -.28"/>
              <body name="left_ankle_pitch_link" pos="0 -.0001 -.3">
                <inertial mass=".074" pos="-.007 0 .011" diaginertia="8.40e-6 1.89e-5 1.26e-5"/>
                <joint name="left_ankle_pitch_joint" class="ankle" axis="0 1 0" range="-.873 .524"/>
                <body name="left_ankle_roll_link" pos="0 0 -.0176">
                  <inertial mass=".608" pos=".027 0 -.016" diaginertia="2.23e-4 1.62e-3 1.67e-3"/>
                  <joint name="left_ankle_roll_joint" class="ankle" axis="1 0 0" range="-.262 .262"/>
                  <geom class="dark" type="box" size=".09 .032 .011" pos=".037 0 -.022"/>
                  <geom class="sole" pos="-.045 0 -.025"/>
                  <geom class="sole" pos=".11 .026 -.025"/>
                  <geom class="sole" pos=".11 -.026 -.025"/>
                  <site name="left_foot" pos=".04 0 -.035"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
      <body name="right_hip_pitch_link" pos="0 -.0645 -.1027">
        <inertial mass="1.35" pos=".003 -.048 -.026" diaginertia="1.81e-3 1.42e-3 1.28e-3"/>
        <joint name="right_hip_pitch_joint" class="hip" axis="0 1 0" range="-2.531 2.88"/>
        <geom size=".048" fromto="0 -.02 -.02 0 -.05 -.03"/>
        <body name="right_hip_roll_link" pos="0 -.052 -.0305" euler="0 -.175 0">
          <inertial mass="1.52" pos=".03 .001 -.088" diaginertia="2.38e-3 2.41e-3 1.66e-3"/>
          <joint name="right_hip_roll_joint" class="knee" axis="1 0 0" range="-2.967 .524"/>
          <geom size=".05" fromto=".02 0 0 .025 0 -.11"/>
          <body name="right_hip_yaw_link" pos=".025 0 -.1241">
            <inertial mass="1.702" pos="-.058 .011 -.151" diaginertia="5.78e-3 7.61e-3 3.15e-3"/>
            <joint name="right_hip_yaw_joint" class="hip" axis="0 0 1" range="-2.758 2.758"/>
            <geom size=".048" fromto="0 0 0 -.07 0 -.16"/>
            <body name="right_knee_link" pos="-.0783 -.0021 -.1773" euler="0 .175 0">
              <inertial mass="1.932" pos=".005 -.004 -.121" diaginertia="1.13e-2 1.13e-2 1.52e-3"/>
              <joint name="right_knee_joint" class="knee" axis="0 1 0" range="-.087 2.88"/>
              <geom class="dark" type="sphere" size=".05"/>
              <geom size=".038" fromto=".01 0 -.04 .005 0 -.15"/>
              <geom size=".026" fromto=".005 0 -.15 0 0 -.28"/>
              <body name="right_ankle_pitch_link" pos="0 .0001 -.3">
                <inertial mass=".074" pos="-.007 0 .011" diaginertia="8.40e-6 1.89e-5 1.26e-5"/>
                <joint name="right_ankle_pitch_joint" class="ankle" axis="0 1 0" range="-.873 .524"/>
                <body name="right_ankle_roll_link" pos="0 0 -.0176">
                  <inertial mass=".608" pos=".027 0 -.016" diaginertia="2.23e-4 1.62e-3 1.67e-3"/>
                  <joint name="right_ankle_roll_joint" class="ankle" axis="1 0 0" range="-.262 .262"/>
                  <geom class="dark" type="box" size=".09 .032 .011" pos=".037 0 -.022"/>
                  <geom class="sole" pos="-.045 0 -.025"/>
                  <geom class="sole" pos=".11 .026 -.025"/>
                  <geom class="sole" pos=".11 -.026 -.025"/>
                  <site name="right_foot" pos=".04 0 -.035"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
      <body name="waist_yaw_link">
        <inertial mass=".214" pos=".003 0 .018" diaginertia="1.07e-4 1.04e-4 1.63e-4"/>
        <joint name="waist_yaw_joint" class="hip" axis="0 0 1" range="-2.618 2.618"/>
        <geom class="dark" size=".045" fromto="0 0 -.02 0 0 .05"/>
        <body name="waist_roll_link" pos="-.004 0 .044">
          <inertial mass=".086" pos="0 0 0" diaginertia="7.08e-6 6.34e-6 8.24e-6"/>
          <joint name="waist_roll_joint" class="waist" axis="1 0 0" range="-.52 .52"/>
          <body name="torso_link">
            <inertial mass="7.818" pos=".002 0 .185" diaginertia="1.22e-1 1.10e-1 2.75e-2"/>
            <joint name="waist_pitch_joint" class="waist" axis="0 1 0" range="-.52 .52"/>
            <geom type="ellipsoid" size=".085 .11 .15" pos="0 0 .17"/>
            <geom size=".045" fromto="0 -.1 .245 0 .1 .245"/>
            <geom class="dark" type="ellipsoid" size=".07 .06 .08" pos=".005 0 .4"/>
            <geom size=".018" fromto=".058 -.025 .41 .058 .025 .41" rgba=".2 .45 .75 1"/>
            <body name="left_shoulder_pitch_link" pos=".004 .1002 .2478" euler=".279 0 0">
              <inertial mass=".718" pos="0 .036 -.012" diaginertia="4.29e-4 4.53e-4 4.23e-4"/>
              <joint name="left_shoulder_pitch_joint" class="arm" axis="0 1 0" range="-3.089 2.67"/>
              <body name="left_shoulder_roll_link" pos="0 .038 -.0138" euler="-.279 0 0">
                <inertial mass=".643" pos="0 .007 -.063" diaginertia="6.18e-4 6.91e-4 3.89e-4"/>
                <joint name="left_shoulder_roll_joint" class="arm" axis="1 0 0" range="-1.588 2.252"/>
                <geom class="dark" type="sphere" size=".043"/>
                <geom size=".033" fromto="0 0 -.02 0 0 -.1"/>
                <body name="left_shoulder_yaw_link" pos="0 .0062 -.1032">
                  <inertial mass=".734" pos=".011 -.003 -.072" diaginertia="9.99e-4 1.06e-3 4.35e-4"/>
                  <joint name="left_shoulder_yaw_joint" class="arm" axis="0 0 1" range="-2.618 2.618"/>
                  <geom size=".031" fromto="0 0 0 .015 0 -.08"/>
                  <body name="left_elbow_link" pos=".0158 0 -.0805">
                    <inertial mass=".6" pos=".065 .004 -.01" diaginertia="2.89e-4 4.15e-4 4.20e-4"/>
                    <joint name="left_elbow_joint" class="arm" axis="0 1 0" range="-1.047 2.094"/>
                    <geom size=".03" fromto="0 0 0 .1 0 -.01"/>
                    <body name="left_wrist_roll_link" pos=".1 .0019 -.01">
                      <inertial mass=".085" pos=".017 .001 0" diaginertia="4.82e-5 3.72e-5 5.48e-5"/>
                      <joint name="left_wrist_roll_joint" class="forearm" axis="1 0 0" range="-1.972 1.972"/>
                      <body name="left_wrist_pitch_link" pos=".038 0 0">
                        <inertial mass=".484" pos=".023 -.001 -.001" diaginertia="1.66e-4 4.30e-4 4.30e-4"/>
                        <joint name="left_wrist_pitch_joint" class="wrist" axis="0 1 0" range="-1.614 1.614"/>
                        <geom size=".027" fromto="-.03 0 0 .046 0 0"/>
                        <body name="left_wrist_yaw_link" pos=".046 0 0">
                          <inertial mass=".255" pos=".071 0 .002" diaginertia="1.50e-4 6.43e-4 5.60e-4"/>
                          <joint name="left_wrist_yaw_joint" class="wrist" axis="0 0 1" range="-1.614 1.614"/>
                          <geom class="dark" type="ellipsoid" size=".06 .018 .035" pos=".09 0 0"/>
                        </body>
                      </body>
                    </body>
                  </body>
                </body>
              </body>
            </body>
            <body name="right_shoulder_pitch_link" pos=".004 -.1002 .2478" euler="-.279 0 0">
              <inertial mass=".718" pos="0 -.036 -.012" diaginertia="4.29e-4 4.53e-4 4.23e-4"/>
              <joint name="right_shoulder_pitch_joint" class="arm" axis="0 1 0" range="-3.089 2.67"/>
              <body name="right_shoulder_roll_link" pos="0 -.038 -.0138" euler=".279 0 0">
                <inertial mass=".643" pos="0 -.007 -.063" diaginertia="6.18e-4 6.91e-4 3.89e-4"/>
                <joint name="right_shoulder_roll_joint" class="arm" axis="1 0 0" range="-2.252 1.588"/>
                <geom class="dark" type="sphere" size=".043"/>
                <geom size=".033" fromto="0 0 -.02 0 0 -.1"/>
                <body name="right_shoulder_yaw_link" pos="0 -.0062 -.1032">
                  <inertial mass=".734" pos=".011 .003 -.072" diaginertia="9.99e-4 1.06e-3 4.35e-4"/>
                  <joint name="right_shoulder_yaw_joint" class="arm" axis="0 0 1" range="-2.618 2.618"/>
                  <geom size=".031" fromto="0 0 0 .015 0 -.08"/>
                  <body name="right_elbow_link" pos=".0158 0 -.0805">
                    <inertial mass=".6" pos=".065 -.004 -.01" diaginertia="2.89e-4 4.15e-4 4.20e-4"/>
                    <joint name="right_elbow_joint" class="arm" axis="0 1 0" range="-1.047 2.094"/>
                    <geom size=".03" fromto="0 0 0 .1 0 -.01"/>
                    <body name="right_wrist_roll_link" pos=".1 -.0019 -.01">
                      <inertial mass=".085" pos=".017 -.001 0" diaginertia="4.82e-5 3.72e-5 5.48e-5"/>
                      <joint name="right_wrist_roll_joint" class="forearm" axis="1 0 0" range="-1.972 1.972"/>
                      <body name="right_wrist_pitch_link" pos=".038 0 0">
                        <inertial mass=".484" pos=".023 .001 -.001" diaginertia="1.66e-4 4.30e-4 4.30e-4"/>
                        <joint name="right_wrist_pitch_joint" class="wrist" axis="0 1 0" range="-1.614 1.614"/>
                        <geom size=".027" fromto="-.03 0 0 .046 0 0"/>
                        <body name="right_wrist_yaw_link" pos=".046 0 0">
                          <inertial mass=".255" pos=".071 0 .002" diaginertia="1.50e-4 6.43e-4 5.60e-4"/>
                          <joint name="right_wrist_yaw_joint" class="wrist" axis="0 0 1" range="-1.614 1.614"/>
                          <geom class="dark" type="ellipsoid" size=".06 .018 .035" pos=".09 0 0"/>
                        </body>
                      </body>
                    </body>
                  </body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position name="left_hip_pitch_joint" joint="left_hip_pitch_joint" class="hip"/>
    <position name="left_hip_roll_joint" joint="left_hip_roll_joint" class="knee"/>
    <position name="left_hip_yaw_joint" joint="left_hip_yaw_joint" class="hip"/>
    <position name="left_knee_joint" joint="left_knee_joint" class="knee"/>
    <position name="left_ankle_pitch_joint" joint="left_ankle_pitch_joint" class="ankle"/>
    <position name="left_ankle_roll_joint" joint="left_ankle_roll_joint" class="ankle"/>
    <position name="right_hip_pitch_joint" joint="right_hip_pitch_joint" class="hip"/>
    <position name="right_hip_roll_joint" joint="right_hip_roll_joint" class="knee"/>
    <position name="right_hip_yaw_joint" joint="right_hip_yaw_joint" class="hip"/>
    <position name="right_knee_joint" joint="right_knee_joint" class="knee"/>
    <position name="right_ankle_pitch_joint" joint="right_ankle_pitch_joint" class="ankle"/>
    <position name="right_ankle_roll_joint" joint="right_ankle_roll_joint" class="ankle"/>
    <position name="waist_yaw_joint" joint="waist_yaw_joint" class="hip"/>
    <position name="waist_roll_joint" joint="waist_roll_joint" class="waist"/>
    <position name="waist_pitch_joint" joint="waist_pitch_joint" class="waist"/>
    <position name="left_shoulder_pitch_joint" joint="left_shoulder_pitch_joint" class="arm"/>
    <position name="left_shoulder_roll_joint" joint="left_shoulder_roll_joint" class="arm"/>
    <position name="left_shoulder_yaw_joint" joint="left_shoulder_yaw_joint" class="arm"/>
    <position name="left_elbow_joint" joint="left_elbow_joint" class="arm"/>
    <position name="left_wrist_roll_joint" joint="left_wrist_roll_joint" class="forearm"/>
    <position name="left_wrist_pitch_joint" joint="left_wrist_pitch_joint" class="wrist"/>
    <position name="left_wrist_yaw_joint" joint="left_wrist_yaw_joint" class="wrist"/>
    <position name="right_shoulder_pitch_joint" joint="right_shoulder_pitch_joint" class="arm"/>
    <position name="right_shoulder_roll_joint" joint="right_shoulder_roll_joint" class="arm"/>
    <position name="right_shoulder_yaw_joint" joint="right_shoulder_yaw_joint" class="arm"/>
    <position name="right_elbow_joint" joint="right_elbow_joint" class="arm"/>
    <position name="right_wrist_roll_joint" joint="right_wrist_roll_joint" class="forearm"/>
    <position name="right_wrist_pitch_joint" joint="right_wrist_pitch_joint" class="wrist"/>
    <position name="right_wrist_yaw_joint" joint="right_wrist_yaw_joint" class="wrist"/>
  </actuator>
  <keyframe>
    <key name="home" qpos="0 0 .757  1 0 0 0  -.312 0 0 .669 -.363 0  -.312 0 0 .669 -.363 0
                           0 0 .073  .2 .22 0 1 0 0 0  .2 -.22 0 1 0 0 0"/>
  </keyframe>
</mujoco>
