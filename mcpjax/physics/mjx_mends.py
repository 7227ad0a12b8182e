"""Two places where MJX-JAX parts from MuJoCo C, put right."""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import mujoco
from mujoco import mjx
from mujoco.mjx._src import collision_driver, collision_primitive

_PLANE_CAPSULE = mjx.GeomType.PLANE, mjx.GeomType.CAPSULE


def implicitfast(model: Any, data: Any) -> Any:
    """The force of a saturated servo does not change with velocity. MJX's derivative misses it."""
    force, limits = data.actuator_force, model.actuator_forcerange
    within = (limits[:, 0] < force) & (force < limits[:, 1])
    saturated = model.actuator_forcelimited.astype(bool) & ~within
    velocity_terms = saturated[:, None] & (jnp.arange(mujoco.mjNGAIN) == 2)
    flattened = model.replace(
        actuator_gainprm=jnp.where(velocity_terms, 0, model.actuator_gainprm),
        actuator_biasprm=jnp.where(velocity_terms, 0, model.actuator_biasprm),
    )
    return mjx.implicit(flattened, data)


@contextlib.contextmanager
def friction_along_capsules() -> Iterator[None]:
    """For what is traced in here, the friction pyramid on a plane turns with a capsule's axis.

    MJX's does so only while the capsule is more than 30 degrees from the plane's normal.
    """
    colliders = collision_driver._COLLISION_FUNC
    usual, colliders[_PLANE_CAPSULE] = colliders[_PLANE_CAPSULE], _plane_capsule
    try:
        yield
    finally:
        colliders[_PLANE_CAPSULE] = usual


def _plane_capsule(model: Any, data: Any, key: Any, geoms: Any) -> Any:
    distance, position, frame = collision_primitive.plane_capsule(model, data, key, geoms)
    # Each capsule has a contact at either end.
    normal, axis = frame[:, 0], jnp.repeat(data.geom_xmat[geoms[:, 1], :, 2], 2, axis=0)
    across = jnp.cross(normal, axis)
    length = jnp.linalg.norm(across, axis=1, keepdims=True)
    turned = jnp.stack([normal, jnp.cross(across / length, normal), across / length], axis=1)
    return distance, position, jnp.where(length[..., None] > 1e-6, turned, frame)


_plane_capsule.ncon = 2  # type: ignore[attr-defined]
