"""Actions that arrive late, and observations that are old, by whole physics steps."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from mcpjax.errors import UsageError, unknown
from mcpjax.physics.engine import SensorData, over_substeps
from mcpjax.task.derived import TaskState
from mcpjax.task.environment import select

KINDS = ("action", "observation")
MOST_STEPS = 1000
"""The longest delay, in physics steps."""


class Lag(NamedTuple):
    """One episode's delays in physics steps, and the past that they reach into."""

    action_steps: Int[Array, ""]
    observation_steps: Int[Array, ""]
    actions: Float[Array, "earlier action"]
    """Those of earlier control steps, newest first."""
    readings: Any
    """What `_readings` gave before each of the latest physics steps, oldest first."""


class Delays(NamedTuple):
    """The shortest and the longest delay of each kind, in physics steps."""

    action: tuple[int, int]
    observation: tuple[int, int]
    substeps: int
    actuates_each_substep: bool

    @classmethod
    def of(cls, task: Any, timestep: float) -> Self | None:
        """Read a task's `delay_ranges`. It returns None if nothing is delayed."""
        method, given = f"{type(task).__name__}.delay_ranges", task.delay_ranges()
        if not isinstance(given, dict):
            raise UsageError(f'{method} must give a dict, such as {{"action": (0.0, 0.02)}}.')
        for name in given.keys() - set(KINDS):
            raise UsageError(f"{method}: {unknown('delay', str(name), KINDS)}")
        action, observation = (
            _in_steps(given.get(name, (0, 0)), timestep, f"The {name} delay of {method}")
            for name in KINDS
        )
        if not (action[1] or observation[1]):
            return None
        if task._defines("simulate"):
            raise UsageError(
                f"{method} cannot be used with simulate. Delays are counted in physics steps, and "
                "simulate replaces the physics."
            )
        return cls(action, observation, task.substeps, task.actuate_each_substep is True)

    def begin(self, key: PRNGKeyArray, state: TaskState) -> Lag:
        """Draw an episode's delays. Before its start, the robot was still and the action zero."""
        low, high = np.transpose([self.action, self.observation])
        steps = jax.random.randint(key, (2,), low, high + 1)
        actions = jnp.zeros((-(-self.action[1] // self.substeps), len(state.action)))
        readings = jax.tree.map(
            lambda x: jnp.broadcast_to(x, (self.observation[1], *x.shape)), _readings(state)
        )
        return Lag(steps[0], steps[1], actions, readings)

    def drive(
        self,
        state: TaskState,
        action: Array,
        actuate: Callable[[TaskState, Array], TaskState],
        step: Callable[[TaskState], tuple[TaskState, SensorData]],
    ) -> tuple[TaskState, dict[str, Any]]:
        """Return the state after a control step, and what went wrong in it.

        The physics steps are taken one at a time, since an action may arrive before any of them.
        """
        lag = state.lag
        queue = jnp.concatenate([action[None], lag.actions])

        def substep(before: TaskState, number: Array) -> tuple[TaskState, Any]:
            late, since = jnp.divmod(number - lag.action_steps, self.substeps)
            acts = (since == 0) | self.actuates_each_substep
            after, measured = step(select(acts, actuate(before, queue[-late]), before))
            return after, (measured, _readings(before))

        numbers = jnp.arange(self.substeps)
        after, (each, latest) = jax.lax.scan(substep, state._replace(lag=None), numbers)
        readings = jax.tree.map(
            lambda old, new: jnp.concatenate([old, new])[len(new) :], lag.readings, latest
        )
        lag = lag._replace(actions=queue[:-1], readings=readings)
        return after._replace(lag=lag), over_substeps(each).flags

    def sensed(self, state: TaskState) -> TaskState:
        """Return the state with the robot as its late sensors show it."""
        steps = state.lag.observation_steps
        past = jax.tree.map(lambda x: x[-steps], state.lag.readings)
        seen = select(steps > 0, past, _readings(state))
        physics = state.physics._replace(**seen.pop("physics"))
        return state._replace(physics=physics, **seen)


def _readings(state: TaskState) -> dict[str, Any]:
    """Return all that a robot measures. It knows its own goal and last action without delay."""
    physics = {name: getattr(state.physics, name) for name in ("qpos", "qvel", "act")}
    return {"physics": physics, "sensordata": state.sensordata, "fields": state.fields}


def _in_steps(seconds: Any, timestep: float, what: str) -> tuple[int, int]:
    try:
        least, most = np.broadcast_to(np.array(seconds, float), 2).tolist()
    except (TypeError, ValueError):
        least = most = math.nan
    if not 0 <= least <= most <= MOST_STEPS * timestep:
        raise UsageError(
            f"{what} must be a shortest and a longest time, from 0 to {MOST_STEPS * timestep:g} "
            f"seconds. It is {seconds!r}."
        )
    low, high = math.ceil(least / timestep - 1e-4), math.floor(most / timestep + 1e-4)
    if low > high or (most and not high):
        raise UsageError(
            f"{what} is {seconds!r} seconds, which includes no multiple of the physics step of "
            f"{timestep:g} seconds. Give a range that includes one."
        )
    return low, high
