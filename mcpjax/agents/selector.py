"""The top of a hierarchy: it picks a skill, and holds it for some steps."""

import functools
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from mcpjax.agents.layer import Command, Features, Info, Layer, as_command, unit_gaussian
from mcpjax.networks.blocks import QUIET, Perceptron
from mcpjax.networks.distributions import Categorical, Distribution
from mcpjax.networks.module import PureModule, Weights
from mcpjax.spaces import Skills


@dataclass(frozen=True, kw_only=True, eq=False)
class Selector(Layer, kind="selector"):
    """A sample is a skill's number, or a Gaussian vector whose direction is a continuous skill."""

    name: str = "selector"
    skills: Skills
    hold: int

    @property
    def memory_size(self) -> int:
        """The sample, and the steps for which it is still held."""
        return (self.skills.dimensions or 1) + 1

    @functools.cached_property
    def network(self) -> Any:
        if self.skills.dimensions:
            return unit_gaussian(self, self.skills.dimensions)
        sizes = self.inputs.obs_size, self.policy.hidden, self.skills.count, self.policy.activation
        return PureModule(lambda rngs: Perceptron("selector", *sizes, rngs, QUIET))

    def distribution(
        self, own: Weights, obs: Float[Array, "rows inputs"], features: Features
    ) -> Distribution:
        output = self.network.bind(own)(obs)
        return output if self.skills.dimensions else Categorical(output)

    def remember(
        self, memory: Float[Array, "rows memory"], sample: Array, first: Bool[Array, " rows"]
    ) -> tuple[Array, Float[Array, "rows memory"]]:
        held, left = jnp.split(memory, [self.memory_size - 1], axis=1)
        decides = first[:, None] | (left < 1)
        fresh = sample if self.skills.dimensions else sample[:, None].astype(jnp.float32)
        held = jnp.where(decides, fresh, held)
        left = jnp.where(decides, jnp.float32(self.hold), left) - 1
        standing = held if self.skills.dimensions else held.ravel().astype(jnp.int32)
        return standing, jnp.concatenate([held, left], axis=1)

    def act(self, features: Features, command: Any, sample: Array) -> tuple[Command, Info]:
        return as_command(self.skills, sample), {}

    def inspect(
        self, own: Weights, obs: Array, features: Features, command: Any, sample: Array
    ) -> Info:
        """A continuous skill is shown as the nearest of the numbered ones."""
        if self.skills.dimensions:
            return {"skill": (sample @ self.skills.vectors.T).argmax(axis=1)}
        return {"skill": sample}
