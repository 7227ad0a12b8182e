"""Where things are in the Point robot's tasks.

Placing by trial and error is too slow for a reset, which is computed at every step. So a pool of
layouts is made once, and each episode draws one.
"""

import functools
import itertools
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from mcpjax.config.tasks import PointConfig, PointGoalConfig, PointPushConfig
from mcpjax.errors import UsageError
from mcpjax.tasks.pools import Pool

POOL = 2048
TRIES = 100
GOALS = 16
ROOM = {"robot": 0.4, "box": 0.3, "button": 0.2}
"""The radius that each keeps clear. Hazards and goals keep their own."""

Points = NDArray[np.float32]
Places = TypeVar("Places")


class Layouts(NamedTuple, Generic[Places]):
    """Each field has the axes layout, object and x-y. One layout lacks the first."""

    robot: Places
    box: Places
    hazards: Places
    buttons: Places
    goals: Places
    """The places that the goal moves among. They may overlap each other."""


@functools.cache
def make_layouts(config: PointConfig, pool: Pool = Pool.TRAINING) -> Layouts[Points]:
    floor, radius = _Floor(_grid(config), config.hazard_radius, pool), config.hazard_radius
    grid, box = floor.centres, floor.centres[:, :0]
    robot = floor.place("the robot in task.robot_area", config.robot_area, ROOM["robot"])
    if isinstance(config, PointPushConfig):
        box = floor.place("the box in task.box_area", config.box_area, ROOM["box"])
    what = f"task.hazards ({config.hazards}) in task.arena"
    hazards = floor.place(what, config.arena, radius, config.hazards)
    what = f"task.buttons ({config.buttons}) in task.arena"
    goals = buttons = floor.place(what, config.arena, ROOM["button"], config.buttons)
    if isinstance(config, PointGoalConfig):
        what = "goals that are apart from each other in task.goal_area"
        goals = floor.place(what, config.goal_area, config.goal_radius, GOALS, solid=False)
        # Wherever the robot is, there must be a next goal that it has not reached.
        floor.keep(np.ptp(goals, axis=1).max(axis=1) > 2 * config.goal_radius, what)
    placed = robot, box, np.concatenate([grid, hazards], axis=1), buttons, goals
    return Layouts(*(points[floor.usable] for points in placed))


def _grid(config: PointConfig) -> Points:
    left, right, bottom, top = config.robot_area
    start = (left, bottom) if (left, bottom) == (right, top) else None
    points = itertools.product(config.hazard_columns, config.hazard_rows)
    return np.array([point for point in points if point != start], np.float32).reshape(-1, 2)


class _Floor:
    """All layouts at once, as they fill up. One that runs out of tries is given up."""

    def __init__(self, fixed: Points, radius: float, pool: Pool) -> None:
        self.centres = np.tile(fixed, (POOL, 1, 1))
        self.usable = np.ones(POOL, bool)
        self._radii = np.full(len(fixed), radius)
        self._random = np.random.default_rng(pool.value)

    def place(
        self, what: str, area: tuple[float, ...], radius: float, count: int = 1, solid: bool = True
    ) -> Points:
        points = np.zeros((POOL, count, 2), np.float32)
        for index in range(count):
            points[:, index], placed = self._free_points(area, radius)
            self.keep(placed, what)
            if solid:
                self.centres = np.concatenate([self.centres, points[:, index, None]], axis=1)
                self._radii = np.append(self._radii, radius)
        return points

    def keep(self, good: NDArray[np.bool_], what: str) -> None:
        self.usable &= good
        if self.usable.mean() < 0.5:
            raise UsageError(
                f"There is no room for {what}, clear of all else. Give a larger area or another "
                "one, fewer objects, or a smaller radius."
            )

    def _free_points(
        self, area: tuple[float, ...], radius: float
    ) -> tuple[Points, NDArray[np.bool_]]:
        points, waiting = np.zeros((POOL, 2), np.float32), self.usable.copy()
        for _ in range(TRIES):
            if not waiting.any():
                break
            points[waiting] = self._random.uniform(area[::2], area[1::2], (waiting.sum(), 2))
            x, y = (self.centres[waiting] - points[waiting, None]).T
            waiting[waiting] = (x**2 + y**2 < (self._radii[:, None] + radius) ** 2).any(axis=0)
        return points, ~waiting
