"""Numbers from a user's code that no learner could take, and what to say of them."""

from collections.abc import Mapping

import jax.numpy as jnp
from jaxtyping import Array, Bool

from mcpjax.physics.engine import Physics

LARGEST = 1e12
"""The running variance of anything much larger overflows a float32."""
WILDEST = 1e5
"""Past this speed a simulation is blowing up, and what a method makes of it is not its fault."""
FAULT = "fault:"
"""Before a method's name, for its count among an update's metrics."""


def is_usable(*arrays: Array) -> Bool[Array, ""]:
    return jnp.all(jnp.abs(jnp.concatenate([jnp.ravel(x) for x in arrays])) <= LARGEST)


def usable(array: Array) -> Array:
    return jnp.where(jnp.abs(array) <= LARGEST, array, 0.0)


def is_calm(physics: Physics) -> Bool[Array, ""]:
    return jnp.all(jnp.abs(physics.qvel) <= WILDEST)


def accusation(counts: Mapping[str, float]) -> str:
    """From how often each method failed."""
    methods = " and ".join(sorted(counts, key=lambda name: -counts[name]))
    return f"{methods} gave NaN, infinity or a number beyond {LARGEST:.0e}"
