"""The whole thing that acts: from a raw observation to an action within its bounds."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from numpy.typing import ArrayLike, NDArray

from mcpjax.agents.instinct import Instinct
from mcpjax.agents.layer import Command, Info, Layer, Shapes, as_command, bounded
from mcpjax.agents.policy import Policy
from mcpjax.errors import UsageError
from mcpjax.networks.module import Weights, under, within
from mcpjax.spaces import Skills, Spaces

Carry = Any
"""One float matrix: the layers' memories, and then any earlier frames. None if there are none."""
Memories = dict[str, Array]
"""Of the layers that have one, by name."""


class Flow(NamedTuple):
    """What passes from each layer to the next."""

    command: Any
    memories: Memories
    info: Info


class Agent:
    """Layers in the order of data flow. The last one's command is the action.

    Scores, `predict` and export call `act`. Training calls the same `through` for the layers
    before and after the one that learns.
    """

    def __init__(self, spaces: Spaces, layers: Sequence[Layer]) -> None:
        self.spaces, self.layers, self.top = spaces, tuple(layers), layers[0]
        self.frames = max(layer.normalize.frames for layer in layers)
        self.skill_space: Skills | None = self.top.skills if isinstance(self.top, Policy) else None
        """What it must be told at each step, if anything."""
        self.shapes: Shapes = {k: x for y in layers for k, x in y.stored(y.shapes).items()}
        """The arrays that `act` needs."""

    @property
    def skills(self) -> int:
        return self.skill_space.count if self.skill_space else 0

    @property
    def driver(self) -> Policy:
        """The layer that proposes the action."""
        return next(layer for layer in self.layers if isinstance(layer, Policy))

    @property
    def instinct(self) -> Instinct | None:
        return next((layer for layer in self.layers if isinstance(layer, Instinct)), None)

    @property
    def spec(self) -> dict[str, Any]:
        """All that is needed, besides the arrays, to make this agent again. It is plain JSON."""
        layers = [layer.spec for layer in self.layers]
        return {"spaces": dataclasses.asdict(self.spaces), "layers": layers}

    def layer(self, name: str) -> Layer:
        return next(layer for layer in self.layers if layer.name == name)

    def without_instinct(self) -> "Agent":
        return Agent(self.spaces, [layer for layer in self.layers if layer is not self.instinct])

    def initial_memories(self, rows: int) -> Memories:
        return {x.name: jnp.zeros((rows, x.memory_size)) for x in self.layers if x.memory_size}

    @property
    def carry_size(self) -> int:
        return sum(x.memory_size for x in self.layers) + (self.frames - 1) * self.spaces.obs_size

    def initial_carry(self, rows: int) -> Carry:
        return jnp.zeros((rows, self.carry_size)) if self.carry_size else None

    def act(
        self,
        params: Weights,
        carry: Carry,
        raw_obs: Float[Array, "rows obs"],
        first: Bool[Array, " rows"],
        key: PRNGKeyArray | None,
        skill: Array | None = None,
    ) -> tuple[Command, Carry, Info]:
        """The action, the next carry, and what else there is to see.

        `first` marks the rows whose episode starts with this observation. Without a key, the
        action is the likeliest. It has no `scan` or `cond`, which ONNX export could not take.
        """
        sizes = {x.name: x.memory_size for x in self.layers if x.memory_size}
        memories, frames = {}, raw_obs
        if carry is not None:
            *held, earlier = jnp.split(carry, list(itertools.accumulate(sizes.values())), axis=1)
            memories = dict(zip(sizes, held, strict=True))
        if self.frames > 1:
            copies = jnp.concatenate([raw_obs] * (self.frames - 1), axis=1)
            frames = jnp.concatenate([jnp.where(first[:, None], copies, earlier), raw_obs], axis=1)
        flow = Flow(None, memories, {})
        if self.skill_space and skill is not None:
            flow = Flow(as_command(self.skill_space, skill), memories, {"skill": skill})
        action, memories, info = self.through(self.layers, params, frames, first, flow, key, True)
        kept = [*memories.values(), *([frames[:, self.spaces.obs_size :]] * (self.frames > 1))]
        return self.bound(action), jnp.concatenate(kept, axis=1) if kept else None, info

    def through(
        self,
        layers: Sequence[Layer],
        params: Weights,
        frames: Float[Array, "rows frames"],
        first: Bool[Array, " rows"],
        flow: Flow,
        key: PRNGKeyArray | None = None,
        inspecting: bool = False,
    ) -> Flow:
        """Each of these layers in turn. Only the first explores, and only if it has a key."""
        command, memories, info = flow.command, dict(flow.memories), dict(flow.info)
        for layer in layers:
            own = layer.own(params)
            raw = layer.observe(own, self.spaces, frames, command)
            obs, features = layer.standardize(own, raw), layer.frozen_features(own, raw)
            distribution = layer.distribution(own, obs, features)
            sample = distribution.mode() if key is None else distribution.sample(seed=key)
            if layer.memory_size:
                sample, memories[layer.name] = layer.remember(memories[layer.name], sample, first)
            if inspecting:
                info |= layer.inspect(own, obs, features, command, sample)
            command, logged = layer.act(features, command, sample)
            info, key = info | logged, None
        return Flow(command, memories, info)

    def bound(self, action: Float[Array, "rows action"]) -> Float[Array, "rows action"]:
        return bounded(self.spaces, action)

    def skill_rows(self, skill: ArrayLike | None, rows: int) -> NDArray[Any] | None:
        """The user's choice of skill, as one for each row. None if this agent has no skills."""
        if not (skills := self.skill_space):
            if skill is not None:
                raise UsageError("Only a policy from skill discovery takes a skill. Leave it out.")
            return None
        choices = f"This policy has {skills.count} skills, numbered 0 to {skills.count - 1}"
        if skill is None:
            raise UsageError(f"{choices}. Say which to perform, with skill=.")
        chosen = np.asarray(skill)
        if skills.dimensions and chosen.dtype.kind == "f":
            return _directions(chosen, skills.dimensions, rows)
        if chosen.dtype.kind not in "iu" or chosen.ndim > 1:
            vectors = ", or a vector of floats" if skills.dimensions else ""
            raise UsageError(
                f"{choices}. A skill is one of those whole numbers{vectors}, and not {skill!r}."
            )
        if (outside := chosen[(chosen < 0) | (chosen >= skills.count)]).size:
            raise UsageError(f"{choices}, so skill {outside[0]} is out of range.")
        if chosen.size not in (1, rows):
            raise UsageError(f"skill has {chosen.size} entries for {rows} observations.")
        return np.broadcast_to(chosen.astype(np.int32), rows)


