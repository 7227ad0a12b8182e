"""A user's MJCF, as they save it."""

from pathlib import Path

import mujoco
import numpy as np
import pytest

import mcpjax
from mcpjax import UsageError
from mcpjax.config.settings import task_config
from mcpjax.task.engines import choose_engine
from mcpjax.task.environment import Pool
from tests import probes
from tests.carts import XML, cart, made
from tests.task.stepping import first_step, played

pytestmark = pytest.mark.usefixtures("own_catalogue")


@pytest.mark.slow
def test_delays_intervals_and_the_clock_follow_mujoco_through_two_episodes():
    xml = XML.replace("<motor ", '<motor delay=".16" nsample="8" ')
    sensors = (
        '<jointvel name="slow" joint="x" interval=".14" delay=".04" nsample="4"/><clock name="t"/>'
    )
    xml = xml.replace("</sensor>", f"{sensors}</sensor>")
    name = cart(
        mjcf=xml,
        episode_steps=300,
        start=lambda _, s, key: s.replace(extras={"way": 1.0, "steps": 0}),
        observe=lambda _, s: {"speed": s.qvel, "slow": s.sensors["slow"], "t": s.sensors["t"]},
    )
    task, engine, failures, _ = choose_engine(task_config(name, "auto", {}).task, "auto", Pool.TEST)
    assert engine == "native" and "actuator's delay" in failures and "clock" in failures
    actions = np.float32(np.random.default_rng(0).uniform(-1, 1, (600, 1)))
    steps = played(task, actions)[1]
    model, expected = mujoco.MjModel.from_xml_string(xml), []
    for episode in np.split(actions, 2):
        data = mujoco.MjData(model)
        for action in episode:
            data.ctrl = 10 + 20 * action
            mujoco.mj_step(model, data, 5)
            expected.append([data.qvel[0], *data.sensordata[1:]])
    np.testing.assert_allclose(task.spaces.join(steps.outcome.obs), expected, atol=1e-4)


def test_a_range_that_does_not_clamp_is_spanned():
    task = made(cart(mjcf=XML.replace("ctrlrange", 'ctrllimited="false" ctrlrange')))
    assert first_step(task)[1].ctrl == 30


@pytest.mark.parametrize("folder", ["robot", "."])
def test_inline_xml_finds_its_includes_beside_the_task_or_here(folder):
    Path("robot").mkdir()
    Path(folder, "cart.xml").write_text(XML)
    name = cart(mjcf='\ufeff<mujoco><include file="cart.xml"/></mujoco>')
    task_config(name, "auto", {}).task.definition._folder = Path("robot").resolve()
    assert made(name).model.body("cart").mass[0] == 1


@pytest.mark.parametrize(
    ("old", "new", "encoding", "message"),
    [
        ("", "", "utf-16", "in UTF-8"),
        ('name="push" joint="x" ctrlrange="-10 30"', 'name="hüfte" joint="x"', "cp1252", "UTF-8"),
        ('name="where"', 'name="höhe"', "cp1252", "Save it as UTF-8"),
        ('".02"/>', '".02"><flag sleep="enable"/></option>', "utf-8", 'flag sleep="enable"'),
        (
            "</actuator>",
            '<pid name="servo" joint="x" kp="5" input="pos vel" ctrlrange="-1 1"/></actuator>',
            "utf-8",
            r"of Mine: servo\[1\]\.",
        ),
    ],
)
def test_a_refusal_names_the_cause(old, new, encoding, message):
    Path("cart.xml").write_text(XML.replace(old, new), encoding)
    with pytest.raises(UsageError, match=message):
        made(cart(mjcf=Path("cart.xml").resolve()))


