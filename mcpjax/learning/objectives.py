"""The objectives of a layer, applied in turn. Their results are checked while they are traced."""

import copy
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax import digests
from mcpjax.agents.agent import Agent
from mcpjax.agents.dense import Weights, under, within
from mcpjax.agents.layer import Layer
from mcpjax.agents.networks import float_arrays, tracing
from mcpjax.errors import UsageError
from mcpjax.extensions import Objective, Steps, is_shipped
from mcpjax.learning.rollout import Metrics
from mcpjax.task.environment import Environment
from mcpjax.task.faults import FAULT, WILDEST, usable

Optimisers = dict[str, optax.ScaleByAdamState]


class Objectives:
    """With none, the reward is the task's. Their arrays are among `params`, beside the agent's."""

    def __init__(self, named: Mapping[str, Objective], layer: Layer, axis_name: str | None) -> None:
        self._each, self._layer, self._axis_name = dict(named), layer, axis_name
        sizes = {"obs_size": layer.inputs.obs_size, "action_size": layer.command_size}
        for name, each in named.items():
            self._each[name] = each = copy.copy(each)
            vars(each).update(sizes, axis_name=axis_name or ())
        self._adam, key = optax.scale_by_adam(), np.zeros(2, np.uint32)
        self._shapes = {k: jax.eval_shape(self._weights(x), key) for k, x in self._each.items()}
        self._learning = [k for k, x in self._each.items() if self._shapes[k] and x.learning_rate]
        self.learns = bool(self._learning)

    def init(self, keys: Iterator[PRNGKeyArray]) -> tuple[Weights, Optimisers]:
        arrays, optimisers = Weights(), Optimisers()
        for name, each in self._each.items():
            weights = self._weights(each)(next(keys))
            arrays |= weights | self._statistics(each)
            optimisers |= {name: self._adam.init(weights)} if name in self._learning else {}
        return arrays, optimisers

    def observe(self, params: Weights, rows: Steps) -> Weights:
        """Return the arrays after a new rollout has updated the objectives' statistics."""
        for each in self._each.values():
            params = params | self._updated_statistics(each, params, rows)
        return params

    def label(self, params: Weights, rows: Steps) -> tuple[Float[Array, " rows"], Metrics]:
        metrics: Metrics = {}
        for each in self._each.values():
            reward, more = self._rewards(each, params, rows)
            rows, metrics = rows._replace(reward=reward), metrics | more
        return rows.reward, metrics

    def trained(self, params: Weights, optimisers: Optimisers) -> Weights:
        """Return the arrays that `learn` changes."""
        return {name: params[name] for adam in optimisers.values() for name in adam.mu}

    def learn(
        self, params: Weights, optimisers: Optimisers, rows: Steps
    ) -> tuple[Weights, Optimisers]:
        """Take one gradient step for each that has a loss, and return the arrays that changed."""
        changed, following = Weights(), Optimisers()
        for name, each in self._each.items():
            if name in optimisers:
                weights = self.trained(params, {name: optimisers[name]})
                loss = jax.grad(
                    lambda x, o, b: _shaped(o, "loss", self._call(o, "loss", params | x, b), ())
                )
                gradients = jax.lax.pmean(loss(weights, each, rows), self._axis_name or ())
                direction, following[name] = self._adam.update(gradients, optimisers[name])
                changed |= optax.tree.add_scale(weights, -each.learning_rate, direction)
            if optimisers.keys() - following.keys():
                rows = rows._replace(reward=self._rewards(each, params, rows)[0])
        return changed, following

    def digests(self, one: Steps) -> dict[str, str]:
        """Return hashes of what the user's objective computes. One with a mistake is refused."""
        found = {}
        rows = jax.tree.map(lambda x: jnp.zeros((3, *x.shape), x.dtype), one)
        for name, each in self._each.items():
            if not is_shipped(type(each)):
                params = self._shapes[name] | self._statistics(each)
                jax.eval_shape(functools.partial(self._rewards, each), params, rows)
                loss = jax.eval_shape(functools.partial(self._call, each, "loss"), params, rows)
                _shaped(each, "loss", None if loss is None else np.zeros(loss.shape), ())
                jax.eval_shape(functools.partial(self._updated_statistics, each), params, rows)
                own, methods = within(self._prefix(each), params), ["rewards", "loss"]
                methods += ["update_statistics"] if self._statistics(each) else []
                for method in methods:
                    found[f"the objective's {method}"] = digests.of_function(
                        getattr(each, method), own, rows
                    )
        return found

    def _rewards(self, each: Objective, params: Weights, rows: Steps) -> tuple[Array, Metrics]:
        result = self._call(each, "rewards", params, rows)
        reward, metrics = result if isinstance(result, tuple) else (result, {})
        reward = _shaped(each, "rewards", reward, rows.reward.shape)
        if is_shipped(type(each)):
            return reward, metrics
        given = jnp.where(rows.diverged, 0.0, reward)
        calm = jnp.abs(rows.next_obs).max(axis=1) <= WILDEST
        faults = {f"{FAULT}{type(each).__name__}.rewards": jnp.sum((usable(given) != given) & calm)}
        logged = {f"objective_{name}": jnp.mean(x) for name, x in metrics.items()}
        return usable(given), {**logged, "objective_reward": usable(given).mean(), **faults}

    def _statistics(self, each: Objective) -> Weights:
        """Return the initial ones. A plain Python number becomes a float32."""
        arrays = {
            name: jnp.asarray(x, jnp.float32 if isinstance(x, int | float) else jnp.result_type(x))
            for name, x in each.initial_statistics().items()
        }
        return self._stored(each, arrays)

    def _updated_statistics(self, each: Objective, params: Weights, rows: Steps) -> Weights:
        """Each must keep its shape and type, since the update is compiled once."""
        method, changed = f"{type(each).__name__}.update_statistics", Weights()
        given = self._call(each, "update_statistics", params, rows)
        if not isinstance(given, dict):
            raise UsageError(f"{method} must return a flat dict of named arrays.")
        initial = within(self._prefix(each), jax.eval_shape(lambda: self._statistics(each)))
        for name, x in given.items():
            if (old := initial.get(name)) is None:
                raise UsageError(f"{method} returns {name}, but initial_statistics does not.")
            if jnp.shape(x) != old.shape or jnp.result_type(x, old.dtype) != old.dtype:
                raise UsageError(
                    f"{method} gives {name} as {jnp.result_type(x)} of shape {jnp.shape(x)}, and "
                    f"initial_statistics as {old.dtype} of shape {old.shape}. Make them the same."
                )
            changed[name] = jnp.asarray(x, old.dtype)
        return self._stored(each, changed)

    def _call(self, each: Objective, method: str, params: Weights, rows: Steps) -> Any:
        with tracing(f"{type(each).__name__}.{method}"):
            return getattr(each, method)(within(self._prefix(each), params), rows)

    def _weights(self, each: Objective) -> Callable[[PRNGKeyArray], Weights]:
        return lambda key: self._stored(each, float_arrays(each.init(key), each))

    def _stored(self, each: Objective, arrays: Weights) -> Weights:
        return under(self._prefix(each), arrays)

    def _prefix(self, each: Objective) -> str:
        return each.prefix and "/".join(filter(None, (self._layer.prefix, each.prefix)))


