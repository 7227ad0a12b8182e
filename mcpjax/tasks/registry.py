"""Tasks by name. Stored runs name their task, and never an import path."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax

from mcpjax.config.catalogue import CustomConfig, ExternalConfig
from mcpjax.config.tasks import TaskConfig
from mcpjax.errors import EngineFailure
from mcpjax.physics.choice import candidates, caveat, device_for
from mcpjax.tasks.ant import Ant
from mcpjax.tasks.ant_gather import AntGather
from mcpjax.tasks.ant_maze import AntMaze
from mcpjax.tasks.ant_waypoints import AntWaypoints
from mcpjax.tasks.arm.tasks import Place, Reassemble, Stack
from mcpjax.tasks.custom.task import CustomTask
from mcpjax.tasks.external import ExternalTask
from mcpjax.tasks.humanoid import Humanoid
from mcpjax.tasks.mountain_car import MountainCar
from mcpjax.tasks.navigation import Navigation
from mcpjax.tasks.planar import Planar
from mcpjax.tasks.point import Point
from mcpjax.tasks.task import Task

TASKS: dict[str, Callable[[Any, str], Task]] = {
    "ant": Ant,
    "ant-waypoints": AntWaypoints,
    "ant-gather": AntGather,
    "ant-maze": AntMaze,
    "mountain-car": MountainCar,
    "point-goal": Point,
    "point-buttons": Point,
    "point-push": Point,
    "navigation": Navigation,
    "stack-2-bricks": Stack,
    "place-cradle": Place,
    "reassemble-3-bricks": Reassemble,
    "halfcheetah": Planar,
    "hopper": Planar,
    "walker2d": Planar,
    "humanoid": Humanoid,
}


def make_task(config: TaskConfig, engine: str) -> Task:
    if isinstance(config, CustomConfig):
        return CustomTask(config, engine)
    if isinstance(config, ExternalConfig):
        return ExternalTask(config, engine)
    return TASKS[config.name](config, engine)


class Choice(NamedTuple):
    task: Task
    engine: str
    failures: str
    """Why the engines before it could not start, each after a space."""
    caveat: str
    """What the user should know of this engine on this task, after a space. Mostly nothing."""

    def __str__(self) -> str:
        return f"Stepping on the {self.engine} engine.{self.failures}{self.caveat}"


def choose_engine(config: TaskConfig, asked: str, after: str = "") -> Choice:
    """The task on the engine that was asked for. For `auto`, on the fastest that can start.

    `after` is one that has since failed.
    """
    engines, failures = candidates(asked), ""
    for engine in engines[engines.index(after) + 1 if after else 0 :]:
        try:
            with jax.default_device(device_for(engine)):
                task = make_task(config, engine)
        except EngineFailure as error:
            failures += f" {error}"
        else:
            remarks = caveat(engine, getattr(task, "model", None))
            remarks += "".join(f" {misuse}" for misuse in getattr(task, "misuses", ()))
            return Choice(task, engine, failures, remarks)
    raise EngineFailure(f"{failures.strip()} Use --engine native, or --engine auto.")
