"""What a run records of its robot, for an export and to tell whether it is still the same."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mcpjax
from mcpjax.runs.edits import changes, other_robot, reordered_actuators
from mcpjax.task.fingerprint import fingerprint
from tests.carts import made

pytestmark = pytest.mark.usefixtures("own_catalogue")
LEG = """<mujoco>
  <default><geom size=".1" pos="0 0 -.2"/><position kp="9" ctrlrange="-1 1"/></default>
  <worldbody><body><joint name="hip" axis="0 1 0"/><geom/>
    <body pos="0 0 -.5"><joint name="knee" axis="0 1 0"/><geom/></body></body></worldbody>
  <actuator><position joint="knee"/><position joint="hip"/></actuator>
  <keyframe><key qpos=".1 .1"/><key name="bent" qpos="-.3 .6"/></keyframe>
</mujoco>"""
BENT = np.array([-0.3, 0.6])


def of(**members):
    methods = {"observe": lambda _, s: {"q": s.qpos}, "reward": lambda _, b, a, s: s.qpos[0]}
    type("Leg", (mcpjax.Task,), {"mjcf": LEG} | methods | members, name="leg")
    return fingerprint(made("leg"))


def as_once_stored(found):
    kept = [{k: x[k] for k in ("name", "ctrlrange") if k in x} for x in found["actuators"]]
    return found | {"format": 2, "actuators": kept}


def test_each_actuator_has_its_joint_and_its_clamp():
    first, second = of(actuate=lambda _, s, action: 3 * action)["actuators"]
    assert first == {"name": "number 0", "joint": "knee", "ctrlrange": [-3, 3], "clamp": [-1, 1]}
    assert second["joint"] == "hip"


def starting(pose, noise):
    return lambda _, s, key: s.replace(qpos=pose + noise * jax.random.normal(key, (2,)))


@pytest.mark.parametrize(
    ("members", "home"),
    [
        ({}, [0.1, 0.1]),
        ({"start": starting(BENT, 0.05)}, BENT),
        ({"start": starting(np.array([0.7, 0.2]), 0)}, [0.7, 0.2]),
        ({"actuate": lambda _, s, action: BENT[::-1] + action / 2}, BENT),
        (
            {
                "mjcf": LEG.replace('position kp="9"', "motor").replace("position", "motor"),
                "actuate": lambda _, s, action: 9 * (action + (BENT - s.qpos)[::-1]),
            },
            BENT,
        ),
    ],
)
def test_home_is_the_pose_that_the_task_is_built_around(members, home):
    assert [joint["home"] for joint in of(**members)["joints"]] == pytest.approx(home)


def test_a_delay_keeps_the_scale_and_a_filter_does_not():
    def update(self, state, key):
        return state.replace(
            extras={"queue": jnp.vstack([state.extras["queue"][1:], state.action])}
        )

    queued = of(
        start=lambda _, s, key: s.replace(extras={"queue": jnp.zeros((3, 2))}),
        update=update,
        actuate=lambda _, s, action: 0.25 + s.extras["queue"][0] / 2,
    )
    assert queued["actuators"][0]["ctrlrange"] == [-0.25, 0.75]
    assert not list(other_robot(of(actuate=lambda _, s, action: 0.25 + action / 2), queued))
    stored = queued | {"format": 2, "actuators": [{"name": x["name"]} for x in queued["actuators"]]}
    assert changes(stored, queued) == []
    assert "ctrlrange" not in of(actuate=lambda _, s, a: (s.ctrl + a) / 2)["actuators"][0]


def test_unnamed_actuators_may_not_swap_and_names_and_groups_are_no_edit():
    before = of()
    knee, hip = '<position joint="knee"/>', '<position joint="hip"/>'
    swapped = of(mjcf=LEG.replace(knee + hip, hip + knee))
    assert reordered_actuators(before, swapped) and list(other_robot(before, swapped))
    xml = LEG.replace('joint="knee"', 'name="shin" joint="knee"').replace('"hip"', '"waist"')
    renamed = of(mjcf=xml.replace("<geom/>", '<geom group="3"/>'))
    for stored in (before, as_once_stored(before)):
        assert changes(stored, renamed) == [] and not reordered_actuators(stored, renamed)
    assert changes(as_once_stored(renamed), before) == []
