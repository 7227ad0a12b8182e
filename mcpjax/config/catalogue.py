"""Every task's settings class, by name: our own, those of other libraries, and the user's."""

import functools
import importlib
import importlib.metadata
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from mcpjax.config.tasks import (
    GYMNASIUM_IDS,
    TASK_CONFIGS,
    AntGatherConfig,
    AntMazeConfig,
    GymnasiumConfig,
    RobotConfig,
    TaskConfig,
)
from mcpjax.config.values import Count, Natural
from mcpjax.errors import UsageError, unknown

ENTRY_POINTS = "mcpjax.tasks"
LIBRARIES = ("brax", "playground")
ROBOTS = {"go1-joystick": ("mcpjax.robots.go1", "A Unitree Go1 follows velocity commands.")}
"""Our tasks that are written as a user's are. Their modules need JAX, so each waits until used."""
LISTENERS: list[Callable[[str], None]] = []
"""Each is told the name of a task that is added."""
_OFFERED: dict[str, Callable[[], type["CustomConfig"]]] = {}


@dataclass(frozen=True)
class CustomConfig(TaskConfig):
    """The settings of a `mcpjax.Task`. Each has a subclass, with its own added."""

    definition: ClassVar[Any]
    scored_with: ClassVar[dict[str, Any]]
    redeclared: ClassVar[Callable[[], type["CustomConfig"]]]
    """It gives this class with the defaults that the user's class has now."""
    substeps: Count = 5
    """Physics steps in a control step."""

    @property
    def has_cost(self) -> bool:
        return bool(self.definition._defines("cost"))

    def reference(self) -> Self:
        return replace(self, **self.scored_with)


@dataclass(frozen=True)
class ExternalConfig(TaskConfig):
    """An environment of brax or of MuJoCo Playground."""

    episode_steps: Natural = 0
    """As for any task, but 0 is the environment's own."""
    privileged_critic: bool = True
    """The critics also see a Playground environment's `privileged_state`, if it has one."""
    domain_randomization: bool = True
    """Each episode draws its model from a Playground environment's randomiser, if it has one."""

    @property
    def engine(self) -> str:
        return "mjx"


def task_class(name: str) -> type[TaskConfig]:
    if name.partition(":")[0] in LIBRARIES:
        return ExternalConfig
    if name not in TASK_CONFIGS:
        load_plugins()
    if (name := own_name(name)) in ROBOTS.keys() - TASK_CONFIGS.keys():
        load_robots()
    if name not in TASK_CONFIGS and name in _OFFERED:
        add_task(name, _OFFERED[name]())
    if name not in TASK_CONFIGS:
        error = unknown("task", name, {*TASK_CONFIGS, *ROBOTS, *GYMNASIUM_IDS})
        raise UsageError(f"{error} If it is your own, import it first, or give --import FILE.")
    if issubclass(kind := TASK_CONFIGS[name], CustomConfig):
        TASK_CONFIGS[name] = kind.redeclared()
    return TASK_CONFIGS[name]


def own_name(name: str) -> str:
    """Ours for one of Gymnasium's ids."""
    return name if name in TASK_CONFIGS else GYMNASIUM_IDS.get(name, name)


def same_robot(one: type[TaskConfig], other: type[TaskConfig]) -> bool:
    """Whether two tasks share more than any two do, so that a recipe's settings suit both."""
    shared = set(one.__mro__) & set(other.__mro__)
    return one is other or bool(shared - {*RobotConfig.__mro__, CustomConfig, ExternalConfig})


def add_task(name: str, kind: type[CustomConfig]) -> None:
    """It replaces an earlier one of the user's, so that a notebook's cell can run again.

    It also replaces those of ours whose names were free for users in the first release.
    """
    if not re.fullmatch(r"\w[\w-]*", name) or name in LIBRARIES:
        raise UsageError(f"A task's name has letters, digits, - and _, such as my-robot: {name!r}.")
    free = CustomConfig | GymnasiumConfig | AntGatherConfig | AntMazeConfig
    if not issubclass(TASK_CONFIGS.get(name, CustomConfig), free):
        raise UsageError(f"mcpjax has a task called {name}. Give yours another name.")
    TASK_CONFIGS[name] = kind
    for listener in LISTENERS:
        listener(name)


def offer_task(name: str, declare: Callable[[], type[CustomConfig]]) -> None:
    """One that is added only if it is asked for, since it may be a mere base for others."""
    if name in _OFFERED and issubclass(TASK_CONFIGS.get(name, TaskConfig), CustomConfig):
        del TASK_CONFIGS[name]
    _OFFERED[name] = declare


def load_robots() -> None:
    """A user's task of the same name stays."""
    for name, (module, _) in ROBOTS.items():
        if name not in TASK_CONFIGS:
            importlib.import_module(module)


@functools.cache
def load_plugins() -> None:
    """Import the modules that installed packages offer. A broken one spoils no other."""
    for entry in importlib.metadata.entry_points(group=ENTRY_POINTS):
        try:
            entry.load()
        except Exception as error:
            warnings.warn(f"The tasks of {entry.value} did not load: {error!r}", stacklevel=1)
