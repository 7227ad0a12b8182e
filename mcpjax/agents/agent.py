"""The whole thing that acts: from a raw observation to an action within its bounds."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from numpy.typing import ArrayLike, NDArray

from mcpjax.agents.dense import Shapes, Weights, under, within
from mcpjax.agents.instinct import Instinct
from mcpjax.agents.layer import (
    LAYERS,
    Command,
    Info,
    Layer,
    LayerOutput,
    Memory,
    as_command,
    bounded,
)
from mcpjax.agents.policy import PolicyLayer
from mcpjax.config.schema import NormalizeConfig, PolicyConfig
from mcpjax.config.settings import flatten, replace
from mcpjax.errors import UsageError
from mcpjax.extensions import NETWORKS, require_imported
from mcpjax.spaces import Observation, Skills, Spaces

Memories = dict[str, Memory]
"""Of each layer, by its name."""
Outputs = dict[str, LayerOutput]
"""Of each layer that has stepped, in the order of data flow."""


class Agent:
    """Layers in the order of data flow. The last one's command is the action.

    Training, evaluation, `predict` and export all call `step`.
    """

    def __init__(self, spaces: Spaces, layers: Sequence[Layer]) -> None:
        self.spaces, self.layers, self.top = spaces, tuple(layers), layers[0]
        self.skill_space: Skills | None = (
            self.top.skills if isinstance(self.top, PolicyLayer) else None
        )
        """What it must be told at each step, if anything."""
        self.shapes: Shapes = {k: x for y in layers for k, x in y.stored(y.shapes).items()}
        """The arrays that `act` needs."""

    @property
    def skills(self) -> int:
        return self.skill_space.count if self.skill_space else 0

    @property
    def driver(self) -> PolicyLayer:
        """The layer that proposes the action."""
        return next(layer for layer in self.layers if isinstance(layer, PolicyLayer))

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
        return {
            layer.name: {
                name: jnp.zeros((rows, size)) for name, size in layer.memory_sizes().items()
            }
            for layer in self.layers
        }

    def step(
        self,
        params: Weights,
        memories: Memories,
        obs: Observation,
        first: Bool[Array, " rows"],
        command: Any = None,
        layers: Sequence[Layer] | None = None,
        **options: Any,
    ) -> tuple[Outputs, Memories]:
        """Step all layers, or the given ones, in turn. `command` goes to the first of them.

        So do the `keys` and the `sample` among the options of `Layer.step`.
        """
        outputs, memories = Outputs(), dict(memories)
        for layer in self.layers if layers is None else layers:
            outputs[layer.name], memories[layer.name] = layer.step(
                layer.own(params), memories[layer.name], obs, command, first, **options
            )
            command, options = outputs[layer.name].command, options | {"keys": None, "sample": None}
        return outputs, memories

    def act(
        self,
        params: Weights,
        memories: Memories,
        obs: Observation,
        first: Bool[Array, " rows"],
        key: PRNGKeyArray | None = None,
        skill: Array | None = None,
    ) -> tuple[Command, Memories, Info]:
        """Return the action, the next memories, and all that plots may show."""
        keys = None if key is None else jax.random.split(key, len(first))
        outputs, memories = self.step(
            params, memories, obs, first, self.command(skill), keys=keys, inspecting=True
        )
        info = {} if skill is None else {"skill": skill}
        info |= {f"{name}_inputs": output.inputs for name, output in outputs.items()}
        info |= {name: x for output in outputs.values() for name, x in output.info.items()}
        return self.bound(outputs[self.layers[-1].name].command), memories, info

    def command(self, skill: Array | None) -> Command | None:
        """Return the first layer's command, for each row's skill."""
        return (
            as_command(self.skill_space, skill) if self.skill_space and skill is not None else None
        )

    @property
    def state_size(self) -> int:
        """The size of the memories as one vector, which is how `predict` and ONNX show them."""
        return sum(size for layer in self.layers for size in layer.memory_sizes().values())

    def pack(self, memories: Memories) -> Float[Array, "rows state"] | None:
        parts = [
            memories[layer.name][name] for layer in self.layers for name in layer.memory_sizes()
        ]
        return jnp.concatenate(parts, axis=1) if parts else None

    def unpack(self, state: Any) -> Memories:
        memories, start = Memories({layer.name: {} for layer in self.layers}), 0
        for layer in self.layers:
            for name, size in layer.memory_sizes().items():
                memories[layer.name][name], start = state[:, start : start + size], start + size
        return memories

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
            raise UsageError(
                f"skill has {chosen.size} entries for {rows} observations. Give one skill for all "
                "of them, or one for each."
            )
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

    def step(
        self,
        params: Weights,
        memories: Memories,
        obs: Observation,
        first: Bool[Array, " rows"],
        command: Any = None,
        layers: Sequence[Layer] | None = None,
        **options: Any,
    ) -> tuple[Outputs, Memories]:
        wanted = obs[next(group.name for group in self.spaces.groups if group.goal)].argmax(axis=1)

        def choose(*by_goal: Array) -> Array:
            chosen, index = by_goal[0], jnp.expand_dims(wanted, range(1, by_goal[0].ndim))
            for goal, other in enumerate(by_goal[1:], start=1):
                chosen = jnp.where(index == goal, other, chosen)
            return chosen

        each = (params | within(adapted_name(goal), params) for goal in range(self.goals))
        results = [
            self.evolved.step(own, memories, obs, first, command, layers, **options) for own in each
        ]
        outputs, memories = jax.tree.map(choose, *results)
        return outputs, memories


class StoredPolicy(NamedTuple):
    agent: Agent
    params: Weights
    step: int
    score: float | None
    """What ranks it among its run's policies, if it was evaluated at this step."""


