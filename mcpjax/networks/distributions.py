"""The distributions of actions. Distrax has these too, but takes a second to import."""

import math
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from flax import nnx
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


class Uniform(NamedTuple):
    """Over a box."""

    low: Float[Array, "rows action"]
    high: Float[Array, "rows action"]

    def sample(self, seed: PRNGKeyArray) -> Float[Array, "rows action"]:
        return self.low + (self.high - self.low) * jax.random.uniform(seed, self.low.shape)

    def mode(self) -> Float[Array, "rows action"]:
        return (self.low + self.high) / 2

    def log_prob(self, sample: Float[Array, "rows action"]) -> Float[Array, " rows"]:
        inside = ((self.low <= sample) & (sample <= self.high)).all(axis=-1)
        return jnp.where(inside, -self.entropy(), -jnp.inf)

    def entropy(self) -> Float[Array, " rows"]:
        return jnp.log(self.high - self.low).sum(axis=-1)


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
