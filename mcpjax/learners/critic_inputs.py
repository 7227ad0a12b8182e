"""A critic sees its layer's inputs, and then any privileged part of the task's observation."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from mcpjax.agents.layer import Layer
from mcpjax.networks.module import Weights
from mcpjax.networks.normalization import accumulate, initial_stats, named_stats, stored_stats
from mcpjax.spaces import Group
from mcpjax.tasks.task import Task

STATS = "privileged"


class CriticInputs:
    def __init__(self, layer: Layer, task: Task) -> None:
        self._layer, self.size = layer, getattr(task, "privileged_size", 0)
        """Of the privileged part."""
        self.spaces = layer.inputs.extended(Group(STATS, self.size)) if self.size else layer.inputs

    def initial_stats(self) -> Weights:
        """Under the agent's names."""
        own = named_stats(STATS, initial_stats((self.size,))) if self.size else {}
        return self._layer.stored(own)

    def count(
        self, params: Weights, raw: Array | None, counted: Array, axis_name: str | None = None
    ) -> Weights:
        if raw is None:
            return params
        stats = accumulate(stored_stats(STATS, self._layer.own(params)), raw, axis_name, counted)
        return params | self._layer.stored(named_stats(STATS, stats))

    def standardize(self, own: Weights, raw: Float[Array, "rows size"] | None) -> Array | None:
        if raw is None or not self._layer.normalize.observations:
            return raw
        return self._layer.clipped(stored_stats(STATS, own).standardize(raw))


def joined(obs: Float[Array, "rows obs"], privileged: Array | None) -> Float[Array, "rows inputs"]:
    return obs if privileged is None else jnp.concatenate([obs, privileged], axis=1)