def adapted_name(goal: int) -> str:
    return f"adapted/{goal}"


def _directions(chosen: NDArray[Any], size: int, rows: int) -> NDArray[np.float32]:
    if chosen.shape not in ((size,), (rows, size)):
        raise UsageError(
            f"A continuous skill of this policy is a vector of {size} floats, but skill has the "
            f"shape {chosen.shape}. Give one vector for all observations, or one for each."
        )
    if not (np.isfinite(chosen).all() and chosen.any(axis=-1).all()):
        raise UsageError("A continuous skill is a direction, so it must be finite and not zero.")
    return np.broadcast_to(chosen.astype(np.float32), (rows, size))


Spec = dict[str, Any]


def agent_from_spec(spec: Spec) -> Agent:
    """The inverse of `Agent.spec`."""
    spaces = Spaces.from_dict(spec["spaces"])
    if "evolved" in spec:
        return AdaptedAgent(spaces, agent_from_spec(spec["evolved"]))
    return Agent(spaces, [_layer(LAYERS[each["kind"]], each) for each in spec["layers"]])


def _layer(kind: Any, spec: Spec) -> Any:
    fields = (field.name for field in dataclasses.fields(kind) if field.name in spec)
    return kind(**{name: _READERS.get(name, lambda x: x)(spec[name]) for name in fields})


def _policy(stored: Spec) -> PolicyConfig:
    config = replace(PolicyConfig(), flatten(stored), prefix="")
    require_imported("policy.kind", config.kind, NETWORKS)
    return config


_READERS: dict[str, Callable[[Any], Any]] = {
    "policy": _policy,
    "normalize": lambda stored: replace(NormalizeConfig(), flatten(stored), prefix=""),
    "spaces": Spaces.from_dict,
    "skills": lambda stored: stored and Skills(**stored),
    "sources": lambda stored: tuple(_layer(PolicyLayer, each) for each in stored),
}
"""For the fields of layers that are not plain JSON."""


def blank_arrays(agent: Agent) -> Weights:
    """Zeros, where only the shapes and types matter."""
    kinds = {name: np.uint32 if name.endswith("/samples") else np.float32 for name in agent.shapes}
    return {name: np.zeros(shape, kinds[name]) for name, shape in agent.shapes.items()}  # type: ignore[misc]
