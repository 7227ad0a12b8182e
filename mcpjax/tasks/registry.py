"""Tasks by name. Stored runs name their task, and never an import path."""

from collections.abc import Callable
from typing import Any, NamedTuple

from mcpjax.config.catalogue import BorrowedConfig, OwnConfig
from mcpjax.config.tasks import TaskConfig
from mcpjax.errors import UnsupportedModel
from mcpjax.physics.choice import caveat, resolve_engine
from mcpjax.tasks.ant import Ant
from mcpjax.tasks.ant_waypoints import AntWaypoints
from mcpjax.tasks.arm.tasks import Place, Reassemble, Stack
from mcpjax.tasks.borrowed import Borrowed
from mcpjax.tasks.mountain_car import MountainCar
from mcpjax.tasks.navigation import Navigation
from mcpjax.tasks.own.task import Own
from mcpjax.tasks.point import Point
from mcpjax.tasks.task import Task

TASKS: dict[str, Callable[[Any, str], Task]] = {
    "ant": Ant,
    "ant-waypoints": AntWaypoints,
    "mountain-car": MountainCar,
    "point-goal": Point,
    "point-buttons": Point,
    "point-push": Point,
    "navigation": Navigation,
    "stack-2-bricks": Stack,
    "place-cradle": Place,
    "reassemble-3-bricks": Reassemble,
}


def make_task(config: TaskConfig, engine: str) -> Task:
    if isinstance(config, OwnConfig):
        return Own(config, engine)
    if isinstance(config, BorrowedConfig):
        return Borrowed(config, engine)
    return TASKS[config.name](config, engine)


class Choice(NamedTuple):
    task: Task
    engine: str
    remark: str
    """What the user should know of this engine on this task, after a space. Mostly nothing."""


def choose_engine(config: TaskConfig, asked: str) -> Choice:
    """The task on the engine that was asked for. For `auto`, on the fastest that can run it."""
    engine = resolve_engine(asked)
    try:
        task = make_task(config, engine)
    except UnsupportedModel as error:
        if asked != "auto":
            raise UnsupportedModel(f"{error} Use --engine native.") from None
        return Choice(make_task(config, "native"), "native", f" {error}")
    return Choice(task, engine, caveat(engine, getattr(task, "model", None)))
