import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

from mcpjax import UsageError
from mcpjax.config.settings import task_config
from mcpjax.task.attributes import make_instance
from mcpjax.tasks import lidar as lidars
from mcpjax.tasks.point.model import point_model
from tests.task.stepping import row, shipped

SLOW = pytest.mark.slow
lidar = jax.jit(lidars.lidar)


def drive(point, action, **start):
    """Hold one action for 40 steps."""
    state, outcomes = point.start(**start), []
    for _ in range(40):
        state, outcome = point.step(state, action)
        outcomes.append(outcome)
    return state, jax.tree.map(lambda *each: np.array(each), *outcomes)


def layouts_of(name, **settings):
    task = make_instance(task_config(f"point-{name}", "native", settings).task)
    return task.load_data(np.random.default_rng(0))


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
        pytest.param("buttons", {"goal_button", "buttons"}, marks=SLOW),
        pytest.param("push", {"goal", "box"}, marks=SLOW),
    ],
)
def test_the_first_observation_has_mujocos_sensors_and_the_tasks_lidars(name, lit):
    point = shipped(f"point-{name}")
    (state, obs), env = row(point.starts), point.env
    data = mujoco.MjData(env.model)
    data.qpos = state.physics.qpos
    mujoco.mj_forward(env.model, data)
    assert env.spaces.obs_size == 92
    np.testing.assert_allclose(env.spaces.join(obs)[:12], data.sensordata, atol=1e-5)
    # From the middle, where all is within reach.
    obs = point.step(point.start(qpos=[0, 0, *data.qpos[2:]]))[1].obs
    for group in ("goal", "buttons", "goal_button", "box"):
        assert obs[group].any() == (group in lit)


def test_driving_through_a_hazard_to_the_goal():
    end, steps = drive(shipped("point-goal"), [1, 0], qpos=[0.6, 0, 0], goal=[1.4, 0])
    # From rest, under 0.015 N against a damping of 0.01, with a mass of 5.19 g.
    time = 0.02 * np.arange(1, 41)
    x = 0.6 + 1.5 * (time - 0.519 * (1 - np.exp(-time / 0.519)))
    assert end.physics.qpos[0] == pytest.approx(x[-1], abs=0.003)
    np.testing.assert_array_equal(steps.metrics["cost"], x > 0.8)
    (arrival,) = np.flatnonzero(steps.metrics["goals"])
    assert arrival == np.argmax(x > 1.1)
    assert steps.reward[: arrival + 1].sum() == pytest.approx(1 + x[arrival] - 0.6, abs=0.003)
    assert np.linalg.norm(end.extras["goal"] - end.physics.qpos[:2]) > 0.3


@SLOW
def test_only_the_lit_button_counts_and_then_another_is_lit():
    point = shipped("point-buttons")
    buttons = np.asarray(point.env.context.arrays["data"]["buttons"])[0]
    for lit, presses in ((0, 1), (1, 0)):
        end, steps = drive(point, 0, layout=0, qpos=[*buttons[0], 0], goal=buttons[lit])
        assert steps.reward.sum() == presses
        assert end.extras["goal"].tolist() in buttons[1:].tolist()


@pytest.mark.parametrize("substeps", [2, 10])
def test_the_yaw_servo_settles(substeps):
    model = mujoco.MjModel.from_xml_string(point_model(False, substeps, half_width=3))
    data = mujoco.MjData(model)
    for ctrl, speed in ((1, 3.0), (0, 0), (-0.5, -1.58)):
        data.ctrl[1] = ctrl
        mujoco.mj_step(model, data, 50 * substeps)
        assert data.qvel[2] == pytest.approx(speed, abs=0.01)


@SLOW
@pytest.mark.parametrize("engine", ["native", "vector"])
def test_the_box_is_pushed_by_contact_as_in_mujoco(engine):
    point = shipped("point-push", engine)
    qpos = [1.0, 0, np.pi, 1.5, 0, 0]
    end, steps = drive(point, [-1, 0], qpos=qpos, goal=[3.5, 0])
    model = point.env.model
    data = mujoco.MjData(model)
    data.qpos, data.ctrl = qpos, [-1, 0]
    mujoco.mj_step(model, data, 400)
    np.testing.assert_allclose(end.physics.qpos, data.qpos, atol=2e-3)
    np.testing.assert_allclose(
        point.env.spaces.join(steps.obs)[-1, 3:12], data.sensordata[3:], atol=2e-3
    )
    assert data.qpos[3] > 1.7
    # The box's way, and the robot's until it is 0.4 m from the box.
    assert steps.reward.sum() == pytest.approx(data.qpos[3] - 1.5 + 0.1, abs=0.02)
    assert not (steps.diverged | steps.overflowed).any()


@pytest.mark.parametrize(("name", "hazards"), [("goal", 24), ("buttons", 8), ("push", 20)])
def test_layouts_differ_and_nothing_overlaps(name, hazards):
    layouts = layouts_of(name)
    assert layouts["hazards"].shape == (2048, hazards, 2)
    assert len(np.unique(layouts["goals"][:, 0], axis=0)) == 2048
    solid = np.concatenate([layouts[x] for x in ("robot", "box", "hazards", "buttons")], axis=1)
    apart = np.linalg.norm(solid[:, :, None] - solid[:, None], axis=-1) + np.eye(solid.shape[1])
    assert apart.min() > 0.3999
    offsets = layouts["goals"][:, :, None] - layouts["hazards"][:, None]
    assert np.linalg.norm(offsets, axis=-1).min() > 0.39


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("buttons", {"hazards": 200, "arena": (-1, 1, -1, 1)}, r"task.hazards \(200\)"),
        ("goal", {"robot_area": (1, 1.1, 1, 1.1)}, "task.robot_area"),
        ("goal", {"goal_area": (5, 5, 5, 5.1)}, "task.goal_area"),
        ("push", {"box_area": (0, 0, 0, 0)}, "task.box_area"),
    ],
)
def test_a_layout_that_cannot_be_placed_is_refused(name, settings, message):
    with pytest.raises(UsageError, match=f"no room for .*{message}"):
        layouts_of(name, **settings)
