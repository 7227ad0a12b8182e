"""A user's MJCF, as they save it."""

from pathlib import Path

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import mcpjax
from mcpjax import UsageError
from mcpjax.config.settings import task_config
from mcpjax.task.episodes import advance, begin
from mcpjax.task.engines import choose_engine
from tests.carts import XML, cart, made

KEY = jax.random.PRNGKey(0)
pytestmark = pytest.mark.usefixtures("own_catalogue")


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
    task, engine, failures, _ = choose_engine(task_config(name, "auto", {}).task, "auto")
    assert engine == "native" and "actuator's delay" in failures and "clock" in failures
    actions = np.float32(np.random.default_rng(0).uniform(-1, 1, (600, 1)))
    steps = jax.lax.scan(lambda x, a: advance(task, x, a, KEY), begin(task, KEY), actions)[1]
    model, expected = mujoco.MjModel.from_xml_string(xml), []
    for episode in np.split(actions, 2):
        data = mujoco.MjData(model)
        for action in episode:
            data.ctrl = 10 + 20 * action
            mujoco.mj_step(model, data, 5)
            expected.append([data.qvel[0], *data.sensordata[1:]])
    np.testing.assert_allclose(steps.outcome.obs, expected, atol=1e-4)


def test_a_range_that_does_not_clamp_is_spanned():
    task = made(cart(mjcf=XML.replace("ctrlrange", 'ctrllimited="false" ctrlrange')))
    assert task.step(task.reset(KEY)[0], jnp.ones(1), KEY)[0].ctrl == 30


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
