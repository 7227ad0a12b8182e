"""Plain networks: the baseline policy and the value function."""

import distrax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from mcpjax.config.schema import PolicyConfig
from mcpjax.policies.gaussian import LOG_STD_BOUNDS, Components, gaussian, learned_log_std
from mcpjax.policies.layers import QUIET, Dense, Encoder
from mcpjax.spaces import Spaces


class MLPPolicy(nnx.Module):
    """A Gaussian whose mean is a network's output and whose log-std is one learned vector."""

    def __init__(self, config: PolicyConfig, spaces: Spaces, rngs: nnx.Rngs) -> None:
        self.encoder = Encoder(
            "mlp/hidden", spaces.obs_size, config.hidden, config.activation, rngs
        )
        self.mean = Dense("mlp/mean", config.hidden[-1], spaces.action_size, rngs, gain=QUIET)
        self.log_std = learned_log_std("mlp/log_std", spaces.action_size, config.initial_std)

    def __call__(self, obs: Float[Array, "rows obs"]) -> distrax.Distribution:
        return gaussian(self.mean(self.encoder(obs)), self.log_std[...])

    def components(self, obs: Float[Array, "rows obs"]) -> Components:
        """This policy as one primitive."""
        mean = self.mean(self.encoder(obs))[None]
        log_var = 2 * jnp.clip(self.log_std[...], *LOG_STD_BOUNDS)
        return Components(mean, jnp.broadcast_to(log_var, mean.shape))


class ValueFunction(nnx.Module):
    def __init__(self, config: PolicyConfig, spaces: Spaces, rngs: nnx.Rngs) -> None:
        widths = config.value_hidden
        self.encoder = Encoder("value/hidden", spaces.obs_size, widths, config.activation, rngs)
        self.output = Dense("value/output", widths[-1], 1, rngs)

    def __call__(self, obs: Float[Array, "rows obs"]) -> Float[Array, " rows"]:
        return self.output(self.encoder(obs))[:, 0]
