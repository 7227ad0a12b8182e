"""`Env`, which gives a task as pure JAX functions."""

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
    """A task as pure JAX functions, for use in your own training loop.

    `reset` and `step` handle one environment, and work under `jax.jit`, `jax.vmap` and
    `jax.lax.scan`. Use `jax.vmap` for a batch. The physics is not differentiable.

    Args:
        task: The task's name or class.
        engine: The physics engine. "auto" picks the fastest engine that agrees with MuJoCo C.
        **settings: The task's settings, such as `episode_steps=100`.
    """

    obs_size: int
    """The size of an observation."""
    action_size: int
    """The size of an action."""
    action_low: NDArray[np.float32]
    """The lower bounds of an action. `step` clips actions to their bounds."""
    action_high: NDArray[np.float32]
    """The upper bounds of an action."""
    engine: str
    """The name of the physics engine that was chosen."""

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
        """Start an episode, and return its first state.

        Args:
            key: One JAX random key. The state carries it on, so `step` needs no key.
        """
        with usual_jax():
            return self._stream.reset(key)

    def step(self, state: EnvStep, action: ArrayLike) -> EnvStep:
        """Take one control step, and return the new state.

        If the step ends the episode, the environment resets automatically. `obs` is then the first
        observation of the next episode, and `final_obs` is the last one of the episode that ended.

        Args:
            state: The state that `reset` or the previous `step` returned.
            action: One action, of shape `(action_size,)`.
        """
        with usual_jax():
            return self._stream.step(state, action)

    def __repr__(self) -> str:
        sizes = f"{self.obs_size} observations, {self.action_size} actions"
        return f"<Env {self._name} on the {self.engine} engine: {sizes}>"
