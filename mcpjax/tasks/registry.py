"""Tasks by name. Stored runs name their task, and never an import path."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax

from mcpjax.config.catalogue import CustomConfig, ExternalConfig
from mcpjax.config.tasks import TaskConfig
from mcpjax.errors import EngineFailure
from mcpjax.physics.choice import candidates, caveat, device_for
from mcpjax.physics.convergence import describe, options_in_force
from mcpjax.tasks.ant import Ant
from mcpjax.tasks.ant_gather import AntGather
from mcpjax.tasks.ant_maze import AntMaze
from mcpjax.tasks.ant_waypoints import AntWaypoints
from mcpjax.tasks.arm.tasks import Place, Reassemble, Stack
from mcpjax.tasks.custom.task import CustomTask
from mcpjax.tasks.engine_check import EngineCheck
from mcpjax.tasks.external import ExternalTask
from mcpjax.tasks.humanoid import Humanoid
from mcpjax.tasks.mountain_car import MountainCar
from mcpjax.tasks.navigation import Navigation
from mcpjax.tasks.planar import Planar
from mcpjax.tasks.point import Point
from mcpjax.tasks.pools import Pool
from mcpjax.tasks.task import Task

MOST_SLOWDOWN = 1.25
"""`auto` leaves the vector engine for the native one only beyond this, so noise does not decide."""
OTHER_ENGINES = "Use --engine native, or --engine auto."

TASKS: dict[str, Callable[..., Task]] = {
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


def make_task(config: TaskConfig, engine: str, pool: Pool = Pool.TRAINING) -> Task:
    if isinstance(config, CustomConfig):
        return CustomTask(config, engine, pool)
    if isinstance(config, ExternalConfig):
        return ExternalTask(config, engine)
    kind = TASKS[config.name]
    return kind(config, engine, pool) if hasattr(kind, "has_pool") else kind(config, engine)


class Choice(NamedTuple):
    task: Task
    engine: str
    failures: str
    """Why the engines before it could not start, each after a space."""
    caveat: str
    """What the user should know of this engine on this task, after a space. Mostly nothing."""

    def __str__(self) -> str:
        return f"Stepping on the {self.engine} engine.{self.failures}{self.caveat}"


def choose_engine(
    config: TaskConfig, asked: str, first: str = "", check_mjx: bool = True
) -> Choice:
    """Build the task on the engine that was asked for. `auto` takes the fastest that is right.

    With `first`, `auto` skips the engines before that one, and takes it however fast it is.
    Without `check_mjx`, the caller checks the MJX engines, whose steps are slow to compile.
    """
    engines, failures = candidates(asked), ""
    for engine in engines[engines.index(first) if first else 0 :]:
        try:
            with jax.default_device(device_for(engine)):
                check = EngineCheck(task := make_task(config, engine))
                if check_mjx or engine == "vector":
                    check.require_agreement()
                if engine == "vector" and asked == "auto" and not first:
                    _require_speed(check.slowdown())
        except EngineFailure as error:
            failures += f" {error}"
        else:
            return Choice(task, engine, failures, _remarks(task, engine))
    raise EngineFailure(f"{failures.strip()} {OTHER_ENGINES}")


def solver_of(task: Task) -> str | None:
    """Say how the task's constraints are solved. It is None for a task without a MuJoCo model."""
    if not (simulation := getattr(task, "simulation", None)):
        return "the environment's own" if isinstance(task, ExternalTask) else None
    return describe(options_in_force(simulation.engine.name, simulation.engine.model))


def _require_speed(slowdown: float) -> None:
    if slowdown > MOST_SLOWDOWN:
        raise EngineFailure(
            f"The vector engine takes {slowdown:.1f} times as long as MuJoCo C on this model."
        )


def _remarks(task: Any, engine: str) -> str:
    if not hasattr(task, "model"):
        return ""
    stepped = task.simulation.engine.model if hasattr(task, "simulation") else task.model
    return caveat(engine, task.model.opt, options_in_force(engine, stepped))
