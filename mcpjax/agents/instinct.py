"""An instinct (Grbic and Risi 2021): a safety layer that may replace the action before it."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any, Self

import jax.numpy as jnp
from jaxtyping import Array, Float

from mcpjax.agents.dense import Weights
from mcpjax.agents.layer import Command, Features, Info, Layer, as_command, bounded, unit_gaussian
from mcpjax.agents.normalization import OBSERVATIONS, stored_stats
from mcpjax.config.schema import NormalizeConfig, PolicyConfig
from mcpjax.spaces import Group, Skills, Spaces


@dataclass(frozen=True, kw_only=True, eq=False)
class Instinct(Layer, kind="instinct"):
    """A sample is a safe action and then a mixing weight, each from -1 for its least to 1."""

    name: str = "instinct"
    prefix: str = "instinct"
    evolved: bool = False
    """An evolved one does not see the proposed action, and has a weight for each dimension."""
    skills: Skills | None = None
    """With these it stands between a selector and its skills, and its action is a direction."""

    @classmethod
    def new(
        cls,
        policy: PolicyConfig,
        normalize: NormalizeConfig,
        task: Spaces,
        skills: Skills | None = None,
    ) -> Self:
        """It never sees a goal, so it has nothing to forget in a task with another."""
        network = PolicyConfig(
            kind="mlp",
            hidden=policy.hidden,
            value_hidden=policy.value_hidden,
            activation=policy.activation,
            initial_std=policy.initial_std,
        )
        single = NormalizeConfig(normalize.observations, normalize.rewards, normalize.clip)
        spaces = guarded_spaces(task, skills).without_goal()
        return cls(policy=network, normalize=single, spaces=spaces, skills=skills)

    @property
    def takes(self) -> Group | None:
        return None if self.evolved else Group("proposal", self.spaces.action_size, normalize=False)

    @functools.cached_property
    def network(self) -> Any:
        size = self.spaces.action_size + (self.spaces.action_size if self.evolved else 1)
        return unit_gaussian(self, size)

    def standardize(
        self, own: Weights, raw: Float[Array, "rows inputs"]
    ) -> Float[Array, "rows inputs"]:
        """An input that was always zero in training has untrained weights, so it stays zero."""
        stats = stored_stats(OBSERVATIONS, own)
        known = stats.var + jnp.abs(stats.mean) > 0
        return jnp.where(known[None], super().standardize(own, raw), 0.0)

    def act(self, features: Features, command: Command, sample: Array) -> tuple[Command, Info]:
        """a = m a_proposed + (1 - m) a_safe, and the takeover is 1 - m."""
        shares = (1 + jnp.clip(sample, -1.0, 1.0)) / 2
        safe, weight = jnp.split(shares, [self.spaces.action_size], axis=1)
        low, high = jnp.array([self.spaces.action_low]), jnp.array([self.spaces.action_high])
        action = weight * command + (1 - weight) * (low + (high - low) * safe)
        return self.valid(action), {"takeover": 1 - weight.mean(axis=1)}

    def valid(self, command: Command) -> Command:
        return as_command(self.skills, command) if self.skills else bounded(self.spaces, command)


def guarded_spaces(task: Spaces, skills: Skills | None) -> Spaces:
    """The task's, with the bounds of what an instinct may replace."""
    if not skills:
        return task
    low, high = (-1.0,) * skills.size, (1.0,) * skills.size
    return dataclasses.replace(task, action_low=low, action_high=high)