class AdaptedAgent(Agent):
    """An evolved agent, as it is after one PPO update for each of a task's goals.

    No network sees the goal's one-hot. It only says whose weights act: `adapted/GOAL/`.
    """

    def __init__(self, spaces: Spaces, evolved: Agent) -> None:
        super().__init__(spaces, evolved.layers)
        self.evolved, self.goals = evolved, spaces.obs_size - evolved.spaces.obs_size
        for goal in range(self.goals):
            self.shapes |= under(adapted_name(goal), self.top.network.shapes)

    @property
    def spec(self) -> dict[str, Any]:
        return {"spaces": dataclasses.asdict(self.spaces), "evolved": self.evolved.spec}

    def act(
        self,
        params: Weights,
        carry: Carry,
        raw_obs: Float[Array, "rows obs"],
        first: Bool[Array, " rows"],
        key: PRNGKeyArray | None,
        skill: Array | None = None,
    ) -> tuple[Command, Carry, Info]:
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


def _directions(chosen: NDArray[Any], size: int, rows: int) -> NDArray[np.float32]:
    if chosen.shape not in ((size,), (rows, size)):
        raise UsageError(
            f"A continuous skill of this policy is a vector of {size} floats, one for all "
            f"observations or one for each, and skill has the shape {chosen.shape}."
        )
    if not (np.isfinite(chosen).all() and chosen.any(axis=-1).all()):
        raise UsageError("A continuous skill is a direction, so it must be finite and not zero.")
    return np.broadcast_to(chosen.astype(np.float32), (rows, size))
