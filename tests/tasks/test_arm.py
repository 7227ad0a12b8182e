"""The arm's tasks against dm_control's, and under their teacher."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import mcpjax
from mcpjax.config.settings import task_config
from mcpjax.learning.teacher import from_script
from mcpjax.task.episodes import begin_all, episode_keys, play
from mcpjax.tasks.arm.kinematics import pinch_jacobian
from mcpjax.tasks.arm.model import arm_model
from mcpjax.tasks.arm.starts import make_head_starts
from tests.task.stepping import row, shipped

RANDOM = np.random.default_rng(0)
ORIGINALS = {
    "stack-2-bricks": ("stack_2_bricks_features", 68),
    "place-cradle": ("place_cradle_features", 58),
    "reassemble-3-bricks": ("reassemble_3_bricks_fixed_order_features", 81),
}
every_task = pytest.mark.parametrize(
    "name",
    [x if x == "place-cradle" else pytest.param(x, marks=pytest.mark.slow) for x in ORIGINALS],
)


@pytest.fixture
def original(name, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    env = pytest.importorskip("dm_control.manipulation").load(ORIGINALS[name][0], seed=0)
    env.reset()
    return env


def copy_of(original, arm):
    """Return our state, with the original's joints and poses."""
    data, named = original.physics.data, original.physics.named.data
    fixed = "pedestal/" if arm.env.calls.task.cradle else "duplo2x4/"
    poses = {"mocap_pos": named.xpos[fixed][None], "mocap_quat": named.xquat[fixed][None]}
    return arm.start(qpos=data.qpos, qvel=data.qvel, **poses)


@every_task
def test_observations_and_action_limits_are_the_originals(name, original):
    arm, limits = shipped(name), original.action_spec()
    task = arm.env
    np.testing.assert_allclose(task.spaces.action_high, limits.maximum)
    np.testing.assert_allclose(task.spaces.action_low, limits.minimum)
    assert task.control_step == original.control_timestep()

    @jax.jit
    def observe(state, torques):
        sensors = {f"torque{joint}": torques[joint] for joint in range(6)}
        return task.spaces.join(task.calls.observe(task.shown(state).replace(sensors=sensors)))

    for _ in range(5):
        data = original.physics.data
        data.qpos[:6] = RANDOM.uniform(1, 5, 6)
        data.qvel[:] = RANDOM.normal(0, 1, len(data.qvel))
        data.qpos[9:].reshape(-1, 7)[:, 2] += 0.1
        theirs = original.step(RANDOM.uniform(limits.minimum, limits.maximum)).observation
        flat = np.concatenate([x.ravel() for x in theirs.values()])
        torques = original.physics.bind(original.task.arm.joint_torque_sensors).sensordata
        obs = observe(copy_of(original, arm), np.float32(torques).reshape(6, 3))
        assert obs.shape == (ORIGINALS[name][1],) == (task.spaces.obs_size,)
        np.testing.assert_allclose(obs, flat, atol=1e-4)


@every_task
def test_rewards_are_the_originals_for_the_same_poses(name, original):
    arm, data, rewards = shipped(name), original.physics.data, []

    @jax.jit
    def reward(state):
        return task.reward(shown := arm.env.shown(state), jnp.zeros(9), shown)

    start, task = copy_of(original, arm).physics, arm.env.calls.task
    heights = {1: [0], 2: [0.0192], 3: [0.0384, 0.0192]}[task.bricks]
    for spread in np.geomspace(1e-4, 0.2, 60):
        data.qpos[:6] = start.qpos[:6] + RANDOM.normal(0, 0.2, 6)
        for pose, height in zip(data.qpos[9:].reshape(-1, 7), heights, strict=True):
            pose[:3] = start.mocap_pos[0] + (0, 0, height) + RANDOM.normal(0, spread, 3)
            pose[3:] = start.mocap_quat[0]
            turn = RANDOM.normal(0, 10 * spread, 3) + np.array([0, 0, np.pi * RANDOM.integers(2)])
            mujoco.mju_quatIntegrate(pose[3:], turn, 1)
        original.physics.forward()
        rewards.append(original.task.get_reward(original.physics))
        assert reward(copy_of(original, arm)) == pytest.approx(rewards[-1], abs=1e-3)
    assert min(rewards) < 0.2 < 0.9 < max(rewards)


def test_the_scripts_jacobian_is_mujocos():
    model = mujoco.MjModel.from_xml_string(arm_model(1, cradle=True, substeps=8))
    data = mujoco.MjData(model)
    data.qpos[:6] = RANDOM.uniform(0, 6, 6)
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    expected = np.zeros((6, model.nv))
    mujoco.mj_jacSite(model, data, expected[:3], expected[3:], model.site("pinch").id)
    np.testing.assert_allclose(jax.jit(pinch_jacobian)(data.qpos[:6]), expected[:, :6], atol=1e-5)


