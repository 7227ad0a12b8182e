"""The latest transitions, in a Flashbax buffer."""

from typing import NamedTuple

import flashbax
import jax
import jax.numpy as jnp
from flashbax.buffers.trajectory_buffer import TrajectoryBufferState
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from mcpjax.config.skills import SACConfig
from mcpjax.spaces import Spaces


class Experience(NamedTuple):
    """Raw, and with no reward: that is worked out at each replay."""

    obs: Float[Array, "rows obs"]
    action: Float[Array, "rows action"]
    """As the task got it."""
    discount: Float[Array, " rows"]
    next_obs: Float[Array, "rows obs"]


class Memory(NamedTuple):
    """Flashbax's state under names of our own, which checkpoints can rely on."""

    experience: Experience
    position: Int[Array, ""]
    is_full: Bool[Array, ""]


class Replay:
    def __init__(self, config: SACConfig) -> None:
        self._buffer = flashbax.make_item_buffer(
            config.buffer_size, 1, config.replay_batch, add_batches=True
        )

    def init(self, spaces: Spaces) -> Memory:
        obs, action = jnp.zeros(spaces.obs_size), jnp.zeros(spaces.action_size)
        empty = _ours(self._buffer.init(Experience(obs, action, jnp.float32(0), obs)))
        return jax.tree.map(jnp.zeros_like, empty)

    def add(self, memory: Memory, experience: Experience) -> Memory:
        return _ours(self._buffer.add(_theirs(memory), experience))

    def sample(self, memory: Memory, key: PRNGKeyArray) -> Experience:
        return Experience(*self._buffer.sample(_theirs(memory), key).experience)


def _ours(state: TrajectoryBufferState) -> Memory:
    return Memory(state.experience, state.current_index, state.is_full)


def _theirs(memory: Memory) -> TrajectoryBufferState:
    return TrajectoryBufferState(
        experience=memory.experience, current_index=memory.position, is_full=memory.is_full
    )
