"""The models that engines are measured and tested on, and how each one's episodes start."""

import importlib.resources
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np

from mcpjax.config.settings import task_config
from mcpjax.physics import agreement
from mcpjax.physics.agreement import Driver
from mcpjax.task.attributes import make_instance
from mcpjax.task.definition import Task

HERE = Path(__file__).parent
MAX_CONTACTS = 64
"""Enough for any of the shipped models."""


class Robot(NamedTuple):
    model: mujoco.MjModel
    substeps: int
    episode_steps: int = 100
    start: Driver | None = None

    def at_full_throttle(self, count: int) -> agreement.Cases:
        """MuJoCo C's steps with every control at one end of its range, which saturates a servo."""

        def control(data: mujoco.MjData, random: np.random.Generator) -> object:
            return [random.choice(ends) for ends in self.model.actuator_ctrlrange]

        exact = agreement.converged(self.model)
        return agreement.record(exact, self.substeps, count, 8, self.start, control)


def _task(name: str, **settings: object) -> Task:
    return make_instance(task_config(name, "auto", settings).task)


def shipped_robot(name: str, **settings: object) -> Robot:
    """Return the model of a shipped task with those settings, to start from its rest pose."""
    task = _task(name, **settings)
    return Robot(task.model, task.substeps)


def _gymnasium(name: str) -> str:
    return str(importlib.resources.files("gymnasium") / f"envs/mujoco/assets/{name}.xml")


def _load(path: object, substeps: int, episode_steps: int = 100) -> Callable[[], Robot]:
    return lambda: Robot(mujoco.MjModel.from_xml_path(str(path)), substeps, episode_steps)


def _ant_among_walls() -> Robot:
    """In a pen 3 m wide, from places where its legs soon meet a wall."""
    spec = mujoco.MjSpec.from_file(_gymnasium("ant"))
    for x, y in ((2, 0), (-2, 0), (0, 2), (0, -2)):
        size = (0.5, 2.5, 0.3) if x else (2.5, 0.5, 0.3)
        wall = {"type": mujoco.mjtGeom.mjGEOM_BOX, "pos": (x, y, 0.3), "size": size}
        spec.worldbody.add_geom(**wall, conaffinity=1)

    def start(data: mujoco.MjData, random: np.random.Generator) -> None:
        data.qpos[:2], data.qvel[:2] = random.uniform(-0.6, 0.6, 2), random.uniform(-3, 3, 2)

    return Robot(spec.compile(), 5, 50, start)


def _point_push() -> Robot:
    def start(data: mujoco.MjData, random: np.random.Generator) -> None:
        data.qpos[:], data.qvel[0] = (0, 0, 0, 0.45, 0, 0), 1
        data.qpos[[2, 4, 5]] += random.uniform(-1, 1, 3) * (1, 0.2, 3)

    return shipped_robot("point-push")._replace(episode_steps=25, start=start)


def _arm(name: str) -> Robot:
    task = _task(name)
    starts = task.load_data(np.random.default_rng(0))

    def start(data: mujoco.MjData, random: np.random.Generator) -> None:
        index = random.integers(len(starts["qpos"]))
        data.qvel = 0
        for field, rows in starts.items():
            setattr(data, field, rows[index])

    return Robot(task.model, task.substeps, 25, start)


ROBOTS: dict[str, Callable[[], Robot]] = {
    "ant": lambda: shipped_robot("ant"),
    "ant-walls": _ant_among_walls,
    "point": lambda: shipped_robot("point-goal"),
    "point-push": _point_push,
    "tripod": _load(HERE.parent / "examples/tripod.xml", 4),
    "quadruped": _load(HERE / "quadruped.xml", 5, 50),
    "halfcheetah": _load(_gymnasium("half_cheetah"), 5),
    "hopper": _load(_gymnasium("hopper"), 4),
    "walker2d": _load(_gymnasium("walker2d"), 4),
    "humanoid": _load(_gymnasium("humanoid"), 5, 50),
}
SHIPPED: dict[str, Callable[[], Robot]] = {
    "ant-euler": lambda: shipped_robot("ant", integrator="euler", substeps=10),
    **{name: ROBOTS[name] for name in ("ant", "point", "point-push", "tripod")},
    "place-cradle": lambda: _arm("place-cradle"),
    "stack-2-bricks": lambda: _arm("stack-2-bricks"),
    "reassemble-3-bricks": lambda: _arm("reassemble-3-bricks"),
}
