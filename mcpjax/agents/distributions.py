"""The distributions of actions. Distrax has these too, but takes a second to import."""

import math
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray


class Distribution(Protocol):
    """One for each row."""

    def sample(self, seed: PRNGKeyArray) -> Array: ...

    def mode(self) -> Array: ...

    def log_prob(self, sample: Array) -> Float[Array, " rows"]: ...

    def entropy(self) -> Float[Array, " rows"]: ...


class Normal(NamedTuple):
    """Independent along the last axis."""

    mean: Float[Array, "rows action"]
    log_std: Float[Array, "rows action"]

    def sample(self, seed: PRNGKeyArray) -> Float[Array, "rows action"]:
        return self.mean + jnp.exp(self.log_std) * jax.random.normal(seed, self.mean.shape)

    def mode(self) -> Float[Array, "rows action"]:
        return self.mean

    def log_prob(self, sample: Float[Array, "rows action"]) -> Float[Array, " rows"]:
        score = (sample - self.mean) * jnp.exp(-self.log_std)
        return jnp.sum(-0.5 * (score**2 + math.log(2 * math.pi)) - self.log_std, axis=-1)

    def entropy(self) -> Float[Array, " rows"]:
        return jnp.sum(self.log_std + 0.5 * math.log(2 * math.pi * math.e), axis=-1)


class Categorical(NamedTuple):
    logits: Float[Array, "rows choices"]

    def sample(self, seed: PRNGKeyArray) -> Int[Array, " rows"]:
        return jax.random.categorical(seed, self.logits)

    def mode(self) -> Int[Array, " rows"]:
        return self.logits.argmax(axis=-1)

    def log_prob(self, sample: Int[Array, " rows"]) -> Float[Array, " rows"]:
        chosen = jax.nn.one_hot(sample, self.logits.shape[-1], dtype=bool)
        return jnp.sum(jax.nn.log_softmax(self.logits), axis=-1, where=chosen)

    def entropy(self) -> Float[Array, " rows"]:
        log_probs = jax.nn.log_softmax(self.logits)
        return -jnp.sum(jnp.exp(log_probs) * log_probs, axis=-1)


LOG_STD_BOUNDS = (-5.0, 2.0)
"""Within these, samples, log-probabilities and their gradients are finite in float32."""


def gaussian(mean: Float[Array, "... action"], log_std: Float[Array, "... action"]) -> Normal:
    """Independent normal distributions over the last axis, with the log-std bounded."""
    return Normal(mean, jnp.broadcast_to(jnp.clip(log_std, *LOG_STD_BOUNDS), mean.shape))
