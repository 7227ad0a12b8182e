"""The left-right mirror image of a robot, worked out from its geometry."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Float

from mcpjax.errors import UsageError
from mcpjax.physics.model_info import name_of

VECTOR, ROTATION = np.array([1, -1, 1], np.float32), np.array([-1, 1, -1], np.float32)
"""The signs of a position or a velocity in the mirror, and those of a rotation or its rate."""
_NEAR = 0.01
"""In metres, and for the distance between unit vectors."""


class Reflection:
    """The left-right mirror of a robot that faces along x. It reflects in the x-z plane.

    The model must have one free joint followed by hinges. Each hinge is paired with the hinge at
    its mirrored position.
    """

    def __init__(self, model: mujoco.MjModel) -> None:
        require_floating_robot(model)
        self._model, self._data = model, mujoco.MjData(model)
        self._data.qpos[:7] = 0, 0, 0, 1, 0, 0, 0
        mujoco.mj_kinematics(model, self._data)
        places, axes = self._data.xanchor[1:], self._data.xaxis[1:]
        alignment = (axes * ROTATION) @ axes.T
        apart = np.linalg.norm((places * VECTOR)[:, None] - places, axis=2) + 1 - np.abs(alignment)
        self._partners = _partners(apart, [name_of(model, "jnt", x) for x in range(1, model.njnt)])
        self._signs = np.sign(alignment[np.arange(len(axes)), self._partners]).astype(np.float32)

    def joints(self, values: Float[Array, " hinges"]) -> Float[Array, " hinges"]:
        """Return the mirror image of the hinges' angles or speeds."""
        return values[self._partners] * self._signs

    def actuators(self, values: Float[Array, " actuators"]) -> Float[Array, " actuators"]:
        """Return the mirror image of a target or a torque for each actuator."""
        driven = (self._model.actuator_trnid[:, 0] - 1).tolist()
        return (
            values[np.array([driven.index(x) for x in self._partners[driven]])]
            * self._signs[driven]
        )

    def sites(self, names: Sequence[str]) -> Any:
        """Return the index in `names` of each site's mirror partner, such as the opposite foot."""
        places = np.array([self._data.site(name).xpos for name in names])
        return _partners(np.linalg.norm((places * VECTOR)[:, None] - places, axis=2), names)

    def state(self, state: Any, y: Any = 0.0) -> Any:
        """Return the state with `qpos` and `qvel` reflected in the x-z plane at the given y."""
        qpos, qvel = state.qpos, state.qvel
        place = qpos[:3].at[1].set(2 * y - qpos[1])
        return state.replace(
            qpos=jnp.concatenate([place, qpos[3:4], qpos[4:7] * ROTATION, self.joints(qpos[7:])]),
            qvel=jnp.concatenate([qvel[:3] * VECTOR, qvel[3:6] * ROTATION, self.joints(qvel[6:])]),
        )


def require_floating_robot(model: mujoco.MjModel) -> None:
    free, hinge = int(mujoco.mjtJoint.mjJNT_FREE), int(mujoco.mjtJoint.mjJNT_HINGE)
    on_joints = model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_JOINT)
    if model.jnt_type.tolist() != [free, *[hinge] * (model.njnt - 1)] or not on_joints.all():
        raise UsageError(
            "A legged robot's model must have one free joint and then only hinges, and each "
            "actuator must drive a hinge. For another model, write a mcpjax.Task of your own."
        )


def _partners(apart: Any, names: Sequence[str]) -> Any:
    for name, distance in zip(names, apart.min(axis=1), strict=True):
        if distance > _NEAR:
            raise UsageError(
                f"The robot has no joint or site at the mirrored position of {name!r}. If the "
                "robot is not symmetric, set symmetric = False in its class."
            )
    return apart.argmin(axis=1)
