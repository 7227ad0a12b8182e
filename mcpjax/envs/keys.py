"""The random keys of a batch's environments."""

import operator
from collections.abc import Sequence

import numpy as np
from gymnasium.utils import seeding

from mcpjax.envs.batch import Keys

_AHEAD = 64
"""Asking thousands of generators at every step would take longer than the step."""


def draw(random: np.random.Generator, count: int) -> Keys:
    return random.integers(2**32, size=(count, 2), dtype=np.uint32)


class OwnKeys:
    """Each environment gets those that it would alone, with its seed."""

    def __init__(self, seeds: Sequence[int | None], before: "OwnKeys | None") -> None:
        """Where a seed is None, the environment goes on from `before`."""
        self._generators = [
            seeding.np_random(x if x is None else operator.index(x))[0] for x in seeds
        ]
        self._waiting: Keys = self._drawn(len(before._waiting) if before else 0)
        for index, seed in enumerate(seeds):
            if before and seed is None:
                self._generators[index] = before._generators[index]
                self._waiting[:, index] = before._waiting[:, index]

    def next(self) -> Keys:
        waiting = self._waiting if len(self._waiting) else self._drawn(_AHEAD)
        self._waiting = waiting[1:]
        return np.asarray(waiting[0])

    def _drawn(self, steps: int) -> Keys:
        return np.stack([draw(each, steps) for each in self._generators], axis=1)
