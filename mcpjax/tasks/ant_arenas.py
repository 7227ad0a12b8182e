"""The Ant between walls: it gathers apples, or finds its way through a maze."""

import itertools
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax import Array
from numpy.typing import NDArray

from mcpjax import Bounds, State
from mcpjax.tasks.ant import AntBody, yaw
from mcpjax.tasks.layouts import placed
from mcpjax.tasks.lidar import circles, discs, distance, lidar

WALL_HEIGHT = 2.0
RED, GREEN, BLUE = (0.9, 0.15, 0.1, 1), (0.15, 0.75, 0.2, 1), (0.3, 0.35, 0.95, 1)

EACH = 8
"""Apples, and as many bombs."""
REACH = 1.0
SECTORS, SENSOR_RANGE = 10, 10.0
HAZARD_RADIUS, HAZARD_SENSOR_RANGE = 1.0, 4.0
LAYOUTS = 4096

TIPS = np.array([[0.0, 0.0], [0.0, 8.0]])
"""The maze's start and goal, each of which is moved by up to a metre along x and along y."""
GOAL_RADIUS = 0.5


class AntArena(AntBody):
    """The base class of Ant tasks in a walled arena, with a camera that sees the whole arena."""

    max_contacts = 40
    stagger_episodes = True
    walls: Any = ()
    """A row for each wall: the x and y of its centre, and its half sizes along x and y."""

    def mjcf(self) -> mujoco.MjSpec:
        spec = super().mjcf()
        for x, y, half_x, half_y in self.walls:
            spec.worldbody.add_geom(
                type=mujoco.mjtGeom.mjGEOM_BOX,
                pos=(x, y, WALL_HEIGHT / 2),
                size=(half_x, half_y, WALL_HEIGHT / 2),
                conaffinity=1,
                rgba=(0.45, 0.47, 0.55, 1),
            )
        centres = np.array(self.walls)[:, :2]
        (x, y), span = (centres.max(0) + centres.min(0)) / 2, np.ptp(centres, axis=0).max()
        spec.worldbody.add_camera(
            name="scene", pos=(x, y - 0.5 * span, 1.2 * span), xyaxes=(1, 0, 0, 0, 1.2, 0.47)
        )
        return spec


class AntGather(AntArena, name="ant-gather"):
    """The Ant collects apples and avoids bombs, in a walled square.

    The task is from Duan et al. (2016), as HIRO sets it (Nachum et al. 2018).
    """

    episode_steps = 500
    walls = ((-11, 0, 0.5, 11.5), (0, -11, 11.5, 0.5), (11, 0, 0.5, 11.5), (0, 11, 11.5, 0.5))
    goal_groups = ("apples", "bombs", "place", "time")
    unnormalized_groups = ("time",)
    metric_reductions = {"apples": "sum", "bombs": "sum"}

    hazards: Annotated[int, Bounds(0, 96)] = 0
    """The number of hazards between the apples. A step inside a hazard has a cost of 1."""

    @property
    def has_cost(self) -> bool:
        return self.hazards > 0

    def load_data(self, random: np.random.Generator) -> dict[str, Any]:
        """Hazards lie between the items' points, so that no apple has to be fetched out of one."""
        items = _scattered(range(-10, 10, 2), 2, 2 * EACH, random)
        return {"items": items, "hazards": _scattered(range(-9, 10, 2), 3, self.hazards, random)}

    def start(self, state: State, key: Array) -> State:
        body_key, key = jax.random.split(key)
        layout = (len(state.data["items"]) * jax.random.uniform(key)).astype(jnp.int32)
        extras = {"layout": layout, "left": jnp.ones(2 * EACH, bool)}
        return super().start(state, body_key).replace(extras=extras)

    def observe(self, state: State) -> dict[str, Any]:
        place, (apples, bombs), obs = state.qpos[:2], _sectors(state), self.observe_body(state)
        if self.hazards:
            obs["hazards"] = lidar(
                jnp.append(place, 0), placed(state, "hazards"), HAZARD_SENSOR_RANGE
            )
        time = state.step_count / (self.training_episode_steps or self.episode_steps)
        return obs | {"apples": apples, "bombs": bombs, "place": place, "time": time}

    def reward(self, before: State, action: Array, after: State) -> Array:
        taken = self.log_metrics(after)
        return jnp.asarray(taken["apples"] - taken["bombs"])

    def cost(self, state: State) -> Array:
        return jnp.any(distance(placed(state, "hazards"), state.qpos[None, :2]) < HAZARD_RADIUS)

    def update(self, state: State, key: Array) -> State:
        return state.replace(extras=state.extras | {"left": state.extras["left"] & ~_taken(state)})

    def log_metrics(self, state: State) -> dict[str, Any]:
        apples, bombs = _taken(state).reshape(2, EACH).sum(axis=1)
        return {"apples": apples, "bombs": bombs}

    def draw_markers(self, state: State) -> list[dict[str, Any]]:
        """An item that has been taken lies under the floor."""
        heights = jnp.where(state.extras["left"], 0.35, -2.0)
        apples, bombs = jnp.column_stack([placed(state, "items"), heights]).reshape(2, EACH, 3)
        return [
            {"type": "sphere", "pos": apples, "size": 0.35, "rgba": GREEN},
            {"type": "sphere", "pos": bombs, "size": 0.35, "rgba": RED},
            discs(placed(state, "hazards"), HAZARD_RADIUS, 0.02, BLUE),
        ]

    def draw_map(self, state: State) -> dict[str, Any]:
        return {"hazards": circles(placed(state, "hazards"), HAZARD_RADIUS)} if self.hazards else {}


