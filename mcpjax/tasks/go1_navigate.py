"""The Go1 finds its way to a goal, between pillars and no-go zones."""

from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax import Array

from mcpjax import State
from mcpjax.legged import ServoRobot
from mcpjax.tasks.go1 import Go1Joystick
from mcpjax.tasks.layouts import Floor, placed
from mcpjax.tasks.lidar import circles, discs, distance, lidar

AREA = (-3.5, 3.5, -3.5, 3.5)
COUNT = 8
"""Of the pillars, and of the no-go zones."""
PILLAR_RADIUS, ZONE_RADIUS, GOAL_RADIUS, LIDAR_RANGE = 0.25, 0.5, 0.4, 2.5
GREEN, BLUE = (0.15, 0.75, 0.2, 1), (0.3, 0.35, 0.95, 1)


class Go1Navigate(ServoRobot, name="go1-navigate"):
    """The Go1 walks among pillars and no-go zones, and is rewarded only at the goal.

    The robot and its sensors are those of go1-joystick. A step inside a zone has a cost of 1.
    """

    scene, feet = Go1Joystick.scene, Go1Joystick.feet
    imu, action_scale = Go1Joystick.imu, Go1Joystick.action_scale
    hardware_randomization, push = 0.0, 0.0
    metric_reductions = {"success": "final"}

    def mjcf(self) -> mujoco.MjSpec:
        spec = super().mjcf()
        # One unseen capsule round the trunk and the legs meets the pillars.
        bumper = {"fromto": (-0.13, 0, 0, 0.13, 0, 0), "conaffinity": 2, "group": 3}
        spec.body("trunk").add_geom(size=(0.17, 0, 0), **bumper)
        for index in range(COUNT):
            pillar = spec.worldbody.add_body(name=f"pillar{index}", mocap=True, pos=(9, 0, 0))
            shape = {"size": (PILLAR_RADIUS, 0, 0), "fromto": (0, 0, 0, 0, 0, 0.6)}
            pillar.add_geom(**shape, contype=2, rgba=(0.45, 0.47, 0.55, 1))
        spec.delete(spec.camera("scene"))
        spec.worldbody.add_camera(name="scene", pos=(0, -6.5, 7), xyaxes=(1, 0, 0, 0, 7, 6))
        return spec

    def load_data(self, random: np.random.Generator) -> dict[str, Any]:
        """The robot starts anywhere, and every gap is wide enough for it."""
        floor = Floor(np.zeros((0, 2), np.float32), 0, random)
        places = {
            "start": floor.place("the start", AREA, 0.5)[:, 0],
            "goal": floor.place("the goal", AREA, GOAL_RADIUS + 0.1)[:, 0],
            "zones": floor.place("the no-go zones", AREA, ZONE_RADIUS + 0.15, COUNT),
            "pillars": floor.place("the pillars", AREA, PILLAR_RADIUS + 0.22, COUNT),
        }
        return {name: x[floor.usable] for name, x in places.items()}

    def start(self, state: State, key: Array) -> State:
        state, (share, turn) = super().start(state, key), jax.random.uniform(key, (2,))
        layout = (share * len(state.data["start"])).astype(int)
        qpos = state.qpos.at[:2].set(state.data["start"][layout])
        return state.replace(
            qpos=qpos.at[3].set(jnp.cos(np.pi * turn)).at[6].set(jnp.sin(np.pi * turn)),
            mocap_pos=state.mocap_pos.at[:, :2].set(state.data["pillars"][layout]),
            extras=state.extras | {"layout": layout},
        )

    def observe(self, state: State) -> dict[str, Any]:
        x, y = self.base(state).mat[:2, 0]
        pose = jnp.append(state.qpos[:2], yaw := jnp.arctan2(y, x))
        turn = jnp.array([[jnp.cos(yaw), jnp.sin(yaw)], [-jnp.sin(yaw), jnp.cos(yaw)]])
        way = turn @ (placed(state, "goal") - state.qpos[:2])
        return super().observe(state) | {
            "zones": lidar(pose, placed(state, "zones"), LIDAR_RANGE),
            "pillars": lidar(pose, placed(state, "pillars"), LIDAR_RANGE),
            "goal": jnp.concatenate([way, way / (jnp.linalg.norm(way) + 0.4)]),
        }

    def reward(self, before: State, action: Array, after: State) -> Array:
        return _at_goal(after)

    def cost(self, state: State) -> Array:
        return jnp.any(distance(placed(state, "zones"), state.qpos[None, :2]) < ZONE_RADIUS)

    def terminated(self, state: State) -> Array:
        trunk = self.base(state)
        return _at_goal(state) | (trunk.pos[2] < 0.12) | (trunk.mat[2, 2] < 0.3)

    def log_metrics(self, state: State) -> dict[str, Any]:
        return {"success": _at_goal(state), "power": self.power(state)}

    def draw_markers(self, state: State) -> list[dict[str, Any]]:
        return [
            discs(placed(state, "goal")[None], GOAL_RADIUS, 0.01, GREEN),
            discs(placed(state, "zones"), ZONE_RADIUS, 0.01, BLUE),
        ]

    def draw_map(self, state: State) -> dict[str, Any]:
        zones = circles(placed(state, "zones"), ZONE_RADIUS)
        return {"target": placed(state, "goal"), "hazards": zones}


def _at_goal(state: State) -> Array:
    return distance(state.qpos[:2], placed(state, "goal")) < GOAL_RADIUS
