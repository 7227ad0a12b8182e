"""A user's task, small enough to vary in many ways."""

from typing import Literal

import jax
import jax.numpy as jnp

import mcpjax
from mcpjax.config.settings import task_config
from mcpjax.task.engines import make_environment

XML = """
<mujoco>
  <option timestep=".02"/>
  <worldbody>
    <body name="cart">
      <joint name="x" type="slide" axis="1 0 0" damping="10"/>
      <geom name="hull" type="box" size=".1 .1 .1" mass="1"/>
    </body>
  </worldbody>
  <actuator><motor name="push" joint="x" ctrlrange="-10 30"/></actuator>
  <sensor><jointpos name="where" joint="x"/></sensor>
</mujoco>"""


class Cart(mcpjax.Task):
    """Go left or right."""

    mjcf = XML
    episode_steps = 12
    pay: float = 2.0
    """For each m/s."""
    mood: Literal["calm", "wild"] = "calm"

    def start(self, state, key):
        way = jax.random.rademacher(key, (), jnp.float32)
        return state.replace(qpos=jax.random.normal(key, (1,)), extras={"way": way, "steps": 0})

    def observe(self, state):
        return {"where": state.sensors["where"], "speed": state.qvel, "goal": state.extras["way"]}

    def reward(self, before, action, after):
        return {"speed": self.pay * after.qvel[0] * after.extras["way"], "rent": -1}

    def update(self, state, key):
        state.extras["steps"] += 1
        return state


def cart(**members):
    type("Mine", (Cart,), members, name="cart")
    return "cart"


def made(name, engine="native", **settings):
    return make_environment(task_config(name, engine, settings).task, engine)
