"""Plain networks: the baseline policy and the value function."""

import math

from flax import nnx
from jaxtyping import Array, Float

from mcpjax.config.schema import PolicyConfig
from mcpjax.networks.blocks import QUIET, Dense, Encoder, Perceptron
from mcpjax.networks.distributions import (
    Distribution,
    gaussian,
    learned_log_std,
)
from mcpjax.spaces import Spaces

FIRST_LAYER, MEAN_LAYER, LOG_STD = "mlp/hidden/0", "mlp/mean", "mlp/log_std"


class MLPPolicy(nnx.Module):
    """A Gaussian whose mean is a network's output and whose log-std is one learned vector."""

    def __init__(self, config: PolicyConfig, spaces: Spaces, rngs: nnx.Rngs) -> None:
        self.encoder = Encoder(
            "mlp/hidden", spaces.obs_size, config.hidden, config.activation, rngs
        )
        self.mean = Dense(MEAN_LAYER, config.hidden[-1], spaces.action_size, rngs, gain=QUIET)
        self.log_std = learned_log_std(LOG_STD, spaces.action_size, config.initial_std)

    def __call__(self, obs: Float[Array, "rows obs"]) -> Distribution:
        return gaussian(self.encoder.then(obs, self.mean), self.log_std[...])


class SquashedPolicy(nnx.Module):
    """The Gaussian before the tanh. Its log-std is an output too."""

    def __init__(self, config: PolicyConfig, spaces: Spaces, rngs: nnx.Rngs) -> None:
        width, actions = config.hidden[-1], spaces.action_size
        self.encoder = Encoder(
            "mlp/hidden", spaces.obs_size, config.hidden, config.activation, rngs
        )
        self.mean = Dense(MEAN_LAYER, width, actions, rngs, QUIET)
        self.log_std = Dense(LOG_STD, width, actions, rngs, QUIET, math.log(config.initial_std))

    def __call__(self, obs: Float[Array, "rows obs"]) -> Distribution:
        hidden = self.encoder(obs)
        return gaussian(self.mean(hidden), self.log_std(hidden))


class ValueFunction(Perceptron):
    def __init__(
        self, config: PolicyConfig, spaces: Spaces, rngs: nnx.Rngs, name: str = "value"
    ) -> None:
        super().__init__(name, spaces.obs_size, config.value_hidden, 1, config.activation, rngs)

    def __call__(self, obs: Float[Array, "rows obs"]) -> Float[Array, " rows"]:
        return super().__call__(obs)[:, 0]
