"""One environment of a `Task` as it is stored, and what a `State` works out from it on request."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, cast

import jax
import jax.extend
import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Float, Int

from mcpjax.errors import NoSuchAttribute, UsageError, unknown
from mcpjax.physics.engine import Physics, blank_fields, physics_of
from mcpjax.physics.frames import Frames
from mcpjax.physics.ground import Ground
from mcpjax.physics.kinematics import Motion, as_matrix
from mcpjax.physics.model_info import name_of
from mcpjax.task.environment import Context
from mcpjax.task.faults import Blame
from mcpjax.task.state import State
from mcpjax.task.variants import Variants

KINEMATIC = ("cinert", "cvel", "subtree_com")
"""Fields of `mjData` that a start has values for, as it has for the sensors."""
SENSED = "sensor_cfrc_ext"
FIELDS_ON_REQUEST = ("actuator_force", "qfrc_actuator", "cfrc_ext", *KINEMATIC)
"""The fields of `mjData` that an engine may be asked for."""
ARRAYS = ("qpos", "qvel", "act", "mocap_pos", "mocap_quat")
Fields = dict[str, Any]
"""The arrays of a `State`. A fingerprint knows each by its path here, so those paths must stay."""
_TIES = [int(mujoco.mjtEq.mjEQ_CONNECT), int(mujoco.mjtEq.mjEQ_WELD)]


class Robot(NamedTuple):
    """What all states of a task share."""

    model: mujoco.MjModel
    frames: Frames
    ground: Ground
    variants: Variants
    sensors: dict[str, slice]
    reads: set[str]
    """The fields on request that the task has read, and "progress" and "shared" if it has."""


class _ReadOnly(dict[str, Array]):
    """Named arrays that all environments have in common, so no one of them may write there."""

    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise NoSuchAttribute(
            "A State's data and shared can only be read. Only update_shared changes what is "
            "shared, and an episode's own arrays belong in extras."
        )

    __setitem__ = __delitem__ = __ior__ = update = pop = setdefault = _refuse


# `jax.tree.map` over a clip's arrays gives a plain dictionary.
jax.tree_util.register_pytree_node(
    cast(Any, _ReadOnly),
    lambda arrays: (list(arrays.values()), tuple(arrays)),
    lambda names, values: dict(zip(names, values, strict=True)),
)


class Derived:
    def __init__(self, robot: Robot, own: tuple[Any, ...], common: dict[str, Any]) -> None:
        self.robot = robot
        self.data, self._shared = _ReadOnly(common["data"]), _ReadOnly(common["shared"])
        self._fields, self._progress, variant, self.step_count = own
        self.model, self.settings = _Model(robot, variant), common["settings"]
        self._motions: list[tuple[Any, tuple[Array, ...], Motion]] = []

    def field(self, name: str) -> Array:
        self.robot.reads.add(name)
        return jnp.asarray(self._fields[name])

    def shared(self) -> Mapping[str, Array]:
        self.robot.reads.add("shared")
        return self._shared

    def progress(self) -> Array:
        self.robot.reads.add("progress")
        return jnp.asarray(self._progress)

    def ground_height(self, xy: Any) -> Array:
        if (points := jnp.asarray(xy, jnp.float32)).shape[-1:] != (2,):
            raise NoSuchAttribute(
                "ground_height takes x and y in the last axis, but the points have the shape "
                f"{points.shape}."
            )
        return self.robot.ground.height(points)

    def frame(self, state: State, kind: str, names: str | Sequence[str]) -> "WorldFrame":
        model, single = self.robot.model, isinstance(names, str)
        indices = range(getattr(model, f"n{kind}"))
        known = {name: index for index in indices if (name := name_of(model, kind, index))}
        listed: list[Any] = list(names) if isinstance(names, list | tuple) and names else [names]
        for name in listed:
            if not isinstance(name, str) or name not in known:
                raise NoSuchAttribute(str(unknown(kind, str(name), known)))
        ids = tuple(known[str(name)] for name in listed)
        arrays = state.qpos, state.qvel, state.mocap_pos, state.mocap_quat
        motion = self._motion(kind, ids, arrays)
        bodies = np.array(ids) if kind == "body" else model.site_bodyid[list(ids)]
        if single:
            return WorldFrame(Motion(*(x[0] for x in motion)), bodies[0], self)
        return WorldFrame(motion, bodies, self)

    def _motion(self, kind: str, ids: tuple[int, ...], arrays: tuple[Array, ...]) -> Motion:
        """A task asks for the same frame in many places, and it is traced only once."""
        question = kind, ids, jax.extend.core.get_opaque_trace_state()
        for asked, given, motion in self._motions:
            if asked == question and all(map(operator.is_, given, arrays)):
                return motion
        qpos, *others = arrays
        if "qpos0" in self.robot.variants.tables:
            # A joint turns by qpos - qpos0, and the frames know only the nominal qpos0.
            qpos = qpos - (self.model.qpos0 - np.float32(self.robot.model.qpos0))
        motion = self.robot.frames.motions(kind, ids, qpos, *others)
        self._motions.append((question, arrays, motion))
        return motion


class WorldFrame:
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
                "MuJoCo gives no contact_force for the world. For a body in a connect or weld "
                "constraint, it includes the constraint's force. Use a contact sensor instead."
            )
        return self._derived.field("cfrc_ext")[self._bodies, 3:]

    def __getattr__(self, name: str) -> Any:
        raise NoSuchAttribute(
            f"A frame has no '{name}'. It has: pos, quat, mat, linvel, angvel, contact_force."
        )


class _Model:
    def __init__(self, robot: Robot, variant: Int[Array, ""] | None) -> None:
        self._robot, self._variant = robot, variant

    def __getattr__(self, name: str) -> Array:
        x = None if name[0] == "_" else getattr(self._robot.model, name, None)
        if not isinstance(x, np.ndarray):
            raise NoSuchAttribute(
                f"state.model has no array '{name}'. Use self.model for the model's other members."
            )
        patch = self._robot.variants.overrides(self._variant).get(name)
        return patch.onto(x) if patch else jnp.asarray(x)


class TaskState(NamedTuple):
    """Checkpoints store these fields by name. Those that a task has no use for are empty."""

    physics: Physics
    sensordata: Float[Array, " nsensordata"]
    fields: dict[str, Array]
    """The fields on request that the task reads."""
    ctrl: Float[Array, " nu"]
    action: Float[Array, " action"]
    applied: Float[Array, "nbody 6"] | None
    extras: dict[str, Any]
    persistent: dict[str, Any]
    step_count: Int[Array, ""]
    blame: Blame
    variant: Int[Array, ""] | None = None
    lag: Any = None
    """A `Lag`, if the task has delays."""


def first_data(model: mujoco.MjModel) -> mujoco.MjData:
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0 if model.nkey else -1)
    return data


def at_rest(model: mujoco.MjModel, action_size: int) -> TaskState:
    """Return the state before `start`, with room for all that a task might use."""
    data, per_body = first_data(model), np.zeros((model.nbody, 6), np.float32)
    arrays: Any = (
        physics_of(model, data),
        np.zeros(model.nsensordata, np.float32),
        blank_fields(model, FIELDS_ON_REQUEST) | {SENSED: per_body},
        np.float32(data.ctrl),
        np.zeros(action_size, np.float32),
        per_body,
    )
    return TaskState(*jax.device_put((*arrays, {}, {}, np.int32(0), Blame.nobody())))


def fields_of(robot: Robot, state: TaskState, context: Context) -> Fields:
    sensors, applied = robot.sensors.items(), state.applied
    return {name: getattr(state.physics, name) for name in ARRAYS} | {
        "sensors": {name: state.sensordata[where] for name, where in sensors},
        "xfrc_applied": jnp.zeros((robot.model.nbody, 6)) if applied is None else applied,
        **{name: getattr(state, name) for name in ("ctrl", "action", "extras", "persistent")},
        "_derived": (state.fields, context.progress, state.variant, state.step_count),
        "_common": common_fields(context),
    }


def common_fields(context: Context) -> Fields:
    given = {name: context.arrays.get(name, {}) for name in ("data", "settings")}
    return given | {"shared": context.shared}


def as_state(robot: Robot, fields: Fields) -> State:
    arrays = {name: x for name, x in fields.items() if not name.startswith("_")}
    return State(**arrays, _derived=Derived(robot, fields["_derived"], fields["_common"]))
