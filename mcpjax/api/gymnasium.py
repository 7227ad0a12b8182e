"""A task as a Gymnasium environment, and as a vector of them in one compiled step."""

import inspect
import warnings
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from mcpjax.api.batch import EnvBatch, Mask
from mcpjax.config.settings import task_config
from mcpjax.config.values import read_size
from mcpjax.errors import UsageError, unknown
from mcpjax.task.faults import accusation

Info = dict[str, Any]
_MODES = ["rgb_array"]


class SingleEnv(gymnasium.Env[Any, Any]):
    """A task as a Gymnasium environment. Further keywords are the task's settings.

    The default engine is MuJoCo C, because one environment gains nothing from an accelerator.
    """

    metadata: dict[str, Any] = {"render_modes": _MODES}  # noqa: RUF012

    def __init__(
        self, task: str, render_mode: str | None = None, engine: str = "native", **settings: Any
    ) -> None:
        self._batch = _batch(task, 1, engine, with_time_limit(settings, limit_given_to_make()))
        self.render_mode, self.metadata = render_mode, _metadata(self._batch, render_mode)
        self.observation_space, self.action_space = _spaces(self._batch)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        _refuse(options or {})
        return self._batch.reset(np.ones(1, bool), [seed])[0], {}

    def step(self, action: ArrayLike) -> tuple[Any, float, bool, bool, Info]:
        row = np.expand_dims(action, 0)
        outcome = self._batch.step(row, np.zeros(1, bool))
        terminated, truncated = bool(outcome.terminated[0]), bool(outcome.truncated[0])
        info = {name: x[0].item() for name, x in _metrics(outcome).items()}
        return outcome.obs[0], float(outcome.reward[0]), terminated, truncated, info

    def render(self) -> Any:
        return self._batch.pictures()[0] if self.render_mode else None

    def close(self) -> None:
        self._batch.close()


class VectorEnv(gymnasium.vector.VectorEnv[Any, Any, Any]):
    """Many environments of a task, which behave like Gymnasium's `SyncVectorEnv`."""

    def __init__(
        self,
        task: str,
        num_envs: int = 1,
        render_mode: str | None = None,
        engine: str = "auto",
        autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        **settings: Any,
    ) -> None:
        self.num_envs = count = read_size("num_envs", num_envs)
        if autoreset_mode not in (*AutoresetMode, *(modes := [x.value for x in AutoresetMode])):
            raise unknown("autoreset_mode", str(autoreset_mode), modes)
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        settings = with_time_limit(settings, max_episode_steps)
        self._batch, self._done = _batch(task, count, engine, settings), np.zeros(count, bool)
        self.render_mode, self.metadata = render_mode, _metadata(self._batch, render_mode)
        self.metadata["autoreset_mode"] = self.autoreset_mode
        self.single_observation_space, self.single_action_space = spaces = _spaces(self._batch)
        self.observation_space, self.action_space = (batch_space(x, count) for x in spaces)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        """Reset the environments, and return their observations and an empty info.

        A single seed gives environment i the seed `seed + i`. The only option is `reset_mask`,
        which has a boolean for each environment and resets only those that are True.
        """
        count, options = self.num_envs, dict(options or {})
        chosen = np.asarray(options.pop("reset_mask", np.ones(count, bool)))
        _refuse(options)
        if chosen.shape != (count,) or chosen.dtype != bool:
            raise UsageError(f"reset_mask must have a boolean for each of {count} environments.")
        if not np.ndim(seed):
            super().reset(seed=None if seed is None else int(seed))
            seed = [None if seed is None else seed + index for index in range(count)]
        if len(seed) != count:
            raise UsageError(
                f"There are {len(seed)} seeds for {count} environments. "
                "Give a single seed, or one for each environment."
            )
        seeds = [
            None if x is None or not resets else int(x)
            for x, resets in zip(seed, chosen, strict=True)
        ]
        return self._begin(chosen, seeds), {}

    def step(self, actions: ArrayLike) -> tuple[Any, Any, Any, Any, Info]:
        if self.autoreset_mode == AutoresetMode.DISABLED and self._done.any():
            raise UsageError(
                "An episode has ended, and autoreset is disabled. Call reset with "
                'options={"reset_mask": terminated | truncated} before the next step.'
            )
        stepped, outcome = ~self._done, self._batch.step(actions, self._done)
        done = outcome.terminated | outcome.truncated
        obs, metrics, self._done = outcome.obs, _metrics(outcome), done
        info = _masked(metrics, stepped)
        if self.autoreset_mode == AutoresetMode.SAME_STEP and done.any():
            final_obs = np.full(self.num_envs, None, object)
            for index in np.flatnonzero(done):
                final_obs[index] = obs[index]
            final = {"final_obs": final_obs, "final_info": _masked(metrics, done)}
            info = _masked(metrics, ~done) | _masked(final, done)
            obs = self._begin(done, [None] * self.num_envs)
        return obs, outcome.reward, outcome.terminated, outcome.truncated, info

    def render(self) -> Any:
        return tuple(self._batch.pictures()) if self.render_mode else None

    def close_extras(self, **options: Any) -> None:
        self._batch.close()

    def _begin(self, chosen: Mask, seeds: list[int | None]) -> NDArray[np.float32]:
        self._done = self._done & ~chosen
        return self._batch.reset(chosen, seeds)


