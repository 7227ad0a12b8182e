"""A policy and a task within the caller's own JAX program."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mcpjax
from mcpjax import UsageError
from tests.carts import Cart


def observations(policy, *rows):
    return np.random.default_rng(0).normal(size=(*rows, policy._agent.spaces.obs_size))


def test_a_scan_of_apply_is_predict_with_its_memory():
    policy = mcpjax.load("pretrained:ant-hierarchy")
    obs = observations(policy, 24, 2)
    starts, state, expected = np.arange(24) % 17 == 0, None, []
    for row, start in zip(obs, starts, strict=True):
        action, state = policy.predict(row, state, start, deterministic=True)
        expected.append(action)

    def episode(obs):
        def step(state, now):
            return policy.apply(policy.params, now[0], state, now[1])[::-1]

        return jax.lax.scan(step, policy.initial_state(), (obs, starts))[1]

    np.testing.assert_allclose(jax.jit(jax.vmap(episode, 1, 1))(obs), expected, atol=1e-5)
    with pytest.raises(UsageError, match="apply needs the state"):
        policy.apply(policy.params, obs[0])
    policy.predict(obs[0])
    with pytest.raises(UsageError, match="Pass the state that predict returned"):
        policy.predict(obs[0])


def test_gradients_are_those_of_finite_differences(finished):
    policy, obs = finished.policy(), np.float32([100, 1])
    by_params, by_obs = jax.jit(jax.grad(lambda *x: policy.apply(*x)[0][0], (0, 1)))(
        policy.params, obs
    )
    ends = policy.predict(obs + np.outer([-1, 1], [1, 0]), deterministic=True)[0]
    assert by_obs[0] == pytest.approx(np.diff(ends[:, 0]).item() / 2, rel=0.02) != 0
    moved = policy.with_params(jax.tree.map(lambda x, g: x + 1e-3 * g, policy.params, by_params))
    gain = moved.predict(obs, deterministic=True)[0] - policy.predict(obs, deterministic=True)[0]
    size = sum(jnp.sum(g**2) for g in by_params.values())
    assert gain.item() == pytest.approx(1e-3 * size.item(), rel=0.05)


def test_the_statistics_are_not_parameters(finished):
    policy = finished.policy()
    assert set(policy.statistics) == {f"observations/{x}" for x in ("mean", "var", "samples")}
    assert not set(policy.statistics) & set(policy.params)
    with pytest.raises(UsageError, match="cannot be negative"):
        policy.with_params({"observations/var": -np.ones(2)})


def test_skills_and_keys_may_be_traced():
    policy, obs, skills = mcpjax.load("pretrained:car-skills"), np.zeros(2), np.arange(4)
    act = jax.vmap(lambda skill, key: policy.apply(policy.params, obs, key=key, skill=skill)[0])
    expected = policy.predict(np.zeros((4, 2)), deterministic=True, skill=skills)[0]
    np.testing.assert_allclose(jax.jit(act)(skills, None), expected, atol=1e-5)
    assert not np.allclose(jax.jit(act)(skills, jax.random.split(jax.random.key(0), 4)), expected)
    with pytest.raises(UsageError, match="Say which to perform"):
        policy.apply(policy.params, obs)


@pytest.mark.parametrize(
    ("engine", "wide"), [pytest.param("vector", False, marks=pytest.mark.slow), ("native", True)]
)
def test_an_env_scans_through_its_episodes(engine, wide, own_catalogue):
    env = mcpjax.Env(Cart, engine=engine, episode_steps=3)

    def play(key):
        def step(state, _):
            return (env.step(state, jnp.full(1, 9.0)),) * 2

        return jax.lax.scan(step, env.reset(key), length=7)[1]

    with jax.enable_x64(wide):
        keys = jax.random.split(jax.random.key(0, impl="rbg" if wide else None), 8)
        steps = jax.device_get(jax.jit(jax.vmap(play))(keys)._replace(internal=None))
    assert steps.truncated[0].tolist() == [0, 0, 1, 0, 0, 1, 0] and not steps.terminated.any()
    # 30 N against a damping of 10 N s/m, in implicit steps of 20 ms, five to a control step.
    speeds = 3 * (1 - 1.2 ** (-5.0 * np.array([1, 2, 3, 1, 2, 3, 1])))
    np.testing.assert_allclose(steps.final_obs[0, :, 1], speeds, rtol=1e-4)
    np.testing.assert_allclose(steps.obs[0, :, 1], speeds * ~steps.truncated[0], rtol=1e-4)
    np.testing.assert_allclose(
        steps.info["episode_return"][:, 5], steps.reward[:, 3:6].sum(1), rtol=1e-5
    )
    assert len(np.unique(steps.obs[:, [2, 5], 0])) > 14


def test_an_env_is_for_one_environment():
    env = mcpjax.Env("mountain-car")
    with pytest.raises(UsageError, match=r"use jax\.vmap"):
        env.reset(jax.random.split(jax.random.key(0)))
    with pytest.raises(UsageError, match=r"action of shape \(1,\)"):
        env.step(env.reset(jax.random.PRNGKey(0)), np.zeros((2, 1)))


def test_the_gradient_of_a_step_is_refused_and_a_stopped_one_is_not(own_catalogue):
    env = mcpjax.Env(Cart, engine="native")
    state = env.reset(jax.random.key(0))
    with pytest.raises(UsageError, match="stop_gradient"):
        jax.grad(lambda action: env.step(state, action).reward)(jnp.ones(1))

    def weighted(action):
        return env.step(state, jax.lax.stop_gradient(action)).reward * action[0]

    np.testing.assert_allclose(jax.grad(weighted)(jnp.ones(1)), env.step(state, [1]).reward, 1e-6)
