"""PPO's formulas: advantages, the loss, and the schedules of its rates."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from mcpjax.agents.distributions import Distribution, Normal
from mcpjax.agents.layer import Features
from mcpjax.config.schema import PPOConfig
from mcpjax.loops import recurrence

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
    return recurrence(backward, jnp.zeros_like(value[0]), (errors, decays), reverse=True)[1]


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
    recurrence: Any = None
    """The rollout's `recurrence`."""
    images: Any = None
    """With a symmetry, the samples' mirror images."""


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
    return jnp.clip(jnp.exp(4 * (jnp.log(target_std) - log_std)), 1 / 20, 20)


def ppo_loss(
    distribution: Distribution,
    value: Float[Array, " rows"],
    samples: Samples,
    config: PPOConfig,
    entropy_bonus: Float[Array, ""] | None = None,
) -> tuple[Float[Array, ""], dict[str, Array]]:
    """Return the loss of one minibatch, whose advantages are standardised, and its parts.

    `entropy_bonus` stands in for the config's.
    """
    # A ratio that overflowed to infinity would turn the clipped term's zero gradient into NaN.
    log_ratio = jnp.minimum(distribution.log_prob(samples.action) - samples.log_prob, 20.0)
    ratio = jnp.exp(log_ratio)
    policy_loss = -clipped_surrogate(ratio, samples.advantage, config.clip)
    value_loss = jnp.mean((value - samples.target) ** 2)
    entropy = distribution.entropy().mean()
    bonus = config.entropy_bonus if entropy_bonus is None else entropy_bonus
    steers = isinstance(config.target_std, jax.Array) or config.target_std > 0
    if steers and isinstance(distribution, Normal):
        bonus *= steering(config.target_std, jax.lax.stop_gradient(distribution.log_std.mean()))
    loss = policy_loss + config.value_weight * value_loss - bonus * entropy
    return loss, {
        "policy_loss": policy_loss,
        "value_loss": value_loss,
        "entropy": entropy,
        "kl": jnp.mean(ratio - 1 - log_ratio),
        "clip_fraction": jnp.mean(jnp.abs(ratio - 1) > config.clip),
    }


def orthogonalized(momentum: Float[Array, "... rows columns"]) -> Float[Array, "... rows columns"]:
    """Return Muon's step (Jordan et al. 2024), with entries of about the size of Adam's.

    Five Newton-Schulz iterations, X = a X + (b A + c A^2) X with A = X X', bring every singular
    value near to 1.
    """
    is_tall = momentum.shape[-2] > momentum.shape[-1]
    x = momentum.mT if is_tall else momentum

    def iterate(_: int, x: Array) -> Array:
        square = x @ x.mT
        return 3.4445 * x + (-4.775 * square + 2.0315 * square @ square) @ x

    x = x / (jnp.linalg.norm(x, axis=(-2, -1), keepdims=True) + 1e-12)
    x = jax.lax.fori_loop(0, 5, iterate, x) * 0.2 * x.shape[-1] ** 0.5
    return x.mT if is_tall else x


ADAPTIVE_BOUNDS = (1e-6, 1e-2)
ADAPTIVE_FACTOR = 1.5


def anneal(now: Float[Array, ""], final: Any, updates_left: Float[Array, ""]) -> Float[Array, ""]:
    """The next value on a straight line from the present one to the final one."""
    return now - (now - final) / (updates_left + 1)


def next_learning_rate(
    config: PPOConfig, rate: Float[Array, ""], kl: Float[Array, ""], updates_left: Float[Array, ""]
) -> Float[Array, ""]:
    """The rate after an update that moved the policy by `kl`, with `updates_left` to follow."""
    if config.schedule == "anneal":
        return anneal(rate, config.final_rate_fraction * config.learning_rate, updates_left)
    if config.schedule == "exponential":
        final = jnp.log(config.final_rate_fraction * config.learning_rate)
        return jnp.exp(anneal(jnp.log(rate), final, updates_left))
    if config.schedule == "adaptive":
        rate = jnp.where(kl > 2 * config.target_kl, rate / ADAPTIVE_FACTOR, rate)
        rate = jnp.where(kl < config.target_kl / 2, rate * ADAPTIVE_FACTOR, rate)
        return jnp.clip(rate, *ADAPTIVE_BOUNDS)
    return rate
