"""Skill discovery as an objective: a measure of how skills differ replaces the task's reward."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.agents.rollout import Batch, Metrics, Rollout, as_rows
from mcpjax.config.schema import Config
from mcpjax.networks.module import Weights
from mcpjax.networks.normalization import accumulate, initial_stats, named_stats, stored_stats
from mcpjax.objectives.objective import Objective, Setting
from mcpjax.objectives.skills.masks import Masks, diversify_init, skill_masks
from mcpjax.objectives.skills.measure import Measure, SkillTransitions, Unmeasured
from mcpjax.objectives.skills.metra import Metra
from mcpjax.objectives.skills.mutual_information import MutualInformation
from mcpjax.tasks.with_skills import Features, WithSkills

MEASURES: dict[str, Callable[[Config, Features], Measure]] = {
    "mi": lambda config, features: MutualInformation(config.discovery, features.size),
    "metra": lambda config, features: Metra(config.discovery, features.size),
    "masks": lambda config, features: Masks(
        skill_masks(config.discovery, features, config.seed), config.discovery.action_change_weight
    ),
    "teacher": lambda config, features: Unmeasured(),
}
FEATURES = "critic/features"
"""The name that the features' statistics are stored under."""
MIN_STD = 1e-4
"""A feature that has not moved yet must not get a huge reward when it first does."""
LANDMARKS = 128
NEAR = 0.01
"""In standard deviations. Being nearer than this costs no more novelty."""


class SkillDiscovery(Objective, name="skills"):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        assert isinstance(self.task, WithSkills)
        self._size, self._skill_size = self.task.features.size, self.task.skills.size
        self.measure = MEASURES[self.config.discovery.objective](self.config, self.task.features)
        self.learning_rate = self.config.discovery.learning_rate

    def weights(self, key: PRNGKeyArray) -> Weights:
        return self.measure.init(key)

    def start(self, params: Weights) -> Weights:
        stats = named_stats(FEATURES, initial_stats((self._size,)))
        if unit := self.config.discovery.unit:
            stats[f"{FEATURES}/var"] = jnp.full(self._size, unit**2)
        if isinstance(self.measure, Masks) and self.layer.policy.kind == "mlp":
            return stats | diversify_init(params, self._skill_size)
        return stats

    def observe(self, params: Weights, rollout: Rollout) -> tuple[Weights, Metrics]:
        if self.config.discovery.unit:
            return {}, {}
        features = as_rows(rollout.batch.features)[:, : self._size]
        stats = accumulate(stored_stats(FEATURES, params), features, self.axis_name, rollout.sound)
        return named_stats(FEATURES, stats), {}

    def label(self, params: Weights, rows: Batch) -> tuple[Float[Array, " rows"], Metrics]:
        steps = self._transitions(params, rows)
        rewards, measured = self.measure.rewards(params, steps)
        metrics: Metrics = {**measured, "skill_reward": rewards.mean()}
        if weight := self.config.discovery.novelty:
            bonus = novelty(steps.after)
            rewards, metrics["novelty"] = rewards + weight * bonus, bonus.mean()
        falls = self.config.discovery.fall_penalty * (rows.discount == 0)
        return jnp.where(rows.diverged, 0.0, rewards) - falls, metrics

    def loss(self, params: Weights, rows: Batch) -> Float[Array, ""]:
        return self.measure.loss(params, self._transitions(params, rows))

    def _transitions(self, params: Weights, rows: Batch) -> SkillTransitions:
        assert rows.features is not None and rows.next_features is not None
        before, last_action = jnp.split(rows.features, [self._size], axis=1)
        after, action = jnp.split(rows.next_features, [self._size], axis=1)
        before, after = standardize(params, before), standardize(params, after)
        return SkillTransitions(
            before, after, rows.obs[:, -self._skill_size :], action - last_action
        )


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
