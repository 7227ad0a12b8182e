"""What a `State` works out on request, and the record of which requests a task makes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Float, Int

from mcpjax.errors import NoSuchAttribute, UsageError, unknown
from mcpjax.physics.kinematics import Kinematics, Motion, as_matrix
from mcpjax.physics.names import name_of
from mcpjax.tasks.custom.state import State
from mcpjax.tasks.custom.variants import Variants

FORCES = ("actuator_force", "cfrc_ext")
"""The fields of `mjData` that an engine may be asked for."""
_TIES = [int(mujoco.mjtEq.mjEQ_CONNECT), int(mujoco.mjtEq.mjEQ_WELD)]


class Robot(NamedTuple):
    """What all states of a task share."""

    model: mujoco.MjModel
    kinematics: Kinematics
    variants: Variants
    reads: set[str]
    """Those of `FORCES` and "progress" that have been read."""


class Derived:
    def __init__(
        self, robot: Robot, forces: dict[str, Array], progress: Any, variant: Int[Array, ""] | None
    ) -> None:
        self.robot, self._forces, self._progress = robot, forces, progress
        self.model = _Model(robot, variant)

    def force(self, name: str) -> Array:
        self.robot.reads.add(name)
        return self._forces[name]

    def progress(self) -> Array:
        self.robot.reads.add("progress")
        return jnp.asarray(self._progress)

    def frame(self, state: State, kind: str, names: str | Sequence[str]) -> "Frame":
        model, single = self.robot.model, isinstance(names, str)
        indices = range(getattr(model, f"n{kind}"))
        known = {name: index for index in indices if (name := name_of(model, kind, index))}
        listed: list[Any] = list(names) if isinstance(names, list | tuple) and names else [names]
        for name in listed:
            if not isinstance(name, str) or name not in known:
                raise NoSuchAttribute(str(unknown(kind, str(name), known)))
        ids = tuple(known[str(name)] for name in listed)
        arrays = state.qpos, state.qvel, state.mocap_pos, state.mocap_quat
        motion = self.robot.kinematics.motions(kind, ids, *arrays)
        bodies = np.array(ids) if kind == "body" else model.site_bodyid[list(ids)]
        if single:
            return Frame(Motion(*(x[0] for x in motion)), bodies[0], self)
        return Frame(motion, bodies, self)


class Frame:
    """`pos`, `quat`, `linvel` and `angvel`, in the world's axes, follow `qpos` and `qvel`."""

    def __init__(self, motion: Motion, bodies: Any, derived: Derived) -> None:
        self.pos, self.quat, self.linvel, self.angvel = motion
        self._bodies, self._derived = bodies, derived

    @property
    def mat(self) -> Float[Array, "... 3 3"]:
        """Its columns are the frame's axes, so `vector @ mat` is that vector in those."""
        return jnp.asarray(as_matrix(self.quat))

    @property
    def contact_force(self) -> Float[Array, "... 3"]:
        """The sum of those on the body, in the last physics step. At a start it is zero."""
        model = self._derived.robot.model
        ties = np.isin(model.eq_type, _TIES)
        ends = np.stack([model.eq_obj1id[ties], model.eq_obj2id[ties]])
        on_sites = model.eq_objtype[ties] == int(mujoco.mjtObj.mjOBJ_SITE)
        ends[:, on_sites] = model.site_bodyid[ends[:, on_sites]]
        if np.isin(self._bodies, [0, *ends.ravel()]).any():
            raise UsageError(
                "MuJoCo gives no contact_force for the world, and for a body in a connect or weld "
                "constraint it adds that force in. Use a contact sensor."
            )
        return self._derived.force("cfrc_ext")[self._bodies, 3:]

    def __getattr__(self, name: str) -> Any:
        raise NoSuchAttribute(
            f"A frame has no '{name}'. It has: pos, quat, mat, linvel, angvel, contact_force."
        )


class _Model:
    def __init__(self, robot: Robot, variant: Int[Array, ""] | None) -> None:
        self._robot, self._variant = robot, variant

    def __getattr__(self, name: str) -> Array:
        if name[0] == "_" or not isinstance(
            x := getattr(self._robot.model, name, None), np.ndarray
        ):
            raise NoSuchAttribute(f"state.model has no array '{name}'. self.model has the rest.")
        patch = self._robot.variants.overrides(self._variant).get(name)
        return patch.onto(x) if patch else jnp.asarray(x)
