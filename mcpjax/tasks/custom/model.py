"""A user's MJCF, compiled, with the faults that no engine would explain."""

import os
from pathlib import Path

import mujoco
import numpy as np

from mcpjax.errors import UsageError
from mcpjax.tasks.custom.definition import Task


def compile_model(task: Task) -> mujoco.MjModel:
    owner = type(task).__name__
    if not isinstance(task.mjcf, str | os.PathLike) or not task.mjcf:
        raise UsageError(f'{owner}.mjcf must be a path, such as "robot.xml", or the XML itself.')
    source = os.fspath(task.mjcf)
    try:
        if source.lstrip().startswith("<"):
            model = mujoco.MjModel.from_xml_string(source)
        elif (path := getattr(task, "_folder", Path()) / Path(source).expanduser()).is_file():
            model = mujoco.MjModel.from_xml_path(str(path))
        else:
            raise UsageError(f"there is no file {path}.")
    except ValueError as error:
        raise UsageError(f"{owner}.mjcf cannot be loaded: {str(error).strip()}") from None
    if model.nhistory:
        raise UsageError(
            f"The model of {owner} has a delay or a history buffer (nsample) on an actuator or a "
            "sensor. No engine carries those from one control step to the next, so leave them out."
        )
    if not model.nu:
        raise UsageError(f"The model of {owner} has no actuator, so there is nothing to learn.")
    if unlimited := np.flatnonzero(~model.actuator_ctrllimited.astype(bool)).tolist():
        names = ", ".join(model.actuator(i).name or f"number {i}" for i in unlimited)
        raise UsageError(
            f'Actions span each actuator\'s range, so give a ctrlrange, such as "-1 1", to these '
            f"of {owner}: {names}."
        )
    return model
