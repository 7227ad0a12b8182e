"""Environments that keep their own state, and are stepped from NumPy."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, PRNGKeyArray
from numpy.typing import ArrayLike, NDArray

from mcpjax.compile_cache import use_compile_cache
from mcpjax.errors import UsageError
from mcpjax.render.camera import Camera
from mcpjax.tasks.episodes import EnvState, Step, begin, begin_if, take_step
from mcpjax.tasks.task import Task, Visible


class Batch:
    def __init__(self, task: Task, count: int, device: jax.Device) -> None:
        use_compile_cache()
        self.task, self._count, self._device = task, count, device
        self._camera = Camera(task) if isinstance(task, Visible) else None
        self._episodes: EnvState | None = None
        self._begin = jax.jit(jax.vmap(functools.partial(begin, task)))
        self._advance = jax.jit(jax.vmap(self._advance_one))

    def reset(self, random: np.random.Generator) -> NDArray[np.float32]:
        self._episodes = self._begin(self._keys(random))
        return np.array(self._episodes.obs)

    def step(self, action: ArrayLike, restart: ArrayLike, random: np.random.Generator) -> Any:
        """A `Step` of arrays. The rows that `restart` begin an episode, and ignore their action."""
        spaces, rows = self.task.spaces, np.asarray(action, np.float32)
        if rows.shape != (self._count, spaces.action_size):
            raise UsageError(
                f"The actions have shape {rows.shape}, and {self._count} of size "
                f"{spaces.action_size} are needed."
            )
        rows = rows.clip(spaces.action_low, spaces.action_high).astype(np.float32)
        self._episodes, step = self._advance(self._begun(), rows, restart, self._keys(random))
        return jax.tree.map(np.array, step)

    def pictures(self) -> list[NDArray[np.uint8]]:
        assert self._camera and isinstance(self.task, Visible)
        views = jax.device_get(jax.vmap(self.task.view)(self._begun().state))
        each = (jax.tree.map(lambda x, row=row: x[row], views) for row in range(self._count))
        return list(map(self._camera.picture, each))

    def close(self) -> None:
        if self._camera:
            self._camera.close()

    def _begun(self) -> EnvState:
        if self._episodes is None:
            raise UsageError("Call reset first.")
        return self._episodes

    def _keys(self, random: np.random.Generator) -> Array:
        """On the device, where they take every computation that they enter."""
        keys = random.integers(2**32, size=(self._count, 2), dtype=np.uint32)
        return jax.device_put(keys, self._device)

    def _advance_one(
        self, episode: EnvState, action: Array, restart: Bool[Array, ""], key: PRNGKeyArray
    ) -> tuple[EnvState, Step]:
        episode, step = take_step(self.task, episode, action, key)
        episode = begin_if(self.task, restart, episode, key)
        step = jax.tree.map(lambda x: jnp.where(restart, jnp.zeros_like(x), x), step)
        return episode, step._replace(outcome=step.outcome._replace(obs=episode.obs))
