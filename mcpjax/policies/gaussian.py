"""The distribution of a continuous action."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from mcpjax.policies.distributions import Normal

LOG_STD_BOUNDS = (-5.0, 2.0)
"""Within these, samples, log-probabilities and their gradients are finite in float32."""


class Components(NamedTuple):
    """Gaussians that a gate can compose."""

    means: Float[Array, "primitive rows action"]
    log_vars: Float[Array, "primitive rows action"]


def learned_log_std(name: str, size: int, initial_std: float) -> nnx.Param:
    """One that does not depend on the state."""
    return nnx.Param(jnp.full(size, math.log(initial_std), jnp.float32), stored_as=name)


def gaussian(mean: Float[Array, "... action"], log_std: Float[Array, "... action"]) -> Normal:
    """Independent normal distributions over the last axis, with the log-std bounded."""
    return Normal(mean, jnp.broadcast_to(jnp.clip(log_std, *LOG_STD_BOUNDS), mean.shape))
