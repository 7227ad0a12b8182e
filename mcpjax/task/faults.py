"""Numbers that no learner could take, and which of a user's methods first gave one."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from mcpjax.physics.engine import Physics

LARGEST = 1e12
"""The running variance of anything much larger overflows a float32."""
WILDEST = 1e5
"""Past this speed a simulation is blowing up, and what a method makes of it is not its fault."""
FAULT = "fault:"
"""Before a method's name, for its count among an update's metrics."""


def is_usable(*arrays: Array) -> Bool[Array, ""]:
    if not arrays:
        return jnp.array(True)
    return jnp.all(jnp.abs(jnp.concatenate([jnp.ravel(x) for x in arrays])) <= LARGEST)


def usable(array: Array) -> Array:
    return jnp.where(jnp.abs(array) <= LARGEST, array, 0.0)


def is_calm(physics: Physics) -> Bool[Array, ""]:
    return jnp.all(jnp.abs(physics.qvel) <= WILDEST)


def accusation(counts: Mapping[str, float]) -> str:
    """From how often each method failed."""
    methods = " and ".join(sorted(counts, key=lambda name: -counts[name]))
    return f"{methods} returned NaN, infinity or a number beyond {LARGEST:.0e}"


TRACED_METHODS = (
    *("start", "reward", "cost", "terminated", "update", "observe", "position", "actuate"),
    *("noise_scales", "log_metrics", "truncated", "simulate", "count_shared", "set_goal"),
    "mirror_state",
)
"""A method's code is its place here, counted from 1. Checkpoints hold those codes."""


class Blame(NamedTuple):
    culprit: Int[Array, ""]
    """The method that has failed, or 0. One that fails at a start ends the episode a step later."""
    suspect: Int[Array, ""]
    """The one that put a NaN in `extras`. That is a fault only once another method fails."""

    @classmethod
    def nobody(cls) -> "Blame":
        return cls(jnp.int32(0), jnp.int32(0))

    def unless(self, sound: Bool[Array, ""], method: str) -> "Blame":
        cause = jnp.where(self.suspect > 0, self.suspect, TRACED_METHODS.index(method) + 1)
        return self._replace(culprit=jnp.where(sound | (self.culprit > 0), self.culprit, cause))

    def after_writing(self, extras: dict[str, Any], method: str) -> "Blame":
        floats = [x.ravel() for x in jax.tree.leaves(extras) if x.dtype.kind == "f"]
        if not floats:
            return self
        first = jnp.where(self.suspect > 0, self.suspect, TRACED_METHODS.index(method) + 1)
        return self._replace(suspect=jnp.where(jnp.isnan(jnp.concatenate(floats)).any(), first, 0))

    def by_method(self) -> dict[str, Bool[Array, ""]]:
        return {method: self.culprit == code for code, method in enumerate(TRACED_METHODS, start=1)}
