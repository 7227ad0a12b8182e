"""Each feature, on a small model, against MuJoCo C."""

import numpy as np
import pytest

from tests.physics.vector.oracle import check_xml, shake

INTEGRATORS = ("Euler", "implicitfast", "RK4")
LIMB = '<geom type="capsule" fromto="0 0 0 .2 .05 -.1" size=".04"/>'
FORCES = '<sensor><accelerometer site="tip"/></sensor>'


def arm(rest="", joint="", option="", flags="", body=""):
    """A slide, two hinges and a ball, with a branch and a welded body. Nothing collides."""
    return f"""
    <mujoco>
      <option timestep=".004" {option}><flag {flags}/></option>
      <default><joint armature=".01" {joint}/><geom contype="0" conaffinity="0"/></default>
      <worldbody>
        <site name="fixed" pos=".1 .2 .3" euler="30 0 10"/>
        <body name="base" pos="0 0 1" euler="10 20 30" {body}>
          <joint name="slide" type="slide" axis="1 0 1" ref=".1" range="-.2 .3"/>
          <joint name="hip" axis="0 1 0" pos=".05 0 0" ref="10" range="-20 30"/>{LIMB}
          <body name="weld" pos=".2 0 0" euler="0 40 0">{LIMB}
            <body name="shin" pos=".2 .05 -.1" {body}>
              <joint name="knee" axis="1 2 3" range="-25 15"/>
              <geom name="plate" type="box" size=".1 .05 .02" pos=".1 0 0" euler="0 10 50"/>
              <site name="tip" pos=".2 0 .03" euler="10 0 70"/>
            </body>
          </body>
          <body name="tail" pos="-.1 0 0">
            <joint name="ball" type="ball" pos="0 .02 0" range="0 30"/>{LIMB}
          </body>
        </body>
      </worldbody>
      {rest}
    </mujoco>"""


TENDONS = """
    <tendon>
      <fixed name="along" {0}><joint joint="hip" coef="1"/><joint joint="knee" coef="-.5"/></fixed>
      <fixed {0}><joint joint="slide" coef="2"/></fixed>
    </tendon>"""
ACTUATORS = (
    TENDONS.format("")
    + """
    <actuator>
      <motor joint="slide" gear="20" ctrlrange="-1 .5"/>
      <position name="servo" joint="hip" kp="30" kv="2" forcerange="-8 8"/>
      <velocity joint="knee" kv=".5" gear="2" forcerange="-1 1"/>
      <position joint="knee" kp="3" timeconst=".02"/>
      <intvelocity joint="hip" kp="5" actrange="-.1 .1"/>
      <general joint="hip" dyntype="filter" dynprm=".05" actearly="true" gaintype="affine"
               gainprm="2 .5 -.3" biastype="affine" biasprm=".2 -1 -.1"/>
      <damper joint="slide" kv="10" ctrlrange="0 1"/>
      <position tendon="along" kp="2" kv=".3" gear="1.5"/>
      <motor name="twist" joint="ball" gear=".1 .2 -.1"/>
      <general site="tip" gear="1 0 2 0 .1 0" biastype="affine" biasprm="0 0 -.5"/>
    </actuator>
    <sensor>
      <actuatorpos actuator="servo"/><actuatorvel actuator="servo"/><actuatorfrc actuator="servo"/>
      <actuatorpos actuator="twist"/><jointactuatorfrc joint="hip"/>
    </sensor>"""
)


@pytest.mark.slow
@pytest.mark.parametrize("integrator", INTEGRATORS)
def test_joints_with_limits_springs_dampers_and_friction(integrator):
    joint = 'damping=".3" stiffness="4" springref="5" frictionloss=".2" margin=".02"'
    tendons = TENDONS.format(
        'range="-.2 .3" stiffness="3" springlength="0 .1" damping=".4" frictionloss=".1"'
    )
    check_xml(arm(tendons, joint, f'integrator="{integrator}"', body='gravcomp=".7"'))


@pytest.mark.slow
@pytest.mark.parametrize("integrator", INTEGRATORS)
def test_actuators(integrator):
    xml = arm(ACTUATORS, option=f'integrator="{integrator}"')
    check_xml(xml.replace('name="hip"', 'name="hip" actuatorfrcrange="-6 7"'))


