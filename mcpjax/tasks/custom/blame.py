"""Which of a user's methods is the first cause of a number that cannot be used."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

METHODS = (
    *("start", "reward", "cost", "terminated", "update", "observe", "position"),
    *("actuate", "noise_scales", "log_metrics"),
)
"""A method's code is its place here, counted from 1. Checkpoints hold those."""


class Blame(NamedTuple):
    culprit: Int[Array, ""]
    """The method that has failed, or 0. One that fails at a start ends the episode a step later."""
    suspect: Int[Array, ""]
    """The one that put a NaN in `extras`. That is a fault only once another method fails."""

    @classmethod
    def nobody(cls) -> "Blame":
        return cls(jnp.int32(0), jnp.int32(0))

    def unless(self, sound: Bool[Array, ""], method: str) -> "Blame":
        cause = jnp.where(self.suspect > 0, self.suspect, METHODS.index(method) + 1)
        return self._replace(culprit=jnp.where(sound | (self.culprit > 0), self.culprit, cause))

    def after_writing(self, extras: dict[str, Any], method: str) -> "Blame":
        floats = [x.ravel() for x in jax.tree.leaves(extras) if x.dtype.kind == "f"]
        if not floats:
            return self
        first = jnp.where(self.suspect > 0, self.suspect, METHODS.index(method) + 1)
        return self._replace(suspect=jnp.where(jnp.isnan(jnp.concatenate(floats)).any(), first, 0))

    def by_method(self) -> dict[str, Bool[Array, ""]]:
        return {method: self.culprit == code for code, method in enumerate(METHODS, start=1)}
