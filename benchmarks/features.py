"""Each feature of an MJCF, on a small model: an engine agrees with MuJoCo C, or refuses it.

    python -m benchmarks.features [--engines mjx warp] [--only WORD ...]

It exits with 1 if an engine takes a model and differs.
"""

import argparse
import sys

import jax
import mujoco
import numpy as np

from mcpjax.errors import UsageError
from mcpjax.physics import agreement
from mcpjax.physics.choice import ENGINES, compiler_options, make_engine

SUBSTEPS, STATES = 4, 32
TOLERANCE = 2e-3
"""Of the error that three quarters of the steps keep within, relative where values pass 1."""
_MODEL = """
<mujoco>
  <option timestep=".004" {option}><flag {flag}/></option>{top}
  <worldbody>
    <geom name="floor" type="plane" size="2 2 .1" {floor}/>
    <site name="hook" pos=".3 0 1.4" size=".5"/><camera name="eye" pos="0 -2 1" euler="90 0 0"/>
    <body name="upper" pos="0 0 1" {body}>
      <joint name="a" axis="0 1 0" range="-2 2" {joint}/>
      <geom name="rod" type="capsule" fromto="0 0 0 .3 0 0" size=".03" contype="0" conaffinity="0"
            {rod}/>
      <site name="elbow" pos=".3 0 .05"/>
      <body name="lower" pos=".3 0 0">
        <joint name="b" axis="0 1 1"/><site name="tip" pos=".2 0 0" zaxis="0 .2 -1"/>
        <geom name="hand" size=".05" pos=".2 0 0" contype="0" conaffinity="0"/>
      </body>
    </body>
    <body name="ball" pos="0 1 .098">
      <freejoint/><geom name="ball" {ball}/><site name="skin" size=".15"/>
    </body>{world}
  </worldbody>
  <tendon>
    <fixed name="link" {tendon}><joint joint="a" coef="1"/><joint joint="b" coef="-.5"/></fixed>
    {tendons}
  </tendon>
  <actuator><motor name="drive" joint="a" ctrlrange="-1 1" {motor}/>{actuator}</actuator>
  <sensor>{sensor}</sensor>
</mujoco>"""
_PARTS = "option flag top floor body joint rod world tendon tendons motor actuator sensor"
_ROPE = '<spatial {}><site site="hook"/><site site="elbow"/><site site="tip"/></spatial>'
_LIFTED = {"option": 'gravity="0 0 5"'}
_PAINT = '<asset><material name="paint"/></asset>'
_FRAME = 'objtype="site" objname="tip" reftype="body" refname="ball"'
_SENSORS = {
    'site="skin"': "touch accelerometer",
    'site="tip"': "velocimeter gyro force torque magnetometer rangefinder",
    'site="tip" camera="eye"': "camprojection",
    'joint="a"': "jointpos jointactuatorfrc jointlimitpos jointlimitvel jointlimitfrc",
    'tendon="link"': "tendonpos tendonactuatorfrc tendonlimitpos tendonlimitfrc",
    'actuator="drive"': "actuatorvel actuatorfrc",
    _FRAME: "framepos framequat framexaxis framelinvel frameangvel",
    'objtype="site" objname="tip"': "framelinacc frameangacc",
    'body="upper"': "subtreecom subtreelinvel subtreeangmom",
    'site="hook" objtype="site" objname="tip"': "insidesite",
    'geom1="hand" geom2="ball" cutoff="5"': "distance normal fromto",
    'geom1="floor" geom2="ball" data="found force torque dist pos normal"': "contact",
    "": "e_potential e_kinetic clock",
}
_ASSETS = """<asset>
  <hfield name="hill" nrow="3" ncol="3" size="1 1 .02 .1" elevation="0 0 0 0 0 0 0 0 1"/>
  <mesh name="lump" vertex="-.1 -.1 -.1  .1 -.1 -.1  0 .1 -.1  0 0 .1"/>
</asset>"""
_SHAPES = {
    "sphere": 'size=".1"',
    "capsule": 'size=".1 .2" euler="0 90 0"',
    "box": 'size=".1 .2 .1"',
    "cylinder": 'size=".15 .1"',
    "ellipsoid": 'size=".2 .15 .1"',
    "mesh": 'mesh="lump"',
}
_GROUNDS = {
    "plane": "",
    "box": 'size="1 1 .1" pos="0 1 -.1"',
    "cylinder": 'size=".5 .1" pos="0 1 -.1"',
    "ellipsoid": 'size=".9 .8 .2" pos="0 1 -.2"',
    "hfield": 'hfield="hill" pos=".3 1.4 0"',
}
FEATURES = {
    "plain": {},
    "actuator delay": {"motor": 'delay=".02" nsample="6"'},
    "interpolated delay": {"motor": 'delay=".01" nsample="4" interp="cubic"'},
    "sensor delay": {"sensor": '<jointvel joint="b" delay=".02" nsample="6"/>'},
    "sensor interval": {"sensor": '<jointvel joint="b" interval=".028" nsample="2"/>'},
    "sensor cutoff": {"sensor": '<jointvel joint="b" cutoff=".05"/>'},
    "rangefinder data": {"sensor": '<rangefinder site="tip" data="dist point normal"/>'},
    "rangefinder, with a material": {"top": _PAINT, "sensor": '<rangefinder site="tip"/>'},
    "rangefinder at a cylinder": {
        "top": _PAINT,
        "world": '<geom type="cylinder" size=".7 .2" contype="0" conaffinity="0"/>',
        "sensor": '<rangefinder site="tip"/>',
    },
    "springyield": {"joint": 'stiffness="50" springref="1" springyield=".1"'},
    "plugin": {
        "top": '<extension><plugin plugin="mujoco.pid"/></extension>',
        "actuator": '<plugin joint="b" plugin="mujoco.pid" ctrlrange="-1 1">'
        '<config key="kp" value="1"/></plugin>',
    },
    "actuator armature": {"motor": 'armature=".1"'},
    "actuator damping": {"motor": 'damping="3"'},
    "polynomial springs": {"joint": 'stiffness="1 20 50" springref="20" damping=".1 1 2"'},
    "polynomial tendon": {"tendon": 'stiffness="1 2 5" springlength=".3" damping=".01 .02 .02"'},
    "frictionloss": {"joint": 'frictionloss="1"', "tendon": 'frictionloss=".05"'},
    "gravcomp": {"body": 'gravcomp="1"'},
    "actuatorgravcomp": {
        "body": 'gravcomp="1"',
        "joint": 'actuatorgravcomp="true" actuatorfrcrange="-.5 .5"',
    },
    "actuatorgroupdisable": {"option": 'actuatorgroupdisable="1"', "motor": 'group="1" gear="5"'},
    "tendon armature": {"tendon": 'armature=".05"'},
    "tendon actuatorfrcrange": {
        "tendon": 'actuatorfrcrange="-.1 .1"',
        "actuator": '<motor tendon="link" ctrlrange="-1 1"/>',
    },
    "spatial tendon": {"tendons": _ROPE.format('stiffness="50" springlength=".2" range="0 .55"')},
    "muscle": {"actuator": '<muscle joint="a" lengthrange="-.1 .1" force="3" ctrlrange="0 1"/>'},
    "cylinder": {"actuator": '<cylinder joint="b" timeconst=".01" ctrlrange="-1 1"/>'},
    "pid": {"actuator": '<pid joint="b" kp="1" kv=".01" ki="5" input="pos" ctrlrange="-1 1"/>'},
    "two inputs": {"actuator": '<pid joint="b" kp="1" kv=".01" input="pos vel"/>'},
    "dcmotor": {"actuator": '<dcmotor joint="b" motorconst=".1" resistance="1"/>'},
    "refsite": {"actuator": '<position site="tip" refsite="hook" gear="0 0 1 0 0 0" kp="20"/>'},
    "slider-crank": {"actuator": '<motor cranksite="tip" slidersite="hook" cranklength="1"/>'},
    "adhesion actuator": _LIFTED
    | {"actuator": '<adhesion body="ball" ctrlrange="0 1" gain="99"/>'},
    "adhesion": _LIFTED | {"floor": 'adhesion="200"'},
    "surfacevel": {"floor": 'surfacevel="1 0 0 0 0 0"'},
    "margin and gap": {"floor": 'margin=".02" gap=".01"'},
    "condim 1": {"ball": 'size=".1" condim="1" priority="1"'},
    "condim 6": {"ball": 'size=".1" condim="6" friction="1 .05 .05"'},
    "elliptic cone": {"option": 'cone="elliptic" impratio="10"'},
    "elliptic condim 1": {"option": 'cone="elliptic"', "floor": 'condim="1" priority="1"'},
    "noslip": {"option": 'noslip_iterations="5" gravity="4 0 -9"'},
    "primalnoslip": {"option": 'noslip_iterations="5"', "flag": 'primalnoslip="enable"'},
    "override": {"option": 'o_margin=".02" o_solref=".1 1"', "flag": 'override="enable"'},
    "speculative": {"flag": 'speculative="enable"'},
    "diagexact": {"flag": 'diagexact="enable"'},
    "sleep": {"flag": 'sleep="enable"'},
    "no springs": {"flag": 'spring="disable"', "joint": 'stiffness="50" damping="1"'},
    "no dampers": {"flag": 'damper="disable"', "joint": 'stiffness="50" damping="1"'},
    "fluid": {"option": 'density="500" viscosity="1" wind="2 0 0"'},
    "fluidshape": {"option": 'density="500" wind="2 0 1"', "rod": 'fluidshape="ellipsoid"'},
    "connect": {"top": '<equality><connect body1="lower" anchor=".2 0 0"/></equality>'},
    "weld": {"top": '<equality><weld body1="ball" body2="lower" torquescale=".5"/></equality>'},
    "joint equality": {"top": '<equality><joint joint1="a" joint2="b"/></equality>'},
    "inactive equality": {"top": '<equality><weld body1="ball" active="false"/></equality>'},
    "pair": {"top": '<contact><pair geom1="ball" geom2="floor" friction=".1 .9"/></contact>'},
    **{
        f"{shape} on a {ground}": {
            "top": _ASSETS,
            "ball": f'type="{shape}" {_SHAPES[shape]}',
            "floor": "" if ground == "plane" else 'contype="0" conaffinity="0"',
            "world": "" if ground == "plane" else f'<geom type="{ground}" {_GROUNDS[ground]}/>',
        }
        for ground in _GROUNDS
        for shape in _SHAPES
    },
    **{name: {"option": f'solver="{name}"'} for name in ("CG", "PGS")},
    **{
        name: {"option": f'integrator="{name}"', "joint": 'damping="2" stiffness="9"'}
        for name in ("RK4", "implicit", "implicitfast", "discrete")
    },
    **{
        f"sensor {kind}": {"sensor": f"<{kind} {target}/>", "tendon": 'range="-.01 .01"'}
        for target, kinds in _SENSORS.items()
        for kind in kinds.split()
    },
}


