"""The names of a compiled model's parts, and a hash that identifies the model."""

import hashlib

import mujoco
import numpy as np

_DRIVEN = {
    **{"JOINT": "joint", "JOINTINPARENT": "joint", "TENDON": "tendon"},
    **{"SITE": "site", "SLIDERCRANK": "site", "BODY": "body"},
}
"""For each of MuJoCo's transmissions, the kind of part that it drives."""


def name_of(model: mujoco.MjModel, kind: str, index: int) -> str:
    """`kind` is as in `name_jntadr`. MuJoCo's own accessors fail on a name that is not UTF-8."""
    stored = model.names[getattr(model, f"name_{kind}adr")[index] :].partition(b"\0")[0]
    return str(stored.decode(errors="replace"))


def control_names(model: mujoco.MjModel) -> list[str]:
    """For each entry of `ctrl`, its actuator's. One with several inputs gives `name[0]` and on."""
    names: list[str] = []
    for index, count in enumerate(model.actuator_ctrlnum):
        name = name_of(model, "actuator", index) or f"number {index}"
        names += [name] if count == 1 else [f"{name}[{entry}]" for entry in range(count)]
    return names


def control_targets(model: mujoco.MjModel) -> list[dict[str, str]]:
    """For each entry of `ctrl`, return what its actuator drives, such as `{"joint": "knee"}`."""
    targets: list[dict[str, str]] = []
    for index, count in enumerate(model.actuator_ctrlnum):
        transmission = mujoco.mjtTrn(model.actuator_trntype[index]).name.removeprefix("mjTRN_")
        kind, target = _DRIVEN.get(transmission), model.actuator_trnid[index, 0]
        found = {kind: name_of(model, kind.replace("joint", "jnt"), target)} if kind else {}
        targets += [found] * count
    return targets


def model_digest(model: mujoco.MjModel) -> bytes:
    """Hash every array and option of the model in place. Visual meshes can take a gigabyte."""
    digest = hashlib.sha256()
    for owner in (model, model.opt, model.stat):
        for name in dir(owner):
            value = None if name.startswith("_") else getattr(owner, name)
            if isinstance(value, np.ndarray | int | float | bytes):
                digest.update(name.encode())
                digest.update(np.ascontiguousarray(value).data)
    return digest.digest()
