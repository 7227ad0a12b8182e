"""Reading a task's attributes, and refusing those that cannot take effect."""

import inspect
import operator
from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray

from mcpjax.config.declared import DeclaredConfig
from mcpjax.errors import UsageError, unknown
from mcpjax.spaces import Spaces
from mcpjax.task.definition import Task
from mcpjax.task.environment import Plane

REDUCTIONS = ("mean", "sum", "final", "group")


def make_instance(config: DeclaredConfig) -> Task:
    """Make the user's task. Its `__init__` sees the settings, and is given those that it takes."""
    definition, settings = config.definition, config.attributes()
    task: Task = config.blank_task()
    taken = inspect.signature(definition.__init__).parameters.keys() & settings.keys()
    definition.__init__(task, **{name: settings[name] for name in taken})
    for name, value in settings.items():
        if name != "name" and not _is_same(getattr(task, name), value):
            raise UsageError(
                f"{definition.__name__}.__init__ changes the setting {name}, which the run records "
                f"as {value!r}. Set it in the body of the class, or use another attribute."
            )
    return task


def action_bounds(task: Task, model: mujoco.MjModel) -> tuple[tuple[float, ...], ...]:
    """Return the lower and the upper bound of each entry of the action."""
    owner, maps = type(task).__name__, task._defines("actuate") or task._defines("simulate")
    try:
        bounds = [np.asarray(x, float) for x in (task.action_low, task.action_high)]
        size = max((len(x) for x in bounds if x.ndim), default=model.nu)
        size = size if task.action_size is None else operator.index(task.action_size)
        low, high = (np.broadcast_to(x, size) for x in bounds)
    except (TypeError, ValueError):
        raise UsageError(
            f"{owner}.action_size must be a whole number, and action_low and action_high must "
            "each be one number, or one for each entry of the action."
        ) from None
    if not size:
        if maps or task.action_size is not None:
            raise UsageError(
                f"{owner}.action_size must be set to the size of the action, which is at least 1."
            )
        raise UsageError(
            f"The model of {owner} has no actuator, so there is nothing to learn. Add actuators to "
            "it. For a URDF, make mjcf a method that loads the file with mujoco.MjSpec.from_file "
            "and calls add_actuator. To move a mocap body, set action_size and define actuate."
        )
    if size != model.nu and not maps:
        raise UsageError(
            f"An action of {owner} has {size} entries, but its model has {model.nu} controls. "
            "Define actuate to turn an action into ctrl."
        )
    if not (np.isfinite([low, high]).all() and (low < high).all()):
        raise UsageError(f"{owner}.action_low must be below action_high, and both must be finite.")
    return tuple(low.tolist()), tuple(high.tolist())


def usual_bounds(spaces: Spaces) -> tuple[float, ...]:
    return (-1.0,) * spaces.action_size + (1.0,) * spaces.action_size


def spanning(spaces: Spaces, ctrl_range: NDArray[np.float64], action: Array) -> Array:
    """Return the `ctrl` for an action whose bounds span each actuator's range."""
    bounds = np.transpose([spaces.action_low, spaces.action_high])
    if np.allclose(bounds, ctrl_range, rtol=1e-7, atol=0):
        return action
    scale = np.diff(ctrl_range)[:, 0] / np.diff(bounds)[:, 0]
    return action * np.float32(scale) + np.float32(ctrl_range[:, 0] - scale * bounds[:, 0])


def plane_of(task: Task) -> Plane:
    try:
        (width, height), (x, y) = np.broadcast_to(task.cell_size, 2).tolist(), task.position_labels
        plane = Plane((x, y), (width, height))
        if task.position_bounds is not None:
            (left, right), (bottom, top) = task.position_bounds
            cells = round((right - left) / width), round((top - bottom) / height)
            plane = plane._replace(origin=(left, bottom), cells=cells)
        if min(*plane.cell, *(plane.cells or ())) > 0:
            return plane
    except (TypeError, ValueError, ArithmeticError):
        pass
    raise UsageError(
        f"In {type(task).__name__}, cell_size must be one or two positive numbers, position_labels "
        "must be two names, and position_bounds must be the minimum and the maximum of each "
        "coordinate."
    )


def reductions_of(task: Task, metrics: Sequence[str]) -> dict[str, str]:
    """Return how each of the metrics is reduced over an episode. The cost is summed."""
    owner, given = f"{type(task).__name__}.metric_reductions", task.metric_reductions
    if not isinstance(given, dict):
        raise UsageError(f'{owner} must be a dict, such as {{"success": "final"}}.')
    for name, reduction in given.items():
        if name not in metrics or name == "cost":
            raise UsageError(f"{owner} lists '{name}', which log_metrics does not return.")
        if reduction not in REDUCTIONS:
            raise UsageError(f"{owner}: {unknown('reduction', str(reduction), REDUCTIONS)}")
    return {name: "sum" if name == "cost" else given.get(name, "mean") for name in metrics}


def steering_limits_of(task: Task, spaces: Spaces) -> tuple[float, ...]:
    """Return the largest forward, sideways and turning commands, if the viewer can steer."""
    if not np.size(limits := task.steering_limits):
        return ()
    if np.shape(limits) != (3,) or spaces.is_goal.sum() != 3 or not task._defines("set_goal"):
        raise UsageError(
            f"{type(task).__name__}.steering_limits must be three speeds: forward, sideways and "
            "turning. The task must observe such a command as its goal, and define set_goal."
        )
    return tuple(map(float, limits))


def _is_same(kept: Any, setting: Any) -> bool:
    """A setting may have been turned into an array, whose floats are shorter."""
    try:
        return np.shape(kept) == np.shape(setting) and np.allclose(kept, setting, 1e-6, 0, True)
    except (TypeError, ValueError):
        return bool(np.array_equal(kept, setting))
