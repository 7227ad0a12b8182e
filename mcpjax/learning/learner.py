"""What a learner is, and what it is given to work with."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.agents.dense import Weights
from mcpjax.agents.layer import Layer
from mcpjax.agents.normalization import accumulate, initial_stats, named_stats, stored_stats
from mcpjax.extensions import Objective, Steps
from mcpjax.learning.objectives import Objectives, Optimisers
from mcpjax.learning.rollout import Metrics, Rollout
from mcpjax.learning.symmetry import LayerMirror
from mcpjax.spaces import PRIVILEGED

LearnerState = Any
"""All that it carries besides `params`, such as an optimiser. Checkpoints store its fields."""


@dataclass(frozen=True)
class Phase:
    """One layer's part in training. Where several layers train, their phases take turns."""

    layer: str
    learner: Callable[["Assignment"], "Learner"]
    trains: bool = True
    """If not, the layer rests. It still has a critic, so that a later run can train it."""
    parts: tuple[str, ...] = ()
    """The parts of an MCP that train. With none, its whole network does."""
    objectives: Mapping[str, Objective] = dataclasses.field(default_factory=dict)
    """They change the task's reward, in turn."""
    critic: Any = None
    """For PPO: a class to use in place of its usual `Critic`."""
    hold: int = 0
    """The control steps for which a sample applies while it learns. 0 if one is drawn at each."""
    random_share: float | None = None
    """The share of environments in which the layer is proposed random actions."""
    replays: tuple[str, ...] = ()
    """The optional fields of `Steps` that its objectives read, which a replay buffer must keep."""
    mirror: LayerMirror | None = None
    """For PPO: it also learns from the mirror image of each step."""

    def with_objective(self, name: str, objective: Objective, *replays: str) -> Self:
        objectives = {**self.objectives, name: objective}
        return dataclasses.replace(self, objectives=objectives, replays=self.replays + replays)


class Assignment(NamedTuple):
    phase: Phase
    layer: Layer
    objectives: Objectives
    example: Steps
    """One step of zeros, with every field that its rollouts have."""
    axis_name: str | None = None
    """Averages are also taken over the devices on this axis."""


class Learner(Protocol):
    """It trains one layer on the rewards of its objectives, and has those learn beside it.

    `params` are all of a run's arrays, as a stored policy has them.
    """

    config: Any
    """The trainer replaces it in a copy of the learner, with one whose floats are traced."""

    def arrays(self, key: PRNGKeyArray) -> Weights:
        """The first values of the layer's arrays, and of its own, such as a critic's."""
        ...

    def init(self, params: Weights, objectives: Optimisers) -> LearnerState: ...

    def warm_up(
        self, params: Weights, state: LearnerState, rollout: Rollout, last: Array
    ) -> tuple[Weights, LearnerState]:
        """Take in a rollout of random actions, and learn nothing from it."""
        ...

    def update(
        self,
        params: Weights,
        state: LearnerState,
        rollout: Rollout,
        updates_left: Float[Array, ""],
        keys: Iterator[PRNGKeyArray],
    ) -> tuple[Weights, LearnerState, Metrics]: ...

    def stretched(self, state: LearnerState, done: int, updates: int) -> LearnerState:
        """Return the state after `done` updates, had the run always been `updates` long."""
        ...


class CriticInputs:
    """A critic sees its layer's inputs, and then any privileged part of the task's observation."""

    def __init__(self, layer: Layer, privileged: Array | None) -> None:
        self._layer, self._size = layer, 0 if privileged is None else privileged.shape[-1]
        self.size = layer.inputs.obs_size + self._size

    def initial_stats(self) -> Weights:
        """Under the agent's names."""
        own = named_stats(PRIVILEGED, initial_stats((self._size,))) if self._size else {}
        return self._layer.stored(own)

    def count(
        self, params: Weights, raw: Array | None, counted: Array, axis_name: str | None = None
    ) -> Weights:
        if raw is None:
            return params
        stats = accumulate(
            stored_stats(PRIVILEGED, self._layer.own(params)), raw, axis_name, counted
        )
        return params | self._layer.stored(named_stats(PRIVILEGED, stats))

    def standardize(self, own: Weights, raw: Float[Array, "rows size"] | None) -> Array | None:
        if raw is None or not self._layer.normalize.observations:
            return raw
        return self._layer.clipped(stored_stats(PRIVILEGED, own).standardize(raw))


def joined(obs: Float[Array, "rows obs"], privileged: Array | None) -> Float[Array, "rows inputs"]:
    return obs if privileged is None else jnp.concatenate([obs, privileged], axis=1)
