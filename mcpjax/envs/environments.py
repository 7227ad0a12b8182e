"""A task as a Gymnasium environment, and as a vector of them in one compiled step."""

import warnings
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from mcpjax.config.limits import read_size
from mcpjax.config.settings import task_config
from mcpjax.envs.batch import Batch, Mask
from mcpjax.envs.keys import OwnKeys, draw
from mcpjax.envs.time_limit import limit_given_to_make, with_time_limit
from mcpjax.errors import UsageError, unknown
from mcpjax.tasks.faults import accusation

Info = dict[str, Any]
_MODES = ["rgb_array"]


class SingleEnv(gymnasium.Env[Any, Any]):
    """`settings` are the task's. One environment gains nothing from an accelerator."""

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
        chosen, seeded = np.array([[True], [seed is not None]])
        return self._batch.reset(draw(self.np_random, 1), chosen, seeded)[0], {}

    def step(self, action: ArrayLike) -> tuple[Any, float, bool, bool, Info]:
        row = np.expand_dims(action, 0)
        outcome, done, *_ = self._batch.step(row, np.zeros(1, bool), draw(self.np_random, 1))
        terminated, info = bool(outcome.terminated[0]), _metrics(outcome)
        truncated = bool(done[0]) and not terminated
        info = {name: x[0].item() for name, x in info.items()}
        return outcome.obs[0], float(outcome.reward[0]), terminated, truncated, info

    def render(self) -> Any:
        return self._batch.pictures()[0] if self.render_mode else None

    def close(self) -> None:
        self._batch.close()


class VectorEnv(gymnasium.vector.VectorEnv[Any, Any, Any]):
    """It plays as Gymnasium's `SyncVectorEnv` of single environments does."""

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
        self.autoreset_mode, self._keys = AutoresetMode(autoreset_mode), OwnKeys(count)
        settings = with_time_limit(settings, max_episode_steps)
        self._batch, self._done = _batch(task, count, engine, settings), np.zeros(count, bool)
        self.render_mode, self.metadata = render_mode, _metadata(self._batch, render_mode)
        self.metadata["autoreset_mode"] = self.autoreset_mode
        self.single_observation_space, self.single_action_space = spaces = _spaces(self._batch)
        self.observation_space, self.action_space = (batch_space(x, count) for x in spaces)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        """One seed gives environment i the seed `seed + i`. The only option is `reset_mask`."""
        count, options = self.num_envs, dict(options or {})
        chosen = np.asarray(options.pop("reset_mask", np.ones(count, bool)))
        _refuse(options)
        if chosen.shape != (count,) or chosen.dtype != bool:
            raise UsageError(f"reset_mask must have a boolean for each of {count} environments.")
        if not np.ndim(seed):
            super().reset(seed=None if seed is None else int(seed))
            seed = [None if seed is None else seed + index for index in range(count)]
        if len(seed) != count:
            raise UsageError(f"There are {len(seed)} seeds for {count} environments.")
        seeds = [x if resets else None for x, resets in zip(seed, chosen, strict=True)]
        self._keys.seed(seeds)
        return self._begin(chosen, np.array([x is not None for x in seeds])), {}

    def step(self, actions: ArrayLike) -> tuple[Any, Any, Any, Any, Info]:
        if self.autoreset_mode == AutoresetMode.DISABLED and self._done.any():
            raise UsageError(
                "An episode has ended, and autoreset is disabled. Call reset with "
                'options={"reset_mask": terminated | truncated} before the next step.'
            )
        stepped, keys = ~self._done, self._keys.next(np.ones(self.num_envs, bool))
        outcome, done, *_ = self._batch.step(actions, self._done, keys)
        obs, metrics, self._done = outcome.obs, _metrics(outcome), done
        info = _masked(metrics, stepped)
        if self.autoreset_mode == AutoresetMode.SAME_STEP and done.any():
            final_obs = np.full(self.num_envs, None, object)
            for index in np.flatnonzero(done):
                final_obs[index] = obs[index]
            final = {"final_obs": final_obs, "final_info": _masked(metrics, done)}
            info = _masked(metrics, ~done) | _masked(final, done)
            obs = self._begin(done, np.zeros_like(done))
        return obs, outcome.reward, outcome.terminated, done & ~outcome.terminated, info

    def render(self) -> Any:
        return tuple(self._batch.pictures()) if self.render_mode else None

    def close_extras(self, **options: Any) -> None:
        self._batch.close()

    def _begin(self, chosen: Mask, seeded: Mask) -> NDArray[np.float32]:
        self._done = self._done & ~chosen
        return self._batch.reset(self._keys.next(chosen), chosen, seeded)


def _masked(info: Info, valid: Mask) -> Info:
    """Add Gymnasium's entries that say which environments each value is for."""
    return info | {f"_{name}": valid for name in info}


def _refuse(options: Info) -> None:
    if options:
        raise UsageError(
            f"reset has no option {', '.join(map(str, options))}. Give the task's settings as "
            "keywords when you make the environment."
        )


def _batch(task: str, count: int, engine: str, settings: Info) -> Batch:
    batch = Batch(task_config(task, engine, settings), count)
    if batch.about.warning:
        warnings.warn(batch.about.warning, stacklevel=3)
    return batch


def _metadata(batch: Batch, render_mode: str | None) -> Info:
    if render_mode not in (None, *_MODES):
        raise unknown("render_mode", str(render_mode), _MODES)
    if not (seconds := batch.about.control_step):
        return {}
    rate = round(1 / seconds, 6)
    return {"render_modes": _MODES, "render_fps": int(rate) if rate.is_integer() else rate}


def _spaces(batch: Batch) -> tuple[Box, Box]:
    spaces = batch.about.spaces
    low, high = (np.array(x, np.float32) for x in (spaces.action_low, spaces.action_high))
    return Box(-np.inf, np.inf, (spaces.obs_size,), np.float32), Box(low, high)


def _metrics(outcome: Any) -> dict[str, NDArray[Any]]:
    for method, failed in (outcome.faults or {}).items():
        if failed.any():
            warnings.warn(f"{accusation({method: 1})}, which ends an episode.", stacklevel=3)
    return outcome.metrics | {"diverged": outcome.diverged, "overflowed": outcome.overflowed}
