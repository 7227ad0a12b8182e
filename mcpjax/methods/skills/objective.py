"""What the objectives of skills have in common. Their reward replaces the task's."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mcpjax.agents.dense import Weights
from mcpjax.agents.normalization import accumulate, initial_stats, named_stats, stored_stats
from mcpjax.config.sections import DiscoveryConfig
from mcpjax.extensions import Objective, Steps
from mcpjax.learning.rollout import Metrics
from mcpjax.methods.skills.features import Features

FEATURES = "critic/features"
"""The name that the features' statistics are stored under."""
MIN_STD = 1e-4
"""A feature that has not moved yet must not get a huge reward when it first does."""
LANDMARKS = 128
NEAR = 0.01
"""In standard deviations. Being nearer than this costs no more novelty."""


class SkillTransitions(NamedTuple):
    """Steps as `measure` sees them. Features are standardised, and no step spans a reset."""

    before: Float[Array, "rows features"]
    after: Float[Array, "rows features"]
    skill: Float[Array, "rows skills"]
    """One-hot, or for continuous skills a unit vector."""
    action_change: Float[Array, "rows action"]


class SkillObjective(Objective):
    """Subclasses define `measure`. This class gives no reward, which suits taught skills."""

    prefix = ""

    def __init__(self, config: DiscoveryConfig, features: Features, seed: int) -> None:
        self.config, self._features = config, features.size
        self.learning_rate = config.learning_rate

    def measure(self, weights: Weights, steps: SkillTransitions) -> tuple[Array, dict[str, Array]]:
        """Return the reward of each step, and metrics to log."""
        return jnp.zeros(len(steps.skill)), {}

    def initial_statistics(self) -> Weights:
        stats = initial_stats((self._features,))
        return named_stats(FEATURES, stats._replace(var=stats.var * (self.config.unit or 1) ** 2))

    def update_statistics(self, weights: Weights, steps: Steps) -> Weights:
        if self.config.unit:
            return {}
        stats = accumulate(
            stored_stats(FEATURES, weights), steps.features, self.axis_name, steps.sound
        )
        return named_stats(FEATURES, stats)

    def rewards(self, weights: Weights, steps: Steps) -> tuple[Array, Metrics]:
        transitions = self.transitions(weights, steps)
        rewards, measured = self.measure(weights, transitions)
        metrics: Metrics = {**measured, "skill_reward": rewards.mean()}
        if weight := self.config.novelty:
            bonus = novelty(transitions.after)
            rewards, metrics["novelty"] = rewards + weight * bonus, bonus.mean()
        falls = self.config.fall_penalty * (steps.discount == 0)
        return jnp.where(steps.diverged, 0.0, rewards) - falls, metrics

    def transitions(self, weights: Weights, steps: Steps) -> SkillTransitions:
        before, after = (standardize(weights, x) for x in (steps.features, steps.next_features))
        skill = steps.obs[:, -(self.config.dimensions or self.config.skills) :]
        return SkillTransitions(before, after, skill, steps.action_change)


def standardize(params: Weights, features: Array) -> Float[Array, "rows features"]:
    # Not clipped: that would hide the progress of the skills that go furthest.
    stats = stored_stats(FEATURES, params)
    return (features - stats.mean[None]) / jnp.maximum(stats.std, MIN_STD)[None]


def novelty(states: Float[Array, "rows features"]) -> Float[Array, " rows"]:
    """log(distance to the nearest of some other rows): about -log p(state) / d + a constant.

    Mutual information is content once skills can be told apart, however close together they stay.
    This adds the entropy of all their states, as state marginal matching does (Lee et al. 2019).
    """
    # Rows are ordered by time and environment, so a stride could meet the same few environments.
    chosen = np.random.default_rng(0).permutation(len(states))[:LANDMARKS]
    landmarks, lengths = states[chosen], (states**2).sum(axis=1)
    squared = lengths[:, None] - 2 * states @ landmarks.T + lengths[chosen][None]
    is_itself = jnp.arange(len(states))[:, None] == chosen[None]
    nearest = jnp.where(is_itself, squared.max(), squared).min(axis=1)
    return 0.5 * jnp.log(jnp.maximum(nearest, NEAR**2))
