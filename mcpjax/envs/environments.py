"""A task as a Gymnasium environment, and as a vector of them in one compiled step."""

import warnings
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from mcpjax.config.settings import task_config
from mcpjax.config.values import Count, read_value
from mcpjax.envs.batch import Batch
from mcpjax.errors import UsageError, unknown
from mcpjax.physics.choice import device_for
from mcpjax.tasks.registry import choose_engine

Info = dict[str, Any]
_MODES = ["rgb_array"]


class SingleEnv(gymnasium.Env[Any, Any]):
    """`settings` are the task's. One environment gains nothing from an accelerator."""

    metadata: dict[str, Any] = {"render_modes": _MODES}  # noqa: RUF012

    def __init__(
        self, task: str, render_mode: str | None = None, engine: str = "native", **settings: Any
    ) -> None:
        self._batch = _batch(task, 1, engine, settings)
        self.render_mode, self.metadata = render_mode, _metadata(self._batch, render_mode)
        self.observation_space, self.action_space = _spaces(self._batch)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        return self._batch.reset(self.np_random)[0], {}

    def step(self, action: ArrayLike) -> tuple[Any, float, bool, bool, Info]:
        row = np.expand_dims(action, 0)
        outcome, done, *_ = self._batch.step(row, np.zeros(1, bool), self.np_random)
        terminated, info = bool(outcome.terminated[0]), _metrics(outcome)
        truncated = bool(done[0]) and not terminated
        info = {name: x[0].item() for name, x in info.items()}
        return outcome.obs[0], float(outcome.reward[0]), terminated, truncated, info

    def render(self) -> Any:
        return self._batch.pictures()[0] if self.render_mode else None

    def close(self) -> None:
        self._batch.close()


class VectorEnv(gymnasium.vector.VectorEnv[Any, Any, Any]):
    """As is Gymnasium's default, the step after an episode's last one begins the next."""

    def __init__(
        self,
        task: str,
        num_envs: int = 1,
        render_mode: str | None = None,
        engine: str = "auto",
        **settings: Any,
    ) -> None:
        self.num_envs = count = read_value("num_envs", num_envs, Count)
        self._batch, self._done = _batch(task, count, engine, settings), np.zeros(count, bool)
        self.render_mode, self.metadata = render_mode, _metadata(self._batch, render_mode)
        self.metadata["autoreset_mode"] = AutoresetMode.NEXT_STEP
        self.single_observation_space, self.single_action_space = spaces = _spaces(self._batch)
        self.observation_space, self.action_space = (batch_space(x, count) for x in spaces)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        if options:
            raise UsageError(f"reset takes no options, and was given {', '.join(options)}.")
        super().reset(seed=seed)
        self._done = np.zeros(self.num_envs, bool)
        return self._batch.reset(self.np_random), {}

    def step(self, actions: ArrayLike) -> tuple[Any, Any, Any, Any, Info]:
        stepped = ~self._done
        outcome, self._done, *_ = self._batch.step(actions, self._done, self.np_random)
        info = _metrics(outcome)
        info |= {f"_{name}": stepped for name in info}
        truncated = self._done & ~outcome.terminated
        return outcome.obs, outcome.reward, outcome.terminated, truncated, info

    def render(self) -> Any:
        return tuple(self._batch.pictures()) if self.render_mode else None

    def close_extras(self, **options: Any) -> None:
        self._batch.close()


def _batch(task: str, count: int, engine: str, settings: Info) -> Batch:
    config = task_config(task, engine, settings)
    choice = choose_engine(config.task, config.physics)
    if choice.failures:
        warnings.warn(str(choice), stacklevel=3)
    return Batch(choice.task, count, device_for(choice.engine))


def _metadata(batch: Batch, render_mode: str | None) -> Info:
    if render_mode not in (None, *_MODES):
        raise unknown("render_mode", str(render_mode), _MODES)
    seconds = getattr(batch.task, "control_step", None)
    return {"render_modes": _MODES, "render_fps": round(1 / seconds)} if seconds else {}


def _spaces(batch: Batch) -> tuple[Box, Box]:
    spaces = batch.task.spaces
    low, high = (np.array(x, np.float32) for x in (spaces.action_low, spaces.action_high))
    return Box(-np.inf, np.inf, (spaces.obs_size,), np.float32), Box(low, high)


def _metrics(outcome: Any) -> dict[str, NDArray[Any]]:
    return outcome.metrics | {"diverged": outcome.diverged}
