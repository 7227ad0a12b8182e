"""What MJX would take and then ignore, get wrong or crash on. `benchmarks.features` finds these."""

import mujoco
import numpy as np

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