def _masked(info: Info, valid: Mask) -> Info:
    """Add Gymnasium's entries that say which environments each value is for."""
    return info | {f"_{name}": valid for name in info}


def _refuse(options: Info) -> None:
    if options:
        raise UsageError(
            f"reset has no option {', '.join(map(str, options))}. Give the task's settings as "
            "keywords when you make the environment."
        )


def _batch(task: str, count: int, engine: str, settings: Info) -> EnvBatch:
    batch = EnvBatch(task_config(task, engine, settings), count)
    if batch.about.warning:
        warnings.warn(batch.about.warning, stacklevel=3)
    return batch


def _metadata(batch: EnvBatch, render_mode: str | None) -> Info:
    if render_mode not in (None, *_MODES):
        raise unknown("render_mode", str(render_mode), _MODES)
    if not (seconds := batch.about.control_step):
        return {}
    rate = round(1 / seconds, 6)
    return {"render_modes": _MODES, "render_fps": int(rate) if rate.is_integer() else rate}


def _spaces(batch: EnvBatch) -> tuple[Box, Box]:
    spaces = batch.about.spaces
    low, high = (np.array(x, np.float32) for x in (spaces.action_low, spaces.action_high))
    return Box(-np.inf, np.inf, (spaces.obs_size,), np.float32), Box(low, high)


def _metrics(outcome: Any) -> dict[str, NDArray[Any]]:
    for method, failed in outcome.faults.items():
        if failed.any():
            warnings.warn(f"{accusation({method: 1})}, which ends an episode.", stacklevel=3)
    return outcome.metrics | {"diverged": outcome.diverged, "overflowed": outcome.overflowed}


_ENDLESS = 10**8
"""The most that `episode_steps` may be. It stands for Gymnasium's -1."""


def limit_given_to_make() -> int | None:
    """Return the `max_episode_steps` of the `gymnasium.make` that is calling our caller, if one is.

    Gymnasium gives it only to a wrapper, which cannot lengthen an episode that the task ends. Nor
    can that wrapper hold the task's own limit, since `episode_steps` may be given as a keyword.
    """
    frame = inspect.stack(context=0)[2].frame
    if frame.f_code is not gymnasium.make.__code__:
        return None
    given: dict[str, Any] = frame.f_locals
    return given["max_episode_steps"] or getattr(given.get("env_spec"), "max_episode_steps", None)


def with_time_limit(settings: dict[str, Any], limit: int | None) -> dict[str, Any]:
    """Return the task's settings with that limit."""
    if limit is None:
        return settings
    if "episode_steps" not in settings:
        return settings | {"episode_steps": _ENDLESS if limit == -1 else limit}
    if limit > read_size("task.episode_steps", settings["episode_steps"]):
        raise UsageError(
            f"max_episode_steps is {limit}, but episode_steps would end each episode after "
            f"{settings['episode_steps']} steps. Give only one of them."
        )
    return settings if limit == -1 else settings | {"episode_steps": limit}
