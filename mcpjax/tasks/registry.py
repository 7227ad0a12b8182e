"""Tasks by name. Stored runs name their task, and never an import path."""

from collections.abc import Callable
from typing import Any

from mcpjax.config.catalogue import BorrowedConfig, OwnConfig
from mcpjax.config.tasks import TaskConfig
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
