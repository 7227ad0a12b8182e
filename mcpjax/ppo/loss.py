"""What PPO minimises."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mcpjax.config.schema import PPOConfig
from mcpjax.policies.agent import Context
from mcpjax.policies.distributions import Distribution, Normal
from mcpjax.policies.moments import EPSILON, mean_and_var


class Samples(NamedTuple):
    obs: Float[Array, "rows obs"]
    """Standardised as they were in the rollout."""
    action: Float[Array, "rows action"]
    log_prob: Float[Array, " rows"]
    advantage: Float[Array, " rows"]
    target: Float[Array, " rows"]
    context: Context = None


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