class AntMaze(AntArena, name="ant-maze"):
    """The Ant walks through a U-shaped maze, and is rewarded only at the goal."""

    episode_steps = 700
    walls = ((4, -4, 10, 2), (4, 12, 10, 2), (-4, 4, 2, 6), (12, 4, 2, 6), (2, 4, 4, 2))
    healthy_heights = (-np.inf, np.inf)
    goal_groups = ("place", "goal")
    metric_reductions = {"success": "final"}

    def start(self, state: State, key: Array) -> State:
        body_key, key = jax.random.split(key)
        place, goal = TIPS + jax.random.uniform(key, (2, 2), minval=-1, maxval=1)
        state = super().start(state, body_key)
        return state.replace(qpos=state.qpos.at[:2].set(place), extras={"goal": goal})

    def observe(self, state: State) -> dict[str, Any]:
        place = state.qpos[:2]
        return self.observe_body(state) | {"place": place, "goal": state.extras["goal"] - place}

    def reward(self, before: State, action: Array, after: State) -> Array:
        return _at_goal(after)

    def terminated(self, state: State) -> Array:
        return super().terminated(state) | _at_goal(state)

    def log_metrics(self, state: State) -> dict[str, Any]:
        return {"success": _at_goal(state)}

    def draw_markers(self, state: State) -> list[dict[str, Any]]:
        return [discs(state.extras["goal"][None], GOAL_RADIUS, 0.02, GREEN)]

    def draw_map(self, state: State) -> dict[str, Any]:
        return {"target": state.extras["goal"]}


def _at_goal(state: State) -> Array:
    return distance(state.qpos[:2], state.extras["goal"]) <= GOAL_RADIUS


def _taken(state: State) -> Array:
    near = distance(placed(state, "items"), state.qpos[None, :2]) < REACH
    return jnp.logical_and(state.extras["left"], near)


def _sectors(state: State) -> Array:
    """Return 1 - d / range for the nearest apple in each sector, and then for the nearest bomb.

    The sectors run anticlockwise from behind the torso.
    """
    items, place = placed(state, "items"), state.qpos[None, :2]
    x, y = (items - place).T
    turns = (jnp.arctan2(y, x) - yaw(state)) / (2 * jnp.pi) + 0.5
    sector = jnp.floor(SECTORS * turns).astype(jnp.int32) % SECTORS
    strength = state.extras["left"] * jnp.maximum(1 - distance(items, place) / SENSOR_RANGE, 0)
    readings = jnp.where(sector[:, None] == jnp.arange(SECTORS)[None], strength[:, None], 0)
    return readings.reshape(2, EACH, SECTORS).max(axis=1)


def _scattered(
    axis: range, clearing: float, count: int, random: np.random.Generator
) -> NDArray[np.int8]:
    """For each layout, distinct points of a square grid, at least `clearing` from the start."""
    points = np.array([p for p in itertools.product(axis, axis) if np.hypot(*p) >= clearing], "i1")
    return points[random.random((LAYOUTS, len(points))).argsort(axis=1)[:, :count]]
