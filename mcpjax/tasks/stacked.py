"""A task that shows its last few observations at once."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.tasks.task import State, Task, TimeStep
from mcpjax.tasks.traits import hand_on, reset_after


class StackedState(NamedTuple):
    inner: State
    frames: Float[Array, " frames*obs"]


class Stacked:
    """Oldest first. An episode begins with copies of its first observation.

    Training uses this so that a time limit bootstraps from the true final stack. Elsewhere the
    agent stacks for itself.
    """

    def __init__(self, task: Task, frames: int) -> None:
        self.spaces, self.episode_steps = task.spaces.stacked(frames), task.episode_steps
        self._task, self._frames = task, frames
        hand_on(task, self)

    def reset(
        self, key: PRNGKeyArray, previous: StackedState | None = None
    ) -> tuple[StackedState, Float[Array, " frames*obs"]]:
        inner, obs = reset_after(self._task, key, previous and previous.inner)
        frames = jnp.tile(obs, self._frames)
        return StackedState(inner, frames), frames

    def step(
        self, state: StackedState, action: Float[Array, " action"], key: PRNGKeyArray
    ) -> tuple[StackedState, TimeStep]:
        inner, outcome = self._task.step(state.inner, action, key)
        frames = jnp.concatenate([state.frames[len(outcome.obs) :], outcome.obs])
        return StackedState(inner, frames), outcome._replace(obs=frames)


def stacked(task: Task, frames: int) -> Task:
    return Stacked(task, frames) if frames > 1 else task


def unstacked(state: State, obs: Array, frames: int) -> tuple[State, Float[Array, " obs"]]:
    """The bare task's state and observation, from those of `stacked(task, frames)`."""
    return (state.inner, obs[-len(obs) // frames :]) if frames > 1 else (state, obs)
