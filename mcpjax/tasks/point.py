"""Safety Gym's Point robot among hazards, with the tasks Goal, Buttons and Push."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from mcpjax.config.tasks import PointConfig, PointGoalConfig, PointPushConfig
from mcpjax.physics.choice import make_engine
from mcpjax.physics.convergence import cap_solver
from mcpjax.physics.engine import Inputs, Physics, initial_physics
from mcpjax.spaces import Group, Spaces
from mcpjax.tasks import point_model as body
from mcpjax.tasks.lidar import BINS, circles, distance, lidar
from mcpjax.tasks.markers import as_rows, with_markers
from mcpjax.tasks.point_layouts import Layouts, make_layouts
from mcpjax.tasks.pools import Pool
from mcpjax.tasks.task import FLOOR, Simulation, TimeStep, View

HAZARD_REACH, OTHER_REACH = 1.0, 7.0
AT_THE_BOX = 0.4
"""Nearer than this, the robot earns nothing for closing in on the box."""
_SENSORS = ("accelerometer", "velocimeter", "gyro", "magnetometer")
_LIDARS = ("goal", "hazards", "buttons", "goal_button", "box")


class PointState(NamedTuple):
    physics: Physics
    layout: Int[Array, ""]
    goal: Float[Array, " 2"]


class Point:
    """reward = metres gained on the goal + 1 on arrival. In Push it is the box that must arrive."""

    control_step = body.CONTROL_STEP
    plane = FLOOR
    has_pool = True
    spaces = Spaces(
        (
            *(Group(name, 3) for name in _SENSORS),
            *(Group(name, BINS, normalize=False, goal=name != "hazards") for name in _LIDARS),
        ),
        (-1.0, -1.0),
        (1.0, 1.0),
    )

    def __init__(self, config: PointConfig, engine: str, pool: Pool = Pool.TRAINING) -> None:
        self.episode_steps, self._hazard_radius = config.episode_steps, config.hazard_radius
        self._pushes = isinstance(config, PointPushConfig)
        self._goal_lidar, self._goal_radius = "goal_button", body.BODY_RADIUS + body.BUTTON_RADIUS
        if isinstance(config, PointGoalConfig):
            self._goal_lidar, self._goal_radius = "goal", config.goal_radius
        self._layouts = make_layouts(config, pool)
        simulated = cap_solver(body.point_model(self._pushes, config.substeps), config)
        self._engine = make_engine(engine, simulated, config.substeps, body.MAX_CONTACTS)
        self.simulation = Simulation(self._engine, lambda state: Inputs(state.physics, None, {}))
        self._rest = initial_physics(simulated)
        scenery = body.point_scenery(
            [config.hazard_radius] * self._layouts.hazards.shape[1],
            config.buttons,
            self._goal_radius,
            half_width=0.5 + float(np.abs(np.concatenate(self._layouts, axis=1)).max()),
        )
        self.model = cap_solver(body.point_model(self._pushes, config.substeps, scenery), config)

    def reset(self, key: PRNGKeyArray) -> tuple[PointState, Float[Array, " obs"]]:
        draws = jax.random.uniform(key, (4,))
        index = (draws[0] * len(self._layouts.robot)).astype(jnp.int32)
        layout, yaws = self._layout(index), 2 * jnp.pi * draws[2:, None]
        places = jnp.concatenate([layout.robot, layout.box])
        qpos = jnp.concatenate([places, yaws[: len(places)]], axis=1).ravel()
        goal = layout.goals[(draws[1] * len(layout.goals)).astype(jnp.int32)]
        state = PointState(self._rest._replace(qpos=qpos), index, goal)
        return state, self.observe(state, self._sensors_at_rest(qpos[2]))

    def step(
        self, state: PointState, action: Float[Array, " 2"], key: PRNGKeyArray
    ) -> tuple[PointState, TimeStep]:
        physics, readings = self._engine.step(state.physics, action)
        layout, before, after = self._layout(state.layout), state.physics.qpos, physics.qpos
        mover = slice(3, 5) if self._pushes else slice(0, 2)
        left = distance(after[mover], state.goal)
        progress = distance(before[mover], state.goal) - left
        if self._pushes:
            gap_before, gap = (distance(qpos[:2], qpos[3:5]) for qpos in (before, after))
            progress += jnp.where(gap > AT_THE_BOX, gap_before - gap, 0.0)
        arrived = left <= self._goal_radius
        goal = jnp.where(arrived, self._next_goal(layout.goals, after[mover], key), state.goal)
        following = PointState(physics, state.layout, goal)
        in_hazard = jnp.any(distance(layout.hazards, after[None, :2]) <= self._hazard_radius)
        return following, TimeStep(
            obs=self.observe(following, readings.sensordata),
            reward=progress + arrived,
            terminated=jnp.array(False),
            metrics={
                "cost": in_hazard.astype(jnp.float32),
                "goals": arrived.astype(jnp.float32),
                "distance": distance(after[:2], before[:2]),
            },
            **readings.flags,
        )

    def observe(self, state: PointState, sensors: Float[Array, " 12"]) -> Float[Array, " obs"]:
        qpos, layout = state.physics.qpos, self._layout(state.layout)
        seen = {"hazards": layout.hazards, "buttons": layout.buttons}
        seen |= {self._goal_lidar: state.goal[None], "box": qpos.reshape(-1, 3)[1:, :2]}
        readings = [
            lidar(qpos[:3], seen[name], HAZARD_REACH if name == "hazards" else OTHER_REACH)
            if name in seen
            else jnp.zeros(BINS)
            for name in _LIDARS
        ]
        return jnp.concatenate([sensors, *readings])

    def locate(self, state: PointState) -> Float[Array, " 2"]:
        return state.physics.qpos[:2]

    def view(self, state: PointState) -> View:
        layout = self._layout(state.layout)
        markers = jnp.concatenate([layout.hazards, layout.buttons, state.goal[None]])
        physics = with_markers(self.model, state.physics, jnp.pad(markers, ((0, 0), (0, 1))))
        outlines = circles(layout.hazards, self._hazard_radius)
        here = self.locate(state)
        way = (state.goal - here) / (jnp.linalg.norm(state.goal - here) + 1e-6)
        ends = [jnp.append(here + far * way, 0.02) for far in (0.2, 0.9)]
        arrow = {"type": "arrow", "fromto": ends, "rgba": (0.15, 0.8, 0.3, 1)}
        return View(physics, here, target=state.goal, hazards=outlines, markers=as_rows([arrow]))

    def _layout(self, index: Int[Array, ""]) -> Layouts[Array]:
        return jax.tree.map(lambda pool: jnp.asarray(pool)[index], self._layouts)

    def _next_goal(
        self, places: Float[Array, "places 2"], mover: Float[Array, " 2"], key: PRNGKeyArray
    ) -> Float[Array, " 2"]:
        """Any that is well away; failing that, the farthest."""
        away = distance(places, mover[None]) / (2 * self._goal_radius)
        merit = jnp.where(away > 1, 1 + jax.random.uniform(key, away.shape), away)
        return places[merit.argmax()]

    def _sensors_at_rest(self, yaw: Float[Array, ""]) -> Float[Array, " 12"]:
        (x, y, z), cos, sin = self.model.opt.magnetic, jnp.cos(yaw), jnp.sin(yaw)
        field = jnp.array([cos * x + sin * y, cos * y - sin * x, z])
        return jnp.concatenate([-jnp.array(self.model.opt.gravity), jnp.zeros(6), field])
