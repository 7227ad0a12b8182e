"""What a model calls its parts."""

import mujoco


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
