"""The features that MJX would ignore, get wrong or crash on, and fixes for two of its errors.

`python -m benchmarks.features` finds such features.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx
from mujoco.mjx._src import collision_driver, collision_primitive

from mcpjax.physics import hidden_state

_S, _G = mujoco.mjtSensor, mujoco.mjtGeom
_IGNORED_BY_JAX = {
    "an actuator's armature": "actuator_armature",
    "an actuator's damping": "actuator_damping actuator_dampingpoly",
    "polynomial stiffness": "jnt_stiffnesspoly tendon_stiffnesspoly",
    "polynomial damping": "dof_dampingpoly tendon_dampingpoly",
    "a geom's adhesion": "geom_adhesion pair_adhesion",
    "surfacevel": "geom_surfacevel",
    'fluidshape="ellipsoid"': "geom_fluid",
}
_UNSEEN_BY_RAYS = [int(x) for x in (_G.mjGEOM_CYLINDER, _G.mjGEOM_HFIELD, _G.mjGEOM_SDF)]
_WARP_SENSOR_BITS = 31
"""MJX hands Warp the set of a model's sensor types as the bits of an int32."""


def unsupported(model: mujoco.MjModel, engine: str) -> list[str]:
    """In words. MJX itself refuses more."""
    own = _by_warp(model) if engine == "warp" else _by_jax(model)
    return hidden_state.users(model) or own


def _by_jax(model: mujoco.MjModel) -> list[str]:
    options, rays = model.opt, model.sensor_type == int(_S.mjSENS_RANGEFINDER)
    found: dict[str, object] = {
        words: any(getattr(model, field).any() for field in fields.split())
        for words, fields in _IGNORED_BY_JAX.items()
    }
    found |= {
        "actuatorgroupdisable": options.disableactuator,
        "the noslip solver": options.noslip_iterations,
        "the integrator discrete": options.integrator == mujoco.mjtIntegrator.mjINT_DISCRETE,
        'the flag damper="disable"': options.disableflags & mujoco.mjtDisableBit.mjDSBL_DAMPER,
        "a rangefinder with a camera, or with data other than dist": (
            (model.sensor_objtype[rays] != int(mujoco.mjtObj.mjOBJ_SITE))
            | (model.sensor_dim[rays] != 1)
        ).any(),
        "a rangefinder among cylinders, height fields or SDFs": rays.any()
        and np.isin(model.geom_type, _UNSEEN_BY_RAYS).any(),
        "a rangefinder in a model without a material": rays.any() and not model.nmat,
    }
    return [words for words, used in found.items() if used]


def _by_warp(model: mujoco.MjModel) -> list[str]:
    kinds = (_S(kind) for kind in np.unique(model.sensor_type) if kind >= _WARP_SENSOR_BITS)
    return [f"the sensor {kind.name.removeprefix('mjSENS_').lower()}" for kind in kinds]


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
