"""A task's model: compiled from its source, and without the parts that the task has no use for."""

import contextlib
import copy
import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import NDArray

from mcpjax.errors import UsageError
from mcpjax.physics import hidden_state
from mcpjax.physics.engine import FORCE_SENSORS
from mcpjax.physics.model_info import control_names, model_digest, name_of
from mcpjax.physics.native import silenced

_INLINE = "inline-mjcf.xml"
_LARGE_BYTES = 20_000_000
_LARGE: dict[object, tuple[mujoco.MjModel, bytes]] = {}
"""The last large model, by its files, with the digest that it had when it was compiled."""


def compile_model(task: Any) -> mujoco.MjModel:
    """Compile the model of a `Task`, and explain the faults that no engine would."""
    owner = type(task).__name__
    source = _source_of(task)
    try:
        with _thrifty_compiler():
            if isinstance(source, mujoco.MjSpec):
                # A copy would silently drop an actuator or a sensor whose target is misspelt.
                model = source.compile()
            else:
                model = _load(task, mujoco.MjModel.from_xml_path, mujoco.MjModel.from_xml_string)
        sensor_slices(model)
    except UnicodeError:
        raise UsageError(f"The model of {owner} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        reason = str(error).strip()
        hint = "\nIts files must be well-formed XML, in UTF-8." if "parse error" in reason else ""
        raise UsageError(f"{owner}.mjcf cannot be loaded: {reason}{hint}") from None
    return model


def shared_model(task: Any) -> mujoco.MjModel:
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


def parse_model(task: Any) -> mujoco.MjSpec:
    """Return the model, to be edited. `compile_model` has already explained any fault in it."""
    if isinstance(source := _source_of(task), mujoco.MjSpec):
        return source.copy()
    return _load(task, mujoco.MjSpec.from_file, mujoco.MjSpec.from_string)


def _source_of(task: Any) -> Any:
    if "_source" not in vars(task):
        try:
            source = task.mjcf() if callable(task.mjcf) else task.mjcf
        except ValueError as error:
            reason = str(error).strip()
            raise UsageError(f"{type(task).__name__}.mjcf cannot be loaded: {reason}") from error
        if not source and task._defines("simulate"):
            source = "<mujoco/>"
        if not (source and isinstance(source, str | os.PathLike | mujoco.MjSpec)):
            raise UsageError(
                f'{type(task).__name__}.mjcf must be a path, such as "robot.xml", the XML itself, '
                "a mujoco.MjSpec, or a method that returns one of those."
            )
        task._source = source
    return task._source


def control_ranges(model: mujoco.MjModel, owner: str) -> NDArray[np.float64]:
    """Return the range of each entry of `ctrl`, even where MuJoCo does not clamp to it."""
    widths = np.diff(model.actuator_ctrlrange).ravel()
    if missing := np.flatnonzero(~((widths > 0) & np.isfinite(widths))).tolist():
        names = ", ".join(control_names(model)[index] for index in missing)
        several = " An actuator with several inputs needs a range for each." if "[" in names else ""
        encoding = " Save the model as UTF-8, too." if "\ufffd" in names else ""
        raise UsageError(
            "Actions are scaled to each actuator's range, so give a ctrlrange to these actuators "
            f'of {owner}: {names}. An example is ctrlrange="-1 1".{several}{encoding}'
        )
    return np.array(model.actuator_ctrlrange)


def sensor_slices(model: mujoco.MjModel) -> dict[str, slice]:
    """Return where each named sensor is in `sensordata`."""
    sensors = (model.sensor(index) for index in range(model.nsensor))
    return {s.name: slice(s.adr[0], s.adr[0] + s.dim[0]) for s in sensors if s.name}


def _load(task: Any, from_file: Callable[..., Any], from_text: Callable[[str], Any]) -> Any:
    source = os.fspath(_source_of(task))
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


def _path_of(task: Any, name: str | os.PathLike[str]) -> Path:
    return Path(getattr(task, "_folder", Path.cwd()), Path(name).expanduser())


def _files_of(task: Any) -> frozenset[tuple[str, int]]:
    """Return each file of the model with the time of its last change. Inline XML gives none."""
    source = _source_of(task)
    with contextlib.suppress(OSError, TypeError, ValueError):
        if (path := _path_of(task, source)).is_file():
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


class Simulated(NamedTuple):
    model: mujoco.MjModel
    geoms: list[int]
    """For each of its geoms, the index in the user's model."""
    columns: NDArray[np.intp]
    """For each entry of its `sensordata`, the index in that of the user's model."""

    def spread(self, readings: Any, whole: Array) -> Float[Array, " nsensordata"]:
        """Put an engine's sensor readings in their places in the user's `sensordata`."""
        if len(self.columns) == len(whole):
            return jnp.asarray(readings)
        return jnp.asarray(whole).at[self.columns].set(readings) if self.columns.size else whole


def simulated_model(task: Any, whole: mujoco.MjModel, read: Collection[str]) -> Simulated:
    """Return a new model that moves as `whole` does, and has at least the sensors in `read`.

    An unread sensor would cost time, and could keep an engine from taking the model. Visual meshes
    would cost memory in each copy of the model.
    """
    rays = any(whole.sensor(name).type == mujoco.mjtSensor.mjSENS_RANGEFINDER for name in read)
    # A ray also hits the geoms that are only for show.
    visuals = bool(whole.nmesh or whole.ntex) and not rays
    if len(read) < whole.nsensor:
        model = _reduced(task, read, visuals) or _reduced(task, read, visuals=False)
        # Sensors shape the hidden state that checkpoints store, and a plugin may read any of them.
        if model and not hidden_state.users(model):
            places, slices = np.arange(whole.nsensordata), sensor_slices(whole)
            columns = [x for name in sensor_slices(model) for x in places[slices[name]]]
            return Simulated(model, _same_geoms(model, whole), np.array(columns, np.intp))
    model = (visuals and _reduced(task, None, visuals)) or copy.copy(whole)
    return Simulated(model, _same_geoms(model, whole), np.arange(whole.nsensordata))


def _reduced(task: Any, sensors: Collection[str] | None, visuals: bool) -> mujoco.MjModel | None:
    """Compile the model with only those sensors, if given, and with its `visuals` discarded.

    It returns None if MuJoCo needs what was left out, as with `inertiafromgeom="true"`.
    """
    with contextlib.suppress(ValueError), silenced():
        spec = parse_model(task)
        for sensor in list(spec.sensors):
            if sensors is not None and sensor.name not in sensors:
                spec.delete(sensor)
        if visuals:
            spec.discard_visual()
        return spec.compile()
    return None


def _same_geoms(model: mujoco.MjModel, whole: mujoco.MjModel) -> list[int]:
    """Return the index in `whole` of each geom. Those that were kept stay in their order."""

    def traits(m: mujoco.MjModel) -> list[tuple[Any, ...]]:
        names = (name_of(m, "geom", index) for index in range(m.ngeom))
        return list(zip(names, m.geom_bodyid, m.geom_contype, m.geom_conaffinity, strict=True))

    left = enumerate(traits(whole))
    return [next(index for index, other in left if other == own) for own in traits(model)]


def force_sensors(model: mujoco.MjModel, owner: str) -> set[str]:
    """Return the name of a sensor that makes MuJoCo compute `cfrc_ext` along with the sensors."""
    for index in np.flatnonzero(np.isin(model.sensor_type, FORCE_SENSORS)):
        if name := name_of(model, "sensor", int(index)):
            return {name}
    raise UsageError(
        f"{owner} reads state.sensor_cfrc_ext, which needs a named accelerometer, force sensor or "
        "torque sensor in the model. Add one, or read state.cfrc_ext."
    )
