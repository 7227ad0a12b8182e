"""The whole update, on tasks whose answers are known."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, PartitionSpec

from mcpjax.learning.rollout import as_numbers
from mcpjax.config.catalogue import AntConfig
from mcpjax.tasks.ant import Ant
from tests import probes

KEY = jax.random.key(0)
both_kinds = pytest.mark.parametrize("kind", ["mlp", "mcp"])


def on_target(axis_name=None, **settings):
    config = probes.config(**settings)
    return probes.trainer(config, axis_name=axis_name)


def trained(method, updates):
    update, state = jax.jit(method.update), jax.jit(method.init)(KEY)
    for left in reversed(range(updates)):
        state, metrics = update(state, jnp.float32(left))
    return state, as_numbers(jax.device_get(metrics))


@both_kinds
def test_it_learns_to_answer_state_and_goal(kind):
    ppo = {"envs": 64, "gamma": 0.5, "learning_rate": 5e-3}
    method = on_target(policy={"kind": kind}, ppo=ppo)
    with jax.numpy_rank_promotion("raise"):
        state, metrics = trained(method, 150)
    obs = jnp.array([[50.0, 1.0], [150.0, 1.0], [50.0, -1.0], [150.0, -1.0]])
    action, _, _ = method.agent.act(method.params(state), None, obs, jnp.zeros(4, bool), None)
    np.testing.assert_allclose(action[:, 0], [0.3, 0.7, -0.7, -0.3], atol=0.06)
    np.testing.assert_allclose(state.params["observations/mean"][0], 100, atol=1)
    np.testing.assert_allclose(state.params["observations/var"][0] ** 0.5, 50, atol=1)
    assert 1100 < metrics["episode_return"] <= 1200, "returns are reported raw"


@pytest.mark.parametrize(
    ("task", "value"),
    [(probes.Constant(episode_steps=5), 10), (probes.Constant(5, lifetimes=(1,)), 1)],
    ids=["time limit", "termination"],
)
def test_the_critic_bootstraps_at_a_time_limit_only(task, value):
    ppo = {"gamma": 0.9, "learning_rate": 0.02}
    method = probes.trainer(probes.config(ppo=ppo, normalize={"rewards": False}), task)
    state, _ = trained(method, 200)
    critic = method.phases["policy"].learner.critic.bind(state.params)
    assert critic(jnp.ones((1, 1))).item() == pytest.approx(value, rel=0.02)


@both_kinds
def test_the_first_minibatch_has_a_ratio_of_one(kind):
    method = on_target(policy={"kind": kind}, ppo={"epochs": 1, "minibatches": 1})
    _, metrics = trained(method, 1)
    assert metrics["kl"] == pytest.approx(0, abs=1e-7)
    assert metrics["policy_loss"] == pytest.approx(0, abs=1e-5)


def test_the_task_gets_clipped_actions_and_the_loss_unclipped_ones():
    method = on_target(policy={"initial_std": 3.0})
    state, _ = trained(method, 2)
    _, taken = jax.jit(method.collect, static_argnums=0)("policy", state, KEY)
    assert np.abs(taken.sample).max() > 3
    np.testing.assert_allclose(
        taken.steps.outcome.metrics["action"], taken.sample[..., 0].clip(-1, 1), atol=1e-6
    )
    layer = method.agent.top
    obs = layer.standardize(state.params, taken.batch.obs[0])
    log_prob = layer.distribution(state.params, obs, None).log_prob(taken.sample[0])
    np.testing.assert_allclose(taken.log_prob[0], log_prob, atol=1e-5)


@pytest.mark.parametrize(("value", "target"), [(-5.0, -5), (5.0, 0)])
def test_a_blow_up_forfeits_rewards_and_escapes_no_penalty(value, target):
    method = probes.trainer(probes.config(task={"blow_up_at": 1}))
    state, ppo = jax.jit(method.init)(KEY), method.phases["policy"].learner
    _, rollout = jax.jit(method.collect, static_argnums=0)("policy", state, KEY)
    values = jnp.full(rollout.log_prob.shape, value)
    np.testing.assert_allclose(ppo._advantages(state.params, rollout, values, values)[1], target)


def test_one_blown_up_ant_of_64_is_reset_and_counted():
    method = probes.trainer(
        probes.config(ppo={"envs": 64, "rollout_steps": 2}), Ant(AntConfig(), "native")
    )
    update, state = jax.jit(method.update), jax.jit(method.init)(KEY)
    for poison in (jnp.nan, jnp.inf):
        ant = state.envs.episodes.state
        physics = ant.physics._replace(qvel=ant.physics.qvel.at[5, 3].set(poison))
        episodes = state.envs.episodes._replace(state=ant._replace(physics=physics))
        state, metrics = update(state._replace(envs=state.envs._replace(episodes=episodes)), 9.0)
        assert metrics["diverged"] == 1
        assert state.envs.episodes.length[5] == 1
        assert all(np.isfinite(x).all() for x in jax.tree.leaves((state[:3], metrics)))


@pytest.mark.parametrize("engine", ["native", "warp"])
def test_only_the_native_engine_calls_the_host(engine):
    method = probes.trainer(probes.config(), Ant(AntConfig(integrator="euler"), engine))
    program = jax.make_jaxpr(method.update)(jax.eval_shape(method.init, KEY), jnp.float32(0))
    assert ("_callback[" in str(program)) == (engine == "native")


def test_two_devices_give_the_gradient_of_one():
    method, shared = on_target(), on_target(axis_name="devices")
    state = jax.jit(method.init)(KEY)
    ppo, taken = (
        method.phases["policy"].learner,
        jax.jit(lambda: method.collect("policy", state, KEY))(),
    )
    samples = ppo.samples(state.params, taken[1])
    on_two = jax.shard_map(
        shared.phases["policy"].learner.gradients,
        mesh=Mesh(jax.devices("cpu"), "devices"),
        in_specs=(PartitionSpec(), PartitionSpec("devices")),
        out_specs=PartitionSpec(),
        check_vma=False,
    )
    arguments = jax.device_get((state.params, samples))
    one, two = jax.jit(ppo.gradients)(*arguments), jax.jit(on_two)(*arguments)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-5), one, two)
