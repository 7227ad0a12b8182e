<mujoco>
  <option timestep=".01" integrator="implicitfast"/>
  <worldbody>
    <body name="tower" pos="0 0 1">
      <body name="boom">
        <joint name="boom" axis="0 1 0" range="-90 90"/>
        <geom type="capsule" size=".02" fromto="0 0 0 .5 0 0" mass="1"/>
        <body name="tip" pos=".5 0 0"/>
      </body>
    </body>
  </worldbody>
  <actuator><position joint="boom" kp="8" kv="1"/></actuator>
  <keyframe><key name="home"/></keyframe>
</mujoco>
