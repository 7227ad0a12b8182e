import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mcpjax.config.sections import SACConfig
from mcpjax.extensions import Steps
from mcpjax.learning.sac import ReplayMemory
from tests import probes
from tests.learning.trainers import KEY, act


class Wide(probes.Constant):
    action_low, action_high = 0.0, 4.0


@pytest.mark.slow
def test_it_finds_the_best_action_its_value_and_the_target_entropy():
    policy = {"hidden": [8], "value_hidden": [32], "squash": True}
    settings = {"envs": 8, "rollout_steps": 8, "learning_rate": 5e-3, "tau": 0.05}
    config = probes.config(learner="sac", policy=policy, sac=settings | {"tune_temperature": True})
    trainer = probes.trainer(config, probes.environment(Wide))
    sac, obs, action = trainer.learners["policy"], np.ones((128, 1)), np.linspace(0, 4, 128)
    reward, discount, diverged = 1 - (action - 3) ** 2, np.full(128, 0.5), np.zeros(128, bool)
    steps = Steps(obs, action[:, None], reward, obs, discount, diverged)

    def step(carry, key):
        weights, state, metrics = sac.learn(*carry, steps, key)
        return (carry[0] | weights, state), metrics

    @jax.jit
    def trained():
        params = sac.arrays(KEY)
        start = params, sac.init(params, {})._replace(buffer=None)
        return jax.lax.scan(step, start, jax.random.split(KEY, 4000))

    (params, _), metrics = jax.device_get(trained())
    best, _ = act(trainer.course.agent, params, obs[:1])
    assert best.item() == pytest.approx(3, abs=0.1)
    assert metrics["entropy"][-200:].mean() == pytest.approx(-1, abs=0.1)
    # Q(3) = 1 + V / 2, and V = 2 (1 - the action's variance, 0.03, - the temperature, 0.06).
    np.testing.assert_allclose(jax.jit(sac.q)(params, obs[:1], best), 1.9, atol=0.1)


def test_replay_draws_from_the_latest_transitions_and_from_no_empty_row():
    keys = jax.random.split(KEY, 40)
    replay = ReplayMemory(SACConfig(buffer_size=5, replay_batch=5))

    @jax.jit
    def add(memory, values):
        memory = replay.add(memory, Steps(*[values] * 6))
        return memory, jax.vmap(replay.sample, (None, 0))(memory, keys).discount.ravel()

    memory, drawn = add(replay.init(Steps(*jnp.zeros(6))), jnp.array([1.0, 2, 3]))
    assert set(drawn.tolist()) == {1, 2, 3}
    assert set(add(memory, jnp.array([4.0, 5, 6]))[1].tolist()) == {2, 3, 4, 5, 6}
