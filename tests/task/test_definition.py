import json
import re
from pathlib import Path
from typing import Annotated

import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import mcpjax
from mcpjax import UsageError
from mcpjax.cli.main import main
from mcpjax.config import catalogue
from mcpjax.config.settings import task_config
from mcpjax.runs.request import Request
from mcpjax.task.definition import task_name
from tests import probes
from tests.carts import XML, Cart, cart, made
from tests.task.stepping import first_step

pytestmark = pytest.mark.usefixtures("own_catalogue")


@pytest.mark.parametrize("engine", ["native", "vector"])
def test_a_step_is_mujocos(engine):
    task = made(cart(), engine, pay=3, substeps=4)
    obs, after, outcome = first_step(task, 0.5)
    assert task.spaces.describe() == "3 (where 1, speed 1, goal 1)"
    assert task.spaces.is_goal.tolist() == [False, False, True]
    assert obs["where"] != 0, "the sensors are read at the start"
    model = mujoco.MjModel.from_xml_string(XML)
    data = mujoco.MjData(model)
    data.qpos, data.ctrl = obs["where"], 20
    mujoco.mj_step(model, data, 4)
    np.testing.assert_allclose(
        task.spaces.join(outcome.obs)[:2], [*data.sensordata, *data.qvel], 1e-5
    )
    assert float(outcome.reward) == pytest.approx(3 * data.qvel[0] * obs["goal"][0] - 1, rel=1e-5)
    assert outcome.metrics.keys() == {"reward_speed", "reward_rent"}
    assert after.extras["steps"] == 1


@pytest.mark.slow
def test_it_learns_from_a_file_on_the_command_line(capsys):
    Path("my robot").mkdir()
    Path("my robot/cart.xml").write_text(XML)
    Path("my robot/cart.py").write_text(
        "from tests.carts import Cart\n"
        'class Mine(Cart, name="cart"):\n    mjcf = "cart.xml"\n    hazards: tuple[int, ...] = ()'
    )
    flags = ["--import", "my robot/cart.py", "--task.pay", "1"]
    training = ["train", str(probes.SMALL), "--task.name", "cart", "--out", "run", "--steps", "3k"]
    assert main([*training, *flags, "--ppo.learning-rate", "0.01", "--task.hazards", "1", "2"]) == 0
    assert mcpjax.Run("run").config.task.hazards == (1, 2)
    del catalogue.TASKS["cart"]
    assert mcpjax.load("run").predict([0, 0, -1], deterministic=True)[0] < -0.7
    assert main(["eval", "run"]) == 2
    assert "--import FILE" in capsys.readouterr().err
    assert main(["eval", "run", "--json", *flags]) == 0
    assert json.loads(capsys.readouterr().out)["return_mean"] > 4, "standing still earns -12"
    with pytest.raises(SystemExit):
        main(["train", "--import", "my robot/cart.py", "--help", "task"])
    assert "For each m/s." in capsys.readouterr().out


def test_an_installed_package_offers_its_tasks(monkeypatch, capsys):
    Path("robots-1.dist-info").mkdir()
    Path("robots-1.dist-info/METADATA").write_text("Name: robots\nVersion: 1\n")
    points = "[mcpjax.tasks]\nbroken = no_such_module\nrobots = offered_robots\n"
    Path("robots-1.dist-info/entry_points.txt").write_text(points)
    Path("offered_robots.py").write_text(
        "from __future__ import annotations\nimport mcpjax\n"
        'class Offered(mcpjax.Task, name="offered"):\n    "It came in a wheel."\n    size: int = 3'
    )
    monkeypatch.syspath_prepend(Path.cwd())
    catalogue.load_plugins.cache_clear()
    with pytest.warns(UserWarning, match="no_such_module did not load"):
        assert task_config("offered", "auto", {"size": "4"}).task.size == 4
    main(["list"])
    assert "It came in a wheel." in capsys.readouterr().out


