"""Multiplicative compositional policies (Peng et al. 2019, arXiv 1905.09808)."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from numpy.typing import NDArray

from mcpjax.agents.dense import (
    QUIET,
    Dense,
    Weights,
    columns,
    forward,
    hidden_layers,
    initial_weights,
    perceptron,
    shapes_of,
)
from mcpjax.config.schema import PolicyConfig
from mcpjax.extensions import Network
from mcpjax.spaces import Spaces

GATE_GAIN = 3.0
"""The goal moves the action only if the primitives differ and the gate responds to it.

So both start lively. From a quiet start the gradients of opposite goals cancel, and an Ant can
spend millions of steps standing still.
"""
NEW_GATE_GAIN = 0.1
"""Trained primitives already differ, so a new gate can start with all weights near 1/2."""
SINGLE_LOG_STD, GATE_LOG_STD = "mcp/log_std", "gate/log_std"


class Components(NamedTuple):
    """Gaussians that a gate can compose."""

    means: Float[Array, "primitive rows action"]
    log_vars: Float[Array, "primitive rows action"]


def compose(
    logits: Float[Array, "primitive rows"],
    means: Float[Array, "primitive rows action"],
    log_vars: Float[Array, "primitive rows action"],
) -> tuple[Float[Array, "rows action"], Float[Array, "rows action"]]:
    """The mean and log-std of the product of Gaussians, each to the power w = sigmoid(logit).

    precision = sum_i w_i / var_i        mean = sum_i (w_i / var_i) mean_i / precision

    The sums are taken relative to their largest term, so weights near 0 cannot underflow.
    """
    log_precisions = jax.nn.log_sigmoid(logits)[..., None] - log_vars
    largest = jax.lax.stop_gradient(log_precisions.max(axis=0))
    relative = jnp.exp(log_precisions - largest[None])
    total = relative.sum(axis=0)
    return (relative * means).sum(axis=0) / total, -0.5 * (largest + jnp.log(total))


class Gate:
    """It sees the state and the goal, through an encoder each, and gives a logit per primitive."""

    def __init__(
        self, config: PolicyConfig, is_goal: NDArray[np.bool_], logits: int, gain: float
    ) -> None:
        widths, activation, goal = config.hidden, config.activation, int(is_goal.sum())
        self._is_goal = is_goal
        self.state = hidden_layers("gate/state", len(is_goal) - goal, widths, activation)
        self.goal = hidden_layers("gate/goal", goal, widths if goal else (), activation)
        self.head = perceptron(
            "gate", widths[-1] * (2 if goal else 1), (config.head_size,), logits, activation, gain
        )
        self.layers = [*self.state, *self.goal, *self.head]

    def __call__(self, weights: Weights, obs: Array) -> Float[Array, "rows primitive"]:
        encoded = [forward(self.state, weights, columns(obs, ~self._is_goal))]
        if self.goal:
            encoded.append(forward(self.goal, weights, columns(obs, self._is_goal)))
        return forward(self.head, weights, jnp.concatenate(encoded, axis=-1))


class MCP(Network, name="mcp"):
    """A gate over Gaussian primitives, which see the state alone and share an encoder."""

    prefix = ""

    @property
    def gate(self) -> Gate:
        return Gate(self.settings, self.is_goal, self.settings.primitives, GATE_GAIN)

    def init(self, key: PRNGKeyArray) -> Weights:
        weights = initial_weights([*self._primitives(), *self.gate.layers], key)
        return weights | _single_log_std(self.settings, self.action_size)

    def __call__(self, weights: Weights, obs: Array) -> tuple[Array, Array]:
        mean, log_std = compose(self.gate(weights, obs).T, *self.components(weights, obs))
        return mean, weights[SINGLE_LOG_STD] if self.settings.single_log_std else log_std

    def components(self, weights: Weights, obs: Float[Array, "rows obs"]) -> Components:
        outputs = forward(self._primitives(), weights, columns(obs, ~self.is_goal))
        return Components(*jnp.split(outputs, 2, axis=-1))

    def _primitives(self) -> list[Dense]:
        config, actions = self.settings, self.action_size
        stack, width, activation = (config.primitives,), config.head_size, config.activation
        # The untrained gate gives each primitive the weight 1/2, on average.
        log_var = math.log(config.initial_std**2 * config.primitives / 2)
        gain, bias = (
            np.repeat(np.array(x, np.float32), actions) for x in ([1, QUIET], [0, log_var])
        )
        return [
            *hidden_layers(
                "primitives/encoder", int((~self.is_goal).sum()), config.hidden, activation
            ),
            Dense("primitives/hidden", config.hidden[-1], width, activation, stack=stack),
            Dense("primitives/output", width, 2 * actions, "", gain, bias, stack),
        ]


class NewGate:
    """All that transfer trains: a gate over other runs' primitives, and perhaps a new primitive."""

    def __init__(self, config: PolicyConfig, spaces: Spaces) -> None:
        self._config, self._actions = config, spaces.action_size
        self.gate = Gate(
            config, spaces.is_goal, config.primitives + config.adds_primitive, NEW_GATE_GAIN
        )
        sizes = spaces.obs_size, config.hidden, 2 * spaces.action_size
        self._primitive = perceptron("new_primitive", *sizes, config.activation, QUIET)
        self.shapes = shapes_of(self.init)

    def init(self, key: PRNGKeyArray) -> Weights:
        config = self._config
        weights = initial_weights(self.gate.layers + self._primitive * config.adds_primitive, key)
        if config.explore == "weights":
            return weights | {
                GATE_LOG_STD: jnp.full(config.primitives, math.log(config.initial_std), jnp.float32)
            }
        return weights | _single_log_std(config, self._actions)

    def primitive(self, weights: Weights, obs: Float[Array, "rows obs"]) -> tuple[Array, Array]:
        """The new primitive sees the goal too, so it can do what no mixture of the others does."""
        mean, log_var = jnp.split(forward(self._primitive, weights, obs), 2, axis=-1)
        return mean, log_var + 2 * math.log(self._config.initial_std)


def _single_log_std(config: PolicyConfig, actions: int) -> Weights:
    """Return the learned vector that replaces the composed log-std, if the config asks for one."""
    vector = jnp.full(actions, math.log(config.initial_std), jnp.float32)
    return {SINGLE_LOG_STD: vector} if config.single_log_std else {}
