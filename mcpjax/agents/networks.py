"""The plain policy network, and how a layer calls any `mcpjax.Network`."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from mcpjax import digests
from mcpjax.agents.dense import (
    QUIET,
    Dense,
    Weights,
    forward,
    hidden_layers,
    initial_weights,
    shapes_of,
    under,
    within,
)
from mcpjax.agents.distributions import Normal, gaussian
from mcpjax.config.schema import PolicyConfig
from mcpjax.errors import UsageError
from mcpjax.extensions import Network, is_shipped
from mcpjax.spaces import Spaces

FIRST_LAYER, MEAN_LAYER, LOG_STD = "mlp/hidden/0", "mlp/mean", "mlp/log_std"


class MLP(Network, name="mlp"):
    """A Gaussian whose mean is a network's output.

    Its log-std is one learned vector, or with `policy.squash` another output.
    """

    prefix = ""

    def init(self, key: PRNGKeyArray) -> Weights:
        hidden, mean, log_std = self._layers()
        if self.settings.squash:
            return initial_weights([*hidden, mean, log_std], key)
        return initial_weights([*hidden, mean], key) | {
            LOG_STD: jnp.full(self.action_size, log_std.bias)
        }

    def __call__(self, weights: Weights, obs: Array) -> tuple[Array, Array]:
        hidden, mean, log_std = self._layers()
        if not self.settings.squash:
            return forward([*hidden, mean], weights, obs), weights[LOG_STD]
        encoded = forward(hidden, weights, obs)
        return forward([mean], weights, encoded), forward([log_std], weights, encoded)

    def _layers(self) -> tuple[list[Dense], Dense, Dense]:
        config = self.settings
        hidden = hidden_layers("mlp/hidden", self.obs_size, config.hidden, config.activation)
        mean = Dense(MEAN_LAYER, config.hidden[-1], self.action_size, gain=QUIET)
        return hidden, mean, mean._replace(name=LOG_STD, bias=math.log(config.initial_std))


class SizedNetwork:
    """A `Network` that has been given its sizes. Its results are checked while they are traced."""

    def __init__(self, kind: type[Network], settings: PolicyConfig, spaces: Spaces) -> None:
        self.network: Any = kind()
        sizes = {"obs_size": spaces.obs_size, "action_size": spaces.action_size}
        vars(self.network).update(sizes, is_goal=spaces.is_goal, settings=settings)
        self.shapes = shapes_of(self.init)
        if not is_shipped(kind):
            jax.eval_shape(self, *self._examples())

    def init(self, key: PRNGKeyArray) -> Weights:
        return under(self.network.prefix, float_arrays(self.network.init(key), self.network))

    def __call__(self, weights: Weights, obs: Array) -> Normal:
        network = self.network
        with tracing(type(network).__name__):
            result = network(within(network.prefix, weights), obs)
        wanted = obs.shape[0], network.action_size
        shapes = [jnp.shape(x) for x in result] if isinstance(result, tuple) else []
        if len(shapes) != 2 or shapes[0] != wanted or shapes[1] not in (wanted, wanted[1:], ()):
            raise UsageError(
                f"{type(network).__name__} must return a mean of shape {wanted} for {wanted[0]} "
                f"observations, and a log-std that fits it. It returned "
                f"{jax.tree.map(jnp.shape, result)}."
            )
        return gaussian(*result)

    def digest(self) -> str:
        weights, obs = self._examples()
        return digests.of_function(self.network, within(self.network.prefix, weights), obs)

    def _examples(self) -> tuple[Any, Array]:
        weights = {name: jax.ShapeDtypeStruct(x, jnp.float32) for name, x in self.shapes.items()}
        return weights, jnp.zeros((3, self.network.obs_size))


@contextlib.contextmanager
def tracing(method: str) -> Iterator[None]:
    """Turn JAX's complaints about a user's method into errors that say what to write instead."""
    try:
        yield
    except (jax.errors.ConcretizationTypeError, jax.errors.TracerIntegerConversionError):
        raise UsageError(
            f"{method} uses an array as a Python value, as in `if`. JAX traces it: use jnp.where."
        ) from None
    except jax.errors.TracerArrayConversionError:
        raise UsageError(
            f"{method} passes a traced array to NumPy, as in np.sign(x). JAX traces the method, "
            "so use jax.numpy, as in jnp.sign(x)."
        ) from None


def float_arrays(weights: object, owner: object) -> Weights:
    """What the `init` of a user's class gave."""
    if not isinstance(weights, dict) or not all(
        isinstance(name, str) and hasattr(x, "shape") for name, x in weights.items()
    ):
        raise UsageError(f"{type(owner).__name__}.init must return a flat dict of named arrays.")
    return {name: jnp.asarray(x, jnp.float32) for name, x in weights.items()}
