"""One decision of an agent: from an observation and the command before it, to the next command."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any, ClassVar

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from mcpjax.config.schema import NormalizeConfig, PolicyConfig
from mcpjax.errors import UsageError
from mcpjax.networks.distributions import Distribution
from mcpjax.networks.mlp import MLPPolicy
from mcpjax.networks.module import PureModule, Weights, under, within
from mcpjax.networks.normalization import (
    OBSERVATIONS,
    accumulate,
    initial_stats,
    named_stats,
    stored_stats,
)
from mcpjax.spaces import Group, Skills, Spaces

Command = Float[Array, "rows size"]
"""What a layer hands on: a skill as a vector, or an action."""
Features = Any
"""What other runs' networks make of a layer's inputs, as a pytree with a row for each."""
Info = dict[str, Array]
Shapes = dict[str, tuple[int, ...]]

LAYERS: dict[str, type["Layer"]] = {}
"""By the kind that a stored spec names."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Layer:
    """It holds no arrays, and its fields are its stored spec. Its methods take its `own` arrays."""

    kind: ClassVar[str]

    name: str
    prefix: str = ""
    """The name that the agent keeps its arrays under."""
    policy: PolicyConfig
    normalize: NormalizeConfig
    spaces: Spaces
    """The groups of an observation that it sees, and the bounds of the task's action."""
    follows_goal: bool = True
    """If not, in place of the task's goal it sees the mean of those that it was trained on."""

    def __init_subclass__(cls, kind: str) -> None:
        cls.kind, LAYERS[kind] = kind, cls

    @property
    def takes(self) -> Group | None:
        """The command that it sees after the observation, if any."""
        return None

    @property
    def memory_size(self) -> int:
        """How many numbers it carries from one step to the next."""
        return 0

    @functools.cached_property
    def inputs(self) -> Spaces:
        """Its network's."""
        frames = self.spaces.stacked(self.normalize.frames)
        return frames.extended(self.takes) if self.takes else frames

    @functools.cached_property
    def network(self) -> Any:
        """A `PureModule`, or its like."""
        raise NotImplementedError

    @property
    def shapes(self) -> Shapes:
        """The arrays that it needs to act."""
        size = (self.inputs.obs_size,)
        stats = under(OBSERVATIONS, {"mean": size, "var": size, "samples": (2,)})
        return dict(self.network.shapes | stats)

    @property
    def spec(self) -> dict[str, Any]:
        return {"kind": self.kind} | dataclasses.asdict(self)

    def own(self, params: dict[str, Any]) -> dict[str, Any]:
        """An agent's arrays, under the names that this layer knows them by."""
        return within(self.prefix, params) if self.prefix else params

    def stored(self, own: dict[str, Any]) -> dict[str, Any]:
        """The inverse of `own`."""
        return under(self.prefix, own) if self.prefix else own

    def initial_stats(self) -> Weights:
        """Of its inputs, under the agent's names."""
        return self.stored(named_stats(OBSERVATIONS, initial_stats((self.inputs.obs_size,))))

    def count_inputs(
        self,
        params: Weights,
        raw: Float[Array, "rows inputs"],
        counted: Bool[Array, " rows"],
        axis_name: str | None = None,
    ) -> Weights:
        """An agent's arrays, with the counted inputs added to this layer's statistics."""
        stats = accumulate(stored_stats(OBSERVATIONS, self.own(params)), raw, axis_name, counted)
        return params | self.stored(named_stats(OBSERVATIONS, stats))

    def trainable(self, parts: tuple[str, ...]) -> list[str]:
        """The names of the arrays of these parts of an MCP. With no parts, of its network."""
        if parts:
            raise UsageError(
                f"trains names the {parts[0]} of an MCP, and the {self.name} is an "
                f"{self.policy.kind}. Give --trains {self.name}."
            )
        return list(self.network.shapes)

    def observe(
        self, own: Weights, task: Spaces, frames: Float[Array, "rows frames"], command: Any
    ) -> Float[Array, "rows inputs"]:
        """Its raw inputs, from the latest of some observations of `task` in a row."""
        total, parts = frames.shape[1] // task.obs_size, list[Array]()
        sees_all = self.spaces.groups == task.groups and self.normalize.frames == total
        if sees_all and self.follows_goal:
            return jnp.concatenate([frames, command], axis=1) if self.takes else frames
        for frame in range(total - self.normalize.frames, total):
            for group in self.spaces.groups:
                if group.goal and not self.follows_goal:
                    start = sum(part.shape[1] for part in parts)
                    usual = stored_stats(OBSERVATIONS, own).mean[start : start + group.size]
                    parts.append(jnp.broadcast_to(usual, (frames.shape[0], group.size)))
                else:
                    start = frame * task.obs_size + task.columns(group).start
                    parts.append(frames[:, start : start + group.size])
        return jnp.concatenate([*parts, command] if self.takes else parts, axis=1)

    def standardize(
        self, own: Weights, raw: Float[Array, "rows inputs"]
    ) -> Float[Array, "rows inputs"]:
        if not self.normalize.observations:
            return raw
        scaled = self.clipped(stored_stats(OBSERVATIONS, own).standardize(raw))
        return jnp.where(self.inputs.normalized[None], scaled, raw)

    def clipped(self, normalized: Array) -> Array:
        limit = self.normalize.clip
        return jnp.clip(normalized, -limit, limit) if limit else normalized

    def frozen_features(self, own: Weights, raw: Float[Array, "rows inputs"]) -> Features:
        """A learner computes these once for each sample, and not in every epoch."""
        return None

    def distribution(
        self, own: Weights, obs: Float[Array, "rows inputs"], features: Features
    ) -> Distribution:
        """Of its samples, for standardised inputs."""
        return self.network.bind(own)(obs)

    def remember(
        self, memory: Float[Array, "rows memory"], sample: Array, first: Bool[Array, " rows"]
    ) -> tuple[Array, Float[Array, "rows memory"]]:
        """For a layer with a memory: the sample that stands, and the next memory."""
        raise NotImplementedError

    def act(self, features: Features, command: Any, sample: Array) -> tuple[Command, Info]:
        """Its own command for a sample, and any numbers for each row that training should log."""
        raise NotImplementedError

    def inspect(
        self, own: Weights, obs: Array, features: Features, command: Any, sample: Array
    ) -> Info:
        """What else plots may show. Training does not ask."""
        return {}


def bounded(spaces: Spaces, action: Float[Array, "rows action"]) -> Float[Array, "rows action"]:
    return jnp.clip(action, jnp.array([spaces.action_low]), jnp.array([spaces.action_high]))


def unit_gaussian(layer: Layer, size: int) -> PureModule[MLPPolicy]:
    """The network of a layer whose samples have that many entries, each from about -1 to 1."""
    spaces = Spaces(layer.inputs.groups, (-1.0,) * size, (1.0,) * size)
    return PureModule(functools.partial(MLPPolicy, layer.policy, spaces))


def as_command(skills: Skills, skill: Array) -> Command:
    """From each row's number of a skill, or for continuous skills from its direction."""
    if skill.ndim == 2:
        return skill / jnp.sqrt(jnp.maximum((skill * skill).sum(axis=1, keepdims=True), 1e-24))
    one_hot = (skill[:, None] == jnp.arange(skills.count)[None]).astype(jnp.float32)
    return one_hot @ skills.vectors if skills.dimensions else one_hot
