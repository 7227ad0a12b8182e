"""A task's compiled reset and step, for a batch. The caller keeps the state."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, PRNGKeyArray
from numpy.typing import NDArray

from mcpjax.compile_cache import use_compile_cache
from mcpjax.config.tasks import TaskConfig
from mcpjax.physics.choice import device_for
from mcpjax.rendering.camera import Camera
from mcpjax.spaces import Spaces
from mcpjax.tasks.episodes import EnvState, Step, begin, begin_if, take_step
from mcpjax.tasks.registry import choose_engine
from mcpjax.tasks.task import Visible


class About(NamedTuple):
    spaces: Spaces
    control_step: float | None
    warning: str


class Stepper:
    def __init__(self, config: TaskConfig, engine: str) -> None:
        use_compile_cache()
        self._choice = choice = choose_engine(config, engine)
        self._task, self._device = choice.task, device_for(choice.engine)
        self._camera = Camera(choice.task) if isinstance(choice.task, Visible) else None
        self._begin = jax.jit(jax.vmap(functools.partial(begin, choice.task)))
        self._restart = jax.jit(jax.vmap(self._restart_one))
        self._advance = jax.jit(jax.vmap(self._advance_one))

    def about(self) -> About:
        task, choice = self._task, self._choice
        warning = str(choice) if choice.failures else ""
        return About(task.spaces, getattr(task, "control_step", None), warning)

    def begin(self, keys: NDArray[np.uint32]) -> EnvState:
        # On the device, the keys take there every computation that they enter.
        return EnvState(*self._begin(jax.device_put(keys, self._device)))

    def restart(self, episodes: EnvState, chosen: Any, seeded: Any, keys: Any) -> EnvState:
        keys = jax.device_put(keys, self._device)
        return EnvState(*self._restart(episodes, chosen, seeded, keys))

    def advance(self, episodes: EnvState, actions: Any, restart: Any, keys: Any) -> Any:
        return self._advance(episodes, actions, restart, jax.device_put(keys, self._device))

    def pictures(self, episodes: EnvState) -> list[NDArray[np.uint8]]:
        assert self._camera and isinstance(self._task, Visible)
        views = jax.device_get(jax.vmap(self._task.view)(episodes.state))
        rows = range(len(episodes.obs))
        return [self._camera.picture(jax.tree.map(lambda x, i=i: x[i], views)) for i in rows]

    def close(self) -> None:
        if self._camera:
            self._camera.close()

    def _restart_one(
        self, episode: EnvState, chosen: Bool[Array, ""], seeded: Bool[Array, ""], key: PRNGKeyArray
    ) -> EnvState:
        if not getattr(self._task, "remembers", False):
            return begin_if(self._task, chosen, episode, key)
        following = begin_if(self._task, chosen & ~seeded, episode, key)
        return _where(chosen & seeded, begin(self._task, key), following)

    def _advance_one(
        self, episode: EnvState, action: Array, restart: Bool[Array, ""], key: PRNGKeyArray
    ) -> tuple[EnvState, Step]:
        stepped, step = take_step(self._task, episode, action, key)
        episode = begin_if(self._task, restart, _where(restart, episode, stepped), key)
        step = jax.tree.map(lambda x: jnp.where(restart, jnp.zeros_like(x), x), step)
        return episode, step._replace(outcome=step.outcome._replace(obs=episode.obs))


def _where(condition: Bool[Array, ""], one: EnvState, other: EnvState) -> EnvState:
    return EnvState(*jax.tree.map(functools.partial(jnp.where, condition), one, other))
