"""The dimensions of a Kinova Jaco with three fingers, and where its pinch is."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import NDArray

_HALF, _COS_30 = np.sqrt(0.5), np.sqrt(0.75)


class Frame(NamedTuple):
    """Within its parent's. A joint turns about its frame's z."""

    position: tuple[float, float, float]
    quaternion: tuple[float, float, float, float]


class Pose(NamedTuple):
    position: Float[Array, " 3"]
    rotation: Float[Array, "3 3"]


BASE = (0.0, 0.4, 0.0)
LINKS = (
    Frame((0, 0, 0.15675), (0, 0, 1, 0)),
    Frame((0, 0.0016, -0.11875), (0, 0, -_HALF, _HALF)),
    Frame((0, -0.41, 0), (0, 0, 1, 0)),
    Frame((0, 0.2073, -0.0114), (0, 0, -_HALF, _HALF)),
    Frame((0, -0.03703, -0.06414), (0, 0, 0.5, _COS_30)),
    Frame((0, -0.03703, -0.06414), (0, 0, 0.5, _COS_30)),
)
FINGERS = (
    Frame((0.00279, 0.03126, -0.11467), (0.24396, -0.63159, -0.38818, 0.62521)),
    Frame((-0.02226, -0.02707, -0.11482), (0.601679, -0.254671, 0.659653, -0.37146)),
    Frame((0.02226, -0.02707, -0.11482), (0.659653, -0.37146, 0.601679, -0.254671)),
)
PINCH = Frame((0.015, 0.0024, -0.193), (0, _HALF, _HALF, 0))
FINGER_RANGE = (0.15, 1.35)
TOP_SPEEDS = (*[np.pi / 5] * 3, *[4 * np.pi / 15] * 3, *[5.0] * 3)


def pinch_pose(angles: Float[Array, " 6"]) -> Pose:
    """MuJoCo's sensors would give it too, but a substep late, and not at a reset."""
    pinch, _ = _along_the_arm(angles)
    return Pose(pinch[:, 3], pinch[:, :3])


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
    base = jnp.asarray(_matrix(Frame(BASE, (1, 0, 0, 0)))[:3])
    return jax.lax.scan(follow, base, (frames, jnp.cos(turns), jnp.sin(turns)))


def rotate(quaternion: Float[Array, " 4"], vector: Float[Array, " 3"]) -> Float[Array, " 3"]:
    twice = 2 * jnp.cross(quaternion[1:], vector)
    return vector + quaternion[0] * twice + jnp.cross(quaternion[1:], twice)


def _matrix(frame: Frame) -> NDArray[np.float32]:
    matrix, rotation = np.eye(4, dtype=np.float32), np.zeros(9)
    mujoco.mju_quat2Mat(rotation, np.array(frame.quaternion, float))
    matrix[:3] = np.c_[rotation.reshape(3, 3), frame.position]
    return matrix
