"""A user's `mcpjax.Network`, with the interface of a `PureModule`."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from mcpjax import digests
from mcpjax.config.schema import PolicyConfig
from mcpjax.errors import UsageError
from mcpjax.extensions import NETWORKS
from mcpjax.networks.distributions import Normal, gaussian
from mcpjax.networks.module import Weights, float_arrays, tracing, under, within
from mcpjax.spaces import Spaces

PREFIX = "network"


class CustomNetwork:
    def __init__(self, config: PolicyConfig, spaces: Spaces) -> None:
        self._network = network = NETWORKS[config.kind]()
        network.obs_size, network.action_size = spaces.obs_size, spaces.action_size
        network.settings = config
        weights = jax.eval_shape(self.init, jax.random.PRNGKey(0))
        self.shapes = {name: x.shape for name, x in weights.items()}
        self._examples = weights, jnp.zeros((3, spaces.obs_size))
        jax.eval_shape(self._distribution, *self._examples)

    def digest(self) -> str:
        weights, obs = self._examples
        return digests.of_function(self._network, within(PREFIX, weights), obs)

    def init(self, key: PRNGKeyArray) -> Weights:
        return under(PREFIX, float_arrays(self._network.init(key), self._network))

    def bind(self, weights: Weights) -> Callable[[Array], Normal]:
        return functools.partial(self._distribution, weights)

    def _distribution(self, weights: Weights, obs: Array) -> Normal:
        network = self._network
        with tracing(type(network).__name__):
            result = network(within(PREFIX, weights), obs)
        wanted = obs.shape[0], network.action_size
        shapes = [jnp.shape(x) for x in result] if isinstance(result, tuple) else []
        if len(shapes) != 2 or shapes[0] != wanted or shapes[1] not in (wanted, wanted[1:], ()):
            raise UsageError(
                f"{type(network).__name__} must return a mean of shape {wanted} for {wanted[0]} "
                f"observations, and a log-std that fits it. It gave "
                f"{jax.tree.map(jnp.shape, result)}."
            )
        return gaussian(*result)
