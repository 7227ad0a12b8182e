"""A user's MJCF, compiled, with the faults that no engine would explain."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from mcpjax.errors import UsageError
from mcpjax.physics.identity import model_digest
from mcpjax.physics.names import control_names
from mcpjax.tasks.custom.definition import Task

_INLINE = "inline-mjcf.xml"
_LARGE_BYTES = 20_000_000
_LARGE: dict[object, tuple[mujoco.MjModel, bytes]] = {}
"""The last large model, by its files, with the digest that it had when it was compiled."""


def compile_model(task: Task) -> mujoco.MjModel:
    owner = type(task).__name__
    if not isinstance(task.mjcf, str | os.PathLike) or not task.mjcf:
        raise UsageError(f'{owner}.mjcf must be a path, such as "robot.xml", or the XML itself.')
    try:
        with _thrifty_compiler():
            model = _load(task, mujoco.MjModel.from_xml_path, mujoco.MjModel.from_xml_string)
        sensor_slices(model)
    except UnicodeError:
        raise UsageError(f"The model of {owner} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        reason = str(error).strip()
        hint = "\nIts files must be well-formed XML, in UTF-8." if "parse error" in reason else ""
        raise UsageError(f"{owner}.mjcf cannot be loaded: {reason}{hint}") from None
    return model


def shared_model(task: Task) -> mujoco.MjModel:
    """As `compile_model`, but a large model is kept for the next task with the same files.

    Training builds a task several times, and MuJoCo needs four times a model's size to compile it.
    """
    for files, (model, digest) in _LARGE.items():
        if files == _files_of(task) and digest == model_digest(model):
            return model
    _LARGE.clear()
    model = compile_model(task)
    if model.nbuffer > _LARGE_BYTES and (files := _files_of(task)):
        _LARGE[files] = model, model_digest(model)
    return model


def parse_model(task: Task) -> mujoco.MjSpec:
    """Return the MJCF, to be edited. `compile_model` has already explained any fault in it."""
    return _load(task, mujoco.MjSpec.from_file, mujoco.MjSpec.from_string)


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


def _load(task: Task, from_file: Callable[..., Any], from_text: Callable[[str], Any]) -> Any:
    source = os.fspath(task.mjcf)
    text = source.lstrip("\ufeff \t\r\n")
    if not text.startswith("<"):
        if not os.path.isfile(path := _path_of(task, source)):  # noqa: PTH113
            raise UsageError(f"there is no file {path}.")
        return from_file(str(path))
    try:
        return from_file(str(_path_of(task, _INLINE)), {_INLINE: text.encode()})
    except ValueError as error:
        # The files that it names may also be in the working directory.
        try:
            return from_text(text)
        except ValueError:
            raise error from None


def _path_of(task: Task, name: str | os.PathLike[str]) -> Path:
    return Path(getattr(task, "_folder", Path.cwd()), Path(name).expanduser())


def _files_of(task: Task) -> frozenset[tuple[str, int]]:
    """Return each file of the model with the time of its last change. Inline XML gives none."""
    with contextlib.suppress(OSError, TypeError, ValueError):
        if (path := _path_of(task, task.mjcf)).is_file():
            files = {str(path), *mujoco.mju_getXMLDependencies(str(path))}
            return frozenset((file, Path(file).stat().st_mtime_ns) for file in files)
    return frozenset()


@contextlib.contextmanager
def _thrifty_compiler() -> Iterator[None]:
    """Keep MuJoCo from holding on to a model's meshes, in its cache and in the last XML's spec."""
    cache = mujoco.mj_getCache()
    capacity = mujoco.mj_getCacheCapacity(cache)
    mujoco.mj_setCacheCapacity(cache, min(capacity, _LARGE_BYTES))
    try:
        yield
        mujoco.MjModel.from_xml_string("<mujoco/>")
    finally:
        mujoco.mj_setCacheCapacity(cache, capacity)
