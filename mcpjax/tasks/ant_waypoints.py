"""The Ant, walking to one random point after another."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.config.tasks import AntWaypointsConfig
from mcpjax.physics.dynamics import Scales
from mcpjax.physics.engine import Physics
from mcpjax.spaces import Group
from mcpjax.tasks.ant_body import CONTROL_STEP, AntBody, direction, one_sign, yaw
from mcpjax.tasks.task import FLOOR, TimeStep, View


class WaypointState(NamedTuple):
    physics: Physics
    waypoint: Float[Array, " 2"]
    scales: Scales | None = None


class AntWaypoints:
    """Sparse: 1 for each waypoint. Dense: also the speed towards it, and the Ant's own terms."""

    control_step = CONTROL_STEP
    plane = FLOOR

    def __init__(self, config: AntWaypointsConfig, engine: str) -> None:
        self._config, self._body = config, AntBody(config, engine)
        self.simulation = self._body.simulation
        self.model = self._body.model
        self.episode_steps = config.training_episode_steps or config.episode_steps
        self.spaces = self._body.spaces(
            Group("heading", 2, normalize=False, goal=True),
            Group("distance", 1, goal=True),
            Group("relative_heading", 2, normalize=False, goal=True),
        )

    def reset(self, key: PRNGKeyArray) -> tuple[WaypointState, Float[Array, " obs"]]:
        position_key, velocity_key, waypoint_key = jax.random.split(key, 3)
        start = self._body.start(position_key, velocity_key)
        waypoint = self._draw_waypoint(start.physics, waypoint_key)
        state = WaypointState(start.physics, waypoint, start.scales)
        return state, jnp.hstack([one_sign(start.obs), _goal(start.physics, waypoint)])

    def step(
        self, state: WaypointState, action: Float[Array, " 8"], key: PRNGKeyArray
    ) -> tuple[WaypointState, TimeStep]:
        physics, outcome = self._body.step(state.physics, state.scales, action)
        before, after = (_bearing(p, state.waypoint)[1] for p in (state.physics, physics))
        arrived = after <= self._config.waypoint_radius
        waypoint = jnp.where(arrived, self._draw_waypoint(physics, key), state.waypoint)
        reward = arrived.astype(jnp.float32)
        metrics = {"waypoints": reward}
        if self._config.reward == "dense":
            speed = (before - after) / CONTROL_STEP
            reward += outcome.reward + speed
            metrics |= outcome.metrics | {"reward_progress": speed}
        obs = jnp.hstack([one_sign(outcome.obs), _goal(physics, waypoint)])
        following = WaypointState(physics, waypoint, state.scales)
        return following, outcome._replace(obs=obs, reward=reward, metrics=metrics)

    def locate(self, state: WaypointState) -> Float[Array, " 2"]:
        return state.physics.qpos[:2]

    def view(self, state: WaypointState) -> View:
        heading, _ = _bearing(state.physics, state.waypoint)
        return View(state.physics, self.locate(state), heading, state.waypoint)

    def _draw_waypoint(self, physics: Physics, key: PRNGKeyArray) -> Float[Array, " 2"]:
        turn, share = jax.random.uniform(key, (2,))
        near, far = self._config.waypoint_distance[0], self._config.waypoint_distance[-1]
        return physics.qpos[:2] + (near + share * (far - near)) * direction(360 * turn)


def _goal(physics: Physics, waypoint: Float[Array, " 2"]) -> Float[Array, " 5"]:
    """The heading again as the torso sees it: an Ant that steers by turning needs just that."""
    heading, distance = _bearing(physics, waypoint)
    relative = jnp.arctan2(heading[1], heading[0]) - yaw(physics)
    return jnp.hstack([heading, distance, jnp.cos(relative), jnp.sin(relative)])


def _bearing(
    physics: Physics, waypoint: Float[Array, " 2"]
) -> tuple[Float[Array, " 2"], Float[Array, ""]]:
    """The unit vector from the torso to the waypoint, in the world's frame, and the distance."""
    offset = waypoint - physics.qpos[:2]
    distance = jnp.linalg.norm(offset)
    return offset / jnp.maximum(distance, 1e-6), distance
