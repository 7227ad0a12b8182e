"""An instinct (Grbic and Risi 2021): a second network, which may overrule the policy."""

from typing import Any, Self

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from mcpjax.agents.agent import OBSERVATIONS, Agent, Carry, stored_stats
from mcpjax.config.schema import NormalizeConfig, PolicyConfig
from mcpjax.networks.module import Weights, under, within
from mcpjax.networks.normalization import RunningStats
from mcpjax.spaces import Group, Spaces

INSTINCT = "instinct"
"""The name that an instinct's arrays are stored under."""
PROPOSAL = "proposal"


def blend(
    proposed: Float[Array, "rows action"],
    reflex: Float[Array, "rows action"],
    trust: Float[Array, "rows #action"],
) -> Float[Array, "rows action"]:
    """a = m a_policy + (1 - m) a_instinct"""
    return trust * proposed + (1 - trust) * reflex


class Instinct(Agent):
    """It gives a reflex and then a trust, each from -1 for its least to 1 for its most."""

    @classmethod
    def new(
        cls, policy: PolicyConfig, normalize: NormalizeConfig, task: Spaces, evolved: bool = False
    ) -> Self:
        """It never sees a goal, so it has nothing to forget in a task with another.

        An evolved one does not see the policy's action either, and has a trust for each dimension.
        """
        proposal = [] if evolved else [Group(PROPOSAL, task.action_size, normalize=False)]
        outputs = task.action_size + (task.action_size if evolved else 1)
        groups = (*task.without_goal().groups, *proposal)
        spaces = Spaces(groups, (-1.0,) * outputs, (1.0,) * outputs)
        network = PolicyConfig(
            kind="mlp",
            hidden=policy.hidden,
            value_hidden=policy.value_hidden,
            activation=policy.activation,
            initial_std=policy.initial_std,
        )
        single = NormalizeConfig(normalize.observations, normalize.rewards, normalize.clip)
        return cls(network, single, spaces)

    def standardize(
        self, moments: RunningStats, raw: Float[Array, "rows inputs"]
    ) -> Float[Array, "rows inputs"]:
        """An input that was always zero in training has untrained weights, so it stays zero."""
        known = moments.var + jnp.abs(moments.mean) > 0
        return jnp.where(known[None], super().standardize(moments, raw), 0.0)

    def observe(
        self, task: Spaces, raw: Float[Array, "rows frames"], proposed: Float[Array, "rows action"]
    ) -> Float[Array, "rows inputs"]:
        """Its raw input, from the latest frame of the task's observation."""

        def read(group: Group) -> Array:
            columns, latest = task.columns(group), raw.shape[1] - task.obs_size
            return raw[:, latest + columns.start : latest + columns.stop]

        own = Group(PROPOSAL, task.action_size, normalize=False)
        parts = [proposed if group == own else read(group) for group in self.spaces.groups]
        return jnp.concatenate(parts, axis=1)

    def mode(self, params: Weights, raw: Float[Array, "rows inputs"]) -> Float[Array, "rows own"]:
        obs = self.standardize(stored_stats(OBSERVATIONS, params), raw)
        return self.distribution(params, obs, None).mode()


class GuardedAgent(Agent):
    """A policy under an instinct. Without the instinct's arrays, its own are a plain agent's."""

    def __init__(
        self, policy: PolicyConfig, normalize: NormalizeConfig, spaces: Spaces, instinct: Instinct
    ) -> None:
        super().__init__(policy, normalize, spaces)
        self.instinct, self.unguarded = instinct, Agent(policy, normalize, spaces)

    @property
    def spec(self) -> dict[str, Any]:
        return super().spec | {"instinct": self.instinct.spec}

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return super().shapes | under(INSTINCT, self.instinct.shapes)

    def act(
        self,
        params: Weights,
        carry: Carry,
        raw_obs: Float[Array, "rows obs"],
        first: Bool[Array, " rows"],
        key: PRNGKeyArray | None,
        skill: Int[Array, " rows"] | None = None,
    ) -> tuple[Float[Array, "rows action"], Carry, dict[str, Array]]:
        proposed, carry, extras = super().act(params, carry, raw_obs, first, key)
        action, takeover = self.guard(within(INSTINCT, params), raw_obs, proposed)
        return action, carry, extras | {"proposed": proposed, "takeover": takeover}

    def guard(
        self, own: Weights, raw: Float[Array, "rows frames"], proposed: Float[Array, "rows action"]
    ) -> tuple[Float[Array, "rows action"], Float[Array, " rows"]]:
        """What the instinct with the arrays `own` makes of an action. It does not explore."""
        seen = self.instinct.observe(self.spaces, raw, proposed)
        return self.overrule(proposed, self.instinct.mode(own, seen))

    def overrule(
        self, proposed: Float[Array, "rows action"], sample: Float[Array, "rows own"]
    ) -> tuple[Float[Array, "rows action"], Float[Array, " rows"]]:
        """The action that the task gets, and how far the instinct took over, from 0 to 1."""
        shares = (1 + self.instinct.bound(sample)) / 2
        reflex, trust = jnp.split(shares, [self.spaces.action_size], axis=1)
        low, high = jnp.array([self.spaces.action_low]), jnp.array([self.spaces.action_high])
        action = blend(proposed, low + (high - low) * reflex, trust)
        return self.bound(action), 1 - trust.mean(axis=1)