@pytest.mark.slow
@pytest.mark.parametrize(
    "softness",
    [
        'solreflimit="-800 -30" solimplimit=".5 .99 .1 .3 3.5"',
        'solreflimit=".001 .7" solimplimit="0 .8 .05 .6 1"',
        'solimplimit=".6 .9 0" margin=".4"',
    ],
)
def test_the_softness_of_constraints(softness):
    check_xml(arm(joint=softness))


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        "gravity spring limit clampctrl eulerdamp warmstart",
        "damper frictionloss refsafe",
        "constraint spring damper",
    ],
)
def test_flags_that_turn_features_off(flags):
    joint = 'damping=".3" stiffness="4" frictionloss=".2" solreflimit=".006 1"'
    off = " ".join(f'{flag}="disable"' for flag in flags.split())
    check_xml(arm(ACTUATORS, joint, flags=off, body='gravcomp=".5"'))


@pytest.mark.parametrize("integrator", INTEGRATORS)
def test_a_tumbling_body_with_thrusters_and_a_spring(integrator):
    def spin(data, random):
        shake(data, random)
        data.qvel[3:] *= 10

    xml = f"""
    <mujoco>
      <option timestep=".01" integrator="{integrator}"/>
      <worldbody>
        <body>
          <joint name="free" type="free" stiffness="2" damping=".01"/>{LIMB}<site name="tip"/>
          <body pos="0 .1 0"><geom type="box" size=".1 .02 .05"/></body>
        </body>
      </worldbody>
      <actuator>
        <motor joint="free" gear="1 0 2 0 .1 0"/>
        <general site="tip" gear="0 3 1 .1 0 0" biastype="affine" biasprm="0 0 -.5"/>
      </actuator>
    </mujoco>"""
    check_xml(xml, start=spin)


@pytest.mark.slow
def test_sensors_of_joints_frames_and_subtrees():
    objects = [("site", "tip"), ("body", "shin"), ("xbody", "tail"), ("geom", "plate")]
    objects += [("site", "fixed")]
    sensors = [
        f'<frame{name} objtype="{kind}" objname="{target}" {reference}/>'
        for kind, target in objects
        for name in (
            "pos",
            "quat",
            "xaxis",
            "yaxis",
            "zaxis",
            "linvel",
            "angvel",
            "linacc",
            "angacc",
        )
        for reference in ["", 'reftype="body" refname="tail"'][: 1 if "acc" in name else 2]
    ]
    imu = ("accelerometer", "velocimeter", "gyro", "magnetometer", "force", "torque")
    sensors += [f'<{name} site="{site}"/>' for name in imu for site in ("tip", "fixed")]
    sensors += [
        f'<subtree{name} body="{body}"/>'
        for name in ("com", "linvel", "angmom")
        for body in ("world", "weld")
    ]
    sensors += ['<jointpos joint="hip"/><jointvel joint="knee" cutoff=".5"/>']
    sensors += ['<ballquat joint="ball"/><ballangvel joint="ball"/>']
    sensors += ['<tendonpos tendon="along"/><tendonvel tendon="along"/>']
    check_xml(arm(f"{TENDONS.format('')}<sensor>{''.join(sensors)}</sensor>"))


SHAPES = {
    "plane": 'type="plane" size="0 0 1"',
    "sphere": 'type="sphere" size=".15"',
    "capsule": 'type="capsule" size=".07 .18"',
    "box": 'type="box" size=".2 .15 .1"',
}


def two_shapes(first, second, rest="", a="", b="", option="", mount="<freejoint/>"):
    mount = "" if first == "plane" else mount
    return f"""
    <mujoco>
      <option timestep=".002" {option}/>
      <worldbody>
        <body name="a" euler="10 5 0">{mount}<geom name="a" {SHAPES[first]} {a}/></body>
        <body name="b"><freejoint/><geom name="b" {SHAPES[second]} {b}/><site name="tip"/></body>
      </worldbody>
      {FORCES}{rest}
    </mujoco>"""


def anywhere_close(data, random):
    shake(data, random)
    direction = random.normal(size=3)
    data.qpos[-7:-4] = direction / np.linalg.norm(direction) * random.uniform(0.1, 0.35)
    data.qpos[-7:-4] += data.qpos[:3] if data.model.nq > 7 else 0
    data.qpos[-4:] = random.normal(size=4)


