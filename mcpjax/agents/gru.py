"""A gated recurrent unit (Cho et al. 2014), which gives a layer a learned memory."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from numpy.typing import NDArray

from mcpjax.agents.dense import Dense, Weights, columns, forward, initial_weights, shapes_of
from mcpjax.spaces import Spaces

Hidden = Float[Array, "rows hidden"]
KEEPING_BIAS = 1.0
"""An untrained unit keeps about three quarters of its state in each step."""


class GRU:
    """It reads some of a layer's standardised inputs, and writes its state into others.

    It never reads a goal, so an MCP's primitives can see its state.
    """

    def __init__(self, inputs: Spaces, place: range, reads: NDArray[np.bool_]) -> None:
        self.size, self._place, self._reads = len(place), place, reads & ~inputs.is_goal
        bias = np.repeat([0.0, KEEPING_BIAS, 0.0], self.size)
        self._input = Dense("gru/input", int(self._reads.sum()), 3 * self.size, bias=bias)
        self._hidden = Dense("gru/hidden", self.size, 3 * self.size)
        self.shapes = shapes_of(self.init)

    def init(self, key: PRNGKeyArray) -> Weights:
        return initial_weights([self._input, self._hidden], key)

    def step(
        self,
        weights: Weights,
        hidden: Hidden,
        inputs: Float[Array, "rows inputs"],
        first: Bool[Array, " rows"],
    ) -> Hidden:
        """Return the next state. It starts from zero where `first` marks a new episode."""
        return self._cell(weights, hidden, self._drive(weights, inputs), first)

    def replay(
        self,
        weights: Weights,
        start: Float[Array, "envs hidden"],
        inputs: Float[Array, "rows inputs"],
        first: Bool[Array, "time envs"],
    ) -> Float[Array, "rows inputs"]:
        """Return a rollout's inputs with the states that these weights give.

        The rows are ordered by time and then by environment. Gradients flow through all steps.
        """

        def advance(hidden: Hidden, now: tuple[Array, Array]) -> tuple[Hidden, Hidden]:
            hidden = self._cell(weights, hidden, *now)
            return hidden, hidden

        drives = self._drive(weights, inputs).reshape(*first.shape, -1)
        _, states = jax.lax.scan(advance, start, (drives, first))
        return self.written(inputs, states.reshape(-1, self.size))

    def written(self, inputs: Float[Array, "rows inputs"], hidden: Hidden) -> Array:
        """Return the inputs with that state in its place."""
        parts = inputs[:, : self._place.start], hidden, inputs[:, self._place.stop :]
        return jnp.concatenate([x for x in parts if x.shape[1]], axis=1)

    def state_in(self, inputs: Float[Array, "rows inputs"]) -> Hidden:
        return inputs[:, self._place.start : self._place.stop]

    def _drive(self, weights: Weights, inputs: Array) -> Array:
        return forward([self._input], weights, columns(inputs, self._reads))

    def _cell(self, weights: Weights, hidden: Hidden, drive: Array, first: Array) -> Hidden:
        """h' = z h + (1 - z) tanh(W x + r U h), for the reset gate r and the update gate z."""
        hidden = jnp.where(first[:, None], 0.0, hidden)
        of_input = jnp.split(drive, 3, axis=1)
        of_state = jnp.split(forward([self._hidden], weights, hidden), 3, axis=1)
        reset, keep = (jax.nn.sigmoid(of_input[i] + of_state[i]) for i in (0, 1))
        return keep * hidden + (1 - keep) * jnp.tanh(of_input[2] + reset * of_state[2])