@pytest.mark.slow
@pytest.mark.parametrize("memory", ["110K", "60K"])
def test_a_full_arena_is_not_blamed_on_warps_setting(memory):
    crate = '<body pos="{} {} .099"><freejoint/><geom type="box" size=".1 .1 .1"/></body>'
    crates = "".join(crate.format(i % 6, 1 + i // 6) for i in range(30))
    xml = XML.replace("</worldbody>", f'<geom type="plane" size="9 9 1"/>{crates}</worldbody>')
    xml = xml.replace("<option", f'<size memory="{memory}"/><option')
    with pytest.raises(UsageError, match="memory") as refusal:
        mcpjax.check_task(
            cart(
                mjcf=xml,
                start=mcpjax.Task.start,
                update=mcpjax.Task.update,
                observe=lambda _, s: {"v": s.qvel},
                reward=lambda *_: 0,
            ),
            engine="native",
        )
    assert "max_contacts" not in str(refusal.value)


URDF = """<robot name="pendulum">
  <link name="base"/>
  <link name="pole">
    <inertial><origin xyz="0 0 -.5"/><mass value="2"/>
      <inertia ixx=".1" iyy=".1" izz=".1" ixy="0" ixz="0" iyz="0"/></inertial>
  </link>
  <joint name="pivot" type="continuous">
    <parent link="base"/><child link="pole"/><axis xyz="0 1 0"/>
  </joint>
</robot>"""


class Pendulum(mcpjax.Task):
    substeps = 1
    torque: float = 3.0

    def mjcf(self):
        spec = mujoco.MjSpec.from_file("pendulum.urdf")
        joint = {"trntype": mujoco.mjtTrn.mjTRN_JOINT, "target": "pivot"}
        spec.add_actuator(name="motor", ctrlrange=(-self.torque, self.torque), **joint)
        # It is never read, so the engine's model is made anew without it.
        site = {"objtype": mujoco.mjtObj.mjOBJ_JOINT, "objname": "pivot"}
        spec.add_sensor(name="angle", type=mujoco.mjtSensor.mjSENS_JOINTPOS, **site)
        return spec

    def start(self, state, key):
        return state

    def observe(self, state):
        return {"speed": state.qvel}

    def reward(self, before, action, after):
        return 0


@pytest.mark.parametrize("inline", [False, True])
def test_a_urdf_is_refused_until_it_has_actuators(inline):
    (file := Path("pendulum.urdf").resolve()).write_text(URDF)
    with pytest.raises(UsageError, match=r"of Mine has no actuator.* For a URDF.*add_actuator"):
        made(cart(mjcf=URDF if inline else file))


def test_a_method_of_the_settings_adds_actuators_to_a_urdf():
    Path("pendulum.urdf").write_text(URDF)
    for torque in (3, 6):
        *_, outcome = first_step(probes.environment(Pendulum, torque=torque))
        # About the pivot, the inertia is 0.1 + 2 * 0.5^2. A step lasts 2 ms.
        assert outcome.obs["speed"] == pytest.approx([torque / 0.6 * 0.002])


def test_an_mjspec_steps_as_its_xml_does_and_is_left_as_it_was():
    xml = XML.replace("<sensor>", '<sensor><clock name="unread"/>')
    spec = mujoco.MjSpec.from_string(xml)
    from_spec, from_xml = (first_step(made(cart(mjcf=x)))[2].obs for x in (spec, xml))
    assert from_spec == from_xml
    assert [sensor.name for sensor in spec.sensors] == ["unread", "where"]


def with_a_lost_joint(self):
    spec = mujoco.MjSpec.from_string(XML)
    spec.actuator("push").target = "lost"
    return spec


@pytest.mark.parametrize(
    ("mjcf", "message"),
    [
        (lambda _: None, "Mine.mjcf must be a path.*a mujoco.MjSpec, or a method"),
        (mujoco.MjModel.from_xml_string(XML), "Mine.mjcf must be a path"),
        (Pendulum.mjcf, r"(?s)Mine.mjcf cannot be loaded.*pendulum.urdf"),
        (with_a_lost_joint, r"(?s)Mine.mjcf cannot be loaded.*lost"),
    ],
)
def test_a_source_that_gives_no_model_is_named(mjcf, message):
    with pytest.raises(UsageError, match=message):
        made(cart(mjcf=mjcf))
