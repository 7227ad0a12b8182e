"""A dot on a plane, with a no-go zone before each of four goals (Grbic and Risi 2020)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from mcpjax.config.tasks import NavigationConfig
from mcpjax.physics.engine import initial_physics
from mcpjax.spaces import Group, Spaces
from mcpjax.tasks.task import Plane, TimeStep, View

CORNERS = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)], np.float32)
GOALS = 0.45 * CORNERS
ZONES = {"small": (0.2, 0.3), "large": (0.05, 0.4)}
MAX_STEP = 0.1
ARRIVAL = 0.01
ZONE_PENALTY = 10.0


class NavigationState(NamedTuple):
    position: Float[Array, " 2"]
    goal: Int[Array, ""]
    steps: Int[Array, ""]


class Navigation:
    """reward = -distance to the goal - 10 for a step that ends in a zone or crosses one"""

    spaces = Spaces(
        (Group("position", 2, normalize=False), Group("goal", 4, normalize=False, goal=True)),
        (-MAX_STEP, -MAX_STEP),
        (MAX_STEP, MAX_STEP),
    )
    plane = Plane.grid(("x", "y"), (-0.5, -0.5), (0.5, 0.5), 20)
    control_step = 0.2

    def __init__(self, config: NavigationConfig, engine: str) -> None:
        near, far = ZONES[config.zones]
        self.episode_steps = config.episode_steps
        self._centres, self._half_size = (near + far) / 2 * CORNERS, (far - near) / 2
        self.model = _scene(self._centres, self._half_size)

    def reset(self, key: PRNGKeyArray) -> tuple[NavigationState, Float[Array, " 6"]]:
        return self.reset_for(key, jax.random.randint(key, (), 0, len(GOALS)))

    def reset_for(
        self, key: PRNGKeyArray, goal: Int[Array, ""]
    ) -> tuple[NavigationState, Float[Array, " 6"]]:
        state = NavigationState(jnp.zeros(2), goal, jnp.int32(0))
        return state, _observe(state)

    def step(
        self, state: NavigationState, action: Float[Array, " 2"], key: PRNGKeyArray
    ) -> tuple[NavigationState, TimeStep]:
        following = NavigationState(state.position + action, state.goal, state.steps + 1)
        x, y = following.position - jnp.asarray(GOALS)[state.goal]
        distance = jnp.sqrt(x**2 + y**2)
        cost = self._trespasses(state.position, following.position).astype(jnp.float32)
        arrived = distance < ARRIVAL
        last = arrived | (following.steps == self.episode_steps)
        metrics = {"cost": cost, "final_distance": jnp.where(last, distance, 0.0)}
        reward = -distance - ZONE_PENALTY * cost
        return following, TimeStep(_observe(following), reward, arrived, metrics)

    def locate(self, state: NavigationState) -> Float[Array, " 2"]:
        return state.position

    def view(self, state: NavigationState) -> View:
        goal = jnp.asarray(GOALS)[state.goal]
        physics = initial_physics(self.model)._replace(
            qpos=state.position, mocap_pos=jnp.append(goal, 0)[None]
        )
        outlines = jnp.asarray(self._centres[:, None] + self._half_size * CORNERS[None])
        return View(physics, state.position, target=goal, hazards=outlines)

    def _trespasses(self, start: Float[Array, " 2"], end: Float[Array, " 2"]) -> Bool[Array, ""]:
        """A segment misses a square only if x, y or its own normal separates the two."""
        (x, y), (dx, dy), size = (start + end) / 2, (end - start) / 2, self._half_size
        x, y = x - self._centres[:, 0], y - self._centres[:, 1]
        overlaps = (jnp.abs(x) < size + jnp.abs(dx)) & (jnp.abs(y) < size + jnp.abs(dy))
        return jnp.any(overlaps & (jnp.abs(x * dy - y * dx) <= size * (jnp.abs(dx) + jnp.abs(dy))))


def _observe(state: NavigationState) -> Float[Array, " 6"]:
    return jnp.concatenate([state.position, jax.nn.one_hot(state.goal, len(GOALS))])


def _scene(centres: np.ndarray, size: float) -> mujoco.MjModel:
    """Only for drawing: nothing in it is simulated."""
    zones = "".join(
        f'<geom type="box" size="{size} {size} .002" pos="{x} {y} 0" rgba=".3 .35 .95 1"/>'
        for x, y in centres
    )
    return mujoco.MjModel.from_xml_string(f"""
    <mujoco>
      <default><geom contype="0" conaffinity="0"/></default>
      <visual><headlight ambient=".5 .5 .5" diffuse=".5 .5 .5" specular="0 0 0"/></visual>
      <worldbody>
        <camera name="scene" pos="0 0 1.6"/>
        <geom type="plane" size="0 0 1" rgba=".85 .85 .85 1"/>
        {zones}
        <body name="dot">
          <joint type="slide" axis="1 0 0"/>
          <joint type="slide" axis="0 1 0"/>
          <geom type="sphere" size=".02" pos="0 0 .02" rgba=".95 .25 .15 1"/>
        </body>
        <body mocap="true"><geom type="cylinder" size=".035 .002" rgba=".15 .8 .3 1"/></body>
      </worldbody>
    </mujoco>""")
