"""Objects on a floor: Safety Gym's lidar, which reads their centres, and how they are drawn."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

BINS = 16


def lidar(
    pose: Float[Array, " 3"], objects: Float[Array, "objects 2"], reach: float
) -> Float[Array, " 16"]:
    """Bin 0 begins straight ahead of the pose x, y, yaw, and the others follow anticlockwise.

    An object at the distance d gives its bin v = max(0, 1 - d / reach). With f its position within
    that bin, the next gets f v and the previous (1 - f) v. Each bin keeps its largest.
    """
    x, y = objects[:, 0] - pose[0], objects[:, 1] - pose[1]
    strength = 1 - jnp.sqrt(x**2 + y**2) / reach
    position = (jnp.arctan2(y, x) - pose[2]) / (2 * jnp.pi) % 1 * BINS
    apart = jnp.abs(position[:, None] - (jnp.arange(BINS)[None] + 0.5))
    share = jnp.clip(1.5 - jnp.minimum(apart, BINS - apart), 0, 1)
    return jnp.max(strength[:, None] * share, axis=0, initial=0)


def circles(centres: Float[Array, "objects 2"], radius: float) -> Float[Array, "objects 16 2"]:
    """Their outlines, for a plot."""
    angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    return centres[:, None] + radius * np.stack([np.cos(angles), np.sin(angles)], axis=1)[None]


def distance(a: Float[Array, "... 2"], b: Float[Array, "... 2"]) -> Float[Array, "..."]:
    return jnp.sqrt((a[..., 0] - b[..., 0]) ** 2 + (a[..., 1] - b[..., 1]) ** 2)


def discs(
    centres: Float[Array, "objects 2"], radius: float, height: float, rgba: Any
) -> dict[str, Any]:
    """Return a marker that draws a disc on the floor at each of the centres."""
    ends = [jnp.pad(centres, ((0, 0), (0, 1)), constant_values=z) for z in (0.0, height)]
    return {"type": "cylinder", "fromto": jnp.hstack(ends), "size": radius, "rgba": rgba}
