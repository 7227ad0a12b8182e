"""Placing objects on a floor, so that none overlap."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from mcpjax import State, UsageError

LAYOUTS = 2048
TRIES = 100

Points = NDArray[np.float32]


class Floor:
    """All layouts at once, as they fill up. One that runs out of tries is given up."""

    def __init__(self, fixed: Points, radius: float, random: np.random.Generator) -> None:
        self.centres = np.tile(fixed, (LAYOUTS, 1, 1))
        self.usable = np.ones(LAYOUTS, bool)
        self._radii = np.full(len(fixed), radius)
        self._random = random

    def place(
        self, what: str, area: tuple[float, ...], radius: float, count: int = 1, solid: bool = True
    ) -> Points:
        points = np.zeros((LAYOUTS, count, 2), np.float32)
        for index in range(count):
            points[:, index], found = self._free_points(area, radius)
            self.keep(found, what)
            if solid:
                self.centres = np.concatenate([self.centres, points[:, index, None]], axis=1)
                self._radii = np.append(self._radii, radius)
        return points

    def keep(self, good: NDArray[np.bool_], what: str) -> None:
        self.usable &= good
        if self.usable.mean() < 0.5:
            raise UsageError(
                f"There is no room for {what} without overlapping other objects. Give a larger or "
                "a different area, fewer objects, or a smaller radius."
            )

    def _free_points(
        self, area: tuple[float, ...], radius: float
    ) -> tuple[Points, NDArray[np.bool_]]:
        points, waiting = np.zeros((LAYOUTS, 2), np.float32), self.usable.copy()
        for _ in range(TRIES):
            if not waiting.any():
                break
            points[waiting] = self._random.uniform(area[::2], area[1::2], (waiting.sum(), 2))
            x, y = (self.centres[waiting] - points[waiting, None]).T
            waiting[waiting] = (x**2 + y**2 < (self._radii[:, None] + radius) ** 2).any(axis=0)
        return points, ~waiting


def placed(state: State, name: str) -> Array:
    """Return the places in the table of that name, for this episode's layout."""
    return jnp.asarray(state.data[name][state.extras["layout"]], jnp.float32)
