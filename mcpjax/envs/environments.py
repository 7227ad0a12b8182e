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
from mcpjax.envs.batch import Batch, Keys
from mcpjax.envs.keys import OwnKeys, draw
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
        self._batch = _batch(task, 1, engine, settings)
        self.render_mode, self.metadata = render_mode, _metadata(self._batch, render_mode)
        self.observation_space, self.action_space = _spaces(self._batch)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        if options:
            warnings.warn(f"reset takes no options, and ignores {list(options)}.", stacklevel=2)
        return self._batch.reset(draw(self.np_random, 1))[0], {}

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
    """As is Gymnasium's default, the step after an episode's last one begins the next."""

    def __init__(
        self,
        task: str,
        num_envs: int = 1,
        render_mode: str | None = None,
        engine: str = "auto",
        **settings: Any,
    ) -> None:
        self.num_envs = count = read_size("num_envs", num_envs)
        self._own_keys: OwnKeys | None = None
        self._batch, self._done = _batch(task, count, engine, settings), np.zeros(count, bool)
        self.render_mode, self.metadata = render_mode, _metadata(self._batch, render_mode)
        self.metadata["autoreset_mode"] = AutoresetMode.NEXT_STEP
        self.single_observation_space, self.single_action_space = spaces = _spaces(self._batch)
        self.observation_space, self.action_space = (batch_space(x, count) for x in spaces)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        """With a list of seeds, each environment plays as a single one would with its seed."""
        if options:
            raise UsageError(f"reset takes no options, and was given {', '.join(options)}.")
        if np.ndim(seed):
            if len(seed) != self.num_envs:
                raise UsageError(f"There are {len(seed)} seeds for {self.num_envs} environments.")
            self._own_keys = OwnKeys(seed, self._own_keys)
        elif seed is not None:
            super().reset(seed=seed)
            self._own_keys = None
        self._done = np.zeros(self.num_envs, bool)
        return self._batch.reset(self._keys()), {}

    def step(self, actions: ArrayLike) -> tuple[Any, Any, Any, Any, Info]:
        stepped = ~self._done
        outcome, self._done, *_ = self._batch.step(actions, self._done, self._keys())
        info = _metrics(outcome)
        info |= {f"_{name}": stepped for name in info}
        truncated = self._done & ~outcome.terminated
        return outcome.obs, outcome.reward, outcome.terminated, truncated, info

    def render(self) -> Any:
        return tuple(self._batch.pictures()) if self.render_mode else None

    def close_extras(self, **options: Any) -> None:
        self._batch.close()

    def _keys(self) -> Keys:
        return self._own_keys.next() if self._own_keys else draw(self.np_random, self.num_envs)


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
    return outcome.metrics | {"diverged": outcome.diverged}
