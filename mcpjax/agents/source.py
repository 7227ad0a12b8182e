"""A trained agent as a frozen part of another, which keeps the i-th one's arrays in `frozen/i/`."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from mcpjax.agents.agent import OBSERVATIONS, Agent, stored_stats
from mcpjax.networks.module import Weights
from mcpjax.spaces import Spaces


@dataclasses.dataclass(frozen=True)
class Source:
    agent: Agent
    follows_goal: bool
    """Show it the task's goal. Otherwise it sees the mean of those that it was trained on."""

    @property
    def spec(self) -> dict[str, Any]:
        return {"agent": self.agent.spec, "follows_goal": self.follows_goal}

    def frozen_shapes(self, index: int) -> dict[str, tuple[int, ...]]:
        return {frozen_name(index, name): shape for name, shape in self.agent.shapes.items()}

    def params(self, outer: Weights, index: int) -> Weights:
        """Its arrays, under the names that it knows them by."""
        return {name: outer[frozen_name(index, name)] for name in self.agent.shapes}

    def observe(
        self,
        params: Weights,
        spaces: Spaces,
        raw: Float[Array, "rows outer"],
        skill: Int[Array, " rows"] | None = None,
    ) -> Float[Array, "rows inputs"]:
        """Its own standardised input, from stacked observations of `spaces`."""
        moments, columns = stored_stats(OBSERVATIONS, params), np.array(self._columns(spaces))
        usual = moments.mean[None, : len(columns)]
        own = jnp.where(columns[None] < 0, usual, raw[:, columns.clip(0)])
        return self.agent.standardize(moments, self.agent.with_skill(own, skill))

    def _columns(self, spaces: Spaces) -> list[int]:
        """Where each of its observations is in a stacked one of `spaces`; -1 for nowhere."""
        return [
            -1 if group.goal and not self.follows_goal else frame * spaces.obs_size + column
            for frame in range(self.agent.normalize.frames)
            for group in self.agent.spaces.groups
            for column in spaces.columns(group) or [-1] * group.size
        ]


def frozen_name(index: int, name: str) -> str:
    return f"frozen/{index}/{name}"
