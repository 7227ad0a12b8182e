<mujoco model="tripod">
  <option timestep=".01" integrator="implicitfast"/>
  <visual><headlight ambient=".4 .4 .4"/></visual>
  <asset>
    <texture name="tiles" type="2d" builtin="checker" width="64" height="64" rgb1="1 1 1" rgb2="0 0 0"/>
    <material name="floor" texture="tiles"/>
  </asset>
  <default>
    <joint damping=".3" armature=".02"/>
    <geom type="capsule" size=".025" conaffinity="0" density="600" rgba=".2 .6 .8 1"/>
    <position kp="20" inheritrange="1"/>
    <default class="hip"><joint axis="0 0 1" range="-45 45"/></default>
    <default class="knee"><joint axis="0 1 0" range="-40 40"/></default>
    <default class="thigh"><geom fromto=".1 0 0 .22 0 0"/></default>
    <default class="shin"><geom fromto="0 0 0 .12 0 -.17"/></default>
  </default>
  <worldbody>
    <light pos="0 0 3" directional="true"/>
    <geom type="plane" size="0 0 1" conaffinity="1" material="floor" rgba="1 1 1 1"/>
    <body name="trunk" pos="0 0 .2">
      <freejoint/>
      <geom type="sphere" size=".09" rgba=".95 .7 .2 1"/>
      <site name="trunk"/>
      <body>
        <joint name="hip0" class="hip"/><geom class="thigh"/>
        <body pos=".22 0 0"><joint name="knee0" class="knee"/><geom class="shin"/></body>
      </body>
      <body euler="0 0 120">
        <joint name="hip1" class="hip"/><geom class="thigh"/>
        <body pos=".22 0 0"><joint name="knee1" class="knee"/><geom class="shin"/></body>
      </body>
      <body euler="0 0 240">
        <joint name="hip2" class="hip"/><geom class="thigh"/>
        <body pos=".22 0 0"><joint name="knee2" class="knee"/><geom class="shin"/></body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="hip0"/><position joint="knee0"/>
    <position joint="hip1"/><position joint="knee1"/>
    <position joint="hip2"/><position joint="knee2"/>
  </actuator>
  <sensor><framezaxis name="up" objtype="site" objname="trunk"/></sensor>
</mujoco>
