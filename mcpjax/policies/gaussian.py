"""The distribution of a continuous action."""

import math
from typing import NamedTuple

import distrax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

LOG_STD_BOUNDS = (-5.0, 2.0)
"""Within these, samples, log-probabilities and their gradients are finite in float32."""


class Components(NamedTuple):
    """Gaussians that a gate can compose."""

    means: Float[Array, "primitive rows action"]
    log_vars: Float[Array, "primitive rows action"]


def learned_log_std(name: str, size: int, initial_std: float) -> nnx.Param:
    """One that does not depend on the state."""
    return nnx.Param(jnp.full(size, math.log(initial_std), jnp.float32), stored_as=name)


def gaussian(
    mean: Float[Array, "... action"], log_std: Float[Array, "... action"]
) -> distrax.Distribution:
    """Independent normal distributions over the last axis, with the log-std bounded."""
    std = jnp.exp(jnp.clip(log_std, *LOG_STD_BOUNDS))
    return distrax.Independent(distrax.Normal(mean, jnp.broadcast_to(std, mean.shape)), 1)
