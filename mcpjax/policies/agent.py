"""The whole thing that acts: from a raw observation to an action within its bounds."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self

import distrax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from mcpjax.config.schema import NormalizeConfig, PolicyConfig
from mcpjax.config.settings import flatten, replace
from mcpjax.policies.mcp import MCPPolicy
from mcpjax.policies.mlp import MLPPolicy
from mcpjax.policies.moments import Moments
from mcpjax.policies.network import Network, Weights
from mcpjax.spaces import Spaces

Carry = Any
"""What an agent remembers, as a pytree with a row for each environment. None if nothing."""

POLICIES: dict[str, Callable[[PolicyConfig, Spaces, nnx.Rngs], Any]] = {
    "mlp": MLPPolicy,
    "mcp": MCPPolicy,
}
OBSERVATIONS = "observations"
"""The name that the observations' moments are stored under."""


class Agent:
    """Evaluation and `predict` use `act` alone, and training uses the parts that it is made of."""

    def __init__(self, policy: PolicyConfig, normalize: NormalizeConfig, spaces: Spaces) -> None:
        self.policy, self.normalize, self.spaces = policy, normalize, spaces
        self.network = Network(functools.partial(POLICIES[policy.kind], policy, spaces))

    @property
    def spec(self) -> dict[str, Any]:
        """All that is needed, besides the arrays, to make this agent again. It is plain JSON."""
        parts = {"policy": self.policy, "normalize": self.normalize, "spaces": self.spaces}
        return {name: dataclasses.asdict(part) for name, part in parts.items()}  # type: ignore[call-overload]

    @classmethod
    def from_spec(cls, spec: dict[str, Any]) -> Self:
        return cls(
            replace(PolicyConfig(), flatten(spec["policy"]), prefix=""),
            replace(NormalizeConfig(), flatten(spec["normalize"]), prefix=""),
            Spaces.from_dict(spec["spaces"]),
        )

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The arrays that `act` needs."""
        size = (self.spaces.obs_size,)
        moments = named_moments(OBSERVATIONS, Moments(size, size, (2,)))  # type: ignore[arg-type]
        return self.network.shapes | moments  # type: ignore[return-value]

    def initial_carry(self, rows: int) -> Carry:
        return None

    def act(
        self,
        params: Weights,
        carry: Carry,
        raw_obs: Float[Array, "rows obs"],
        first: Bool[Array, " rows"],
        key: PRNGKeyArray | None,
    ) -> tuple[Float[Array, "rows action"], Carry, dict[str, Array]]:
        """The action, the next carry, and what else there is to see. No key: the likeliest action.

        `first` marks the rows whose episode starts with this observation.
        """
        obs = self.standardize(stored_moments(OBSERVATIONS, params), raw_obs)
        policy = self.network.bind(params)
        distribution: distrax.Distribution = policy(obs)
        action = distribution.mode() if key is None else distribution.sample(seed=key)
        extras = {"gate_weights": policy.gate_weights(obs)} if self.policy.kind == "mcp" else {}
        return self.bound(action), carry, extras

    def standardize(
        self, moments: Moments, raw_obs: Float[Array, "rows obs"]
    ) -> Float[Array, "rows obs"]:
        if not self.normalize.observations:
            return raw_obs
        scaled = (raw_obs - moments.mean[None]) / moments.std[None]
        clipped = jnp.clip(scaled, -self.normalize.clip, self.normalize.clip)
        return jnp.where(self.spaces.normalized[None], clipped, raw_obs)

    def bound(self, action: Float[Array, "rows action"]) -> Float[Array, "rows action"]:
        low, high = self.spaces.action_low, self.spaces.action_high
        return jnp.clip(action, jnp.array([low]), jnp.array([high]))


def named_moments(name: str, moments: Moments) -> Weights:
    return {
        f"{name}/mean": moments.mean,
        f"{name}/var": moments.var,
        f"{name}/samples": moments.samples,
    }


def stored_moments(name: str, params: Weights) -> Moments:
    return Moments(params[f"{name}/mean"], params[f"{name}/var"], params[f"{name}/samples"])
