import functools

import gymnasium
import jax
import numpy as np
import pytest

from mcpjax.task.episodes import begin, take_step
from tests.task.stepping import KEY, shipped

RANDOM = np.random.default_rng(0)
DRIVERS = {
    "random": lambda obs: RANDOM.uniform(-1, 1, 1),
    "pumping": lambda obs: np.where(obs[1:] >= 0, 1.0, -1.0),
}


@pytest.mark.parametrize("driver", DRIVERS)
def test_it_equals_gymnasium_step_for_step(driver):
    env, car = gymnasium.make("MountainCarContinuous-v0"), shipped("mountain-car")
    obs, _ = env.reset(seed=0)
    state, seen = car.start(qpos=[obs[0], 0, 0]), []
    terminated = truncated = False
    while not (terminated or truncated):
        action = np.float32(DRIVERS[driver](obs))
        obs, reward, terminated, truncated, _ = env.step(action)
        state, outcome = car.step(state, action)
        np.testing.assert_allclose(car.env.spaces.join(outcome.obs), obs, atol=2e-5)
        assert (outcome.reward, outcome.terminated) == (pytest.approx(reward), terminated)
        seen.append(obs.tolist())
    if driver == "pumping":
        assert terminated and [pytest.approx(-1.2), 0] in seen, "it met the wall and the flag"
    else:
        assert len(seen) == car.env.episode_steps


def test_starts_are_gymnasiums():
    car = shipped("mountain-car")
    obs = car.env.spaces.join(car.starts[1])
    np.testing.assert_allclose(
        [obs.min(axis=0), obs.max(axis=0)], [[-0.6, 0], [-0.4, 0]], atol=2e-3
    )


def test_a_car_may_go_past_the_flag_and_is_rewarded_once():
    car = shipped("mountain-car", end_at_goal=False)
    state, first = car.step(car.start(qpos=[0.44, 0, 0], velocity=0.02), 1)
    _, second = car.step(state, 1)
    assert not first.terminated and second.obs["position"] > first.obs["position"] > 0.45
    np.testing.assert_allclose([first.reward, second.reward], [99.9, -0.1], rtol=1e-6)


def test_for_skills_the_flag_ends_no_episode():
    car = shipped("mountain-car")
    episode = jax.jit(functools.partial(begin, car.env))(KEY)
    episode = episode._replace(state=car.start(qpos=[0.44, 0, 0], velocity=0.02))
    for env, ends in ((car.env, True), (car.env.for_skills(), False)):
        assert jax.jit(functools.partial(take_step, env))(episode, np.ones(1))[1].done == ends
