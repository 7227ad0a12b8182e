import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from mcpjax.agents.distributions import Normal
from mcpjax.config.schema import PPOConfig
from mcpjax.learning.ppo import shuffles
from mcpjax.learning.ppo_maths import (
    Samples,
    clipped_surrogate,
    generalized_advantages,
    next_learning_rate,
    orthogonalized,
    ppo_loss,
)
from mcpjax.learning.rollout import running_returns


def column(*values):
    return jnp.array(values)[:, None]


@pytest.mark.parametrize(
    ("discount", "done", "expected"),
    [(0.9, True, 8.0), (0.0, True, -1.0), (0.9, False, 8 + 0.9 * 0.5 * 6)],
    ids=["time limit", "termination", "ongoing"],
)
def test_advantage(discount, done, expected):
    advantages = generalized_advantages(
        reward=column(1.0, 1.0),
        discount=column(discount, 0.9),
        done=column(done, False),
        value=column(2.0, -5.0),
        next_value=column(10.0, 0.0),
        gae_lambda=0.5,
    )
    np.testing.assert_allclose(advantages, column(expected, 6.0), rtol=1e-6)


def test_running_returns_restart_with_the_episode():
    done = column(False, True, False)
    carried, each = running_returns(jnp.array([4.0]), column(1.0, 1.0, 1.0), done, gamma=0.5)
    assert each[:, 0].tolist() == [3, 2.5, 1]
    assert carried.tolist() == [1]


@pytest.mark.parametrize(
    ("ratio", "advantage", "objective"), [(2, 1, 1.2), (2, -1, -2), (0.5, 1, 0.5), (0.5, -1, -0.8)]
)
def test_clipping_only_ever_lowers_the_objective(ratio, advantage, objective):
    value = clipped_surrogate(jnp.float32([ratio]), jnp.float32([advantage]), clip=0.2)
    assert value == pytest.approx(objective)


def test_the_loss_by_hand():
    # The ratios are 2 and 1.
    unit = Normal(jnp.zeros((2, 1)), jnp.zeros((2, 1)))
    old_log_prob = -0.9189385 - jnp.log(jnp.array([2.0, 1.0]))
    advantage, target = jnp.array([1.0, -1.0]), jnp.array([1.0, 3.0])
    samples = Samples(jnp.zeros((2, 1)), jnp.zeros((2, 1)), old_log_prob, advantage, target)
    config = PPOConfig(entropy_bonus=0.1)
    loss, parts = jax.jit(lambda: ppo_loss(unit, jnp.zeros(2), samples, config))()
    assert loss == pytest.approx(-(1.2 - 1) / 2 + 0.5 * 5 - 0.1 * 1.4189385)
    assert parts["clip_fraction"] == 0.5
    assert parts["kl"] == pytest.approx((1 - np.log(2)) / 2, abs=1e-6)


@pytest.mark.parametrize(("std", "factor"), [(0.2, 1), (0.1, 16), (0.4, 1 / 16), (1e-3, 20)])
def test_a_target_std_steers_the_entropy_bonus(std, factor):
    zeros = jnp.zeros((2, 3))
    samples = Samples(zeros, zeros, zeros[:, 0], zeros[:, 0], zeros[:, 0])
    config = PPOConfig(entropy_bonus=0.5, target_std=0.2)

    def loss(log_std):
        normal = Normal(zeros, zeros + log_std)
        return ppo_loss(normal, zeros[:, 0], samples, config, entropy_bonus=jnp.float32(0.1))[0]

    assert jax.jit(jax.grad(loss))(np.log(std)) == pytest.approx(-0.1 * 3 * factor, rel=1e-4)


@pytest.mark.parametrize("size", [1, 6, 4096])
def test_shuffles_are_permutations_with_no_favourite_place(size):
    orders = np.array(jax.jit(lambda key: shuffles(key, 600, size))(jax.random.PRNGKey(0)))
    assert (np.sort(orders) == np.arange(size)[None]).all()
    assert orders[:, 0].mean() == pytest.approx((size - 1) / 2, abs=size / 20)


@pytest.mark.parametrize("shape", [(16, 48), (48, 16), (3, 16, 32)])
def test_muons_step_is_optaxs(shape):
    momentum = np.float32(np.random.default_rng(0).normal(size=shape))
    muon = optax.contrib.scale_by_muon(beta=0.0, nesterov=False)
    for found, x in zip(
        jax.jit(orthogonalized)(momentum).reshape(-1, *shape[-2:]),
        momentum.reshape(-1, *shape[-2:]),
        strict=True,
    ):
        expected = muon.update(x, muon.init(x))[0]
        np.testing.assert_allclose(found / (0.2 * max(shape) ** 0.5), expected, atol=1e-4)


def test_annealing_is_a_straight_line():
    config, rates = PPOConfig(learning_rate=1.0, final_rate_fraction=0.2), [1.0]
    for left in (3, 2, 1, 0):
        rates.append(next_learning_rate(config, rates[-1], 0.0, left))
    assert rates == pytest.approx([1, 0.8, 0.6, 0.4, 0.2])


@pytest.mark.parametrize(
    ("schedule", "kl", "rate"),
    [
        ("adaptive", 0.03, 2e-3),
        ("adaptive", 0.01, 3e-3),
        ("adaptive", 1e-3, 4.5e-3),
        ("constant", 0.03, 3e-3),
    ],
)
def test_the_other_schedules(schedule, kl, rate):
    assert next_learning_rate(PPOConfig(schedule=schedule), 3e-3, kl, 5) == pytest.approx(rate)


def test_the_exponential_schedule_falls_by_a_steady_factor():
    config = PPOConfig(schedule="exponential", learning_rate=1.0, final_rate_fraction=0.001)
    rates = [1.0]
    for left in (2, 1, 0):
        rates.append(float(next_learning_rate(config, rates[-1], 0.0, left)))
    assert rates == pytest.approx([1, 0.1, 0.01, 0.001], rel=1e-5)
