"""The layers that give actions: a policy, and a new gate over other runs' primitives."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mcpjax.agents.dense import Shapes, Weights, columns
from mcpjax.agents.distributions import Distribution, gaussian
from mcpjax.agents.layer import Command, Features, Info, Layer, LayerOutput, Memory, bounded
from mcpjax.agents.mcp import GATE_LOG_STD, MCP, SINGLE_LOG_STD, Components, NewGate, compose
from mcpjax.agents.networks import SizedNetwork
from mcpjax.agents.normalization import OBSERVATIONS, stored_stats
from mcpjax.extensions import NETWORKS, is_shipped
from mcpjax.spaces import Group, Observation, Skills


@dataclass(frozen=True, kw_only=True, eq=False)
class PolicyLayer(Layer, kind="policy"):
    name: str = "policy"
    skills: Skills | None = None
    """A policy that has these must be told which to perform. An MCP shows that to its gate."""
    is_commanded: bool = False
    """Whether its goal comes from the layer above, and not from the task."""

    @property
    def takes(self) -> Group | None:
        return self.skills.group if self.skills else None

    @functools.cached_property
    def network(self) -> Any:
        kind: Any = NETWORKS[self.policy.kind]
        return (_shipped_network if is_shipped(kind) else SizedNetwork)(
            kind, self.policy, self.inputs
        )

    def step(
        self,
        own: Weights,
        memory: Memory,
        obs: Observation,
        command: Any,
        *others: Any,
        **options: Any,
    ) -> tuple[LayerOutput, Memory]:
        if not self.is_commanded:
            return super().step(own, memory, obs, command, *others, **options)
        goal = self.goal_for(own, command)
        obs = obs | self.spaces.only([x.name for x in self.spaces.groups if x.goal]).split(goal)
        output, memory = super().step(own, memory, obs, None, *others, **options)
        shown = {"command": goal} if options.get("inspecting") else {}
        return output._replace(info=output.info | shown), memory

    def goal_for(self, own: Weights, command: Command) -> Float[Array, "rows goal"]:
        """Return mean + sqrt(3) std command, over the goals that this policy was trained on.

        So commands from -1 to 1 span those goals exactly if they were uniform.
        """
        stats = stored_stats(OBSERVATIONS, own)
        latest = np.flatnonzero(self._frames.is_goal)[-command.shape[1] :]
        chosen = np.isin(np.arange(self.inputs.obs_size), latest)
        mean, var = (columns(x[None], chosen) for x in (stats.mean, stats.var))
        return mean + jnp.sqrt(3 * var) * command

    def count_inputs(self, params: Weights, *others: Any) -> Weights:
        """New statistics of the goal would change what a command means."""
        return params if self.is_commanded else super().count_inputs(params, *others)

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
        mcp = self.network.network
        means = mcp.components(own, obs).means.swapaxes(0, 1)
        return {"gate_weights": jax.nn.sigmoid(mcp.gate(own, obs)), "primitive_means": means}

    def primitives(self, own: Weights, history: Sequence[Observation]) -> Components:
        """An MCP gives its own. Any other policy is one, or one for each of its skills."""
        frames = self.frames_of(history)

        def inputs(skill: Array) -> Array:
            command = jnp.broadcast_to(skill, (frames.shape[0], len(skill)))
            return self.standardize(own, self.assemble(own, frames, command))

        skills = self.skills.vectors if self.skills else jnp.zeros((1, 0))
        if isinstance(mcp := self.network.network, MCP):
            return mcp.components(own, inputs(jnp.asarray(skills[0])))
        if self.skills:
            mean, log_std = jax.vmap(lambda skill: self.network(own, inputs(skill)))(skills)
        else:
            mean, log_std = (x[None] for x in self.network(own, inputs(jnp.zeros(0))))
        return Components(mean, 2 * log_std)


@dataclass(frozen=True, kw_only=True, eq=False)
class Transfer(PolicyLayer, kind="transfer"):
    """With `policy.explore` weights, a sample is the gate's logits and not the action."""

    sources: tuple[PolicyLayer, ...]

    @functools.cached_property
    def network(self) -> Any:
        return NewGate(self.policy, self.inputs)

    @property
    def shapes(self) -> Shapes:
        theirs = (source.stored(source.shapes) for source in self.sources)
        return super().shapes | {name: shape for each in theirs for name, shape in each.items()}

    def trainable(self, parts: tuple[str, ...]) -> list[str]:
        names = list(self.weight_shapes) if "gate" in parts or not parts else []
        for source in self.sources if "primitives" in parts else ():
            names += source.stored(source.network.shapes)
        return names

    def frozen_features(self, own: Weights, raw: Float[Array, "rows inputs"]) -> Components:
        history = self.history_in(raw)
        each = [source.primitives(source.own(own), history) for source in self.sources]
        # A learner shuffles these with the rest of a sample, so the rows come first.
        return Components(*(jnp.concatenate(x).swapaxes(0, 1) for x in zip(*each, strict=True)))

    def distribution(
        self, own: Weights, obs: Float[Array, "rows inputs"], features: Components
    ) -> Distribution:
        logits = self.network.gate(own, obs)
        if self.policy.explore == "weights":
            return gaussian(logits, own[GATE_LOG_STD])
        mean, log_std = _mix(logits, self._all_primitives(own, obs, features))
        return gaussian(mean, own[SINGLE_LOG_STD] if self.policy.single_log_std else log_std)

    def act(self, features: Components, command: Any, sample: Array) -> tuple[Command, Info]:
        action = _mix(sample, features)[0] if self.policy.explore == "weights" else sample
        return bounded(self.spaces, action), {}

    def inspect(
        self, own: Weights, obs: Array, features: Features, command: Any, sample: Array
    ) -> Info:
        means = self._all_primitives(own, obs, features).means
        return {
            "gate_weights": jax.nn.sigmoid(self.network.gate(own, obs)),
            "primitive_means": means,
        }

    def _all_primitives(self, own: Weights, obs: Array, frozen: Components) -> Components:
        if not self.policy.adds_primitive:
            return frozen
        pairs = zip(frozen, self.network.primitive(own, obs), strict=True)
        return Components(*(jnp.concatenate([old, new[:, None]], axis=1) for old, new in pairs))


_shipped_network = functools.cache(SizedNetwork)
"""Finding its shapes takes a trace, and a policy is copied as it passes into another run."""


def _mix(logits: Float[Array, "rows primitive"], features: Components) -> tuple[Array, Array]:
    return compose(logits.T, features.means.swapaxes(0, 1), features.log_vars.swapaxes(0, 1))
