"""A reward for states that few others are near.

Mutual information is content once skills can be told apart, however close together they stay. This
adds the entropy of all their states, as state marginal matching does (Lee et al. 2019).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.agents.agent import named_stats, stored_stats
from mcpjax.config.schema import Config
from mcpjax.networks.module import Weights
from mcpjax.networks.normalization import RunningStats, accumulate, initial_stats
from mcpjax.objectives.skills.masks import Masks, skill_masks
from mcpjax.objectives.skills.metra import Metra
from mcpjax.objectives.skills.mutual_information import MutualInformation
from mcpjax.objectives.skills.objective import Objective, SkillTransitions
from mcpjax.tasks.task import Task
from mcpjax.tasks.with_skills import Features, WithSkills

LANDMARKS = 128
NEAR = 0.01
"""In standard deviations. Being nearer than this costs no more."""


def novelty(states: Float[Array, "rows features"]) -> Float[Array, " rows"]:
    """log(distance to the nearest of some other rows): about -log p(state) / d + a constant."""
    # Rows are ordered by time and environment, so a stride could meet the same few environments.
    chosen = np.random.default_rng(0).permutation(len(states))[:LANDMARKS]
    landmarks, lengths = states[chosen], (states**2).sum(axis=1)
    squared = lengths[:, None] - 2 * states @ landmarks.T + lengths[chosen][None]
    is_itself = jnp.arange(len(states))[:, None] == chosen[None]
    nearest = jnp.where(is_itself, squared.max(), squared).min(axis=1)
    return 0.5 * jnp.log(jnp.maximum(nearest, NEAR**2))


FEATURES = "critic/features"
"""The name that the features' moments are stored under."""
MIN_STD = 1e-4
"""A feature that has not moved yet must not get a huge reward when it first does."""

Observations = Float[Array, "rows obs"]
"""Those of `WithSkills`."""


class RewarderState(NamedTuple):
    weights: Weights
    adam: optax.ScaleByAdamState
    moments: RunningStats


class Rewarder:
    """Averages are also taken over the devices on `axis_name`."""

    def __init__(self, config: Config, task: Task, axis_name: str | None = None) -> None:
        self._config, self._axis_name = config.discovery, axis_name
        discovery, frames = config.discovery, config.normalize.frames
        features = Features(task, discovery.features)
        # A state could not tell a critic about a skill that was drawn a moment ago.
        redraw_steps = 0 if discovery.objective == "mi" else discovery.redraw_steps
        self.task = WithSkills(task, frames, discovery.skills, features, redraw_steps)
        self.objective = _objective(config, features)
        self._adam = optax.scale_by_adam()

    def init(self, key: PRNGKeyArray) -> RewarderState:
        weights = self.objective.init(key)
        moments = initial_stats((self.task.features.size,))
        return RewarderState(weights, self._adam.init(weights), moments)

    def params(self, state: RewarderState) -> Weights:
        return state.weights | named_stats(FEATURES, state.moments)

    def observe(self, state: RewarderState, obs: Observations) -> RewarderState:
        features = self.task.split(obs).features
        return state._replace(moments=accumulate(state.moments, features, self._axis_name))

    def rewards(
        self, state: RewarderState, obs: Observations, next_obs: Observations
    ) -> tuple[Float[Array, " rows"], dict[str, Array]]:
        moves = self._moves(state, obs, next_obs)
        rewards, figures = self.objective.rewards(state.weights, moves)
        figures["skill_reward"] = rewards.mean()
        if weight := self._config.novelty:
            bonus = novelty(moves.after)
            rewards, figures["novelty"] = rewards + weight * bonus, bonus.mean()
        return rewards, figures

    def learn(
        self, state: RewarderState, obs: Observations, next_obs: Observations
    ) -> RewarderState:
        """One gradient step."""
        moves = self._moves(state, obs, next_obs)
        gradients = jax.grad(self.objective.loss)(state.weights, moves)
        gradients = jax.lax.pmean(gradients, self._axis_name or ())
        direction, adam = self._adam.update(gradients, state.adam)
        weights = optax.tree.add_scale(state.weights, -self._config.learning_rate, direction)
        return state._replace(weights=weights, adam=adam)

    def named_skills(self, params: Weights, features: Float[Array, "rows features"]) -> Array:
        """The skill that a stored mutual-information critic takes each state for."""
        assert isinstance(self.objective, MutualInformation)
        states = _standardize(stored_stats(FEATURES, params), features)
        return self.objective.network.bind(params)(states).argmax(axis=1)

    def _moves(
        self, state: RewarderState, obs: Observations, next_obs: Observations
    ) -> SkillTransitions:
        now, then = self.task.split(obs), self.task.split(next_obs)
        before, after = (_standardize(state.moments, x.features) for x in (now, then))
        return SkillTransitions(before, after, now.skill, then.last_action - now.last_action)


def _objective(config: Config, features: Features) -> Objective:
    discovery = config.discovery
    if discovery.objective == "masks":
        return Masks(skill_masks(discovery, features, config.seed), discovery.action_change_weight)
    kind = Metra if discovery.objective == "metra" else MutualInformation
    return kind(discovery, features.size)


def _standardize(moments: RunningStats, features: Array) -> Float[Array, "rows features"]:
    # Not clipped: that would hide the progress of the skills that go furthest.
    return (features - moments.mean[None]) / jnp.maximum(moments.std, MIN_STD)[None]