@pytest.mark.parametrize("recipe", ["hierarchy", "guarded"])
def test_the_stages_of_a_general_recipe_have_its_task(recipe):
    name = cart(cost=lambda self, state: state.qvel[0] > 1)
    request = Request.read(recipe, {"task.name": name, "task.pay": 5})
    assert request.name == f"cart-{recipe}"
    tasks = []
    while request:
        config = request.new_config(lambda: False)
        tasks.append((config.task.name, config.task.pay))
        request = (request.earlier_stage(config) or (None, None))[1]
    assert tasks == [("cart", 5)] * {"hierarchy": 2, "guarded": 3}[recipe]
    with pytest.raises(UsageError, match="is for any task, so name one"):
        mcpjax.train(recipe)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"mjcf": ""}, "Mine.mjcf must be a path"),
        ({"mjcf": "lost.xml"}, "there is no file .*lost.xml"),
        ({"mjcf": XML.replace("slide", "glide")}, "cannot be loaded.*glide"),
        ({"mjcf": XML.replace("motor", "!--").replace('30"/>', "-->")}, "has no actuator"),
        ({"mjcf": XML.replace('ctrlrange="-10 30"', "")}, "give a ctrlrange.*: push"),
        ({"reward": mcpjax.Task.reward}, "must define the method reward"),
        ({"reward": lambda *_: None}, "reward returns a value as NoneType"),
        (
            {"reward": lambda *_: {"a": jnp.ones(2)}},
            r"'a' with shape \(2,\), but it must be a single",
        ),
        ({"observe": lambda _, s: s.qpos}, "observe must return a dict of arrays"),
        ({"observe": lambda _, s: {"legs": s.qpos[1:]}}, "returns an empty array for 'legs'"),
        ({"observe": lambda _, s: {"x": np.sin(s.qpos)}}, "observe needs a value.*jax.numpy"),
        ({"terminated": lambda _, s: 1 if s.qvel[0] else 0}, "terminated needs a value"),
        ({"position": lambda _, s: s.qpos}, r"must have shape \(2,\)"),
        ({"start": lambda *_: None}, "start must return a State"),
        ({"start": lambda _, s, key: s.replace(qvel=jnp.ones(3))}, r"qvel with shape \(3,\)"),
        (
            {"update": lambda _, s, key: s.replace(extras=s.extras | {"steps": 0.5})},
            r"returns extras\['steps'\] as float32\[\], but start returns it as int32\[\]",
        ),
        ({"update": lambda _, s, key: s.replace(extras={"way": 1.0})}, r"omits extras\['steps'\]"),
        (
            {"observe": lambda _, s: {"x": s.xyz}},
            "observe failed. A State has no 'xyz'. It has: qpos",
        ),
        ({"observe": lambda _, s: {"x": s.sensors["were"]}}, "unknown key 'were'.*are: where"),
        ({"reward": lambda *_: {"a\nb": 1}}, r"term 'a\\nb', whose name is not printable"),
        ({"max_contacts": 1e9}, "Mine.max_contacts must be at most 1,048,576"),
        ({"episode_steps": 0}, "Mine.episode_steps must be at least 1"),
        ({"__annotations__": {"size": int}}, "Mine.size is a setting, and needs a default"),
        ({"__annotations__": {"engine": str}, "engine": ""}, "cannot have a setting called engine"),
        ({"__annotations__": {"dt": float}, "dt": 0.1}, "cannot have a setting called dt"),
        ({"actuate": True}, "Mine.actuate hides a method of mcpjax.Task"),
        ({"load_data": {"clip": [1]}}, "Mine.load_data hides a method of mcpjax.Task"),
        ({"has_cost": True}, "Mine.has_cost needs a method called cost"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(members, message):
    with pytest.raises(UsageError, match=message):
        mcpjax.train("mlp", "run", task={"name": cart(**members)})
    assert not Path("run").exists()


def test_names_that_are_taken_or_odd_and_imports_that_are_missing(capsys):
    for name in ("ant", "hopper", "go1-joystick"):
        with pytest.raises(UsageError, match=f"has a task called {name}. Give yours another"):
            type("Mine", (Cart,), {}, name=name)
    with pytest.raises(UsageError, match="has a task called hopper"):
        mcpjax.check_task(type("hopper", (Cart,), {}))
    with pytest.raises(UsageError, match="letters, digits"):
        type("Mine", (Cart,), {}, name="a/b")
    for source in ("lost.py", "lost_module"):
        assert main(["list", "--import", source]) == 2
        assert f"--import {source} is not" in capsys.readouterr().err


def test_the_checker_names_every_nan():
    name = cart(
        observe=lambda _, s: {"fine": s.qvel, "root": jnp.sqrt(s.qpos)},
        reward=lambda _, before, action, after: {"log": jnp.log(action), "one": 1},
    )
    with pytest.raises(UsageError) as raised:
        mcpjax.check_task(name, engine="native")
    message = str(raised.value)
    assert "At the start of an episode, the observation 'root' is NaN" in message
    assert "'reward_log' is NaN or infinite, in " in message
    assert "Mine.reward returned NaN" in message and "Mine.observe returned NaN" in message
    assert "fine" not in message and "reward_one" not in message


def test_the_checker_finds_a_model_that_blows_up():
    with pytest.raises(UsageError, match="The simulation blows up"):
        mcpjax.check_task(
            cart(mjcf=XML.replace('damping="10"', 'stiffness="1e6"')), engine="native"
        )


@pytest.mark.slow
def test_a_collision_that_mjx_lacks_names_the_geoms_and_an_engine(capsys):
    post = '<geom name="post" type="ellipsoid" size=".1 .2 .3" pos="9 0 0"/>'
    name = cart(mjcf=XML.replace("<body ", f"{post}<body "))
    message = "cannot collide these geoms: ellipsoid 'post' with box 'hull'. Other shapes"
    assert main(["train", "mcp", "--task.name", name, "--engine", "mjx"]) == 2
    refusal = capsys.readouterr().err
    assert message in refusal and "--engine native" in refusal
    assert main(["check", name, "--task.pay", "0"]) == 0
    account = capsys.readouterr().out
    assert "no fault" in account and message in account and "never changed the reward" in account


def test_a_state_shows_the_keyframes_ctrl_and_then_the_last_steps():
    keyframe = '<keyframe><key qpos=".6" ctrl="7"/></keyframe></mujoco>'
    xml = XML.replace("</sensor>", '<actuatorfrc name="force" actuator="push"/></sensor>')
    task = made(
        cart(
            mjcf=xml.replace("</mujoco>", keyframe),
            observe=lambda _, s: {"ctrl": s.ctrl, "force": s.sensors["force"]},
        )
    )
    obs, _, outcome = first_step(task, 0.5)
    assert obs == {"ctrl": 7, "force": 7} and outcome.obs == {"ctrl": 20, "force": 20}


def writes_in_reward(self, before, action, after):
    after.extras["last"] = action
    return after.qvel[0]


def counts_on_itself(self, state):
    self.calls += 1
    return False


def changes_gravity(self, state):
    self.model.opt.gravity[2] = -1
    return False


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (
            {"reward": writes_in_reward},
            "Mine.reward writes to extras['last'], but the change is discarded",
        ),
        ({"update": lambda _, s, key: s.replace(sensors={})}, "update writes to sensors['where']"),
        (
            {"terminated": counts_on_itself, "calls": 0},
            "terminated sets self.calls, but later steps",
        ),
        (
            {"terminated": changes_gravity},
            "Mine changes self.model, which the physics does not see",
        ),
    ],
)
def test_what_has_no_effect_is_refused(members, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        made(cart(**members))


def test_a_task_has_its_model_before_it_is_built():
    assert Cart().model.body("cart").mass[0] == 1


class Legged(Cart):
    alternative_settings = (("speeds", "top_speed"),)

    legs: Annotated[int, mcpjax.Bounds(2, 8)] = 4
    length: Annotated[float, mcpjax.Bounds(0, above=True)] = 1.0
    speeds: tuple[Annotated[float, mcpjax.Bounds(0, 5)], ...] = (1.0, 2.0)
    top_speed: float = 0.0


def settings_of(task, **settings):
    return task_config(task_name(task), "native", settings).task


def test_a_setting_may_be_at_its_bounds():
    assert [settings_of(Legged, legs=legs).legs for legs in (2, "8")] == [2, 8]


def test_giving_one_of_the_alternative_settings_clears_the_others():
    configs = settings_of(Legged), settings_of(Legged, top_speed=3), settings_of(Legged, speeds=[4])
    assert [(x.speeds, x.top_speed) for x in configs] == [((1, 2), 0), ((), 3), ((4,), 0)]


@pytest.mark.parametrize(
    ("members", "settings", "message"),
    [
        ({}, {"legs": 9}, "task.legs must be at least 2 and at most 8"),
        ({}, {"length": 0}, "task.length must be above 0"),
        ({}, {"speeds": [1, 6]}, "task.speeds must be at least 0 and at most 5"),
        ({"legs": 1}, {}, "Mine.legs must be at least 2"),
        ({}, {"speeds": [1], "top_speed": 3}, "either task.speeds or task.top_speed"),
        ({}, {"speeds": []}, "either task.speeds or task.top_speed"),
        ({"alternative_settings": (("speeds", "top_sped"),)}, {}, "Did you mean 'top_speed'"),
        ({"alternative_settings": ("speeds", "top_speed")}, {}, "Mine.alternative_settings"),
    ],
)
def test_a_setting_is_refused_by_name(members, settings, message):
    with pytest.raises(UsageError, match=message):
        settings_of(type("Mine", (Legged,), members), **settings)
