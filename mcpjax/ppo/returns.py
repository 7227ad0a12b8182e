"""Sums of rewards over time."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

PerStep = Float[Array, "time envs"]


def generalized_advantages(
    reward: PerStep,
    discount: PerStep,
    done: Bool[Array, "time envs"],
    value: PerStep,
    next_value: PerStep,
    gae_lambda: float,
) -> PerStep:
    """A_t = r_t + d_t V(s'_t) - V(s_t) + d_t lambda A_(t+1), cut off where an episode ends."""

    def backward(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        error, decay = step
        advantage = error + decay * later
        return advantage, advantage

    errors = reward + discount * next_value - value
    decays = jnp.where(done, 0.0, gae_lambda * discount)
    return jax.lax.scan(backward, jnp.zeros_like(value[0]), (errors, decays), reverse=True)[1]


def running_returns(
    so_far: Float[Array, " envs"], reward: PerStep, done: Bool[Array, "time envs"], gamma: float
) -> tuple[Float[Array, " envs"], PerStep]:
    """R_t = gamma R_(t-1) + r_t within each episode: what to carry on, and every R_t."""

    def forward(earlier: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        reward, done = step
        running = gamma * earlier + reward
        return jnp.where(done, 0.0, running), running

    return jax.lax.scan(forward, so_far, (reward, done))
