"""Environments that keep their own state, and are stepped from NumPy."""

from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike, NDArray

from mcpjax.config.schema import Config
from mcpjax.envs.stepper import About, Stepper
from mcpjax.errors import UsageError
from mcpjax.per_process import PerProcess
from mcpjax.tasks.episodes import EnvState

Keys = NDArray[np.uint32]
"""A row of two for each environment."""
Mask = NDArray[np.bool_]
"""An entry for each environment."""


class Batch:
    def __init__(self, config: Config, count: int) -> None:
        self._stepper, self._count = PerProcess(Stepper, config.task, config.physics), count
        self.about: About = self._stepper.call("about")
        self._episodes: EnvState | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Unpickling a JAX array would start JAX."""
        return vars(self) | {"_episodes": jax.tree.map(np.asarray, self._episodes)}

    def reset(self, keys: Keys, chosen: Mask, seeded: Mask) -> NDArray[np.float32]:
        """Begin an episode in the chosen rows. Only a seeded row forgets what is persistent."""
        if chosen.all() and (self._episodes is None or seeded.all()):
            self._episodes = self._stepper.call("begin", keys)
        else:
            self._episodes = self._stepper.call("restart", self._begun(), chosen, seeded, keys)
        return np.array(self._begun().obs)

    def step(self, action: ArrayLike, restart: ArrayLike, keys: Keys) -> Any:
        """A `Step` of arrays. The rows that `restart` begin an episode, and ignore their action."""
        spaces, rows = self.about.spaces, np.asarray(action, np.float32)
        if rows.shape != (self._count, spaces.action_size):
            raise UsageError(
                f"The actions have shape {rows.shape}, and {self._count} of size "
                f"{spaces.action_size} are needed."
            )
        rows = rows.clip(spaces.action_low, spaces.action_high).astype(np.float32)
        self._episodes, step = self._stepper.call("advance", self._begun(), rows, restart, keys)
        return jax.tree.map(np.array, step)

    def pictures(self) -> list[NDArray[np.uint8]]:
        return list(self._stepper.call("pictures", self._begun()))

    def close(self) -> None:
        self._stepper.close()

    def _begun(self) -> EnvState:
        if self._episodes is None:
            raise UsageError("Call reset first.")
        return self._episodes
