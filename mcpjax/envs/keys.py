"""The random keys of a batch's environments."""

import operator
from collections.abc import Sequence

import numpy as np
from gymnasium.utils import seeding

from mcpjax.envs.batch import Keys, Mask

_AHEAD = 256
"""Asking thousands of generators at every step would take longer than the step."""


def draw(random: np.random.Generator, count: int) -> Keys:
    return random.integers(2**32, size=(count, 2), dtype=np.uint32)


class OwnKeys:
    """Each environment gets the keys that a single environment would with the same seed."""

    def __init__(self, count: int) -> None:
        self._generators = [np.random.default_rng() for _ in range(count)]
        self._drawn = np.zeros((count, _AHEAD, 2), np.uint32)
        self._used = np.full(count, _AHEAD)

    def seed(self, seeds: Sequence[int | None]) -> None:
        """An environment whose seed is None goes on with its generator."""
        for index, seed in enumerate(seeds):
            if seed is not None:
                self._generators[index] = seeding.np_random(operator.index(seed))[0]
                self._used[index] = _AHEAD

    def next(self, taking: Mask) -> Keys:
        """Return a key for each environment. Only those that are `taking` theirs use it up."""
        for index in np.flatnonzero(self._used == _AHEAD):
            self._drawn[index], self._used[index] = draw(self._generators[index], _AHEAD), 0
        keys = self._drawn[np.arange(len(taking)), self._used]
        self._used += taking
        return keys