def example_step(agent: Agent, layer: Layer, env: Environment, features: int = 0) -> Steps:
    """Return one step of zeros, with every field that a rollout of this layer has."""
    obs, action = jnp.zeros(layer.inputs.obs_size), jnp.zeros(layer.command_size)
    zero = jnp.float32(0)
    step = Steps(obs, action, zero, obs, zero, jnp.array(False), sound=jnp.array(True))
    if agent.instinct:
        step = step._replace(takeover=zero)
    if "cost" in env.reductions:
        step = step._replace(cost=zero, episode_cost=zero)
    if size := env.privileged_size:
        step = step._replace(privileged=jnp.zeros(size), next_privileged=jnp.zeros(size))
    if features:
        step = step._replace(features=jnp.zeros(features), next_features=jnp.zeros(features))
        step = step._replace(action_change=jnp.zeros(env.spaces.action_size))
    return step._replace(cell=jnp.int32(0) if env.plane else None)


def _shaped(each: Objective, method: str, result: Any, shape: tuple[int, ...]) -> Array:
    if result is None or jnp.shape(result) != shape:
        steps = f" for {shape[0]} steps" if shape else ""
        raise UsageError(
            f"{type(each).__name__}.{method} must return the shape {shape}"
            f"{steps}, but it returned "
            f"{None if result is None else jnp.shape(result)}."
        )
    return jnp.asarray(result, jnp.float32)
