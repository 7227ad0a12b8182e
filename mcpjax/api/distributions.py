"""A policy's distribution as distrax's. Importing distrax takes a second, so this loads late."""

import math
from typing import Any

import distrax
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mcpjax.agents.distributions import Categorical, Normal
from mcpjax.agents.layer import Layer

_SCORES = np.linspace(-6, 6, 129, dtype=np.float32)
"""The standard scores at which an expectation over a normal distribution is summed."""


def as_distrax(ours: Categorical | Normal, layer: Layer) -> Any:
    """Return the layer's distribution. For a policy with `squash` it is over the bounded action."""
    if isinstance(ours, Categorical):
        return distrax.Categorical(ours.logits)
    normal = distrax.MultivariateNormalDiag(ours.mean, jnp.exp(ours.log_std))
    if not layer.policy.squash:
        return normal
    return Squashed(normal, layer.spaces.action_low, layer.spaces.action_high)


class Squashed(distrax.Transformed):
    """A normal distribution that tanh maps into the bounds of the action.

    It adds the mode and the entropy, which `distrax.Transformed` cannot compute for tanh.
    """

    def __init__(self, normal: Any, low: tuple[float, ...], high: tuple[float, ...]) -> None:
        self._centre = (jnp.array(high) + jnp.array(low)) / 2
        self._half = (jnp.array(high) - jnp.array(low)) / 2
        stretch = distrax.ScalarAffine(shift=self._centre, scale=self._half)
        super().__init__(normal, distrax.Block(distrax.Chain([stretch, distrax.Tanh()]), 1))

    def mode(self) -> Float[Array, "... action"]:
        """Return the deterministic action, which is the image of the normal distribution's mode."""
        return self.bijector.forward(self.distribution.mode())

    def log_prob(self, value: Any) -> Float[Array, "..."]:
        """Return the log-density. A sample can round to a bound, so it is moved just inside."""
        limit = 1 - 1e-6
        unit = jnp.clip((jnp.asarray(value) - self._centre) / self._half, -limit, limit)
        raw = jnp.arctanh(unit)
        return self.distribution.log_prob(raw) - self._log_slope(raw).sum(axis=-1)

    def entropy(self, input_hint: Any = None) -> Float[Array, "..."]:
        """Return H(normal) + E[log slope of the mapping], with the expectation by quadrature."""
        mean, std = self.distribution.mean(), self.distribution.stddev()
        slopes = jax.vmap(lambda score: self._log_slope(mean + score * std).sum(axis=-1))(_SCORES)
        weights = jax.nn.softmax(-(_SCORES**2) / 2)
        return self.distribution.entropy() + jnp.tensordot(weights, slopes, 1, precision="highest")

    def kl_divergence(self, other_dist: Any, **options: Any) -> Float[Array, "..."]:
        """Return the KL divergence from a policy of the same task. Squashing does not change it."""
        if not isinstance(other_dist, Squashed):
            return super().kl_divergence(other_dist, **options)
        return self.distribution.kl_divergence(other_dist.distribution)

    def _log_slope(self, raw: Array) -> Array:
        return jnp.log(self._half) + 2 * (math.log(2) - raw - jax.nn.softplus(-2 * raw))
