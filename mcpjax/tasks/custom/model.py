"""A user's MJCF, compiled, with the faults that no engine would explain."""

import os
from pathlib import Path

import mujoco
import numpy as np
from numpy.typing import NDArray

from mcpjax.errors import UsageError
from mcpjax.physics.names import control_names
from mcpjax.tasks.custom.definition import Task

_INLINE = "inline-mjcf.xml"


def compile_model(task: Task) -> mujoco.MjModel:
    owner = type(task).__name__
    if not isinstance(task.mjcf, str | os.PathLike) or not task.mjcf:
        raise UsageError(f'{owner}.mjcf must be a path, such as "robot.xml", or the XML itself.')
    try:
        model = _load(os.fspath(task.mjcf), getattr(task, "_folder", Path.cwd()))
        sensor_slices(model)
    except UnicodeError:
        raise UsageError(f"The model of {owner} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        reason = str(error).strip()
        hint = "\nIts files must be well-formed XML, in UTF-8." if "parse error" in reason else ""
        raise UsageError(f"{owner}.mjcf cannot be loaded: {reason}{hint}") from None
    return model


def control_ranges(model: mujoco.MjModel, owner: str, needed: bool) -> NDArray[np.float64] | None:
    """A row for each entry of `ctrl`. A range counts even where MuJoCo does not clamp to it."""
    if not model.nu:
        raise UsageError(f"The model of {owner} has no actuator, so there is nothing to learn.")
    if not needed:
        return None
    widths = np.diff(model.actuator_ctrlrange).ravel()
    if missing := np.flatnonzero(~((widths > 0) & np.isfinite(widths))).tolist():
        names = ", ".join(control_names(model)[index] for index in missing)
        several = " One with several inputs needs a range for each." if "[" in names else ""
        encoding = " Save the model as UTF-8, too." if "\ufffd" in names else ""
        raise UsageError(
            f'Actions span each actuator\'s range, so give a ctrlrange, such as "-1 1", to these '
            f"of {owner}: {names}.{several}{encoding}"
        )
    return np.array(model.actuator_ctrlrange)


def sensor_slices(model: mujoco.MjModel) -> dict[str, slice]:
    """Where each named sensor is in `sensordata`."""
    sensors = (model.sensor(index) for index in range(model.nsensor))
    return {s.name: slice(s.adr[0], s.adr[0] + s.dim[0]) for s in sensors if s.name}


def _load(source: str, folder: Path) -> mujoco.MjModel:
    text = source.lstrip("\ufeff \t\r\n")
    if not text.startswith("<"):
        if not os.path.isfile(path := folder / Path(source).expanduser()):  # noqa: PTH113
            raise UsageError(f"there is no file {path}.")
        return mujoco.MjModel.from_xml_path(str(path))
    try:
        return mujoco.MjModel.from_xml_path(str(folder / _INLINE), {_INLINE: text.encode()})
    except ValueError as error:
        # The files that it names may also be in the working directory.
        try:
            return mujoco.MjModel.from_xml_string(text)
        except ValueError:
            raise error from None
