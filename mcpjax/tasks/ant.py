"""Gymnasium's Ant, rewarded for its speed along a heading."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.config.tasks import AntConfig
from mcpjax.physics.dynamics import Scales
from mcpjax.physics.engine import Physics
from mcpjax.spaces import Group
from mcpjax.tasks.ant_body import CONTROL_STEP, AntBody, direction
from mcpjax.tasks.task import FLOOR, TimeStep, View


class AntState(NamedTuple):
    physics: Physics
    heading: Float[Array, " 2"]
    scales: Scales | None = None


class Ant:
    """reward = velocity . heading + 1 - 0.5 |action|^2 - 0.0005 |clip(contact forces, -1, 1)|^2"""

    control_step = CONTROL_STEP
    plane = FLOOR

    def __init__(self, config: AntConfig, engine: str) -> None:
        self._config, self._body = config, AntBody(config, engine)
        self.simulation = self._body.simulation
        self.model, self.episode_steps = self._body.model, config.episode_steps
        goal = [Group("heading", 2, normalize=False, goal=True)] if config.observe_heading else []
        self.spaces = self._body.spaces(*goal)

    def reset(self, key: PRNGKeyArray) -> tuple[AntState, Float[Array, " obs"]]:
        return self.reset_towards(key, self._draw_heading(jax.random.split(key, 3)[2]))

    def reset_towards(
        self, key: PRNGKeyArray, degrees: Float[Array, ""]
    ) -> tuple[AntState, Float[Array, " obs"]]:
        position_key, velocity_key, _ = jax.random.split(key, 3)
        start, heading = self._body.start(position_key, velocity_key), direction(degrees)
        return AntState(start.physics, heading, start.scales), self._with_goal(start.obs, heading)

    def step(
        self, state: AntState, action: Float[Array, " 8"], key: PRNGKeyArray
    ) -> tuple[AntState, TimeStep]:
        physics, outcome = self._body.step(state.physics, state.scales, action)
        velocity = (physics.qpos[:2] - state.physics.qpos[:2]) / CONTROL_STEP
        terms = {"reward_heading": jnp.sum(velocity * state.heading)} | outcome.metrics
        return state._replace(physics=physics), outcome._replace(
            obs=self._with_goal(outcome.obs, state.heading),
            reward=sum(terms.values(), jnp.float32(0)),
            metrics=terms,
        )

    def locate(self, state: AntState) -> Float[Array, " 2"]:
        return state.physics.qpos[:2]

    def view(self, state: AntState) -> View:
        return View(state.physics, self.locate(state), state.heading)

    def _draw_heading(self, key: PRNGKeyArray) -> Float[Array, ""]:
        if self._config.heading_range:
            low, high = self._config.heading_range
            return jax.random.uniform(key, minval=low, maxval=high)
        return jax.random.choice(key, jnp.array(self._config.headings))

    def _with_goal(self, obs: Array, heading: Float[Array, " 2"]) -> Float[Array, " obs"]:
        return jnp.concatenate([obs, heading]) if self._config.observe_heading else obs
