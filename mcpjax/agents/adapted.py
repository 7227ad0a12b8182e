"""An evolved policy, as it is after one PPO update for each of a task's goals."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from mcpjax.agents.agent import Agent, Carry
from mcpjax.agents.instinct import GuardedAgent, Instinct
from mcpjax.config.schema import NormalizeConfig, PolicyConfig
from mcpjax.networks.module import Weights, under, within
from mcpjax.spaces import Spaces


class AdaptedAgent(Agent):
    """No network sees the goal's one-hot. It only says whose weights act: `adapted/GOAL/`."""

    def __init__(self, spaces: Spaces, evolved: Agent) -> None:
        super().__init__(evolved.policy, evolved.normalize, spaces)
        self.evolved, self.network = evolved, evolved.network
        self.goals = spaces.obs_size - evolved.spaces.obs_size

    @classmethod
    def new(
        cls, policy: PolicyConfig, normalize: NormalizeConfig, spaces: Spaces, guarded: bool
    ) -> Self:
        blind = (policy, normalize, spaces.without_goal())
        if guarded:
            return cls(spaces, GuardedAgent(*blind, Instinct.new(*blind, evolved=True)))
        return cls(spaces, Agent(*blind))

    @property
    def spec(self) -> dict[str, Any]:
        return super().spec | {"evolved": self.evolved.spec}

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        shapes = self.evolved.shapes
        for goal in range(self.goals):
            shapes |= under(adapted_name(goal), self.network.shapes)
        return shapes

    def act(
        self,
        params: Weights,
        carry: Carry,
        raw_obs: Float[Array, "rows obs"],
        first: Bool[Array, " rows"],
        key: PRNGKeyArray | None,
        skill: Int[Array, " rows"] | None = None,
    ) -> tuple[Float[Array, "rows action"], Carry, dict[str, Array]]:
        state, one_hot = jnp.split(raw_obs, [self.evolved.spaces.obs_size], axis=1)
        wanted = one_hot.argmax(axis=1)

        def choose(*by_goal: Array) -> Array:
            chosen, index = by_goal[0], jnp.expand_dims(wanted, range(1, by_goal[0].ndim))
            for goal, other in enumerate(by_goal[1:], start=1):
                chosen = jnp.where(index == goal, other, chosen)
            return chosen

        each = (params | within(adapted_name(goal), params) for goal in range(self.goals))
        results = [self.evolved.act(own, carry, state, first, key) for own in each]
        return jax.tree.map(choose, *results)


def adapted_name(goal: int) -> str:
    return f"adapted/{goal}"
