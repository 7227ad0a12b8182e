"""What a run keeps of its task, to tell later whether that is still the same."""

import contextlib
import inspect
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import jax
import mujoco
import numpy as np

from mcpjax.config.catalogue import TaskConfig
from mcpjax.config.declared import DeclaredConfig
from mcpjax.config.inputs import InputPath
from mcpjax.digests import digest, rounded
from mcpjax.physics.model_info import control_names, control_targets, name_of
from mcpjax.task.environment import Environment

Fingerprint = dict[str, Any]
"""Plain JSON. It is stored in run.json."""

_NOT_PHYSICS = (
    *("name", "light", "mat", "tex", "skin", "cam", "text", "bvh", "oct", "_sizes"),
    *("B_", "D_", "M_", "map", "ten_", "mesh_poly", "mesh_graph", "mesh_hull", "mesh_normal"),
)
_LOOKS = ("rgba", "matid", "pathadr", "castshadow", "texcoord", "texcoordadr", "texcoordnum")


def fingerprint(env: Environment) -> Fingerprint:
    """Describe the task. Only a user's code and model count, since a release may fix ours."""
    found: Fingerprint = {
        "observation": [[group.name, group.size] for group in env.spaces.groups],
        "actuators": actuators(env),
        "joints": joints(env),
        "control_step": env.control_step,
        "driver": {"actuators": servos(env), "task": env.export_metadata()},
        "settings": _as_json(env.config),
        "jax": jax.__version__,
        "mujoco": mujoco.__version__,
    }
    if arrays := env.export_arrays():
        found["driver"]["arrays"] = list(arrays)
    if code := env.digests():
        found |= {"code": code, "model": _of_model(env.model) if env.model else {}}
        found["source"] = of_sources(env.definition.__mro__)
    if code and isinstance(env.config, DeclaredConfig):
        found["defaults"] = _as_json(type(env.config)())
    return found


def actuators(env: Environment) -> list[dict[str, Any]]:
    """Describe each control: what it drives, and any fixed values at the action's bounds."""
    model, ranges = env.model, env.ctrl_range
    if model is None or not model.nu:
        return []
    clamps = not model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_CLAMPCTRL)
    limits, limited = model.actuator_ctrlrange, clamps & model.actuator_ctrllimited.astype(bool)
    parts = zip(control_names(model), control_targets(model), strict=True)
    return [
        {"name": name, **target}
        | ({} if ranges is None else {"ctrlrange": ranges[index].tolist()})
        | ({"clamp": limits[index].tolist()} if limited[index] else {})
        for index, (name, target) in enumerate(parts)
    ]


def servos(env: Environment) -> list[dict[str, Any]]:
    """Describe for each control how an action becomes its `ctrl`, and that a torque."""
    if (model := env.model) is None:
        return []
    found: list[dict[str, Any]] = [{} for _ in range(model.nu)]
    if env.ctrl_range is not None:
        low, high = np.array(env.spaces.action_low), np.array(env.spaces.action_high)
        scales = np.diff(env.ctrl_range)[:, 0] / (high - low)
        offsets = env.ctrl_range[:, 0] - scales * low
        for each, scale, offset in zip(found, scales.round(6), offsets.round(6), strict=True):
            each |= {"scale": float(scale), "offset": float(offset)}
    # An actuator with several inputs is no servo, and shifts the controls of the others.
    for index, each in enumerate(found if len(model.actuator_trntype) == model.nu else ()):
        each |= _servo(model, model.actuator(index))
    return found


def _servo(model: mujoco.MjModel, actuator: Any) -> dict[str, Any]:
    """Return the gains and limits of an actuator on a joint, as that joint feels them."""
    if actuator.trntype[0] != int(mujoco.mjtTrn.mjTRN_JOINT):
        return {}
    joint, gear, bias = model.joint(actuator.trnid[0]), actuator.gear[0], actuator.biasprm
    found = {"joint_damping": float(model.dof_damping[joint.dofadr[0]])}
    is_affine = actuator.biastype[0] == int(mujoco.mjtBias.mjBIAS_AFFINE)
    if is_affine and gear == 1 and not actuator.dyntype[0] and bias[1] == -actuator.gainprm[0]:
        found |= {"kp": float(-bias[1]), "kd": float(0 - bias[2])}
    limits = [np.sort(gear * actuator.forcerange)] * bool(actuator.forcelimited[0])
    limits += [model.jnt_actfrcrange[joint.id]] * bool(model.jnt_actfrclimited[joint.id])
    ends = [max(x[0] for x in limits), min(x[1] for x in limits)] if limits else []
    return found | ({"torque_limits": list(map(float, ends))} if ends else {})


def driven_parts(found: Fingerprint) -> list[str]:
    """Return what each actuator drives, or nothing if those parts have no names."""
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


def joints(env: Environment) -> list[dict[str, Any]]:
    """Describe the hinges and slides in order, each with its value in the task's home pose."""
    if (model := env.model) is None:
        return []
    home, kinds = env.home(), mujoco.mjtJoint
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
    values = (
        (name, x.digest if isinstance(x, InputPath) else x) for name, x in vars(config).items()
    )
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


_LIBRARIES = ("mcpjax", "brax", "mujoco_playground", "builtins", "abc")
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def of_sources(classes: Iterable[type]) -> str | None:
    """Hash the files that define the classes and their methods, and then what those methods use.

    Return None if a class has no file, as in a notebook.
    """
    own = [x for x in classes if x.__module__.partition(".")[0] not in _LIBRARIES]
    members = [x for kind in own for x in vars(kind).values()]
    methods = [x for x in members if isinstance(x, FunctionType) and _is_users(x)]
    modules = {x.__module__ for x in (*own, *methods)}
    with contextlib.suppress(OSError, TypeError, KeyError):
        files = digest(*sorted(inspect.getsource(sys.modules[name]) for name in modules))
        return files + digest(*sorted(set(_used(methods, set()))))
    return None


def _used(values: Iterable[Any], seen: set[int]) -> Iterator[str]:
    """Yield the numbers among `values`, and the user's files and numbers that they lead to."""
    for value in values:
        if isinstance(value, int | float | np.number | np.ndarray | jax.Array):
            with contextlib.suppress(TypeError, ValueError):
                yield digest(rounded(np.asarray(value)).tobytes())
        elif id(value) not in seen:
            seen.add(id(value))
            if isinstance(value, dict | list | tuple):
                yield from _used(value.values() if isinstance(value, dict) else value, seen)
            elif isinstance(value, FunctionType | ModuleType | type) and _is_users(value):
                yield inspect.getsource(inspect.getmodule(value) or value)
                if isinstance(value, FunctionType):
                    yield from _used(_read_by(value), seen)


def _read_by(function: FunctionType) -> Iterator[Any]:
    """Yield the function's globals and the variables that it closes over."""
    known = function.__globals__
    yield from (known[name] for name in _names(function.__code__) if name in known)
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):
            yield cell.cell_contents


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _is_users(value: object) -> bool:
    module = inspect.getmodule(value)
    path = getattr(module, "__file__", None)
    if not (module and path) or path.startswith(_INSTALLED):
        return False
    return module.__name__.partition(".")[0] not in _LIBRARIES
