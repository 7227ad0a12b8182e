"""The distribution of a continuous action."""

import distrax
import jax.numpy as jnp
from jaxtyping import Array, Float

LOG_STD_BOUNDS = (-5.0, 2.0)
"""Within these, samples, log-probabilities and their gradients are finite in float32."""


def gaussian(
    mean: Float[Array, "... action"], log_std: Float[Array, "... action"]
) -> distrax.Distribution:
    """Independent normal distributions over the last axis, with the log-std bounded."""
    std = jnp.exp(jnp.clip(log_std, *LOG_STD_BOUNDS))
    return distrax.Independent(distrax.Normal(mean, jnp.broadcast_to(std, mean.shape)), 1)
