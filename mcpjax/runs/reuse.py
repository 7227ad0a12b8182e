"""Keeping the latest run's compiled programs, for a next run that differs only in their arguments.

JAX's persistent cache would also find those programs, but only after seconds of tracing.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from mcpjax import digests
from mcpjax.config.settings import settings_of
from mcpjax.extensions import SHIPPED_NETWORKS
from mcpjax.learning.trainer import Trainer, Updater
from mcpjax.methods.scheme import Scheme

Program = TypeVar("Program")
_NOT_COMPILED = ("name", "seed", "log.", "eval.", "task.")
"""The environment's key stands for the task's settings."""


class Shelf:
    """The programs that were made for one key."""

    def __init__(self) -> None:
        self._programs: dict[object, Any] = {}

    def get(self, name: object, make: Callable[[], Program]) -> Program:
        if name not in self._programs:
            self._programs[name] = make()
        return self._programs[name]


_LATEST: dict[str, Shelf] = {}


def shelf_for(scheme: Scheme, updater: Updater, given: Sequence[Any], *others: object) -> Shelf:
    """`given` has each run's arrays from other runs, and `others` all else that is compiled in."""
    config, course = scheme.config, updater.course
    kinds = {layer.policy.kind for layer in course.agent.layers}
    # No digest covers all of a user's objective, network or teacher.
    is_ours = kinds <= set(SHIPPED_NETWORKS) and not (course.classes or config.teacher)
    if not (is_ours and course.env.program_key) or config.objective:
        return Shelf()
    tunables = course.batch.tunables if isinstance(updater, Trainer) else {}
    arguments = {f"{config.learner}.{name}" for name in tunables}
    settings = {
        name: x
        for name, x in settings_of(config).items()
        if name not in arguments and not name.startswith(_NOT_COMPILED)
    }
    key = digests.digest(
        *(settings, scheme.compiles_seed and config.seed, course.env.program_key),
        *(json.dumps(course.agent.spec), list(map(digests.of_arrays, given)), others),
    )
    shelf = _LATEST.pop(key, None) or Shelf()
    _LATEST.clear()
    return _LATEST.setdefault(key, shelf)


def forget_programs() -> None:
    _LATEST.clear()