def model_with(feature: str) -> mujoco.MjModel:
    parts = dict.fromkeys(_PARTS.split(), "") | {"ball": 'size=".1"'} | FEATURES[feature]
    return mujoco.MjModel.from_xml_string(_MODEL.format(**parts))


def largest_error(feature: str, engine: str) -> float:
    """It raises UsageError if the engine refuses the model."""
    model = model_with(feature)
    step = jax.vmap(make_engine(engine, model, SUBSTEPS, max_contacts=8).step)
    cases = agreement.record(model, SUBSTEPS, STATES)
    step = jax.jit(step, compiler_options=compiler_options(engine))
    after, readings = step(cases.before, cases.ctrl)
    pairs = (after.qvel, cases.after.qvel), (readings.sensordata, cases.sensordata)
    return float(np.max([np.quantile(agreement.errors(*pair), 0.75) for pair in pairs]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=ENGINES)
    parser.add_argument("--only", nargs="+", default=[""], help="Parts of features' names.")
    arguments, wrong = parser.parse_args(), 0
    for engine in arguments.engines:
        for feature in (name for name in FEATURES if any(x in name for x in arguments.only)):
            try:
                error = largest_error(feature, engine)
                verdict = f"{'agrees' if error <= TOLERANCE else 'DIFFERS'} {error:.1e}"
                wrong += not error <= TOLERANCE
            except UsageError as refusal:
                verdict = f"refused: {refusal}"
            print(f"{engine:<8}{feature:<28}{verdict}", flush=True)
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
