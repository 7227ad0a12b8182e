import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mcpjax.config.catalogue import MountainCarConfig
from mcpjax.tasks.toys import CarState, MountainCar

KEY = jax.random.key(0)
RANDOM = np.random.default_rng(0)
DRIVERS = {
    "random": lambda obs: RANDOM.uniform(-1, 1, 1),
    "pumping": lambda obs: np.where(obs[1:] >= 0, 1.0, -1.0),
}


@pytest.mark.parametrize("driver", DRIVERS)
def test_it_equals_gymnasium_step_for_step(driver):
    env, task = gymnasium.make("MountainCarContinuous-v0"), MountainCar(MountainCarConfig(), "")
    obs, _ = env.reset(seed=0)
    state, step, seen = CarState(jnp.array(obs), jnp.array(False)), jax.jit(task.step), []
    terminated = truncated = False
    while not (terminated or truncated):
        action = np.float32(DRIVERS[driver](obs))
        obs, reward, terminated, truncated, _ = env.step(action)
        state, outcome = step(state, action, KEY)
        np.testing.assert_allclose(outcome.obs, obs, atol=2e-5)
        assert (outcome.reward, outcome.terminated) == (pytest.approx(reward), terminated)
        seen.append(obs.tolist())
    if driver == "pumping":
        assert terminated and [pytest.approx(-1.2), 0] in seen, "it met the wall and the flag"
    else:
        assert len(seen) == task.episode_steps


def test_starts_are_gymnasiums():
    _, obs = jax.vmap(MountainCar(MountainCarConfig(), "").reset)(jax.random.split(KEY, 2000))
    np.testing.assert_allclose(
        [obs.min(axis=0), obs.max(axis=0)], [[-0.6, 0], [-0.4, 0]], atol=2e-3
    )


def test_an_endless_car_goes_past_the_flag_and_is_paid_once():
    task = MountainCar(MountainCarConfig().endless(), "")
    state, first = task.step(CarState(jnp.array([0.44, 0.02]), jnp.array(False)), jnp.ones(1), KEY)
    _, second = task.step(state, jnp.ones(1), KEY)
    assert not first.terminated and second.obs[0] > first.obs[0] > 0.45
    np.testing.assert_allclose([first.reward, second.reward], [99.9, -0.1], rtol=1e-6)
