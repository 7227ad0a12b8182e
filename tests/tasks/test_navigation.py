import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mcpjax.config.catalogue import NavigationConfig
from mcpjax.tasks.toys import Navigation, NavigationState

KEY = jax.random.key(0)


def step(position, action, zones="small", steps=0):
    task = Navigation(NavigationConfig(zones=zones), "native")
    state = NavigationState(jnp.array(position), jnp.int32(0), jnp.int32(steps))
    return task.step(state, jnp.array(action), KEY)[1]


def test_the_reward_is_the_distance_and_ten_for_a_zone():
    outcome = step([0.05, 0.0], [0.1, 0.05])
    assert (outcome.reward, outcome.terminated) == (pytest.approx(-0.5), False)
    np.testing.assert_allclose(outcome.obs, [0.15, 0.05, 1, 0, 0, 0])
    assert step([0.05, 0.0], [0.1, 0.06], "large").reward == pytest.approx(-10.492, abs=1e-3)


def test_an_episode_ends_at_the_goal_and_reports_its_last_distance():
    assert step([0.4, 0.4], [0.045, 0.045]).terminated
    assert step([0.05, 0.0], [0.1, 0.05]).metrics["final_distance"] == 0
    assert step([0.05, 0.0], [0.1, 0.05], steps=19).metrics["final_distance"] == pytest.approx(0.5)


def test_a_step_has_a_cost_just_if_a_point_along_it_is_in_a_zone():
    random = np.random.default_rng(0)
    starts, moves = random.uniform(-0.4, 0.4, (2000, 2)), random.uniform(-0.1, 0.1, (2000, 2))
    moves[:100] = 0
    along = np.abs(starts + np.linspace(0, 1, 2000)[:, None, None] * moves)
    inside = ((along > 0.2) & (along < 0.3)).all(axis=-1)
    assert (inside.any(axis=0) & ~inside[0] & ~inside[-1]).sum() > 10
    np.testing.assert_array_equal(jax.vmap(step)(starts, moves).metrics["cost"], inside.any(axis=0))
