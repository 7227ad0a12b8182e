"""What a model calls its controls."""

import mujoco


def control_names(model: mujoco.MjModel) -> list[str]:
    """For each entry of `ctrl`, its actuator's. One with several inputs gives `name[0]` and on."""
    names: list[str] = []
    for index, count in enumerate(model.actuator_ctrlnum):
        stored = model.names[model.name_actuatoradr[index] :].partition(b"\0")[0]
        name = stored.decode(errors="replace") or f"number {index}"
        names += [name] if count == 1 else [f"{name}[{entry}]" for entry in range(count)]
    return names