def check_contacts(xml, start=anywhere_close):
    cases = check_xml(xml, substeps=1, count=512, episode_steps=1, start=start)
    assert np.abs(cases.cfrc_ext).any(axis=(1, 2)).mean() > 0.15
    return cases


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "second"),
    [(a, b) for i, a in enumerate(SHAPES) for b in list(SHAPES)[max(i, 1) :]],
)
def test_each_pair_of_shapes_in_any_pose(first, second):
    check_contacts(two_shapes(first, second, '<sensor><contact geom1="a" geom2="b"/></sensor>'))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "second", "height", "turn"),
    [
        ("plane", "capsule", 0.24, (1, 0, 0, 0)),
        ("capsule", "capsule", 0, (1, 0, 0, 0)),
        ("box", "capsule", 0.16, (1, 0, 1, 0)),
        ("box", "box", 0.19, (1, 0, 0, 0)),
        ("box", "box", 0.19, (3, 0, 0, 1)),
    ],
)
def test_shapes_that_are_exactly_aligned(first, second, height, turn):
    def aligned(data, random):
        x, y = random.uniform(-0.1, 0.1, 2)
        data.qpos[-7:] = x, y, height or random.uniform(-0.2, 0.2), *turn

    check_contacts(two_shapes(first, second, mount="").replace('euler="10 5 0"', ""), aligned)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"a": 'condim="1"', "b": 'condim="1" margin=".02" gap=".03"'},
        {"a": 'friction=".3" solref=".01 .8" solimp=".5 .7 .02 .3 1"', "b": 'margin=".01"'},
        {"a": 'friction=".3" solref="-900 -20"', "option": 'fricmix="min" impratio="4"'},
        {"a": 'friction=".3" condim="1"', "option": 'fricmix="geometric"'},
        {"a": 'priority="1" friction=".2" solref=".05 1" margin=".01"', "b": 'margin=".02"'},
        {
            "a": 'contype="0" conaffinity="0"',
            "rest": """<contact><pair geom1="b" geom2="a" friction=".3 .9" margin=".02"
                       solref=".03 .9"/></contact>""",
        },
    ],
)
def test_the_mixing_of_contact_parameters(settings):
    counted = '<sensor><contact body1="b" num="2"/></sensor>'
    check_contacts(two_shapes("plane", "capsule", **settings).replace(FORCES, FORCES + counted))


def test_excluded_bodies_pass_through_each_other():
    xml = two_shapes("sphere", "box", '<contact><exclude body1="b" body2="a"/></contact>')
    assert not check_xml(xml, start=anywhere_close).cfrc_ext.any()


@pytest.mark.slow
def test_a_mocap_body_pushes_and_carries():
    xml = two_shapes("box", "sphere", mount="").replace('euler="10 5 0">', 'mocap="true">')
    pendulum = f'<body pos="0 0 .3"><joint axis="0 1 0"/>{LIMB}</body>'
    sensor = '<sensor><framequat objtype="geom" objname="a"/><subtreecom body="a"/></sensor>'
    check_contacts(xml.replace("</body>", f"{pendulum}</body>", 1).replace(FORCES, FORCES + sensor))


def test_touch_and_force_sensors_under_contact():
    zones = ("sphere", "capsule", "ellipsoid", "cylinder", "box")
    sites = "".join(
        f'<site name="{x}" type="{x}" size=".06 .08 .1" pos="0 .02 .12" euler="20 0 0"/>'
        for x in zones
    )
    sensors = "".join(f'<touch site="{x}"/>' for x in zones)
    sensors += '<force site="load"/><torque site="load"/><contact subtree1="world" geom2="b"/>'
    xml = two_shapes("box", "capsule", f"<sensor>{sensors}</sensor>")
    load = '<body pos=".1 0 0"><geom size=".08"/><site name="load" euler="0 30 0"/></body>'
    cases = check_contacts(xml.replace('<site name="tip"/>', f'<site name="tip"/>{sites}{load}'))
    touching = np.abs(cases.cfrc_ext).any(axis=(1, 2))
    assert all(0.1 < share < 0.9 for share in (cases.sensordata[touching, 3:8] > 0).mean(axis=0))
