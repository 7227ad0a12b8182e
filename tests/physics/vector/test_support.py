import mujoco
import pytest

import mcpjax
from mcpjax.cli.main import main
from mcpjax.config.settings import task_config
from mcpjax.physics.vector import support
from mcpjax.runs.folder import RunFolder
from mcpjax.task.engines import choose_engine
from mcpjax.task.environment import Pool


def model_xml(rest="", option="", joint="", geom="", body=""):
    return f"""
    <mujoco>
      <option {option}/>
      <worldbody>
        <geom type="plane" size="0 0 1"/><site name="top" pos="0 0 2"/>
        <camera name="eye" mode="trackcom"/>
        <body name="bob" pos="0 0 1">
          <joint name="swing" axis="0 1 0" {joint}/><geom size=".1 .1 .1" pos=".3 0 0" {geom}/>
          <site name="tip" pos=".3 0 0"/>{body}
        </body>
      </worldbody>
      <actuator><motor joint="swing" ctrlrange="-1 1"/></actuator>
      {rest}
    </mujoco>"""


def lacking(**parts):
    return support.unsupported(mujoco.MjModel.from_xml_string(model_xml(**parts)))


def actuator(element):
    return {"rest": f"<actuator>{element}</actuator>"}


def sensor(element):
    return {"rest": f"<sensor>{element}</sensor>"}


CHAIN = '<body><joint/><geom size=".01" contype="0" conaffinity="0"/></body>'


def tendon(middle):
    drums = "".join(
        f'<geom name="{name}" type="cylinder" size=".02 .1" pos="{x} .1 .5" contype="0" '
        f'conaffinity="0"/>'
        for name, x in (("a", 0.1), ("b", 0.2))
    )
    path = f'<site site="top"/>{middle}<site site="tip"/>'
    return {
        "rest": f"<tendon><spatial stiffness='1'>{path}</spatial></tendon>",
        "body": f'<site name="elbow" pos=".1 0 .3"/>{drums}',
    }


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ({"option": 'integrator="discrete"'}, "the integrator discrete"),
        ({"rest": '<option><flag primalnoslip="enable"/></option>'}, 'primalnoslip="enable"'),
        ({"option": 'solmix="series"'}, "the solmix series"),
        ({"rest": '<option><flag sleep="enable"/></option>'}, 'the flag sleep="enable"'),
        ({"rest": '<option><flag override="enable"/></option>'}, 'the flag override="enable"'),
        ({"geom": 'adhesion="1"'}, "geom_adhesion"),
        ({"geom": 'surfacevel="1 0 0 0 0 0"'}, "geom_surfacevel"),
        ({"joint": 'stiffness="1 2"'}, "jnt_stiffnesspoly"),
        (tendon('<site site="elbow" capstan=".3"/>'), "capstan friction"),
        (
            tendon('<geom geom="a" sidesite="tip"/><geom geom="b" sidesite="tip"/>'),
            "tendons around several geoms",
        ),
        (actuator('<motor joint="swing" delay=".01" nsample="4"/>'), "an actuator's delay"),
        (actuator('<motor joint="swing" armature=".1"/>'), "actuator_armature"),
        (actuator('<muscle joint="swing" lengthrange="0 1"/>'), "the gaintype muscle"),
        (sensor("<clock/>"), "the sensor clock"),
        (sensor('<gyro site="tip" interval=".1" nsample="2"/>'), "a sensor's delay, interval"),
        ({"body": CHAIN * 128}, "models with 129 degrees of freedom (it takes 1 to 128)"),
        (sensor('<framepos objtype="camera" objname="eye"/>'), 'a camera with mode="trackcom"'),
        (sensor('<rangefinder camera="eye"/>'), "rangefinders on a camera"),
    ],
)
def test_what_is_not_supported_is_named(parts, words):
    assert words in ", ".join(lacking(**parts))


def test_all_reasons_are_given_at_once_and_each_only_once():
    parts = actuator('<motor joint="swing" delay=".01" nsample="4" armature=".1"/>')
    assert lacking(**parts) == ["an actuator's delay or history (nsample)", "actuator_armature"]


def test_a_pair_that_needs_mujoco_is_refused_for_cuda_alone():
    pebble = '<worldbody><geom type="ellipsoid" size=".1 .2 .3" {}/></worldbody>'
    model = mujoco.MjModel.from_xml_string(model_xml(pebble.format("")))
    assert support.unsupported(model) == []
    assert support.unsupported(model, on_cuda=True) == ["sphere-ellipsoid collisions on a GPU"]
    scenery = model_xml(pebble.format('contype="0" conaffinity="0"'))
    assert support.unsupported(mujoco.MjModel.from_xml_string(scenery), on_cuda=True) == []


def test_a_field_that_is_not_listed_is_refused_unless_it_is_blank(monkeypatch):
    listed = support._FIELDS["dof"].replace("armature", "")
    monkeypatch.setitem(support._FIELDS, "dof", listed)
    assert not lacking()
    assert lacking(joint='armature=".1"') == ["dof_armature"]


def task(name, **parts):
    methods = {"observe": lambda _, s: {"q": s.qpos}, "reward": lambda _, a, b, s: s.qpos[0]}
    type(name, (mcpjax.Task,), {"mjcf": model_xml(**parts)} | methods, name=name)
    small = "--steps 64 --ppo.envs 4 --ppo.rollout-steps 16 --eval.every 0 --log.progress false"
    return ["train", "mlp", "--task.name", name, "--out", "run", *small.split()]


@pytest.mark.slow
def test_auto_falls_back_with_the_words_that_vector_is_refused_with(capsys, tmp_path):
    command = task("sticky-pendulum", option='solmix="series"', geom='adhesion="1"')
    words = "The vector engine does not support geom_adhesion, the solmix series."
    assert main([*command, "--engine", "vector"]) == 2
    assert capsys.readouterr().err == f"mcpjax: {words} Use --engine native, or --engine auto.\n"
    assert not (tmp_path / "run").exists()
    assert main(command) == 0
    assert capsys.readouterr().err == f"Stepping on the native engine. {words}\n"
    assert RunFolder(tmp_path / "run").manifest()["engine"] == "native"


@pytest.mark.slow
def test_auto_takes_the_vector_engine_and_names_solver_limits_that_it_ignores():
    task("capped-pendulum", option='solver="PGS" iterations="2"')
    choice = choose_engine(task_config("capped-pendulum", "auto", {}).task, "auto", Pool.TRAINING)
    assert choice.engine == "vector" and "ignores solver=pgs, iterations=2." in str(choice)
