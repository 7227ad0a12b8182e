"""What only some tasks have, and how it is reached through the tasks that wrap them."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.tasks.faults import usable
from mcpjax.tasks.task import State, Task

_TRAITS = {"resets_with_physics": False, "remembers": False, "privileged_size": 0}


def hand_on(task: Task, wrapper: object) -> None:
    vars(wrapper).update({name: getattr(task, name, usual) for name, usual in _TRAITS.items()})


def in_training(task: Task) -> Task:
    return task.in_training() if hasattr(task, "in_training") else task


def unwrapped(state: State) -> State:
    while hasattr(state, "inner"):
        state = state.inner
    return state


def reset_after(task: Any, key: PRNGKeyArray, previous: State) -> tuple[State, Array]:
    """A task that `remembers` is given the last episode's final state, if there was one."""
    remembers = previous is not None and getattr(task, "remembers", False)
    state, obs = task.reset(key, previous) if remembers else task.reset(key)
    return state, obs


def privileged(task: Task, state: State) -> Float[Array, "... privileged"] | None:
    """What only a critic sees."""
    if not getattr(task, "privileged_size", 0):
        return None
    own = unwrapped(state)
    # The state of a Playground environment is of Playground's class.
    return usable(own.privileged if hasattr(own, "privileged") else own.obs["privileged_state"])


def with_progress(task: Task, state: State, progress: Float[Array, ""]) -> State:
    if not getattr(task, "remembers", False):
        return state
    if hasattr(state, "inner"):
        return state._replace(inner=with_progress(task, state.inner, progress))
    if state.progress is None:
        return state
    # A run that is given more steps is at a smaller share of them, but keeps its progress.
    return state._replace(progress=jnp.maximum(state.progress, progress))
