"""A robot of one's own: mcpjax train mcp --import examples/tripod.py --task.name tripod"""

import jax
import jax.numpy as jnp

import mcpjax


class Tripod(mcpjax.Task, name="tripod"):
    """A robot with three legs scuttles along a heading."""

    mjcf = "tripod.xml"
    substeps = 4
    episode_steps = 250
    cell_size = 0.5

    effort: float = 0.02
    """The reward that is lost for each unit of squared action."""

    def start(self, state, key):
        joints_key, heading_key = jax.random.split(key)
        joints = jax.random.uniform(joints_key, (6,), minval=-0.1, maxval=0.1)
        angle = jax.random.uniform(heading_key, maxval=2 * jnp.pi)
        heading = jnp.array([jnp.cos(angle), jnp.sin(angle)])
        return state.replace(qpos=state.qpos.at[7:].set(joints), extras={"heading": heading})

    def observe(self, state):
        return {
            "pose": state.qpos[2:],
            "velocity": state.qvel,
            "goal": state.extras["heading"],
        }

    def reward(self, before, action, after):
        velocity = (after.qpos[:2] - before.qpos[:2]) / (self.substeps * self.model.opt.timestep)
        return {
            "heading": velocity @ after.extras["heading"],
            "upright": 0.5 * after.sensors["up"][2],
            "effort": -self.effort * jnp.sum(action**2),
        }

    def terminated(self, state):
        return state.sensors["up"][2] < 0

    def position(self, state):
        return state.qpos[:2]

    def cost(self, state):
        """It carries a glass, which spills beyond 15 degrees."""
        return state.sensors["up"][2] < jnp.cos(jnp.radians(15))

    def draw_markers(self, state):
        above = state.qpos[:3] + jnp.array([0, 0, 0.15])
        tip = above + 0.8 * jnp.append(state.extras["heading"], 0)
        return [{"type": "arrow", "fromto": [above, tip], "size": 0.015}]
