"""Tasks by name, and the settings that every task has."""

import functools
import importlib
import importlib.metadata
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

from mcpjax.config.values import Count, Natural
from mcpjax.errors import IMPORT_IT, UsageError, unknown

ENTRY_POINTS = "mcpjax.tasks"
LIBRARIES = ("brax", "playground")
DEFAULT_TASK = "ant"
GYMNASIUM_IDS = {
    "HalfCheetah-v5": "halfcheetah",
    "Hopper-v5": "hopper",
    "Walker2d-v5": "walker2d",
    "Humanoid-v5": "humanoid",
}
_NAMED_CLASS = re.compile(
    r'^class \w+\((?!.*Teacher).*name="(.+)"\):\n +"""([^"\n]+)', re.MULTILINE
)


@dataclass(frozen=True)
class TaskConfig:
    """The settings that every task has. `task.name` selects a subclass that adds the task's own."""

    alternatives: ClassVar[tuple[tuple[str, ...], ...]] = ()
    """Sets of settings of which only one may be given."""

    name: str = ""
    """The name of the task. `mcpjax list` shows all tasks."""
    episode_steps: Count = 1000
    """The time limit of an episode, in control steps."""

    @property
    def has_cost(self) -> bool:
        return False

    @property
    def has_mirror(self) -> bool:
        return False

    @property
    def goal_count(self) -> int:
        return 0

    @property
    def engine(self) -> str:
        """The one engine that the task runs on, if it has no choice."""
        return ""

    def reference(self) -> Self:
        """Return the settings that evaluations use, which are without the shortcuts of training."""
        return self

    def check(self) -> None:
        """Refuse settings that contradict each other."""

    @classmethod
    def same_robot(cls, other: type["TaskConfig"]) -> bool:
        """Return whether a recipe's settings for this task also suit the other."""
        return cls is other


@dataclass(frozen=True)
class LibraryConfig(TaskConfig):
    """The settings of an environment from brax or from MuJoCo Playground."""

    episode_steps: Natural = 0
    """The time limit of an episode, in control steps. 0 uses the environment's own limit."""
    privileged_critic: bool = True
    """Let the critics also see a Playground environment's `privileged_state`, if it has one."""
    domain_randomization: bool = True
    """Draw each episode's model from a Playground environment's domain randomiser, if it has
    one."""

    @property
    def engine(self) -> str:
        return "mjx"


Declaration = Callable[[], type[TaskConfig]]
"""It returns the settings class of a `Task`, with the defaults that the task has now."""

TASKS: dict[str, Declaration] = {}
"""The tasks that have been imported, by name."""
LISTENERS: list[Callable[[str], None]] = []
"""Each is told the name of a task that is added."""
_OFFERED: dict[str, Declaration] = {}


class ShippedTask(NamedTuple):
    module: str
    summary: str


@functools.cache
def shipped_tasks() -> dict[str, ShippedTask]:
    """Find the tasks in `mcpjax/tasks/` from their source, since importing them loads JAX."""
    package, found = Path(__file__).parents[1], {}
    for path in sorted(package.glob("tasks/**/*.py")):
        module = ".".join(("mcpjax", *path.relative_to(package).with_suffix("").parts))
        for name, summary in _NAMED_CLASS.findall(path.read_text(encoding="utf-8")):
            found[name] = ShippedTask(module.removesuffix(".__init__"), summary)
    return found


def task_class(name: str) -> type[TaskConfig]:
    """Return the settings class of the task with that name, and import the task if it is ours."""
    if name.partition(":")[0] in LIBRARIES:
        return LibraryConfig
    if (name := own_name(name)) in shipped_tasks():
        importlib.import_module(shipped_tasks()[name].module)
    if name not in TASKS:
        load_plugins()
    if name not in TASKS and name in _OFFERED:
        add_task(name, _OFFERED[name])
    if name not in TASKS:
        raise unknown("task", name, {*TASKS, *shipped_tasks(), *GYMNASIUM_IDS}, IMPORT_IT)
    return TASKS[name]()


def task_names() -> list[str]:
    return list(dict.fromkeys([*shipped_tasks(), *TASKS]))


def own_name(name: str) -> str:
    """Return our name for one of Gymnasium's ids, and any other name as it is."""
    return name if name in TASKS else GYMNASIUM_IDS.get(name, name)


def add_task(name: str, declare: Declaration, is_shipped: bool = False) -> None:
    """Register a task. It replaces the user's earlier one, so a notebook's cell can run again."""
    if not re.fullmatch(r"\w[\w-]*", name) or name in LIBRARIES:
        raise UsageError(
            f"A task cannot be called {name!r}. Use only letters, digits, - and _, as in my-robot. "
            "The names brax and playground are reserved."
        )
    if name in shipped_tasks() and not is_shipped:
        raise UsageError(f"mcpjax has a task called {name}. Give yours another name.")
    declare()
    TASKS[name] = declare
    for listener in LISTENERS:
        listener(name)


def offer_task(name: str, declare: Declaration) -> None:
    """Register a task only once it is asked for, since it may be a mere base for others."""
    if name in _OFFERED and name not in shipped_tasks():
        TASKS.pop(name, None)
    _OFFERED[name] = declare


@functools.cache
def load_plugins() -> None:
    """Import the modules that installed packages offer. A broken one spoils no other."""
    for entry in importlib.metadata.entry_points(group=ENTRY_POINTS):
        try:
            entry.load()
        except Exception as error:
            warnings.warn(f"The tasks of {entry.value} did not load: {error!r}", stacklevel=1)
