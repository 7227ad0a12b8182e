"""The learning rate and the entropy bonus, from one update to the next."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from mcpjax.config.schema import PPOConfig

ADAPTIVE_BOUNDS = (1e-6, 1e-2)
ADAPTIVE_FACTOR = 1.5


def anneal(now: Float[Array, ""], final: float, updates_left: Float[Array, ""]) -> Float[Array, ""]:
    """The next value on a straight line from the present one to the final one.

    So a run that is given more steps goes on from the value that it had, without a jump.
    """
    return now - (now - final) / (updates_left + 1)


def next_learning_rate(
    config: PPOConfig, rate: Float[Array, ""], kl: Float[Array, ""], updates_left: Float[Array, ""]
) -> Float[Array, ""]:
    """The rate after an update that moved the policy by `kl`, with `updates_left` to follow."""
    if config.schedule == "anneal":
        return anneal(rate, config.final_rate_fraction * config.learning_rate, updates_left)
    if config.schedule == "adaptive":
        rate = jnp.where(kl > 2 * config.target_kl, rate / ADAPTIVE_FACTOR, rate)
        rate = jnp.where(kl < config.target_kl / 2, rate * ADAPTIVE_FACTOR, rate)
        return jnp.clip(rate, *ADAPTIVE_BOUNDS)
    return rate
