"""The pinch's Jacobian from the joints' angles alone, which is all that the script observes."""

from typing import Protocol

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import NDArray

from mcpjax.tasks.arm.model import BASE, LINKS, PINCH, Placement


class Hand(Protocol):
    """The pinch's position and rotation matrix."""

    pos: Float[Array, " 3"]
    mat: Float[Array, "3 3"]


def pinch_jacobian(angles: Float[Array, " 6"]) -> Float[Array, "6 6"]:
    """From the joints' speeds to the pinch's velocity and spin."""
    pinch, (axes, origins) = _along_the_arm(angles)
    return jnp.hstack([jnp.cross(axes, pinch[None, :, 3] - origins), axes])[:6].T


def _along_the_arm(angles: Float[Array, " 6"]) -> tuple[Float[Array, "3 4"], tuple[Array, Array]]:
    """The pinch's frame, and the z and the origin of each frame up to it."""

    def follow(so_far: Array, link: tuple[Array, ...]) -> tuple[Array, tuple[Array, Array]]:
        frame, cos, sin = link
        x, y, z, origin = (so_far[:, :, None] * frame[None]).sum(axis=1).T
        return jnp.stack([cos * x + sin * y, cos * y - sin * x, z, origin], axis=1), (z, origin)

    # A loop, since a chain of products takes seconds to compile.
    frames, turns = jnp.array([_matrix(f) for f in (*LINKS, PINCH)]), jnp.append(angles, 0.0)
    base = jnp.asarray(_matrix(Placement(BASE, (1, 0, 0, 0)))[:3])
    return jax.lax.scan(follow, base, (frames, jnp.cos(turns), jnp.sin(turns)))


def _matrix(frame: Placement) -> NDArray[np.float32]:
    matrix, rotation = np.eye(4, dtype=np.float32), np.zeros(9)
    mujoco.mju_quat2Mat(rotation, np.array(frame.quaternion, float))
    matrix[:3] = np.c_[rotation.reshape(3, 3), frame.position]
    return matrix


def rotate(quaternion: Float[Array, " 4"], vector: Float[Array, " 3"]) -> Float[Array, " 3"]:
    twice = 2 * jnp.cross(quaternion[1:], vector)
    return vector + quaternion[0] * twice + jnp.cross(quaternion[1:], twice)
