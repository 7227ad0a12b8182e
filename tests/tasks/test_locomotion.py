"""HalfCheetah, Hopper, Walker2d and Humanoid, beside Gymnasium's own."""

import gymnasium
import jax
import numpy as np
import pytest

from mcpjax.config.catalogue import GYMNASIUM_IDS
from mcpjax.config.settings import task_config
from mcpjax.physics.agreement import errors
from mcpjax.physics.convergence import solve_to_convergence
from mcpjax.runs.request import Request
from tests.task.stepping import KEY, shipped

SLOW = pytest.mark.slow
every_task = pytest.mark.parametrize(
    "name", [x if x == "Hopper-v5" else pytest.param(x, marks=SLOW) for x in GYMNASIUM_IDS]
)


def their_steps(name, count):
    """Random episodes. Each step starts from a state that float32 can hold."""
    env, rows = gymnasium.make(name).unwrapped, []
    solve_to_convergence(env.model)
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(count):
        before = {x: np.float32(getattr(env.data, x)) for x in ("qpos", "qvel", "qacc_warmstart")}
        for field, x in before.items():
            setattr(env.data, field, x)
        com, action = np.float32(env.data.subtree_com[0, 0]), env.action_space.sample()
        obs, reward, terminated, *_ = env.step(action)
        rows.append((before, com, action, obs, reward, terminated))
        if terminated:
            env.reset()
    return jax.tree.map(lambda *column: np.array(column), *rows)


@pytest.mark.parametrize(
    ("name", "engine"),
    [
        ("Hopper-v5", "native"),
        *(pytest.param(x, "native", marks=SLOW) for x in GYMNASIUM_IDS if x != "Hopper-v5"),
        # Only this task reads the fields that an engine derives on request.
        pytest.param("Humanoid-v5", "vector", marks=SLOW),
    ],
)
def test_a_step_is_gymnasiums(name, engine):
    task = shipped(name, engine).env
    before, com, actions, obs, reward, terminated = their_steps(name, 192)

    def step(before, com, action):
        state = task.reset(KEY)[0]
        if "subtree_com" in state.fields:
            state.fields["subtree_com"] = state.fields["subtree_com"].at[0, 0].set(com)
        state = state._replace(physics=state.physics._replace(**before))
        outcome = task.step(state, action, KEY)[1]
        return outcome._replace(obs=task.spaces.join(outcome.obs))

    ours = jax.device_get(jax.jit(jax.vmap(step))(before, com, actions))
    share, tolerance = (1, 1e-5) if engine == "native" else (0.9, 1e-3)
    for group in task.spaces.groups:
        columns = task.spaces.columns(group)
        assert np.quantile(errors(ours.obs[:, columns], obs[:, columns]), share) < tolerance, group
    assert np.quantile(abs(ours.reward - reward), share) < 10 * tolerance
    assert ours.terminated.tolist() == terminated.tolist()
    assert terminated.any() == (name != "HalfCheetah-v5")


@every_task
def test_the_spaces_and_starts_are_gymnasiums(name):
    task, env = shipped(name, "native").env, gymnasium.make(name)
    theirs = np.array([env.reset(seed=seed)[0] for seed in range(1000)])
    ours = np.float64(task.spaces.join(shipped(name).starts[1]))
    assert np.all(abs(ours.mean(axis=0) - theirs.mean(axis=0)) < 0.25 * theirs.std(axis=0) + 1e-4)
    np.testing.assert_allclose(ours.std(axis=0), theirs.std(axis=0), rtol=0.2, atol=1e-4)
    np.testing.assert_allclose(task.spaces.action_high, env.action_space.high)
    assert (task.episode_steps, task.control_step) == (1000, pytest.approx(env.unwrapped.dt))


@pytest.mark.parametrize("recipe", ["mlp", "ant-mcp", "ant-skills", "humanoid", "go1-joystick"])
def test_any_recipe_takes_an_id(recipe):
    config = Request.read(recipe, {"task.name": "Walker2d-v5"}).new_config(lambda: False)
    assert config.task == task_config("walker2d", "auto", {}).task
