"""The whole thing that acts: from a raw observation to an action within its bounds."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from mcpjax.config.schema import NormalizeConfig, PolicyConfig
from mcpjax.networks.distributions import Distribution
from mcpjax.networks.mcp import MCPPolicy
from mcpjax.networks.mlp import MLPPolicy, SquashedPolicy
from mcpjax.networks.module import PureModule, Weights
from mcpjax.networks.normalization import RunningStats
from mcpjax.spaces import Spaces

Carry = Any
"""What an agent remembers, as a pytree with a row for each environment. None if nothing."""
Context = Any
"""What an agent's frozen parts make of its input, as a pytree with a row for each."""

POLICIES: dict[str, Callable[[PolicyConfig, Spaces, nnx.Rngs], Any]] = {
    "mlp": MLPPolicy,
    "mcp": MCPPolicy,
}
OBSERVATIONS = "observations"
"""The name that the observations' moments are stored under."""


class Agent:
    """Evaluation, `predict` and export use `act` alone. Training uses the steps it is made of."""

    def __init__(
        self, policy: PolicyConfig, normalize: NormalizeConfig, spaces: Spaces, skills: int = 0
    ) -> None:
        """An agent that has `skills` must be told which of them to perform."""
        self.policy, self.normalize, self.spaces, self.skills = policy, normalize, spaces, skills
        self.inputs = spaces.stacked(normalize.frames).with_skills(skills)
        self.network: PureModule[Any] = PureModule(self._build)

    @property
    def spec(self) -> dict[str, Any]:
        """All that is needed, besides the arrays, to make this agent again. It is plain JSON."""
        parts = {"policy": self.policy, "normalize": self.normalize, "spaces": self.spaces}
        sections = {name: dataclasses.asdict(part) for name, part in parts.items()}  # type: ignore[call-overload]
        return sections | {"skills": self.skills}

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The arrays that `act` needs."""
        size = (self.inputs.obs_size,)
        moments = named_stats(OBSERVATIONS, RunningStats(size, size, (2,)))  # type: ignore[arg-type]
        return self.network.shapes | moments | self.frozen_shapes  # type: ignore[return-value]

    @property
    def frozen_shapes(self) -> dict[str, tuple[int, ...]]:
        """Those of the arrays that come from another run, and that training leaves alone."""
        return {}

    def initial_carry(self, rows: int) -> Carry:
        earlier = (self.normalize.frames - 1) * self.spaces.obs_size
        return jnp.zeros((rows, earlier)) if earlier else None

    def act(
        self,
        params: Weights,
        carry: Carry,
        raw_obs: Float[Array, "rows obs"],
        first: Bool[Array, " rows"],
        key: PRNGKeyArray | None,
        skill: Int[Array, " rows"] | None = None,
    ) -> tuple[Float[Array, "rows action"], Carry, dict[str, Array]]:
        """The action, the next carry, and what else there is to see. No key: the likeliest action.

        `first` marks the rows whose episode starts with this observation.
        """
        raw, carry = self._stack(carry, raw_obs, first)
        obs = self.standardize(stored_stats(OBSERVATIONS, params), self.with_skill(raw, skill))
        context = self.context(params, raw)
        distribution = self.distribution(params, obs, context)
        sample = distribution.mode() if key is None else distribution.sample(seed=key)
        extras = {} if skill is None else {"skill": skill}
        if self.policy.kind == "mcp":
            extras["gate_weights"] = jax.nn.sigmoid(self.network.bind(params).gate(obs))
            extras["primitive_means"] = self._primitive_means(params, obs, context)
        return self.motor(context, sample), carry, extras

    def with_skill(
        self, raw: Float[Array, "rows frames"], skill: Int[Array, " rows"] | None
    ) -> Float[Array, "rows inputs"]:
        if skill is None:
            return raw
        return jnp.concatenate([raw, skill[:, None] == jnp.arange(self.skills)[None]], axis=1)

    def standardize(
        self, moments: RunningStats, raw: Float[Array, "rows inputs"]
    ) -> Float[Array, "rows inputs"]:
        if not self.normalize.observations:
            return raw
        scaled = self.clipped((raw - moments.mean[None]) / moments.std[None])
        return jnp.where(self.inputs.normalized[None], scaled, raw)

    def clipped(self, normalized: Array) -> Array:
        limit = self.normalize.clip
        return jnp.clip(normalized, -limit, limit) if limit else normalized

    def context(self, params: Weights, raw: Float[Array, "rows inputs"]) -> Context:
        """Training computes this once for each sample, and not in every epoch."""
        return None

    def distribution(
        self, params: Weights, obs: Float[Array, "rows inputs"], context: Context
    ) -> Distribution:
        """What PPO samples from."""
        return self.network.bind(params)(obs)

    def motor(self, context: Context, sample: Array) -> Float[Array, "rows action"]:
        """The action that the task gets for a sample."""
        if self.policy.squash:
            low, high = jnp.array([self.spaces.action_low]), jnp.array([self.spaces.action_high])
            sample = (high + low) / 2 + (high - low) / 2 * jnp.tanh(sample)
        return self.bound(sample)

    def bound(self, action: Float[Array, "rows action"]) -> Float[Array, "rows action"]:
        low, high = self.spaces.action_low, self.spaces.action_high
        return jnp.clip(action, jnp.array([low]), jnp.array([high]))

    def _build(self, rngs: nnx.Rngs) -> nnx.Module:
        kind = SquashedPolicy if self.policy.squash else POLICIES[self.policy.kind]
        return kind(self.policy, self.inputs, rngs)

    def _primitive_means(
        self, params: Weights, obs: Array, context: Context
    ) -> Float[Array, "rows primitive action"]:
        return self.network.bind(params).components(obs).means.swapaxes(0, 1)

    def _stack(
        self, earlier: Carry, raw_obs: Float[Array, "rows obs"], first: Bool[Array, " rows"]
    ) -> tuple[Float[Array, "rows inputs"], Carry]:
        if self.normalize.frames == 1:
            return raw_obs, None
        copies = jnp.concatenate([raw_obs] * (self.normalize.frames - 1), axis=1)
        frames = jnp.concatenate([jnp.where(first[:, None], copies, earlier), raw_obs], axis=1)
        return frames, frames[:, self.spaces.obs_size :]


def named_stats(name: str, moments: RunningStats) -> Weights:
    return {
        f"{name}/mean": moments.mean,
        f"{name}/var": moments.var,
        f"{name}/samples": moments.samples,
    }


def stored_stats(name: str, params: Weights) -> RunningStats:
    return RunningStats(params[f"{name}/mean"], params[f"{name}/var"], params[f"{name}/samples"])
