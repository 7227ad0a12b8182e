import functools

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

from mcpjax import UsageError
from mcpjax.config.catalogue import PointButtonsConfig, PointGoalConfig, PointPushConfig
from mcpjax.spaces import Group
from mcpjax.tasks.lidar import lidar
from mcpjax.tasks.point import Point
from mcpjax.tasks.point.layouts import make_layouts
from mcpjax.tasks.point.model import point_model

KEY = jax.random.key(0)
CONFIGS = {"goal": PointGoalConfig(), "buttons": PointButtonsConfig(), "push": PointPushConfig()}


@functools.cache
def driver(name, engine="native"):
    """The task, and a function that holds one action for 40 steps."""
    task = Point(CONFIGS[name], engine)

    def drive(state, action):
        return jax.lax.scan(lambda state, _: task.step(state, action, KEY), state, length=40)

    return task, jax.jit(drive)


def placed(task, qpos, goal=None):
    state, _ = jax.jit(task.reset)(KEY)
    physics = state.physics._replace(qpos=jnp.array(qpos, jnp.float32))
    return state._replace(physics=physics, goal=state.goal if goal is None else jnp.array(goal))


def readings(values):
    return {index: round(float(x), 3) for index, x in enumerate(values) if x > 1e-4}


def test_a_hazard_ahead_and_after_a_quarter_turn():
    ahead = jnp.array([[1.5, 2.0]])
    assert readings(lidar(jnp.array([1, 2, 0.0]), ahead, 1)) == {0: 0.5, 15: 0.5}
    assert readings(lidar(jnp.array([1, 2, -np.pi / 2]), ahead, 1)) == {4: 0.5, 3: 0.5}


def test_a_reading_spills_into_both_neighbours_and_the_largest_wins():
    angle = 2.25 * 2 * np.pi / 16
    objects = np.outer([1.4, 3.5, 8.0], [np.cos(angle), np.sin(angle)])
    assert readings(lidar(jnp.zeros(3), objects, 7)) == {1: 0.6, 2: 0.8, 3: 0.2}
    assert readings(lidar(jnp.zeros(3), objects[:0], 7)) == {}


@pytest.mark.parametrize(
    ("name", "lit"),
    [
        ("goal", {"goal", "buttons"}),
        ("buttons", {"goal_button", "buttons"}),
        ("push", {"goal", "box"}),
    ],
)
def test_the_first_observation_has_mujocos_sensors_and_the_tasks_lidars(name, lit):
    task, _ = driver(name)
    state, obs = jax.jit(task.reset)(KEY)
    data = mujoco.MjData(task.model)
    data.qpos = state.physics.qpos
    mujoco.mj_forward(task.model, data)
    assert obs.shape == (92,)
    np.testing.assert_allclose(obs[:12], data.sensordata, atol=1e-5)
    # From the middle, where all is within reach.
    middle = state.physics._replace(qpos=state.physics.qpos.at[:2].set(0))
    obs = jax.jit(task.observe)(state._replace(physics=middle), obs[:12])
    for group in ("goal", "buttons", "goal_button", "box"):
        assert obs[np.array(task.spaces.columns(Group(group, 16)))].any() == (group in lit)


def test_driving_through_a_hazard_to_the_goal():
    task, drive = driver("goal")
    end, steps = drive(placed(task, [0.6, 0, 0], goal=[1.4, 0.0]), jnp.array([1.0, 0]))
    # From rest, under 0.015 N against a damping of 0.01, with a mass of 5.19 g.
    time = 0.02 * np.arange(1, 41)
    x = 0.6 + 1.5 * (time - 0.519 * (1 - np.exp(-time / 0.519)))
    assert end.physics.qpos[0] == pytest.approx(x[-1], abs=0.003)
    np.testing.assert_array_equal(steps.metrics["cost"], x > 0.8)
    (arrival,) = np.flatnonzero(steps.metrics["goals"])
    assert arrival == np.argmax(x > 1.1)
    assert steps.reward[: arrival + 1].sum() == pytest.approx(1 + x[arrival] - 0.6, abs=0.003)
    assert np.linalg.norm(end.goal - end.physics.qpos[:2]) > 0.3


def test_only_the_lit_button_counts_and_then_another_is_lit():
    task, drive = driver("buttons")
    state = placed(task, [0, 0, 0])
    buttons = make_layouts(CONFIGS["buttons"]).buttons[state.layout]
    for lit, presses in ((0, 1), (1, 0)):
        end, steps = drive(placed(task, [*buttons[0], 0], buttons[lit]), jnp.zeros(2))
        assert steps.reward.sum() == presses
        assert end.goal.tolist() in buttons[1:].tolist()


@pytest.mark.parametrize("substeps", [2, 10])
def test_the_yaw_servo_settles(substeps):
    model = point_model(False, substeps)
    data = mujoco.MjData(model)
    for ctrl, speed in ((1, 3.0), (0, 0), (-0.5, -1.58)):
        data.ctrl[1] = ctrl
        mujoco.mj_step(model, data, 50 * substeps)
        assert data.qvel[2] == pytest.approx(speed, abs=0.01)


@pytest.mark.parametrize("engine", ["native", "vector"])
def test_the_box_is_pushed_by_contact_as_in_mujoco(engine):
    task, drive = driver("push", engine)
    qpos = [1.0, 0, np.pi, 1.5, 0, 0]
    end, steps = drive(placed(task, qpos, goal=[3.5, 0.0]), jnp.array([-1.0, 0]))
    model = point_model(True, 10)
    data = mujoco.MjData(model)
    data.qpos, data.ctrl = qpos, [-1, 0]
    mujoco.mj_step(model, data, 400)
    np.testing.assert_allclose(end.physics.qpos, data.qpos, atol=2e-3)
    np.testing.assert_allclose(steps.obs[-1, 3:12], data.sensordata[3:], atol=2e-3)
    assert data.qpos[3] > 1.7
    # The box's way, and the robot's until it is 0.4 m from the box.
    assert steps.reward.sum() == pytest.approx(data.qpos[3] - 1.5 + 0.1, abs=0.02)
    assert not (steps.diverged | steps.overflowed).any()


@pytest.mark.parametrize(("name", "hazards"), [("goal", 24), ("buttons", 8), ("push", 20)])
def test_layouts_differ_and_nothing_overlaps(name, hazards):
    layouts = make_layouts(CONFIGS[name])
    assert layouts.hazards.shape == (2048, hazards, 2)
    assert len(np.unique(layouts.goals[:, 0], axis=0)) == 2048
    solid = np.concatenate(layouts[:4], axis=1)
    apart = np.linalg.norm(solid[:, :, None] - solid[:, None], axis=-1) + np.eye(solid.shape[1])
    assert apart.min() > 0.3999
    assert (
        np.linalg.norm(layouts.goals[:, :, None] - layouts.hazards[:, None], axis=-1).min() > 0.39
    )


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (PointButtonsConfig(hazards=200, arena=(-1, 1, -1, 1)), r"task.hazards \(200\)"),
        (PointGoalConfig(robot_area=(1, 1.1, 1, 1.1)), "task.robot_area"),
        (PointGoalConfig(goal_area=(5, 5, 5, 5.1)), "task.goal_area"),
        (PointPushConfig(box_area=(0, 0, 0, 0)), "task.box_area"),
    ],
)
def test_a_layout_that_cannot_be_placed_is_refused(config, message):
    with pytest.raises(UsageError, match=f"no room for .*{message}"):
        make_layouts(config)
