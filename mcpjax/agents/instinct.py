"""An instinct (Grbic and Risi 2021): a safety layer that may replace the action before it."""

import functools
from dataclasses import dataclass
from typing import Any, Self

import jax.numpy as jnp
from jaxtyping import Array, Float

from mcpjax.agents.layer import Command, Features, Info, Layer, bounded, unit_gaussian
from mcpjax.config.schema import NormalizeConfig, PolicyConfig
from mcpjax.networks.module import Weights
from mcpjax.networks.normalization import OBSERVATIONS, stored_stats
from mcpjax.spaces import Group, Spaces


@dataclass(frozen=True, kw_only=True, eq=False)
class Instinct(Layer, kind="instinct"):
    """A sample is a safe action and then a mixing weight, each from -1 for its least to 1."""

    name: str = "instinct"
    prefix: str = "instinct"
    evolved: bool = False
    """An evolved one does not see the proposed action, and has a weight for each dimension."""

    @classmethod
    def new(
        cls, policy: PolicyConfig, normalize: NormalizeConfig, task: Spaces, evolved: bool = False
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
        return cls(policy=network, normalize=single, spaces=task.without_goal(), evolved=evolved)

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
        return bounded(self.spaces, action), {"takeover": 1 - weight.mean(axis=1)}

    def inspect(
        self, own: Weights, obs: Array, features: Features, command: Any, sample: Array
    ) -> Info:
        return {"proposed": command}
