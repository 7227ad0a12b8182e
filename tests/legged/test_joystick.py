"""The joystick tasks' shared parts, on the shipped robots."""

import mujoco
import numpy as np
import pytest

import mcpjax
from examples.drive import Driver
from mcpjax.api.arguments import ChosenPolicy
from mcpjax.legged import Reflection, robot
from mcpjax.reports.rendering import steering
from mcpjax.tasks.g1 import G1Joystick
from mcpjax.tasks.go1 import Go1Joystick
from tests import probes
from tests.task.stepping import played

CALM = {"noise": 0, "randomization": 0, "hardware_randomization": 0, "push": 0}


def test_the_g1_has_its_published_mass_and_joints_and_stands_on_the_floor():
    model = G1Joystick().model
    assert (model.nu, model.body_mass.sum()) == (29, pytest.approx(33.34, abs=0.01))
    mujoco.mj_resetDataKeyframe(model, data := mujoco.MjData(model), 0)
    mujoco.mj_kinematics(model, data)
    assert data.site("left_foot").xpos[2] == pytest.approx(0, abs=0.005)


def test_the_reflection_swaps_the_sides_and_negates_roll_and_yaw():
    model = G1Joystick().model
    image = Reflection(model).joints(np.arange(1, 30)).tolist()
    assert image[:15] == [7, -8, -9, 10, 11, -12, 1, -2, -3, 4, 5, -6, -13, -14, 15]
    assert image[15:22] == [23, -24, -25, 26, -27, 28, -29]


def test_a_motor_becomes_a_servo_and_keeps_its_torque_limit():
    spec = mujoco.MjSpec.from_string(
        '<mujoco><worldbody><body><joint name="knee"/><geom size="1"/></body></worldbody>'
        '<actuator><motor joint="knee" gear="20" ctrlrange="-1 2"/></actuator></mujoco>'
    )
    robot.make_servos(spec, {"*nee": 30.0}, 2.0, "Leg")
    data = mujoco.MjData(model := spec.compile())
    for target, torque in ((0.5, 13), (3, 40), (-3, -20)):
        data.ctrl, data.qvel = target, 1
        mujoco.mj_forward(model, data)
        assert data.qfrc_actuator[0] == pytest.approx(torque)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"scene": "none.xml"}, "there is no file none.xml"),
        ({"feet": ("FR", "FL")}, "must name 4"),
        ({"feet": ("FR", "FL", "RR", "LR")}, "'LR'"),
        ({"keyframe": "stand"}, "keyframe 'stand'"),
        ({"action_scale": {"*hip": 0.3}}, "no value for the joint 'FR_thigh'"),
        ({"action_scale": {"*knee": 0.3, "*": 0.5}}, "'\\*knee' applies to none"),
        pytest.param({"symmetric": True}, r"in velocity\[0\]", marks=pytest.mark.slow),
    ],
)
def test_a_mistake_in_a_robots_class_is_named(members, message):
    with pytest.raises(mcpjax.UsageError, match=message):
        probes.environment(type("Mine", (Go1Joystick,), members))


@pytest.mark.slow
def test_a_robot_that_stands_as_told_moves_up_through_the_rows():
    env = probes.environment("go1-rough", command=(0, 0, 0), training_episode_steps=30, **CALM)
    rows = played(env, np.zeros((91, 12)), envs=8)[1].outcome.metrics["row"][::30]
    # A first episode may be cut too short for the robot to lose the speed that it starts with.
    assert rows[0].max() <= 2 and (np.diff(rows[1:], axis=0) == 1).all()


@pytest.mark.slow
def test_an_evaluation_reports_each_row():
    scores = mcpjax.evaluate("pretrained:go1-rough", episodes=48, task={"episode_steps": 100})
    counts = [scores[f"row={row}/episodes"] for row in range(6)]
    errors = [scores[f"row={row}/velocity_error_mean"] for row in range(6)]
    assert sum(counts) == 48 and scores["velocity_error_mean"] < 0.4
    assert np.average(errors, weights=counts) == pytest.approx(scores["velocity_error_mean"])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["g1-joystick", "go1-rough"])
def test_the_example_driver_sees_what_the_task_observes_and_walks(name):
    run, command = f"pretrained:{name}", [0.6, 0, 0]
    (episode,) = mcpjax.rollout(run, steps=120, task=CALM | {"command": command, "terrain_seed": 0})
    model = mcpjax.Run(run).config.task.blank_task().model
    driver, data = Driver(mcpjax.export(run, "policy.onnx"), model), mujoco.MjData(model)
    driver.reset(data)
    data.qpos = episode.qpos[-1]
    groups = driver.observe(data, np.array(command))
    for group in driver.about["observation"]:
        if group["name"] in ("gravity", "joints_from_home", "heights"):
            expected = episode.obs[-1, group["start"] :][: group["size"]]
            np.testing.assert_allclose(groups[group["name"]], expected, atol=1e-3)
    driver.reset(data)
    for _ in range(200):
        driver.step(data, command)
    assert data.qpos[0] == pytest.approx(2.4, abs=0.6)


@pytest.mark.slow
def test_the_keyboard_steers_a_live_policy():
    player, params = ChosenPolicy.of("pretrained:go1-joystick", "best").player({"push": 0})
    keys = steering.Steering(player.env.steering_limits)
    views = steering.live_views(player, params, 0, keys)
    for presses, expected in (
        ([steering.UP] * 3, 0.9),
        ([steering.ENTER, steering.DOWN, steering.DOWN], -0.6),
    ):
        for key in presses:
            keys.press(key)
        speeds = [next(views).gait["velocity"][0] for _ in range(100)]
        assert np.mean(speeds[50:]) == pytest.approx(expected, abs=0.2)


@pytest.mark.slow
def test_the_report_shows_the_gait():
    figure = mcpjax.report("pretrained:go1-joystick").figures["gait"]
    labels = [plot.get_ylabel() for plot in figure.axes]
    assert {"forward, m/s", "foot down", "torque, N m"} <= set(labels)