@every_task
def test_starts_differ_and_nothing_is_in_collision(name):
    task = shipped(name).env
    starts, data = jax.device_get(task.context.arrays["data"]), mujoco.MjData(task.model)
    assert len(np.unique(starts["qpos"][:, 9])) > 1000
    for index in range(0, 1000, 10):
        for field, rows in starts.items():
            setattr(data, field, rows[index])
        mujoco.mj_step(task.model, data, 20)
        np.testing.assert_allclose(data.qpos[9:], starts["qpos"][index, 9:], atol=2e-4)
        assert data.site("pinch").xmat[8] == pytest.approx(-1, abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "reward"), [("stack-2-bricks", "staged"), ("reassemble-3-bricks", "dense")]
)
def test_the_teacher_solves_it_with_the_nine_actions_and_the_shaping_leads_the_way(name, reward):
    env = shipped(name, reward=reward).env
    advice = from_script("arm", env.spaces)

    def act(memory, episodes):
        return *advice.act(memory, episodes.obs, episodes.length == 0), {}

    def demonstrate():
        episodes = begin_all(env, episode_keys(0, 8))
        return play(env, act, None, episodes, 250, lambda step: step.transition.outcome)

    stats, steps = jax.device_get(jax.jit(demonstrate)())
    succeeded = stats.totals["success"] == 1
    assert succeeded.sum() >= 7 and not (stats.diverged | stats.overflowed).any()
    plain = steps.metrics["original_return"][:, succeeded]
    shaping = steps.reward[:, succeeded] - plain
    assert np.median(plain[-1]) > 0.9 > 0.3 > np.median(plain[0])
    # The shaping rises through the quarters of the way to a solution, and is whole at the end.
    ways = [x[: np.argmax(x > 0.98)] for x in shaping.T]
    quarters = [[part.mean() for part in np.array_split(x, 4)] for x in ways if len(x)]
    assert (np.diff(np.median(quarters, axis=0)) > 0).all()
    assert np.median(shaping[-1]) == pytest.approx(1, abs=0.02)


@pytest.mark.slow
def test_curriculum_starts_hold_the_brick_and_are_not_evaluated():
    task = shipped("place-cradle", curriculum_start_fraction=0.5, brick_armature=1.5e-5).env
    assert task.config.reference() == task_config("place-cradle", "native", {}).task
    starts = make_head_starts()
    drawn = np.asarray(task.context.arrays["data"]["qpos"])
    assert (drawn == starts.qpos).all(axis=1).mean() == 0.5
    aloft = (starts.qpos[:, 11] > 0.03) & (starts.qpos[:, 6:9].min(axis=1) > 1.05)
    assert aloft.mean() > 0.2
    data, drops = mujoco.MjData(task.model), []
    for qpos, cradle in zip(starts.qpos[aloft][:20], starts.mocap_pos[aloft], strict=False):
        data.qpos, data.qvel, data.mocap_pos, data.ctrl = qpos, 0, cradle, [0] * 6 + [1] * 3
        mujoco.mj_step(task.model, data, 100)
        drops.append(qpos[11] - data.qpos[11])
    assert np.median(drops) < 0.01


@pytest.mark.slow
def test_the_offsets_lead_from_the_hand_to_the_brick_and_on_to_the_cradle():
    arms = shipped("place-cradle", observe_offsets=True), shipped("place-cradle")
    obs, plain = (arm.env.spaces.join(row(arm.starts[1])) for arm in arms)
    state = arms[0].start()
    np.testing.assert_array_equal(obs[:58], plain)
    grip = obs[30:33] + obs[33:42].reshape(3, 3) @ np.array([0, -0.013, 0])
    brick, cradle = state.physics.qpos[9:12], obs[55:58]
    ways = np.arctanh(np.r_[obs[58:61], obs[64:67]] / 2) * np.repeat([0.15, 0.1], 3)
    middle = brick + np.array([0, 0, 0.0096])
    np.testing.assert_allclose(ways, np.r_[middle - grip, cradle - brick], atol=1e-4)
    assert np.linalg.norm(obs[67:]) == pytest.approx(2, abs=1e-3)


def test_a_flung_brick_counts_as_a_blow_up():
    arm = shipped("place-cradle")
    qpos = arm.start().physics.qpos + 2 * (np.arange(16) == 11)
    for speed, diverged in ((1.0, False), (20.0, True)):
        state = arm.start(qpos=qpos, qvel=speed * (np.arange(15) == 9))
        assert arm.step(state)[1].diverged == diverged


@pytest.mark.slow
@pytest.mark.parametrize("name", [*ORIGINALS, "stack-selector"])
def test_the_pretrained_policies_succeed_as_published(name):
    """The published rates are 93% to 96%. Over 64 episodes, a rate's standard error is 3%."""
    rate = mcpjax.evaluate(f"pretrained:{name}", episodes=64)["success_rate"]
    assert rate > 0.87
