"""A layer is one policy in a stack.

It maps an observation, and the output of the layer above, to a distribution. Its sample goes to
the layer below, or to the robot.
"""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from mcpjax.agents.dense import Shapes, Weights, under, within
from mcpjax.agents.distributions import Distribution
from mcpjax.agents.gru import GRU
from mcpjax.agents.networks import MLP, SizedNetwork
from mcpjax.agents.normalization import (
    OBSERVATIONS,
    accumulate,
    initial_stats,
    named_stats,
    stored_stats,
)
from mcpjax.config.schema import NormalizeConfig, PolicyConfig
from mcpjax.errors import UsageError
from mcpjax.spaces import Group, Observation, Skills, Spaces

Command = Float[Array, "rows size"]
"""What a layer hands on: a skill as a vector, or an action."""
Features = Any
"""What other runs' networks make of a layer's inputs, as a pytree with a row for each."""
Info = dict[str, Array]

LAYERS: dict[str, type["Layer"]] = {}
"""By the kind that a stored spec names."""

Memory = dict[str, Float[Array, "rows size"]]
"""What a layer carries from one step to the next, such as its observation history."""
RECURRENT = "gru()"
"""The name of a GRU's state, in a layer's memory and among its inputs."""


class LayerOutput(NamedTuple):
    """What one layer did in one step."""

    inputs: Float[Array, "rows inputs"]
    """Its network's inputs, before they are standardised."""
    distribution: Any
    """It is None if the layer was given its sample."""
    sample: Array
    """What it drew in this step. A selector may still be holding an earlier one."""
    command: Command
    info: Info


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
    def command_size(self) -> int:
        return self.spaces.action_size

    @property
    def takes(self) -> Group | None:
        """The command that it sees after the observation, if any."""
        return None

    @functools.cached_property
    def inputs(self) -> Spaces:
        """Its network's: the frames, then a GRU's state, and then a command."""
        state = Group(RECURRENT, self.policy.gru_size, normalize=False)
        return self._frames.extended(*(x for x in (state, self.takes) if x and x.size))

    @property
    def frame_spaces(self) -> list[Spaces]:
        """The groups that it sees of each of the latest observations, oldest first."""
        chosen = self.normalize.history_groups
        earlier = self.spaces.only(chosen) if chosen else self.spaces
        return [*[earlier] * (self.normalize.frames - 1), self.spaces]

    @functools.cached_property
    def gru(self) -> GRU | None:
        if not (size := self.policy.gru_size):
            return None
        start = self._frames.obs_size
        return GRU(self.inputs, range(start, start + size), np.arange(self.inputs.obs_size) < start)

    @functools.cached_property
    def network(self) -> Any:
        """It has `shapes` and `init`, as a `SizedNetwork` does."""
        raise NotImplementedError

    @property
    def weight_shapes(self) -> Shapes:
        """The arrays that it learns by gradient: its network's, and a GRU's."""
        return dict(self.network.shapes | (self.gru.shapes if self.gru else {}))

    def initial_weights(self, key: PRNGKeyArray) -> Weights:
        recurrent = self.gru.init(jax.random.fold_in(key, 2**31)) if self.gru else {}
        return dict(self.network.init(key) | recurrent)

    @property
    def shapes(self) -> Shapes:
        """The arrays that it needs to act."""
        size = (self.inputs.obs_size,)
        stats = under(OBSERVATIONS, {"mean": size, "var": size, "samples": (2,)})
        return self.weight_shapes | stats

    @property
    def spec(self) -> dict[str, Any]:
        return {"kind": self.kind} | dataclasses.asdict(self)

    def own(self, params: dict[str, Any]) -> dict[str, Any]:
        """Return an agent's arrays, under the names that this layer knows them by."""
        return within(self.prefix, params)

    def stored(self, own: dict[str, Any]) -> dict[str, Any]:
        """The inverse of `own`."""
        return under(self.prefix, own)

    def memory_sizes(self) -> dict[str, int]:
        history = self._frames.obs_size - self.spaces.obs_size
        sizes = {"history": history, RECURRENT: self.policy.gru_size}
        return {name: size for name, size in sizes.items() if size}

    def step(
        self,
        own: Weights,
        memory: Memory,
        obs: Observation,
        command: Any,
        first: Bool[Array, " rows"],
        keys: PRNGKeyArray | None = None,
        sample: Array | None = None,
        inspecting: bool = False,
    ) -> tuple[LayerOutput, Memory]:
        """Take one step, for training, evaluation, `predict` and export alike.

        `first` marks the rows whose episode starts with this observation. The layer explores if it
        has `keys`, one for each row. Otherwise it takes `sample`, or else its likeliest sample.
        It uses no `scan` or `cond`, which ONNX export could not take.
        """
        frames, memory = self._with_history(memory, obs, first)
        inputs = self.assemble(own, frames, command)
        scaled, features = self.standardize(own, inputs), self.frozen_features(own, inputs)
        if self.gru:
            hidden = self.gru.step(own, memory[RECURRENT], scaled, first)
            hidden = jnp.where(self.decides(memory, first), hidden, memory[RECURRENT])
            inputs, scaled = (self.gru.written(x, hidden) for x in (inputs, scaled))
            memory = memory | {RECURRENT: hidden}
        distribution = None
        if sample is None:
            distribution = self.distribution(own, scaled, features)
            draw = jax.vmap(lambda row, key: row.sample(key))
            sample = distribution.mode() if keys is None else draw(distribution, keys)
        standing, memory = self.hold_sample(memory, sample, first, is_given=distribution is None)
        info = self.inspect(own, scaled, features, command, standing) if inspecting else {}
        command, logged = self.act(features, command, standing)
        return LayerOutput(inputs, distribution, sample, command, info | logged), memory

    def frames_of(self, history: Sequence[Observation]) -> Float[Array, "rows frames"]:
        """Return what it reads of the latest observations, oldest first, as one vector."""
        pairs = zip(self.frame_spaces, history, strict=True)
        return jnp.concatenate([self._frame(*pair) for pair in pairs], axis=1)

    def history_in(self, inputs: Float[Array, "rows inputs"]) -> list[Observation]:
        """Return the observations among its raw inputs. This is the inverse of `frames_of`."""
        starts = np.cumsum([0, *(x.obs_size for x in self.frame_spaces)])
        return [x.split(inputs[:, at:]) for x, at in zip(self.frame_spaces, starts, strict=False)]

    def assemble(
        self, own: Weights, frames: Float[Array, "rows frames"], command: Any
    ) -> Float[Array, "rows inputs"]:
        """Return the network's inputs, with zeros in the place of a GRU's state."""
        is_goal = self._frames.is_goal
        if is_goal.any() and not self.follows_goal:
            usual = stored_stats(OBSERVATIONS, own).mean[: len(is_goal)]
            frames = jnp.where(is_goal[None], usual[None], frames)
        state = [jnp.zeros((frames.shape[0], self.gru.size))] if self.gru else []
        return jnp.concatenate([frames, *state, *([command] if self.takes else [])], axis=1)

    def distribution(
        self, own: Weights, obs: Float[Array, "rows inputs"], features: Features
    ) -> Distribution:
        """Return the distribution of its samples, for standardised inputs."""
        return self.network(own, obs)

    def decides(self, memory: Memory, first: Bool[Array, " rows"]) -> Bool[Array, "rows 1"]:
        """Return the rows that take a new sample in this step. Only there does a GRU advance."""
        return jnp.ones_like(first)[:, None]

    def hold_sample(
        self, memory: Memory, sample: Array, first: Bool[Array, " rows"], is_given: bool
    ) -> tuple[Array, Memory]:
        """Return the sample that applies in this step. A layer may hold one for several steps."""
        return sample, memory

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
        return list(self.weight_shapes)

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

    def act(self, features: Features, command: Any, sample: Array) -> tuple[Command, Info]:
        """Its own command for a sample, and any numbers for each row that training should log."""
        raise NotImplementedError

    def inspect(
        self, own: Weights, obs: Array, features: Features, command: Any, sample: Array
    ) -> Info:
        """What else plots may show. Training does not ask."""
        return {}

    @functools.cached_property
    def _frames(self) -> Spaces:
        groups = tuple(group for each in self.frame_spaces for group in each.groups)
        return dataclasses.replace(self.spaces, groups=groups)

    def _frame(self, spaces: Spaces, obs: Observation) -> Float[Array, "rows obs"]:
        """Return those groups as one vector. A goal that it ignores may be missing."""
        rows = next(iter(obs.values())).shape[0]
        ignored = (group for group in spaces.groups if group.goal and not self.follows_goal)
        blanks = {group.name: jnp.zeros((rows, group.size)) for group in ignored}
        return jnp.concatenate([(obs | blanks)[group.name] for group in spaces.groups], axis=1)

    def _with_history(self, memory: Memory, obs: Observation, first: Array) -> tuple[Array, Memory]:
        """An episode begins with copies of its first observation."""
        frame = self._frame(self.spaces, obs)
        if "history" not in memory:
            return frame, memory
        kept = self._frame(self.frame_spaces[0], obs)
        copies = jnp.concatenate([kept] * (self.normalize.frames - 1), axis=1)
        history = jnp.where(first[:, None], copies, memory["history"])
        following = jnp.concatenate([history, kept], axis=1)[:, kept.shape[1] :]
        return jnp.concatenate([history, frame], axis=1), memory | {"history": following}


def bounded(spaces: Spaces, action: Float[Array, "rows action"]) -> Float[Array, "rows action"]:
    return jnp.clip(action, jnp.array([spaces.action_low]), jnp.array([spaces.action_high]))


def unit_gaussian(layer: Layer, size: int) -> SizedNetwork:
    """The network of a layer whose samples have that many entries, each from about -1 to 1."""
    spaces = Spaces(layer.inputs.groups, (-1.0,) * size, (1.0,) * size)
    return SizedNetwork(MLP, layer.policy, spaces)


def as_command(skills: Skills, skill: Array) -> Command:
    """From each row's number of a skill, or for continuous skills from its direction."""
    if skills.are_commands:
        return jnp.clip(skill, -1.0, 1.0)
    if skill.ndim == 2:
        return skill / jnp.sqrt(jnp.maximum((skill * skill).sum(axis=1, keepdims=True), 1e-24))
    one_hot = (skill[:, None] == jnp.arange(skills.count)[None]).astype(jnp.float32)
    return one_hot @ skills.vectors if skills.dimensions else one_hot
