"""The arm's tasks against dm_control's, and under a scripted controller."""

import functools
import json

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

from benchmarks import arm_script
from mcpjax.cli.main import main
from mcpjax.runs.request import Request
from mcpjax.config.catalogue import TASK_CONFIGS
from mcpjax.physics.engine import initial_physics
from mcpjax.tasks.arm.model import pinch_pose
from mcpjax.tasks.arm.starts import make_head_starts, make_starts
from mcpjax.task.episodes import advance_all, begin_all
from mcpjax.task.engines import make_task
from mcpjax.learning.teacher import from_script

RANDOM = np.random.default_rng(0)
ORIGINALS = {
    "stack-2-bricks": ("stack_2_bricks_features", 68),
    "place-cradle": ("place_cradle_features", 58),
    "reassemble-3-bricks": ("reassemble_3_bricks_fixed_order_features", 81),
}
every_task = pytest.mark.parametrize("name", ORIGINALS)


@functools.cache
def ours(name):
    return make_task(TASK_CONFIGS[name](), "native")


@pytest.fixture
def original(name, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    env = pytest.importorskip("dm_control.manipulation").load(ORIGINALS[name][0], seed=0)
    env.reset()
    return env


def copy_of(env, task):
    """Our state, with the original's joints and poses."""
    data, fixed = env.physics.data, "pedestal/" if task.cradle else "duplo2x4/"
    named = env.physics.named.data
    fields = {"qpos": data.qpos, "qvel": data.qvel}
    fields |= {"mocap_pos": named.xpos[fixed][None], "mocap_quat": named.xquat[fixed][None]}
    return initial_physics(task.model)._replace(**{k: np.float32(x) for k, x in fields.items()})


@every_task
def test_observations_and_action_limits_are_the_originals(name, original):
    task, limits = ours(name), original.action_spec()
    np.testing.assert_allclose(task.spaces.action_high, limits.maximum)
    np.testing.assert_allclose(task.spaces.action_low, limits.minimum)
    assert task.control_step == original.control_timestep()
    observe = jax.jit(task.observe)
    for _ in range(5):
        data = original.physics.data
        data.qpos[:6] = RANDOM.uniform(1, 5, 6)
        data.qvel[:] = RANDOM.normal(0, 1, len(data.qvel))
        data.qpos[9:].reshape(-1, 7)[:, 2] += 0.1
        theirs = original.step(RANDOM.uniform(limits.minimum, limits.maximum)).observation
        flat = np.concatenate([x.ravel() for x in theirs.values()])
        torques = original.physics.bind(original.task.arm.joint_torque_sensors).sensordata
        obs = observe(copy_of(original, task), np.float32(torques))
        assert obs.shape == (ORIGINALS[name][1],) == (task.spaces.obs_size,)
        np.testing.assert_allclose(obs, flat, atol=1e-4)


@every_task
def test_rewards_are_the_originals_for_the_same_poses(name, original):
    task, data, rewards = ours(name), original.physics.data, []

    @jax.jit
    def reward(physics):
        pinch, bricks = pinch_pose(physics.qpos[:6]).position, task.brick_states(physics)[0]
        return task.judge(pinch, bricks, physics.mocap_pos[0])[0]

    start = copy_of(original, task)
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
        assert reward(copy_of(original, task)) == pytest.approx(rewards[-1], abs=1e-3)
    assert min(rewards) < 0.2 < 0.9 < max(rewards)


def test_the_simulated_pinch_is_the_computed_one():
    model = ours("place-cradle").model
    data = mujoco.MjData(model)
    data.qpos[:6] = RANDOM.uniform(0, 6, 6)
    mujoco.mj_kinematics(model, data)
    pose = jax.jit(pinch_pose)(jnp.array(data.qpos[:6]))
    np.testing.assert_allclose(pose.position, data.site("pinch").xpos, atol=1e-5)
    np.testing.assert_allclose(pose.rotation.ravel(), data.site("pinch").xmat, atol=1e-5)


@every_task
def test_starts_differ_and_nothing_is_in_collision(name):
    task = ours(name)
    starts, data = make_starts(task.bricks, task.cradle, task.stacked), mujoco.MjData(task.model)
    assert len(np.unique(starts.qpos[:, 9])) > 1000
    for qpos, position, quaternion, _ in list(zip(*starts, strict=True))[::10]:
        data.qpos, data.mocap_pos, data.mocap_quat = qpos, position, quaternion
        mujoco.mj_step(task.model, data, 20)
        np.testing.assert_allclose(data.qpos[9:], qpos[9:], atol=2e-4)
        assert data.site("pinch").xmat[8] == pytest.approx(-1, abs=1e-3)


@every_task
def test_a_script_solves_it_with_the_nine_actions_and_the_shaping_leads_the_way(name):
    reward = "dense" if name == "reassemble-3-bricks" else "staged"
    task = make_task(TASK_CONFIGS[name](reward=reward), "native")
    play = jax.jit(jax.vmap(functools.partial(arm_script.play, name, task)))
    memory, steps = jax.device_get(play(jax.random.split(jax.random.key(0), 8)))
    succeeded = np.asarray(steps.metrics["success"]).sum(axis=1) == 1
    assert succeeded.sum() >= 5
    plain = steps.metrics["original_return"]
    assert np.median(plain[succeeded, -1]) > 0.9 > 0.3 > np.median(plain[:, 0])
    # The shaping rises through the phases of the last move, and is whole at the end.
    shaping, last = steps.reward - plain, memory.move.max() - 1
    phases = [np.median(shaping[(memory.move == last) & (memory.phase == p)]) for p in range(4)]
    assert (np.diff([*phases, np.median(shaping[:, -1])]) > 0).all()
    assert np.median(shaping[:, -1]) == pytest.approx(1, abs=0.02)
    assert not (steps.diverged | steps.overflowed).any()


def test_head_starts_hold_the_brick_and_are_not_scored():
    config = TASK_CONFIGS["place-cradle"](head_starts=1.0, brick_armature=1.5e-5)
    assert config.reference() == TASK_CONFIGS["place-cradle"]()
    task, starts = make_task(config, "native"), make_head_starts()
    aloft = (starts.qpos[:, 11] > 0.03) & (starts.qpos[:, 6:9].min(axis=1) > 1.05)
    assert aloft.mean() > 0.2
    data, drops = mujoco.MjData(task.model), []
    for qpos, cradle in zip(starts.qpos[aloft][:20], starts.mocap_pos[aloft], strict=False):
        data.qpos, data.qvel, data.mocap_pos, data.ctrl = qpos, 0, cradle, [0] * 6 + [1] * 3
        mujoco.mj_step(task.model, data, 100)
        drops.append(qpos[11] - data.qpos[11])
    assert np.median(drops) < 0.01


def test_the_offsets_lead_from_the_hand_to_the_brick_and_on_to_the_cradle():
    task = make_task(TASK_CONFIGS["place-cradle"](observe_offsets=True), "native")
    state, obs = task.reset(jax.random.key(0))
    np.testing.assert_array_equal(obs[:58], ours("place-cradle").reset(jax.random.key(0))[1])
    grip = obs[30:33] + obs[33:42].reshape(3, 3) @ np.array([0, -0.013, 0])
    brick, cradle = state.physics.qpos[9:12], obs[55:58]
    ways = np.arctanh(np.r_[obs[58:61], obs[64:67]] / 2) * np.repeat([0.15, 0.1], 3)
    middle = brick + np.array([0, 0, 0.0096])
    np.testing.assert_allclose(ways, np.r_[middle - grip, cradle - brick], atol=1e-4)
    assert np.linalg.norm(obs[67:]) == pytest.approx(2, abs=1e-3)


def test_a_flung_brick_counts_as_a_blow_up():
    task, key = ours("place-cradle"), jax.random.key(0)
    state, step = task.reset(key)[0], jax.jit(task.step)
    for speed, diverged in ((1.0, False), (20.0, True)):
        physics = state.physics._replace(qvel=state.physics.qvel.at[9].set(speed))
        physics = physics._replace(qpos=physics.qpos.at[11].set(2.0))
        assert step(state._replace(physics=physics), np.zeros(9), key)[1].diverged == diverged


@pytest.mark.parametrize("name", [*ORIGINALS, "stack-selector"])
def test_the_pretrained_policies_succeed(name, capsys):
    assert main(["eval", f"pretrained:{name}", "--json", "--episodes", "8"]) == 0
    assert json.loads(capsys.readouterr().out)["success_rate"] > 0.6


def test_the_teacher_stacks():
    config = Request.read("stack-2-bricks", {}).new_config(lambda: False)
    task = make_task(config.task.reference(), "native")
    advice = from_script(config, task.spaces)

    def step(episodes, key):
        episodes, taken = advance_all(task, episodes, advice.act(None, episodes.obs, None)[0], key)
        return episodes, taken.outcome.metrics["success"]

    key = jax.random.key(0)
    _, success = jax.lax.scan(step, begin_all(task, 4, key), jax.random.split(key, 250))
    assert success[-1].sum() >= 3
