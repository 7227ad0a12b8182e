"""Plain networks: the baseline policy and the value function."""

import math

import distrax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from mcpjax.config.schema import PolicyConfig
from mcpjax.policies.gaussian import gaussian
from mcpjax.policies.layers import QUIET, Dense, Encoder
from mcpjax.spaces import Spaces


class MLPPolicy(nnx.Module):
    """A Gaussian whose mean is a network's output and whose log-std is one learned vector."""

    def __init__(self, config: PolicyConfig, spaces: Spaces, rngs: nnx.Rngs) -> None:
        self.encoder = Encoder(
            "mlp/hidden", spaces.obs_size, config.hidden, config.activation, rngs
        )
        self.mean = Dense("mlp/mean", config.hidden[-1], spaces.action_size, rngs, gain=QUIET)
        log_std = jnp.full(spaces.action_size, math.log(config.initial_std), jnp.float32)
        self.log_std = nnx.Param(log_std, stored_as="mlp/log_std")

    def __call__(self, obs: Float[Array, "rows obs"]) -> distrax.Distribution:
        return gaussian(self.mean(self.encoder(obs)), self.log_std[...])


class ValueFunction(nnx.Module):
    def __init__(self, config: PolicyConfig, spaces: Spaces, rngs: nnx.Rngs) -> None:
        widths = config.value_hidden
        self.encoder = Encoder("value/hidden", spaces.obs_size, widths, config.activation, rngs)
        self.output = Dense("value/output", widths[-1], 1, rngs)

    def __call__(self, obs: Float[Array, "rows obs"]) -> Float[Array, " rows"]:
        return self.output(self.encoder(obs))[:, 0]
