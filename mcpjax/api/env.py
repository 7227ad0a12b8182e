"""`Env`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mcpjax.api.arguments import computing
from mcpjax.config.schema import EngineName
from mcpjax.config.settings import task_config
from mcpjax.errors import warn
from mcpjax.process import usual_jax
from mcpjax.task.definition import Task, task_name

if TYPE_CHECKING:
    from jax import Array
    from jax.typing import ArrayLike

    from mcpjax.api.stream import EnvStep


class Env:
    """A task as pure functions of one environment, for `jit`, `vmap` and `scan`.

    `Env(task, engine="auto", **settings)` takes a task's name or class, and its own settings.
    The physics has no gradient.
    """

    obs_size: int
    """The entries of an observation."""
    action_size: int
    """The entries of an action."""
    action_low: NDArray[np.float32]
    """Actions are clipped to this and `action_high`."""
    action_high: NDArray[np.float32]
    """The upper bounds."""
    engine: str
    """The one that was chosen."""

    def __init__(
        self, task: str | type[Task], /, *, engine: EngineName = "auto", **settings: Any
    ) -> None:
        config = task_config(task_name(task), engine, settings)
        with computing("Env"):
            from mcpjax.api.stream import Stream
            from mcpjax.task.engines import choose_engine
            from mcpjax.task.environment import Pool

            choice = choose_engine(config.task, config.physics, Pool.TEST)
        if choice.failures:
            warn(str(choice))
        self._stream, self._name, self.engine = Stream(choice.env), config.task.name, choice.engine
        spaces = choice.env.spaces
        self.obs_size, self.action_size = spaces.obs_size, spaces.action_size
        bounds = np.array([spaces.action_low, spaces.action_high], np.float32)
        bounds.flags.writeable = False
        self.action_low, self.action_high = bounds

    def reset(self, key: Array) -> EnvStep:
        """The start of an episode. It holds the key that later steps draw from."""
        with usual_jax():
            return self._stream.reset(key)

    def step(self, state: EnvStep, action: ArrayLike) -> EnvStep:
        """One control step. Where it ends an episode, the next has begun."""
        with usual_jax():
            return self._stream.step(state, action)

    def __repr__(self) -> str:
        sizes = f"{self.obs_size} observations, {self.action_size} actions"
        return f"<Env {self._name} on the {self.engine} engine: {sizes}>"
