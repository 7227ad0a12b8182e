"""The whole update, on tasks whose answers are known."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests import probes
from tests.learning.trainers import KEY, act, collect, trained

OBS = [[50, 1], [150, 1], [50, -1], [150, -1]]


def on_target(axis_name=None, **settings):
    return probes.trainer(probes.config(**settings), axis_name=axis_name)


@pytest.mark.parametrize("kind", ["mlp", pytest.param("mcp", marks=pytest.mark.slow)])
def test_it_learns_to_answer_state_and_goal(kind):
    ppo = {"envs": 64, "gamma": 0.5, "learning_rate": 5e-3}
    trainer = on_target(policy={"kind": kind}, ppo=ppo)
    with jax.numpy_rank_promotion("raise"):
        state, rows = trained(trainer, 150)
    action, _ = act(trainer.course.agent, state.params, OBS)
    np.testing.assert_allclose(action[:, 0], [0.3, 0.7, -0.7, -0.3], atol=0.06)
    np.testing.assert_allclose(state.params["observations/mean"][0], 100, atol=1)
    np.testing.assert_allclose(state.params["observations/var"][0] ** 0.5, 50, atol=1)
    assert 1100 < rows[-1]["episode_return"] <= 1200, "returns are reported raw"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lifetime", "value"), [(1000, 10), (1, 1)], ids=["time limit", "termination"]
)
def test_the_critic_bootstraps_at_a_time_limit_only(lifetime, value):
    task = {"name": "constant", "episode_steps": 5, "lifetimes": [lifetime]}
    ppo = {"gamma": 0.9, "learning_rate": 0.02}
    trainer = probes.trainer(probes.config(task=task, ppo=ppo, normalize={"rewards": False}))
    state, _ = trained(trainer, 200)
    found = trainer.learners["policy"].critic(state.params, jnp.ones((1, 1)))
    assert found.item() == pytest.approx(value, rel=0.02)


@pytest.fixture(scope="module")
def noisy():
    """A trainer whose samples often pass the bounds, arrays with statistics, and their rollout."""
    trainer = on_target(policy={"initial_std": 3.0})

    @jax.jit
    def begin():
        state = trainer.init(KEY)
        params = state.params | {"observations/mean": jnp.full(2, 90.0)}
        params |= {"observations/var": jnp.full(2, 2000.0)}
        params |= {"mlp/mean/kernel": 100 * params["mlp/mean/kernel"]}
        rollout = collect(trainer, state._replace(params=params))
        return params, rollout, trainer.learners["policy"].samples(params, rollout)

    return trainer.learners["policy"], *jax.device_get(begin())


def test_the_task_gets_clipped_actions_and_the_loss_a_ratio_of_one_for_unclipped_ones(noisy):
    ppo, params, rollout, samples = noisy
    assert np.abs(samples.action).max() > 3
    given = rollout.transitions.outcome.metrics["action"]
    np.testing.assert_allclose(given, rollout.sample[..., 0].clip(-1, 1), atol=1e-6)
    _, metrics = jax.jit(ppo.gradients)(params, samples)
    assert metrics["kl"] == pytest.approx(0, abs=1e-7)
    assert metrics["policy_loss"] == pytest.approx(-samples.advantage.mean(), rel=1e-4)


def test_the_value_of_each_next_observation_is_the_critics_although_episodes_are_cut_short():
    trainer = on_target(task={"episode_steps": 3})
    ppo = trainer.learners["policy"]

    @jax.jit
    def both():
        rollout = collect(trainer, state := trainer.init(KEY))
        own, rows = ppo.layer.own(state.params), rollout.rows
        now, then = (
            ppo.critic(own, ppo.layer.standardize(own, x)) for x in (rows.obs, rows.next_obs)
        )
        return ppo._next_values(own, rollout, now), then

    np.testing.assert_allclose(*both(), atol=1e-6)


def test_a_blow_up_forfeits_rewards_and_escapes_no_penalty():
    trainer = on_target(task={"blow_up_at": 1})

    @jax.jit
    def targets(value):
        state = trainer.init(KEY)
        constant = {"value/output/kernel": jnp.zeros((16, 1)), "value/output/bias": value}
        ppo = trainer.learners["policy"]
        return ppo.samples(state.params | constant, collect(trainer, state)).target

    for value, target in ((-5, -5), (5, 0)):
        np.testing.assert_allclose(targets(np.float32([value])), target)


@pytest.mark.slow
def test_one_blown_up_ant_of_64_is_reset_and_counted():
    trainer = probes.trainer(
        probes.config(ppo={"envs": 64, "rollout_steps": 2}), probes.environment("ant")
    )
    update, state = jax.jit(trainer.update), jax.jit(trainer.init)(KEY)
    for poison in (jnp.nan, jnp.inf):
        ant = state.envs.episodes.state
        physics = ant.physics._replace(qvel=ant.physics.qvel.at[5, 3].set(poison))
        episodes = state.envs.episodes._replace(state=ant._replace(physics=physics))
        state, metrics = update(state._replace(envs=state.envs._replace(episodes=episodes)), 9.0)
        assert metrics["diverged"] == 1
        assert state.envs.episodes.length[5] == 1
        assert all(np.isfinite(x).all() for x in jax.tree.leaves((state[:3], metrics)))


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["native", "warp"])
def test_only_the_native_engine_calls_the_host(engine):
    trainer = probes.trainer(probes.config(), probes.environment("ant", engine, integrator="euler"))
    program = jax.make_jaxpr(trainer.update)(jax.eval_shape(trainer.init, KEY), jnp.float32(0))
    assert ("_callback[" in str(program)) == (engine == "native")
