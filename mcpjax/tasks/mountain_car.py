"""Gymnasium's MountainCarContinuous-v0: too weak to climb the hill, the car has to swing."""

import functools
import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from mcpjax.config.tasks import MountainCarConfig
from mcpjax.physics.engine import initial_physics
from mcpjax.spaces import Group, Spaces
from mcpjax.tasks.task import Plane, TimeStep, View

LEFT, RIGHT, GOAL = -1.2, 0.6, 0.45
MAX_SPEED = 0.07
POWER, GRAVITY = 0.0015, 0.0025
HILL = 0.45
"""The track's height is HILL sin(3 position). Only pictures use it."""


class CarState(NamedTuple):
    obs: Float[Array, " 2"]
    arrived: Bool[Array, ""]


class MountainCar:
    """reward = 100 on first reaching the flag - 0.1 action^2"""

    spaces = Spaces((Group("position", 1), Group("velocity", 1)), (-1.0,), (1.0,))
    plane = Plane.grid(("position", "velocity"), (LEFT, -MAX_SPEED), (RIGHT, MAX_SPEED), 20)
    control_step = 1 / 30

    def __init__(self, config: MountainCarConfig, engine: str) -> None:
        self.episode_steps, self._ends_at_goal = config.episode_steps, config.end_at_goal
        self.model = _scene()

    def reset(self, key: PRNGKeyArray) -> tuple[CarState, Float[Array, " 2"]]:
        obs = jnp.array([jax.random.uniform(key, minval=-0.6, maxval=-0.4), 0.0])
        return CarState(obs, jnp.array(False)), obs

    def step(
        self, state: CarState, action: Float[Array, " 1"], key: PRNGKeyArray
    ) -> tuple[CarState, TimeStep]:
        position, velocity = state.obs
        velocity += POWER * action[0] - GRAVITY * jnp.cos(3 * position)
        velocity = jnp.clip(velocity, -MAX_SPEED, MAX_SPEED)
        position = jnp.clip(position + velocity, LEFT, RIGHT)
        velocity = jnp.where((position <= LEFT) & (velocity < 0), 0.0, velocity)
        arrives = (position >= GOAL) & (velocity >= 0) & ~state.arrived
        obs = jnp.array([position, velocity])
        return CarState(obs, state.arrived | arrives), TimeStep(
            obs=obs,
            reward=100.0 * arrives - 0.1 * action[0] ** 2,
            terminated=arrives & self._ends_at_goal,
            metrics={"success": arrives.astype(jnp.float32)},
        )

    def locate(self, state: CarState) -> Float[Array, " 2"]:
        return state.obs

    def view(self, state: CarState) -> View:
        x = state.obs[0]
        pose = jnp.array([x, HILL * jnp.sin(3 * x), jnp.arctan(3 * HILL * jnp.cos(3 * x))])
        return View(initial_physics(self.model)._replace(qpos=pose), state.obs)


@functools.cache
def _scene() -> mujoco.MjModel:
    """Only for drawing: nothing in it is simulated."""
    xs = np.linspace(LEFT, RIGHT, 37)
    points = [f"{x:.4f} 0 {HILL * np.sin(3 * x):.4f}" for x in xs]
    track = "".join(
        f'<geom type="capsule" size=".012" fromto="{a} {b}"/>'
        for a, b in itertools.pairwise(points)
    )
    return mujoco.MjModel.from_xml_string(f"""
    <mujoco>
      <default><geom contype="0" conaffinity="0" rgba=".8 .8 .8 1"/></default>
      <visual><headlight ambient=".6 .6 .6"/></visual>
      <worldbody>
        <camera name="scene" pos="-.3 -2.4 .15" xyaxes="1 0 0 0 0 1"/>
        {track}
        <body name="flag" pos="{GOAL} 0 {HILL * np.sin(3 * GOAL):.4f}">
          <geom type="capsule" size=".006" fromto="0 0 0 0 0 .2"/>
          <geom type="box" size=".04 .002 .025" pos=".04 0 .175" rgba="1 .85 .1 1"/>
        </body>
        <body name="car">
          <joint type="slide" axis="1 0 0"/>
          <joint type="slide" axis="0 0 1"/>
          <joint type="hinge" axis="0 -1 0"/>
          <geom type="box" size=".07 .03 .025" pos="0 0 .07" rgba=".95 .25 .15 1"/>
          <geom type="sphere" size=".024" pos="-.045 -.03 .035"/>
          <geom type="sphere" size=".024" pos=".045 -.03 .035"/>
        </body>
      </worldbody>
    </mujoco>""")
