"""A hierarchy: a selector picks one of the frozen skills, and holds it for some steps."""

from typing import Any

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from mcpjax.agents.agent import OBSERVATIONS, Agent, Context, stored_stats
from mcpjax.agents.source import Source
from mcpjax.config.schema import NormalizeConfig, PolicyConfig
from mcpjax.networks.blocks import QUIET, Perceptron
from mcpjax.networks.distributions import Categorical, Distribution
from mcpjax.networks.module import Weights
from mcpjax.spaces import Spaces


class HierarchyAgent(Agent):
    """The carry is the skill, the steps for which it is still held, and any earlier frames."""

    def __init__(
        self,
        policy: PolicyConfig,
        normalize: NormalizeConfig,
        spaces: Spaces,
        source: Source,
        skill_steps: int,
    ) -> None:
        self.source, self.sources, self.skill_steps = source, (source,), skill_steps
        super().__init__(policy, normalize, spaces)

    @property
    def spec(self) -> dict[str, Any]:
        return super().spec | {"sources": [self.source.spec], "skill_steps": self.skill_steps}

    @property
    def frozen_shapes(self) -> dict[str, tuple[int, ...]]:
        return self.source.frozen_shapes(0)

    def initial_carry(self, rows: int) -> Float[Array, "rows carry"]:
        return jnp.zeros((rows, 2 + self.inputs.obs_size - self.spaces.obs_size))

    def act(
        self,
        params: Weights,
        carry: Float[Array, "rows carry"],
        raw_obs: Float[Array, "rows obs"],
        first: Bool[Array, " rows"],
        key: PRNGKeyArray | None,
        skill: Int[Array, " rows"] | None = None,
    ) -> tuple[Float[Array, "rows action"], Float[Array, "rows carry"], dict[str, Array]]:
        held, left, earlier = jnp.split(carry, [1, 2], axis=1)
        raw, earlier = self._stack(earlier, raw_obs, first)
        obs = self.standardize(stored_stats(OBSERVATIONS, params), raw)
        logits = self.network.bind(params)(obs)
        fresh = logits.argmax(axis=1) if key is None else Categorical(logits).sample(seed=key)
        decides = first[:, None] | (left < 1)
        held = jnp.where(decides, fresh[:, None].astype(jnp.float32), held)
        left = jnp.where(decides, jnp.float32(self.skill_steps), left) - 1
        chosen = held.ravel().astype(jnp.int32)
        carry = jnp.concatenate([held, left] + ([] if earlier is None else [earlier]), axis=1)
        return self.perform(params, raw, chosen), carry, {"skill": chosen}

    def distribution(
        self, params: Weights, obs: Float[Array, "rows inputs"], context: Context
    ) -> Distribution:
        return Categorical(self.network.bind(params)(obs))

    def perform(
        self, params: Weights, raw: Float[Array, "rows inputs"], skill: Int[Array, " rows"]
    ) -> Float[Array, "rows action"]:
        """Each row's own skill, in one pass of the skills' network, with no exploration."""
        skills, own = self.source.agent, self.source.params(params, 0)
        obs = self.source.observe(own, self.spaces, raw, skill)
        return self.bound(skills.motor(None, skills.distribution(own, obs, None).mode()))

    def _build(self, rngs: nnx.Rngs) -> nnx.Module:
        sizes = (self.inputs.obs_size, self.policy.hidden, self.source.agent.skills)
        return Perceptron("selector", *sizes, self.policy.activation, rngs, QUIET)
