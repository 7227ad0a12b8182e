"""A task's float settings as arguments of compiled programs, so that changing one compiles nothing.

A method then sees a traced number in place of the float. A setting stays a constant if the task's
code needs its value while it is traced, as in `if self.push > 0`.
"""

import linecache
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
from jax.extend import core
from jaxtyping import Array

from mcpjax.task.definition import Task

Tunables = dict[str, Any]


def with_settings(task: Task, settings: Mapping[str, Array]) -> Task:
    """Return a shallow copy of the task that has those values."""
    if not settings:
        return task
    tuned = object.__new__(type(task))
    vars(tuned).update(vars(task), **settings)
    return tuned


def find_tunables(
    task: Task, names: Mapping[str, Any], trace: Callable[[Tunables], Any]
) -> tuple[Tunables, Any]:
    """Return the float settings that the task can be traced with, and that trace.

    `trace` gives a jaxpr and its results' shapes, for the settings that are to be arguments.
    """
    found = {k: np.float32(x) for k in names if type(x := getattr(task, k, None)) is float}
    while found:
        try:
            traced = trace(found)
        except Exception as error:  # The same code has already been traced with constants.
            suspects = _suspects(error, set(found))
            found = {name: x for name, x in found.items() if name not in suspects}
        else:
            # A traced number is no longer valid in a callback, or in a later trace that it was
            # stored for.
            is_stored = any(isinstance(x, jax.core.Tracer) for x in traced[0].consts)
            if is_stored or calls_back(traced[0].jaxpr):
                break
            return found, traced
    return {}, trace({})


def calls_back(program: Any) -> bool:
    """Return whether a jaxpr calls Python while it runs."""
    names = (step.primitive.name for step in program.eqns)
    return any("callback" in name for name in names) or any(
        map(calls_back, core.subjaxprs(program))
    )


def _suspects(error: BaseException, names: set[str]) -> set[str]:
    """Return the settings on the line that failed, or else in its function, or else all."""
    frames = list(_frames(error))
    for frame, number in frames:
        line = linecache.getline(frame.f_code.co_filename, number)
        if found := {name for name in names if f".{name}" in line} & set(frame.f_code.co_names):
            return found
    return next(filter(None, (names & set(x.f_code.co_names) for x, _ in frames)), names)


def _frames(error: BaseException) -> Iterator[tuple[Any, int]]:
    """Yield the frames that are not JAX's own, from the innermost outwards."""
    if error.__cause__:
        yield from _frames(error.__cause__)
    for frame, number in reversed(list(traceback.walk_tb(error.__traceback__))):
        if not frame.f_globals.get("__name__", "").startswith(f"{jax.__name__}."):
            yield frame, number
