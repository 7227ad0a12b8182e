"""The layers that give actions: a policy, and a new gate over other runs' primitives."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from mcpjax.agents.layer import Command, Features, Info, Layer, Shapes, bounded
from mcpjax.config.schema import PolicyConfig
from mcpjax.networks.custom import CustomNetwork
from mcpjax.networks.distributions import Components, Distribution, gaussian
from mcpjax.networks.mcp import MCPPolicy, NewGate, compose
from mcpjax.networks.mlp import MLPPolicy, SquashedPolicy
from mcpjax.networks.module import PureModule, Weights
from mcpjax.spaces import Group, Skills, Spaces

MODULES: dict[str, Callable[[PolicyConfig, Spaces, nnx.Rngs], Any]] = {
    "mlp": MLPPolicy,
    "mcp": MCPPolicy,
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Policy(Layer, kind="policy"):
    name: str = "policy"
    skills: Skills | None = None
    """A policy that has these must be told which to perform. An MCP shows that to its gate."""

    @property
    def takes(self) -> Group | None:
        return self.skills.group if self.skills else None

    @functools.cached_property
    def network(self) -> Any:
        if self.policy.kind not in MODULES:
            return CustomNetwork(self.policy, self.inputs)
        return _shipped_network(self.policy, self.inputs)

    def trainable(self, parts: tuple[str, ...]) -> list[str]:
        if not parts or self.policy.kind != "mcp":
            return super().trainable(parts)
        owner = {name: name.partition("/")[0] for name in self.network.shapes}
        return [name for name, part in owner.items() if part in (*parts, "mcp")]

    def act(self, features: Features, command: Any, sample: Array) -> tuple[Command, Info]:
        if self.policy.squash:
            low, high = jnp.array([self.spaces.action_low]), jnp.array([self.spaces.action_high])
            sample = (high + low) / 2 + (high - low) / 2 * jnp.tanh(sample)
        return bounded(self.spaces, sample), {}

    def inspect(
        self, own: Weights, obs: Array, features: Features, command: Any, sample: Array
    ) -> Info:
        if self.policy.kind != "mcp":
            return {}
        network = self.network.bind(own)
        means = features.means if features else network.components(obs).means.swapaxes(0, 1)
        return {"gate_weights": jax.nn.sigmoid(network.gate(obs)), "primitive_means": means}

    def primitives(self, own: Weights, task: Spaces, frames: Array) -> Components:
        """An MCP gives its own. Any other policy is one, or one for each of its skills."""

        def inputs(skill: Array) -> Array:
            command = jnp.broadcast_to(skill, (frames.shape[0], len(skill)))
            return self.standardize(own, self.observe(own, task, frames, command))

        skills = self.skills.vectors if self.skills else jnp.zeros((1, 0))
        if self.policy.kind == "mcp":
            return Components(*self.network.bind(own).components(inputs(jnp.asarray(skills[0]))))
        network = self.network.bind(own)
        if self.skills:
            mean, log_std = jax.vmap(lambda skill: network(inputs(skill)))(skills)
        else:
            mean, log_std = (x[None] for x in network(inputs(jnp.zeros(0))))
        return Components(mean, 2 * log_std)


@dataclass(frozen=True, kw_only=True, eq=False)
class Transfer(Policy, kind="transfer"):
    """With `policy.explore` weights, a sample is the gate's logits and not the action."""

    sources: tuple[Policy, ...]

    @functools.cached_property
    def network(self) -> Any:
        return PureModule(functools.partial(NewGate, self.policy, self.inputs))

    @property
    def shapes(self) -> Shapes:
        theirs = (source.stored(source.shapes) for source in self.sources)
        return super().shapes | {name: shape for each in theirs for name, shape in each.items()}

    def trainable(self, parts: tuple[str, ...]) -> list[str]:
        names = list(self.network.shapes) if "gate" in parts or not parts else []
        for source in self.sources if "primitives" in parts else ():
            names += source.stored(source.network.shapes)
        return names

    def frozen_features(self, own: Weights, raw: Float[Array, "rows inputs"]) -> Components:
        each = [source.primitives(source.own(own), self.spaces, raw) for source in self.sources]
        # A learner shuffles these with the rest of a sample, so the rows come first.
        return Components(*(jnp.concatenate(x).swapaxes(0, 1) for x in zip(*each, strict=True)))

    def distribution(
        self, own: Weights, obs: Float[Array, "rows inputs"], features: Components
    ) -> Distribution:
        network = self.network.bind(own)
        logits = network.gate(obs)
        if self.policy.explore == "weights":
            return gaussian(logits, network.log_std[...])
        mean, log_std = _mix(logits, self._all_primitives(own, obs, features))
        return gaussian(mean, log_std if network.log_std is None else network.log_std[...])

    def act(self, features: Components, command: Any, sample: Array) -> tuple[Command, Info]:
        action = _mix(sample, features)[0] if self.policy.explore == "weights" else sample
        return bounded(self.spaces, action), {}

    def inspect(
        self, own: Weights, obs: Array, features: Features, command: Any, sample: Array
    ) -> Info:
        return super().inspect(own, obs, self._all_primitives(own, obs, features), command, sample)

    def _all_primitives(self, own: Weights, obs: Array, frozen: Components) -> Components:
        if not self.policy.adds_primitive:
            return frozen
        pairs = zip(frozen, self.network.bind(own).primitive(obs), strict=True)
        return Components(*(jnp.concatenate([old, new[:, None]], axis=1) for old, new in pairs))


@functools.cache
def _shipped_network(policy: PolicyConfig, inputs: Spaces) -> PureModule[Any]:
    """Finding its shapes takes a trace, and a policy is copied as it passes into another run."""
    module = SquashedPolicy if policy.squash else MODULES[policy.kind]
    return PureModule(functools.partial(module, policy, inputs))


def _mix(logits: Float[Array, "rows primitive"], features: Components) -> tuple[Array, Array]:
    return compose(logits.T, features.means.swapaxes(0, 1), features.log_vars.swapaxes(0, 1))
