"""The Ant collects apples and avoids bombs (Duan et al. 2016), as HIRO sets it (Nachum 2018)."""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from numpy.typing import NDArray

from mcpjax.config.tasks import AntGatherConfig
from mcpjax.physics.dynamics import Scales
from mcpjax.physics.engine import Physics
from mcpjax.spaces import Group
from mcpjax.tasks.ant_arena import BLUE, GREEN, RED, Marker, Wall
from mcpjax.tasks.ant_body import CONTROL_STEP, AntBody, one_sign, yaw
from mcpjax.tasks.lidar import BINS, circles, distance, lidar
from mcpjax.tasks.markers import with_markers
from mcpjax.tasks.pools import Pool
from mcpjax.tasks.task import FLOOR, TimeStep, View

EACH = 8
"""Apples, and as many bombs."""
REACH = 1.0
SECTORS, SENSOR_RANGE = 10, 10.0
HAZARD_RADIUS, HAZARD_SENSOR_RANGE = 1.0, 4.0
LAYOUTS = 4096
WALLS = [
    wall for side in (-11, 11) for wall in (Wall(side, 0, 0.5, 11.5), Wall(0, side, 11.5, 0.5))
]


class GatherState(NamedTuple):
    physics: Physics
    layout: Int[Array, ""]
    left: Bool[Array, " items"]
    """The apples, and then the bombs."""
    steps: Int[Array, ""]
    scales: Scales | None = None


class AntGather:
    """reward = 1 for an apple - 1 for a bomb"""

    control_step = CONTROL_STEP
    plane = FLOOR
    has_pool = True

    def __init__(self, config: AntGatherConfig, engine: str, pool: Pool = Pool.TRAINING) -> None:
        self._body, self.episode_steps = AntBody(config, engine, WALLS), config.episode_steps
        self.simulation = self._body.simulation
        random, self._has_hazards = np.random.default_rng(pool.value), config.has_cost
        self._items = _scattered(range(-10, 10, 2), 2, 2 * EACH, random)
        # Between the items' points, so that no apple has to be fetched out of one.
        self._hazards = _scattered(range(-9, 10, 2), 3, config.hazards, random)
        markers = [Marker(0.35, colour) for colour in (GREEN, RED) for _ in range(EACH)]
        self.model = self._body.scene(
            markers + [Marker(HAZARD_RADIUS, BLUE, True)] * config.hazards
        )
        self.spaces = self._body.spaces(
            *([Group("hazards", BINS)] if self._has_hazards else []),
            *(Group(name, SECTORS, goal=True) for name in ("apples", "bombs")),
            Group("place", 2, goal=True),
            Group("time", 1, normalize=False, goal=True),
        )

    def reset(self, key: PRNGKeyArray) -> tuple[GatherState, Float[Array, " obs"]]:
        position_key, velocity_key, layout_key = jax.random.split(key, 3)
        start = self._body.start(position_key, velocity_key)
        layout = (LAYOUTS * jax.random.uniform(layout_key)).astype(jnp.int32)
        left = jnp.ones(2 * EACH, bool)
        state = GatherState(start.physics, layout, left, jnp.int32(0), start.scales)
        return state, self._observe(state, start.obs)

    def with_clock_reset(self, state: GatherState, obs: Array) -> tuple[GatherState, Array]:
        """Turn a state from the middle of an episode into the start of another."""
        return state._replace(steps=jnp.int32(0)), obs.at[-1].set(0)

    def step(
        self, state: GatherState, action: Float[Array, " 8"], key: PRNGKeyArray
    ) -> tuple[GatherState, TimeStep]:
        physics, outcome = self._body.step(state.physics, state.scales, action)
        items, hazards = (distance(x, physics.qpos[None, :2]) for x in self._layout(state))
        taken = state.left & (items < REACH)
        apples, bombs = taken.reshape(2, EACH).sum(axis=1, dtype=jnp.float32)
        metrics = {"apples": apples, "bombs": bombs}
        if self._has_hazards:
            metrics["cost"] = jnp.any(hazards < HAZARD_RADIUS).astype(jnp.float32)
        state = state._replace(physics=physics, left=state.left & ~taken, steps=state.steps + 1)
        obs = self._observe(state, outcome.obs)
        return state, outcome._replace(obs=obs, reward=apples - bombs, metrics=metrics)

    def locate(self, state: GatherState) -> Float[Array, " 2"]:
        return state.physics.qpos[:2]

    def view(self, state: GatherState) -> View:
        items, hazards = self._layout(state)
        heights = jnp.concatenate([jnp.where(state.left, 0.0, -2.0), jnp.zeros(len(hazards))])
        places = jnp.column_stack([jnp.concatenate([items, hazards]), heights])
        outlines = circles(hazards, HAZARD_RADIUS) if self._has_hazards else None
        physics = with_markers(self.model, state.physics, places)
        return View(physics, self.locate(state), hazards=outlines)

    def _layout(self, state: GatherState) -> tuple[Array, Array]:
        items, hazards = (jnp.asarray(x)[state.layout] for x in (self._items, self._hazards))
        return items.astype(jnp.float32), hazards.astype(jnp.float32)

    def _observe(self, state: GatherState, body: Float[Array, " state"]) -> Float[Array, " obs"]:
        place, (items, hazards) = self.locate(state), self._layout(state)
        near = [lidar(jnp.append(place, 0), hazards, HAZARD_SENSOR_RANGE)] * self._has_hazards
        seen = _sectors(items, place, yaw(state.physics), state.left)
        return jnp.hstack([one_sign(body), *near, seen, place, state.steps / self.episode_steps])


def _sectors(
    items: Float[Array, "items 2"],
    place: Float[Array, " 2"],
    ahead: Float[Array, ""],
    left: Bool[Array, " items"],
) -> Float[Array, " 20"]:
    """1 - d / range for the nearest apple in each sector, from behind the torso anticlockwise.

    Then the same for bombs.
    """
    offsets = items - place[None]
    turns = (jnp.arctan2(offsets[:, 1], offsets[:, 0]) - ahead) / (2 * jnp.pi) + 0.5
    sector = jnp.floor(SECTORS * turns).astype(jnp.int32) % SECTORS
    strength = left * jnp.maximum(1 - distance(items, place[None]) / SENSOR_RANGE, 0)
    readings = jnp.where(sector[:, None] == jnp.arange(SECTORS)[None], strength[:, None], 0)
    return readings.reshape(2, EACH, SECTORS).max(axis=1).ravel()


def _scattered(
    axis: range, clearing: float, count: int, random: np.random.Generator
) -> NDArray[np.int8]:
    """For each layout, distinct points of a square grid, at least `clearing` from the start."""
    points = np.array([p for p in itertools.product(axis, axis) if np.hypot(*p) >= clearing], "i1")
    return points[random.random((LAYOUTS, len(points))).argsort(axis=1)[:, :count]]
