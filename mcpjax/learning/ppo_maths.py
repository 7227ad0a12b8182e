"""PPO's formulas: advantages, the loss, and the schedules of its rates."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from mcpjax.agents.distributions import Distribution, Normal
from mcpjax.agents.layer import Features
from mcpjax.agents.normalization import EPSILON, mean_and_var
from mcpjax.config.schema import PPOConfig

PerStep = Float[Array, "time envs"]


def generalized_advantages(
    reward: PerStep,
    discount: PerStep,
    done: Bool[Array, "time envs"],
    value: PerStep,
    next_value: PerStep,
    gae_lambda: float,
) -> PerStep:
    """A_t = r_t + d_t V(s'_t) - V(s_t) + d_t lambda A_(t+1), cut off where an episode ends."""

    def backward(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        error, decay = step
        advantage = error + decay * later
        return advantage, advantage

    errors = reward + discount * next_value - value
    decays = jnp.where(done, 0.0, gae_lambda * discount)
    return jax.lax.scan(backward, jnp.zeros_like(value[0]), (errors, decays), reverse=True)[1]


class Samples(NamedTuple):
    obs: Float[Array, "rows obs"]
    """Standardised as they were in the rollout."""
    action: Float[Array, "rows action"]
    log_prob: Float[Array, " rows"]
    advantage: Float[Array, " rows"]
    target: Float[Array, " rows"]
    features: Features = None
    privileged: Float[Array, "rows privileged"] | None = None
    extra: Any = None
    """The rollout's `extra`."""


def clipped_surrogate(
    ratio: Float[Array, " rows"], advantage: Float[Array, " rows"], clip: float
) -> Float[Array, ""]:
    """mean(min(ratio A, clip(ratio, 1 - c, 1 + c) A)), to be maximised."""
    return jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage).mean()


def steering(target_std: float, log_std: Float[Array, ""]) -> Float[Array, ""]:
    """(target / std)^4, within a factor of 20: what the entropy bonus is multiplied by.

    A fixed bonus has no stable level. Less noise makes the advantages clearer, which lowers the
    noise further, until the robot stands still; more noise drowns them, and grows in its turn.
    """
    return jnp.clip(jnp.exp(4 * (math.log(target_std) - log_std)), 1 / 20, 20)


def ppo_loss(
    distribution: Distribution,
    value: Float[Array, " rows"],
    samples: Samples,
    config: PPOConfig,
    axis_name: str | None = None,
    entropy_bonus: Float[Array, ""] | None = None,
) -> tuple[Float[Array, ""], dict[str, Array]]:
    """The loss of one minibatch, and its parts. `entropy_bonus` stands in for the config's."""
    mean, var = mean_and_var(samples.advantage, axis_name)
    advantage = (samples.advantage - mean) / (jnp.sqrt(var) + EPSILON)
    # A ratio that overflowed to infinity would turn the clipped term's zero gradient into NaN.
    log_ratio = jnp.minimum(distribution.log_prob(samples.action) - samples.log_prob, 20.0)
    ratio = jnp.exp(log_ratio)
    policy_loss = -clipped_surrogate(ratio, advantage, config.clip)
    value_loss = jnp.mean((value - samples.target) ** 2)
    entropy = distribution.entropy().mean()
    bonus = config.entropy_bonus if entropy_bonus is None else entropy_bonus
    if config.target_std and isinstance(distribution, Normal):
        log_std = jax.lax.pmean(distribution.log_std.mean(), axis_name or ())
        bonus *= steering(config.target_std, jax.lax.stop_gradient(log_std))
    loss = policy_loss + config.value_weight * value_loss - bonus * entropy
    return loss, {
        "policy_loss": policy_loss,
        "value_loss": value_loss,
        "entropy": entropy,
        "kl": jnp.mean(ratio - 1 - log_ratio),
        "clip_fraction": jnp.mean(jnp.abs(ratio - 1) > config.clip),
    }


ADAPTIVE_BOUNDS = (1e-6, 1e-2)
ADAPTIVE_FACTOR = 1.5


def anneal(now: Float[Array, ""], final: float, updates_left: Float[Array, ""]) -> Float[Array, ""]:
    """The next value on a straight line from the present one to the final one."""
    return now - (now - final) / (updates_left + 1)


def next_learning_rate(
    config: PPOConfig, rate: Float[Array, ""], kl: Float[Array, ""], updates_left: Float[Array, ""]
) -> Float[Array, ""]:
    """The rate after an update that moved the policy by `kl`, with `updates_left` to follow."""
    if config.schedule == "anneal":
        return anneal(rate, config.final_rate_fraction * config.learning_rate, updates_left)
    if config.schedule == "exponential":
        final = math.log(config.final_rate_fraction * config.learning_rate)
        return jnp.exp(anneal(jnp.log(rate), final, updates_left))
    if config.schedule == "adaptive":
        rate = jnp.where(kl > 2 * config.target_kl, rate / ADAPTIVE_FACTOR, rate)
        rate = jnp.where(kl < config.target_kl / 2, rate * ADAPTIVE_FACTOR, rate)
        return jnp.clip(rate, *ADAPTIVE_BOUNDS)
    return rate
