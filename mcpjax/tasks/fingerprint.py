"""What a run keeps of its task, to tell later whether that is still the same."""

import dataclasses
from typing import Any

import jax
import mujoco
import numpy as np

from mcpjax.config.catalogue import CustomConfig
from mcpjax.config.tasks import TaskConfig
from mcpjax.digests import digest, rounded
from mcpjax.physics.names import control_names, control_targets, name_of
from mcpjax.tasks.source_code import of_sources
from mcpjax.tasks.task import Task

Fingerprint = dict[str, Any]
"""Plain JSON. It is stored in run.json."""

_NOT_PHYSICS = (
    *("name", "light", "mat", "tex", "skin", "cam", "text", "bvh", "oct", "_sizes"),
    *("B_", "D_", "M_", "map", "ten_", "mesh_poly", "mesh_graph", "mesh_hull", "mesh_normal"),
)
_LOOKS = ("rgba", "matid", "pathadr", "castshadow", "texcoord", "texcoordadr", "texcoordnum")


def fingerprint(config: TaskConfig, task: Task) -> Fingerprint:
    """The code and the model count only if they are the user's: a release may mend its own."""
    found: Fingerprint = {
        "observation": [[group.name, group.size] for group in task.spaces.groups],
        "actuators": actuators(task),
        "joints": joints(task),
        "control_step": getattr(task, "control_step", None),
        "settings": _as_json(config),
        "jax": jax.__version__,
        "mujoco": mujoco.__version__,
    }
    if isinstance(config, CustomConfig):
        found["defaults"] = _as_json(type(config)())
    own: Any = task
    if code := own.digests() if hasattr(own, "digests") else None:
        found |= {"code": code, "model": _of_model(own.model)}
        found["source"] = of_sources(own.definition.__mro__)
    return found


def actuators(task: Task) -> list[dict[str, Any]]:
    """Describe each entry of the action: what it drives, and how it becomes a `ctrl`."""
    spaces, model = task.spaces, getattr(task, "model", None)
    if model is None or model.nu != spaces.action_size:
        return []
    ranges = getattr(task, "ctrl_range", np.transpose([spaces.action_low, spaces.action_high]))
    clamps = not model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_CLAMPCTRL)
    limits, limited = model.actuator_ctrlrange, clamps & model.actuator_ctrllimited.astype(bool)
    parts = zip(control_names(model), control_targets(model), strict=True)
    return [
        {"name": name, **target}
        | ({} if ranges is None else {"ctrlrange": ranges[index].tolist()})
        | ({"clamp": limits[index].tolist()} if limited[index] else {})
        for index, (name, target) in enumerate(parts)
    ]


def driven_parts(found: Fingerprint) -> list[str]:
    """Return what each actuator drives, or nothing for a run from before that was recorded."""
    kinds = ("joint", "tendon", "site", "body")
    parts = [" ".join(f"{k} {x[k]}" for k in kinds if k in x) for x in found["actuators"]]
    return parts if any(parts) else []


def edited_fields(before: Fingerprint, now: Fingerprint) -> list[str]:
    """Return the fields in which two models differ. A group only says what a viewer shows."""
    old, new = before.get("model", {}), now.get("model", {})
    fields = old | new if before["mujoco"] == now["mujoco"] else [x for x in old if x in new]
    # Actuators can be switched off by their group.
    kept = "actuator_group" if "opt.disableactuator" in old | new else ""
    edited = (name for name in fields if old.get(name) != new.get(name))
    return [name for name in edited if name == kept or not name.endswith("_group")]


def joints(task: Task) -> list[dict[str, Any]]:
    """Describe the hinges and slides in order. `home` is the task's, or the first keyframe."""
    if (model := getattr(task, "model", None)) is None:
        return []
    own: Any = task
    first, kinds = model.key_qpos[0] if model.nkey else model.qpos0, mujoco.mjtJoint
    home = own.home if hasattr(type(task), "home") else first
    return [
        {
            "name": name_of(model, "jnt", joint.id) or f"number {joint.id}",
            "home": float(home[joint.qposadr[0]]),
        }
        | ({"range": joint.range.tolist()} if joint.limited[0] else {})
        for joint in map(model.joint, range(model.njnt))
        if joint.type[0] in (int(kinds.mjJNT_HINGE), int(kinds.mjJNT_SLIDE))
    ]


def _as_json(config: TaskConfig) -> dict[str, Any]:
    values = dataclasses.asdict(config).items()
    return {name: list(x) if isinstance(x, tuple) else x for name, x in values}


def _of_model(model: mujoco.MjModel) -> dict[str, str]:
    """By field, without looks and bookkeeping. One that holds only zeros is left out."""
    fields = {name: x for name in dir(model) if isinstance(x := getattr(model, name), np.ndarray)}
    fields |= {f"opt.{x}": getattr(model.opt, x) for x in dir(model.opt) if x[0] != "_"}
    sees = int(mujoco.mjtObj.mjOBJ_CAMERA) in (*model.sensor_objtype, *model.sensor_reftype)
    ignored = tuple(prefix for prefix in _NOT_PHYSICS if not (sees and prefix == "cam"))
    kept = {
        name: rounded(np.asarray(x))
        for name, x in fields.items()
        if not (name.startswith(ignored) or name.endswith(_LOOKS) or callable(x))
    }
    return {name: digest(x.tobytes()) for name, x in kept.items() if x.any()}
