"""Two small tasks that simulate themselves. Their MuJoCo models are only drawn."""

import itertools
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import mcpjax
from mcpjax import State
from mcpjax.tasks.lidar import distance

LEFT, RIGHT, GOAL = -1.2, 0.6, 0.45
MAX_SPEED = 0.07
POWER, GRAVITY = 0.0015, 0.0025
HILL = 0.45
"""The track's height is HILL sin(3 position). Only pictures use it."""

CORNERS = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)], np.float32)
ZONES = {"small": (0.2, 0.3), "large": (0.05, 0.4)}


class MountainCar(mcpjax.Task, name="mountain-car"):
    """Gymnasium's continuous Mountain Car, which swings up a hill to a flag."""

    episode_steps = 999
    action_size = 1
    metric_reductions = {"success": "sum"}
    position_labels = ("position", "velocity")
    position_bounds = ((LEFT, RIGHT), (-MAX_SPEED, MAX_SPEED))
    cell_size = ((RIGHT - LEFT) / 20, 2 * MAX_SPEED / 20)

    end_at_goal: bool = True
    """End an episode when the car reaches the flag. Skill discovery ignores this setting."""

    def mjcf(self) -> str:
        return _hills()

    def start(self, state: State, key: Array) -> State:
        position = jax.random.uniform(key, minval=-0.6, maxval=-0.4)
        extras = {"velocity": 0.0, "arrives": False, "has_arrived": False}
        return state.replace(qpos=_on_track(position), extras=extras)

    def simulate(self, state: State, action: Array) -> State:
        position, velocity = self.position(state)
        velocity += POWER * action[0] - GRAVITY * jnp.cos(3 * position)
        velocity = jnp.clip(velocity, -MAX_SPEED, MAX_SPEED)
        position = jnp.clip(position + velocity, LEFT, RIGHT)
        velocity = jnp.where((position <= LEFT) & (velocity < 0), 0.0, velocity)
        there, earlier = (position >= GOAL) & (velocity >= 0), state.extras["has_arrived"]
        extras = {"velocity": velocity, "arrives": there & ~earlier, "has_arrived": there | earlier}
        return state.replace(qpos=_on_track(position), extras=extras)

    def observe(self, state: State) -> dict[str, Any]:
        return {"position": state.qpos[0], "velocity": state.extras["velocity"]}

    def reward(self, before: State, action: Array, after: State) -> Any:
        return 100.0 * after.extras["arrives"] - 0.1 * action[0] ** 2

    def terminated(self, state: State) -> Any:
        return state.extras["arrives"] & self.end_at_goal

    def log_metrics(self, state: State) -> dict[str, Any]:
        return {"success": state.extras["arrives"]}

    def position(self, state: State) -> Array:
        return jnp.array([state.qpos[0], state.extras["velocity"]])


class Navigation(mcpjax.Task, name="navigation"):
    """A dot moves to one of four corners, and avoids the no-go zone in front of each.

    The task is from Grbic and Risi (2020).
    """

    episode_steps = 20
    action_size, action_low, action_high = 2, -0.1, 0.1
    goal_count = 4
    unnormalized_groups = ("position", "goal")
    metric_reductions = {"final_distance": "final"}
    position_bounds = ((-0.5, 0.5), (-0.5, 0.5))
    cell_size = 0.05

    zones: Literal["small", "large"] = "small"
    """The size of the no-go zones. A point is in a small zone if both |x| and |y| are between 0.2
    and 0.3, and in a large zone if both are between 0.05 and 0.4."""

    def __init__(self) -> None:
        near, far = ZONES[self.zones]
        self._centres, self._half_size = (near + far) / 2 * CORNERS, (far - near) / 2
        self.mjcf = _floor(self._centres, self._half_size)

    def start(self, state: State, key: Array) -> State:
        return self.set_goal(state, jax.nn.one_hot(jax.random.randint(key, (), 0, 4), 4))

    def set_goal(self, state: State, goal: Array) -> State:
        flag = jnp.append(0.45 * jnp.sum(goal[:, None] * CORNERS, axis=0), 0)
        return state.replace(mocap_pos=flag[None], extras={"goal": goal, "trespasses": False})

    def simulate(self, state: State, action: Array) -> State:
        trespasses = self._trespasses(state.qpos, state.qpos + action)
        return state.replace(
            qpos=state.qpos + action, extras=state.extras | {"trespasses": trespasses}
        )

    def observe(self, state: State) -> dict[str, Any]:
        return {"position": state.qpos, "goal": state.extras["goal"]}

    def reward(self, before: State, action: Array, after: State) -> Any:
        return -_left_to_go(after) - 10.0 * after.extras["trespasses"]

    def cost(self, state: State) -> Any:
        return state.extras["trespasses"]

    def terminated(self, state: State) -> Array:
        return _left_to_go(state) < 0.01

    def log_metrics(self, state: State) -> dict[str, Any]:
        return {"final_distance": _left_to_go(state)}

    def position(self, state: State) -> Array:
        return state.qpos

    def draw_map(self, state: State) -> dict[str, Any]:
        outlines = self._centres[:, None] + self._half_size * CORNERS[None]
        return {"target": state.mocap_pos[0, :2], "hazards": outlines}

    def _trespasses(self, start: Array, end: Array) -> Array:
        """A segment misses a square only if x, y or its own normal separates the two."""
        (x, y), (dx, dy), size = (start + end) / 2, (end - start) / 2, self._half_size
        x, y = x - self._centres[:, 0], y - self._centres[:, 1]
        overlaps = (jnp.abs(x) < size + jnp.abs(dx)) & (jnp.abs(y) < size + jnp.abs(dy))
        return jnp.any(overlaps & (jnp.abs(x * dy - y * dx) <= size * (jnp.abs(dx) + jnp.abs(dy))))


def _left_to_go(state: State) -> Array:
    return distance(state.qpos, state.mocap_pos[0, :2])


def _on_track(x: Array) -> Array:
    return jnp.array([x, HILL * jnp.sin(3 * x), jnp.arctan(3 * HILL * jnp.cos(3 * x))])


def _hills() -> str:
    xs = np.linspace(LEFT, RIGHT, 37)
    points = [f"{x:.4f} 0 {HILL * np.sin(3 * x):.4f}" for x in xs]
    track = "".join(
        f'<geom type="capsule" size=".012" fromto="{a} {b}"/>'
        for a, b in itertools.pairwise(points)
    )
    return f"""
    <mujoco>
      <option timestep="{1 / 30}"/>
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
    </mujoco>"""


def _floor(centres: np.ndarray, size: float) -> str:
    zones = "".join(
        f'<geom type="box" size="{size} {size} .002" pos="{x} {y} 0" rgba=".3 .35 .95 1"/>'
        for x, y in centres
    )
    return f"""
    <mujoco>
      <option timestep=".2"/>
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
    </mujoco>"""
