"""The top of a hierarchy: it picks a skill, and holds it for some steps."""

import functools
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool

from mcpjax.agents.dense import QUIET, Weights, forward, initial_weights, perceptron, shapes_of
from mcpjax.agents.distributions import Categorical
from mcpjax.agents.layer import Command, Features, Info, Layer, Memory, as_command, unit_gaussian
from mcpjax.config.schema import PolicyConfig
from mcpjax.spaces import Skills


@dataclass(frozen=True, kw_only=True, eq=False)
class Selector(Layer, kind="selector"):
    """A sample is a skill's number, or a Gaussian vector: a command or a continuous skill."""

    name: str = "selector"
    skills: Skills
    hold: int

    @property
    def command_size(self) -> int:
        return self.skills.size

    def memory_sizes(self) -> dict[str, int]:
        """It holds a sample, and counts the steps for which that still applies."""
        return {"held": self.skills.dimensions or 1, "left": 1} | super().memory_sizes()

    @functools.cached_property
    def network(self) -> Any:
        if self.skills.dimensions:
            return unit_gaussian(self, self.skills.dimensions)
        return _Logits(self.policy, self.inputs.obs_size, self.skills.count)

    def decides(self, memory: Memory, first: Bool[Array, " rows"]) -> Bool[Array, "rows 1"]:
        return first[:, None] | (memory["left"] < 1)

    def hold_sample(
        self, memory: Memory, sample: Array, first: Bool[Array, " rows"], is_given: bool
    ) -> tuple[Array, Memory]:
        if is_given:
            # While the selector learns, its caller holds each sample.
            return sample, memory | {"left": jnp.zeros_like(memory["left"])}
        decides = self.decides(memory, first)
        fresh = sample if self.skills.dimensions else sample[:, None].astype(jnp.float32)
        held = jnp.where(decides, fresh, memory["held"])
        left = jnp.where(decides, jnp.float32(self.hold), memory["left"]) - 1
        standing = held if self.skills.dimensions else held.ravel().astype(jnp.int32)
        return standing, memory | {"held": held, "left": left}

    def act(self, features: Features, command: Any, sample: Array) -> tuple[Command, Info]:
        return as_command(self.skills, sample), {}

    def inspect(
        self, own: Weights, obs: Array, features: Features, command: Any, sample: Array
    ) -> Info:
        """A continuous skill is shown as the nearest of the numbered ones."""
        if self.skills.are_commands:
            return {}
        if self.skills.dimensions:
            return {"skill": (sample @ self.skills.vectors.T).argmax(axis=1)}
        return {"skill": sample}


class _Logits:
    """The network of a selector over numbered skills."""

    def __init__(self, config: PolicyConfig, inputs: int, skills: int) -> None:
        self._layers = perceptron(
            "selector", inputs, config.hidden, skills, config.activation, QUIET
        )
        self.init = functools.partial(initial_weights, self._layers)
        self.shapes = shapes_of(self.init)

    def __call__(self, weights: Weights, obs: Array) -> Categorical:
        return Categorical(forward(self._layers, weights, obs))
