"""A new gate over the frozen primitives of other agents."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import distrax
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from mcpjax.config.schema import NormalizeConfig, PolicyConfig
from mcpjax.policies.agent import OBSERVATIONS, Agent, stored_moments
from mcpjax.policies.gaussian import Components, gaussian, learned_log_std
from mcpjax.policies.mcp import Gate, compose, single_log_std
from mcpjax.policies.network import Weights
from mcpjax.spaces import Spaces

NEW_GATE_GAIN = 0.1
"""Trained primitives already differ, so a new gate can start with all weights near 1/2."""


@dataclasses.dataclass(frozen=True)
class Source:
    """A trained agent. An MCP gives all of its primitives, and an MLP is one."""

    agent: Agent
    follows_goal: bool
    """Show it the task's goal. Otherwise it sees the mean of those that it was trained on."""

    def columns(self, spaces: Spaces) -> list[int]:
        """Where each of its inputs is in a stacked observation of `spaces`; -1 for nowhere."""
        return [
            -1 if group.goal and not self.follows_goal else frame * spaces.obs_size + column
            for frame in range(self.agent.normalize.frames)
            for group in self.agent.spaces.groups
            for column in spaces.columns(group) or [-1] * group.size
        ]

    def components(self, params: Weights, spaces: Spaces, raw: Array) -> Components:
        moments, columns = stored_moments(OBSERVATIONS, params), np.array(self.columns(spaces))
        own = jnp.where(columns[None] < 0, moments.mean[None], raw[:, columns.clip(0)])
        return self.agent.network.bind(params).components(self.agent.standardize(moments, own))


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
    """Source i keeps its arrays, its statistics among them, under `frozen/i/`."""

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
        sources = [{"agent": s.agent.spec, "follows_goal": s.follows_goal} for s in self.sources]
        return super().spec | {"sources": sources}

    @property
    def frozen_shapes(self) -> dict[str, tuple[int, ...]]:
        return {
            frozen_name(index, name): shape
            for index, source in enumerate(self.sources)
            for name, shape in source.agent.shapes.items()
        }

    def source_params(self, params: Weights, index: int) -> Weights:
        """That source's arrays, under the names that it knows them by."""
        return {name: params[frozen_name(index, name)] for name in self.sources[index].agent.shapes}

    def context(self, params: Weights, raw: Float[Array, "rows inputs"]) -> Components:
        each = [
            source.components(self.source_params(params, index), self.spaces, raw)
            for index, source in enumerate(self.sources)
        ]
        # PPO shuffles the context with the rest of a sample, so the rows come first.
        return jax.tree.map(lambda *parts: jnp.concatenate(parts).swapaxes(0, 1), *each)

    def distribution(
        self, params: Weights, obs: Float[Array, "rows inputs"], context: Components
    ) -> distrax.Distribution:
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


def frozen_name(index: int, name: str) -> str:
    return f"frozen/{index}/{name}"


def _mix(logits: Float[Array, "rows primitive"], context: Components) -> tuple[Array, Array]:
    return compose(logits.T, context.means.swapaxes(0, 1), context.log_vars.swapaxes(0, 1))
