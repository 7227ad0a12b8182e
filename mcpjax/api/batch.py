"""Environments that keep their own state, and are stepped from NumPy."""

import functools
import secrets
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import ArrayLike, NDArray

from mcpjax.caches import use_compile_cache
from mcpjax.config.catalogue import TaskConfig
from mcpjax.config.schema import Config
from mcpjax.errors import UsageError
from mcpjax.physics.choice import device_for
from mcpjax.process import PerProcess
from mcpjax.reports.rendering.camera import Camera
from mcpjax.spaces import Spaces
from mcpjax.task.engines import choose_engine
from mcpjax.task.environment import Environment, Pool, TimeStep, View, select
from mcpjax.task.episodes import EnvState, begin_all, episode_keys, restart_where, take_step

Mask = NDArray[np.bool_]
"""An entry for each environment."""


class About(NamedTuple):
    spaces: Spaces
    control_step: float | None
    warning: str


class EnvBatch:
    def __init__(self, config: Config, count: int) -> None:
        self._stepper, self._count = PerProcess(_Stepper, config.task, config.physics), count
        self.about: About = self._stepper.call("about")
        self._episodes: EnvState | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Unpickling a JAX array would start JAX."""
        return vars(self) | {"_episodes": jax.tree.map(np.asarray, self._episodes)}

    def reset(self, chosen: Mask, seeds: Sequence[int | None]) -> NDArray[np.float32]:
        """Begin an episode in the chosen rows. Only a seeded row forgets what is persistent."""
        seeded = np.array([seed is not None for seed in seeds])
        # An environment that has never had a seed draws one.
        numbers = (secrets.randbits(64) if seed is None else seed for seed in seeds)
        keys = None
        if seeded.any() or self._episodes is None:
            keys = np.concatenate([episode_keys(seed, 1) for seed in numbers])
        if chosen.all() and (self._episodes is None or seeded.all()):
            self._episodes, obs = self._stepper.call("begin", keys)
        else:
            self._episodes, obs = self._stepper.call("restart", self._begun(), chosen, seeded, keys)
        return np.array(obs)

    def step(self, action: ArrayLike, restart: Mask) -> Any:
        """Return a `TimeStep` of arrays. The rows in `restart` begin an episode and do not step."""
        spaces, rows = self.about.spaces, np.asarray(action, np.float32)
        if rows.shape != (self._count, spaces.action_size):
            raise UsageError(
                f"The actions have shape {rows.shape}, but they must have shape "
                f"{(self._count, spaces.action_size)}, with one row for each environment."
            )
        rows = rows.clip(spaces.action_low, spaces.action_high).astype(np.float32)
        self._episodes, step = self._stepper.call("advance", self._begun(), rows, restart)
        return jax.tree.map(np.array, step)

    def pictures(self) -> list[NDArray[np.uint8]]:
        return list(self._stepper.call("pictures", self._begun()))

    def close(self) -> None:
        self._stepper.close()

    def _begun(self) -> EnvState:
        if self._episodes is None:
            raise UsageError("The environment has no episode yet. Call reset first.")
        return self._episodes


class _Stepper:
    """The compiled functions of a batch. It keeps no state, so a fork can build it again."""

    def __init__(self, config: TaskConfig, engine: str) -> None:
        use_compile_cache()
        self._choice = choice = choose_engine(config, engine, Pool.TEST)
        self._env, self._camera = choice.env, Camera(choice.env) if choice.env.model else None
        # On the device, they take there every computation that they enter.
        arrays = jax.device_put((choice.env.context.arrays, np.int32(0)), device_for(choice.engine))

        def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
            whole = jax.jit(
                lambda own, *x: function(choice.env.given(arrays=own[0]), *x), keep_unused=True
            )
            return functools.partial(whole, arrays)

        self.begin, self.restart = compiled(_begin), compiled(_restart)
        self.advance, self._views = compiled(_advance), compiled(_views)

    def about(self) -> About:
        warning = str(self._choice) if self._choice.failures else ""
        return About(self._env.spaces, self._env.control_step, warning)

    def pictures(self, episodes: EnvState) -> list[NDArray[np.uint8]]:
        assert self._camera
        views = jax.device_get(self._views(episodes))
        rows = range(len(episodes.length))
        return [self._camera.picture(jax.tree.map(lambda x, i=i: x[i], views)) for i in rows]

    def close(self) -> None:
        if self._camera:
            self._camera.close()


def _views(env: Environment, episodes: EnvState) -> View:
    return jax.vmap(env.view)(episodes.state, episodes.obs)


def _begin(env: Environment, keys: Any) -> tuple[EnvState, Array]:
    episodes = begin_all(env, keys)
    return episodes, env.spaces.join(episodes.obs)


def _restart(
    env: Environment, episodes: EnvState, chosen: Any, seeded: Any, keys: Any
) -> tuple[EnvState, Array]:
    episodes = restart_where(env, chosen & ~seeded, episodes)
    if keys is not None:
        episodes = jax.vmap(select)(chosen & seeded, begin_all(env, keys), episodes)
    return episodes, env.spaces.join(episodes.obs)


def _advance(
    env: Environment, episodes: EnvState, action: Array, restart: Any
) -> tuple[EnvState, TimeStep]:
    stepped, taken = jax.vmap(functools.partial(take_step, env))(episodes, action)
    episodes = restart_where(env, restart, jax.vmap(select)(restart, episodes, stepped))
    outcome = jax.vmap(select)(restart, jax.tree.map(jnp.zeros_like, taken.outcome), taken.outcome)
    return episodes, outcome._replace(obs=env.spaces.join(episodes.obs))
