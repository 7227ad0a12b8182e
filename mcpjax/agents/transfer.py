"""A new gate over the frozen primitives of other agents."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from mcpjax.agents.agent import Agent
from mcpjax.agents.source import Source
from mcpjax.config.schema import NormalizeConfig, PolicyConfig
from mcpjax.networks.distributions import Components, Distribution, gaussian, learned_log_std
from mcpjax.networks.mcp import Gate, compose, single_log_std
from mcpjax.networks.module import Weights
from mcpjax.spaces import Spaces

NEW_GATE_GAIN = 0.1
"""Trained primitives already differ, so a new gate can start with all weights near 1/2."""


class NewGate(nnx.Module):
    """All that transfer trains."""

    def __init__(self, config: PolicyConfig, spaces: Spaces, rngs: nnx.Rngs) -> None:
        self.gate = Gate(config, spaces, rngs, NEW_GATE_GAIN)
        in_weights = config.explore == "weights"
        self.log_std = nnx.data(
            learned_log_std("gate/log_std", config.primitives, config.initial_std)
            if in_weights
            else single_log_std(config, spaces)
        )


class TransferAgent(Agent):
    """A source that is an MCP gives all of its primitives, and an MLP is one."""

    def __init__(
        self,
        policy: PolicyConfig,
        normalize: NormalizeConfig,
        spaces: Spaces,
        sources: Sequence[Source],
    ) -> None:
        self.sources = tuple(sources)
        self._explores_weights = policy.explore == "weights"
        super().__init__(policy, normalize, spaces)

    @property
    def spec(self) -> dict[str, Any]:
        return super().spec | {"sources": [source.spec for source in self.sources]}

    @property
    def frozen_shapes(self) -> dict[str, tuple[int, ...]]:
        return {
            name: shape
            for index, source in enumerate(self.sources)
            for name, shape in source.frozen_shapes(index).items()
        }

    def context(self, params: Weights, raw: Float[Array, "rows inputs"]) -> Components:
        def components(index: int, source: Source) -> Components:
            own = source.params(params, index)
            return source.agent.network.bind(own).components(source.observe(own, self.spaces, raw))

        each = [components(index, source) for index, source in enumerate(self.sources)]
        # PPO shuffles the context with the rest of a sample, so the rows come first.
        return jax.tree.map(lambda *parts: jnp.concatenate(parts).swapaxes(0, 1), *each)

    def distribution(
        self, params: Weights, obs: Float[Array, "rows inputs"], context: Components
    ) -> Distribution:
        network = self.network.bind(params)
        logits = network.gate(obs)
        if self._explores_weights:
            return gaussian(logits, network.log_std[...])
        mean, log_std = _mix(logits, context)
        return gaussian(mean, log_std if network.log_std is None else network.log_std[...])

    def motor(self, context: Components, sample: Array) -> Float[Array, "rows action"]:
        return self.bound(_mix(sample, context)[0] if self._explores_weights else sample)

    def _build(self, rngs: nnx.Rngs) -> nnx.Module:
        return NewGate(self.policy, self.inputs, rngs)

    def _primitive_means(self, params: Weights, obs: Array, context: Components) -> Array:
        return context.means


def _mix(logits: Float[Array, "rows primitive"], context: Components) -> tuple[Array, Array]:
    return compose(logits.T, context.means.swapaxes(0, 1), context.log_vars.swapaxes(0, 1))
