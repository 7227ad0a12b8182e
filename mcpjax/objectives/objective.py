"""What an objective is, and several of them as one."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.agents.layer import Layer
from mcpjax.agents.rollout import Batch, Metrics, Rollout
from mcpjax.config.schema import Config
from mcpjax.networks.module import Weights
from mcpjax.tasks.task import Task
from mcpjax.teachers.advice import Advice

OBJECTIVES: dict[str, type["Objective"]] = {}
"""By the name that a `Phase` gives."""
Optimisers = dict[str, optax.ScaleByAdamState]


class Setting(NamedTuple):
    """Where an objective or a learner works."""

    config: Config
    task: Task
    layer: Layer
    axis_name: str | None = None
    """Averages are also taken over the devices on this axis."""
    advice: Advice | None = None
    lessons: int = 0
    """The updates for which the layer imitates that teacher."""


class Objective:
    """It changes the rewards that come from the task, or from the objective before it.

    Its arrays are among `params`, beside the agent's, and are stored with each policy.
    """

    learning_rate = 0.0
    """For one that has a loss."""

    def __init_subclass__(cls, name: str) -> None:
        OBJECTIVES[name] = cls

    def __init__(self, setting: Setting) -> None:
        self.config, self.task, self.layer, self.axis_name, *_ = setting

    def weights(self, key: PRNGKeyArray) -> Weights:
        """The first values of what its loss trains."""
        return {}

    def start(self, params: Weights) -> Weights:
        """The first values of its other arrays, and any of a new layer's that it would change."""
        return {}

    def observe(self, params: Weights, rollout: Rollout) -> tuple[Weights, Metrics]:
        """The arrays that a new rollout changes, before it is labelled."""
        return {}, {}

    def label(self, params: Weights, rows: Batch) -> tuple[Float[Array, " rows"], Metrics]:
        return rows.reward, {}

    def loss(self, params: Weights, rows: Batch) -> Float[Array, ""]:
        raise NotImplementedError


class Objectives:
    """Those of a phase, in turn. With none, the reward is the task's."""

    def __init__(self, names: Sequence[str], setting: Setting) -> None:
        self._each = {name: OBJECTIVES[name](setting) for name in names}
        self._axis_name, self._adam = setting.axis_name, optax.scale_by_adam()
        self.learns = any(each.learning_rate for each in self._each.values())

    def __contains__(self, name: str) -> bool:
        return name in self._each

    def init(self, params: Weights, keys: Iterator[PRNGKeyArray]) -> tuple[Weights, Optimisers]:
        optimisers = {}
        for name, each in self._each.items():
            if each.learning_rate:
                weights = each.weights(next(keys))
                params, optimisers[name] = params | weights, self._adam.init(weights)
            params = params | each.start(params)
        return params, optimisers

    def observe(self, params: Weights, rollout: Rollout) -> tuple[Weights, Metrics]:
        metrics: Metrics = {}
        for each in self._each.values():
            changed, more = each.observe(params, rollout)
            params, metrics = params | changed, metrics | more
        return params, metrics

    def label(self, params: Weights, rows: Batch) -> tuple[Float[Array, " rows"], Metrics]:
        metrics: Metrics = {}
        for each in self._each.values():
            reward, more = each.label(params, rows)
            rows, metrics = rows._replace(reward=reward), metrics | more
        return rows.reward, metrics

    def trained(self, params: Weights, optimisers: Optimisers) -> Weights:
        """The arrays that `learn` changes."""
        return {name: params[name] for adam in optimisers.values() for name in adam.mu}

    def learn(
        self, params: Weights, optimisers: Optimisers, rows: Batch
    ) -> tuple[Weights, Optimisers]:
        """One gradient step for each that has a loss. It gives the arrays that are `trained`."""
        changed, following = Weights(), Optimisers()
        for name, each in self._each.items():
            if name in optimisers:
                weights = self.trained(params, {name: optimisers[name]})
                gradients = jax.grad(lambda x, o, b: o.loss(params | x, b))(weights, each, rows)
                gradients = jax.lax.pmean(gradients, self._axis_name or ())
                direction, following[name] = self._adam.update(gradients, optimisers[name])
                changed |= optax.tree.add_scale(weights, -each.learning_rate, direction)
            if optimisers.keys() - following.keys():
                rows = rows._replace(reward=each.label(params, rows)[0])
        return changed, following
