"""Multiplicative compositional policies (Peng et al. 2019, arXiv 1905.09808)."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from mcpjax.config.schema import PolicyConfig
from mcpjax.networks.blocks import QUIET, Dense, Encoder, Perceptron
from mcpjax.networks.distributions import Components, Distribution, gaussian, learned_log_std
from mcpjax.spaces import Spaces

GATE_GAIN = 3.0
"""The goal moves the action only if the primitives differ and the gate responds to it.

So both start lively. From a quiet start the gradients of opposite goals cancel, and an Ant can
spend millions of steps standing still.
"""
NEW_GATE_GAIN = 0.1
"""Trained primitives already differ, so a new gate can start with all weights near 1/2."""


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


class Primitives(nnx.Module):
    """Gaussians that see the state alone: one shared encoder, then a stack of heads."""

    def __init__(self, config: PolicyConfig, state: int, actions: int, rngs: nnx.Rngs) -> None:
        stack, width = (config.primitives,), config.head_size
        # The untrained gate gives each primitive the weight 1/2, on average.
        log_var = math.log(config.initial_std**2 * config.primitives / 2)
        gain = jnp.repeat(jnp.array([1.0, QUIET]), actions)
        bias = jnp.repeat(jnp.array([0.0, log_var]), actions)[None]
        self.encoder = Encoder("primitives/encoder", state, config.hidden, config.activation, rngs)
        self.hidden = Dense("primitives/hidden", config.hidden[-1], width, rngs, stack=stack)
        self.output = Dense("primitives/output", width, 2 * actions, rngs, gain, bias, stack)

    def __call__(self, state: Float[Array, "rows state"]) -> Components:
        outputs = self.encoder.then(state, self.hidden, self.output)
        return Components(*jnp.split(outputs, 2, axis=-1))


class Gate(nnx.Module):
    """Sees the state and the goal, through an encoder each, and gives a logit per primitive."""

    def __init__(
        self, config: PolicyConfig, spaces: Spaces, rngs: nnx.Rngs, gain: float, logits: int
    ) -> None:
        widths, activation, goal = config.hidden, config.activation, int(spaces.is_goal.sum())
        self.state = Encoder("gate/state", spaces.obs_size - goal, widths, activation, rngs)
        self.goal = Encoder("gate/goal", goal, widths if goal else (), activation, rngs)
        joined = widths[-1] * (2 if goal else 1)
        self.hidden = Encoder("gate/hidden", joined, (config.head_size,), activation, rngs)
        self.output = Dense("gate/output", config.head_size, logits, rngs, gain)
        self.spaces = spaces

    def __call__(self, obs: Float[Array, "rows obs"]) -> Float[Array, "rows primitive"]:
        state, goal = _split(self.spaces, obs)
        joined = [self.state(state), self.goal(goal)] if goal.shape[1] else [self.state(state)]
        return self.hidden.then(jnp.concatenate(joined, axis=-1), self.output)


class MCPPolicy(nnx.Module):
    def __init__(self, config: PolicyConfig, spaces: Spaces, rngs: nnx.Rngs) -> None:
        state = int((~spaces.is_goal).sum())
        self.primitives = Primitives(config, state, spaces.action_size, rngs)
        self.gate = Gate(config, spaces, rngs, GATE_GAIN, config.primitives)
        self.log_std = nnx.data(single_log_std(config, spaces))
        self.spaces = spaces

    def __call__(self, obs: Float[Array, "rows obs"]) -> Distribution:
        mean, log_std = compose(self.gate(obs).T, *self.components(obs))
        return gaussian(mean, log_std if self.log_std is None else self.log_std[...])

    def components(self, obs: Float[Array, "rows obs"]) -> Components:
        return self.primitives(_split(self.spaces, obs)[0])


class NewPrimitive(nnx.Module):
    """A Gaussian that sees the goal too, so it can do what no mixture of the frozen ones does."""

    def __init__(self, config: PolicyConfig, spaces: Spaces, rngs: nnx.Rngs) -> None:
        sizes = spaces.obs_size, config.hidden, 2 * spaces.action_size
        self.network = Perceptron("new_primitive", *sizes, config.activation, rngs, QUIET)
        self.log_var = 2 * math.log(config.initial_std)

    def __call__(self, obs: Float[Array, "rows obs"]) -> tuple[Array, Array]:
        mean, log_var = jnp.split(self.network(obs), 2, axis=-1)
        return mean, log_var + self.log_var


class NewGate(nnx.Module):
    """All that transfer trains."""

    def __init__(self, config: PolicyConfig, spaces: Spaces, rngs: nnx.Rngs) -> None:
        adds = config.adds_primitive
        self.gate = Gate(config, spaces, rngs, NEW_GATE_GAIN, config.primitives + adds)
        self.primitive = nnx.data(NewPrimitive(config, spaces, rngs) if adds else None)
        in_weights = config.explore == "weights"
        self.log_std = nnx.data(
            learned_log_std("gate/log_std", config.primitives, config.initial_std)
            if in_weights
            else single_log_std(config, spaces)
        )


def single_log_std(config: PolicyConfig, spaces: Spaces) -> nnx.Param | None:
    """The learned vector that stands in for the composed log-std, if the config asks for one."""
    if not config.single_log_std:
        return None
    return learned_log_std("mcp/log_std", spaces.action_size, config.initial_std)


def _split(
    spaces: Spaces, obs: Float[Array, "rows obs"]
) -> tuple[Float[Array, "rows state"], Float[Array, "rows goal"]]:
    return obs[:, np.flatnonzero(~spaces.is_goal)], obs[:, np.flatnonzero(spaces.is_goal)]
