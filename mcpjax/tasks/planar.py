"""Gymnasium's HalfCheetah-v5, Hopper-v5 and Walker2d-v5, which run along x in a vertical plane."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from mcpjax.config.tasks import GymnasiumConfig
from mcpjax.physics.choice import make_engine
from mcpjax.physics.engine import Inputs, Physics, initial_physics
from mcpjax.spaces import Group, Spaces
from mcpjax.tasks.gymnasium_models import gymnasium_model
from mcpjax.tasks.task import Plane, Simulation, TimeStep, View

MAX_CONTACTS = 24


class _Rules(NamedTuple):
    file: str
    substeps: int
    control_cost: float
    heights: tuple[float, float] | None = None
    """Of the torso, while it is healthy. Without them it cannot fall, and starts more roughly."""
    tilt: float = math.inf
    largest: float = math.inf
    """Of any angle or velocity."""


_RULES = {
    "halfcheetah": _Rules("half_cheetah.xml", 5, 0.1),
    "hopper": _Rules("hopper.xml", 4, 1e-3, (0.7, math.inf), tilt=0.2, largest=100),
    "walker2d": _Rules("walker2d_v5.xml", 4, 1e-3, (0.8, 2.0), tilt=1.0),
}


class Planar:
    """reward = velocity along x - control cost |action|^2, and 1 while one that can fall has not"""

    plane = Plane(("x, m", "z, m"), cell=(1.0, 0.1), feature="xy")

    def __init__(self, config: GymnasiumConfig, engine: str) -> None:
        self._rules = rules = _RULES[config.name]
        if getattr(config, "end_when_flipped", False):
            self._rules = rules._replace(tilt=math.pi / 2)
        self.model = model = gymnasium_model(rules.file, config)
        self.episode_steps = config.episode_steps
        self.control_step = float(rules.substeps * model.opt.timestep)
        self._engine = make_engine(engine, model, rules.substeps, MAX_CONTACTS)
        self.simulation = Simulation(self._engine, lambda state: Inputs(state, None, {}))
        self._rest = initial_physics(model)
        groups = Group("position", model.nq - 1), Group("velocity", model.nv)
        self.spaces = Spaces(groups, (-1.0,) * model.nu, (1.0,) * model.nu)

    def reset(self, key: PRNGKeyArray) -> tuple[Physics, Float[Array, " obs"]]:
        shift, speed = jax.random.uniform(key, (2, self.model.nv), minval=-1, maxval=1)
        noise = 5e-3
        if not self._rules.heights:
            noise, speed = 0.1, jax.random.normal(jax.random.fold_in(key, 2**31), speed.shape)
        physics = self._rest._replace(qpos=self._rest.qpos + noise * shift, qvel=noise * speed)
        return physics, self._observe(physics)

    def step(
        self, state: Physics, action: Float[Array, " action"], key: PRNGKeyArray
    ) -> tuple[Physics, TimeStep]:
        physics, readings = self._engine.step(state, action)
        healthy = self._is_healthy(physics)
        terms = {
            "reward_forward": (physics.qpos[0] - state.qpos[0]) / self.control_step,
            "reward_control": -self._rules.control_cost * jnp.sum(action**2),
        }
        if self._rules.heights:
            terms["reward_alive"] = healthy.astype(jnp.float32)
        reward = sum(terms.values(), jnp.float32(0))
        return physics, TimeStep(self._observe(physics), reward, ~healthy, terms, **readings.flags)

    def locate(self, state: Physics) -> Float[Array, " 2"]:
        return state.qpos[:2]

    def view(self, state: Physics) -> View:
        return View(state, self.locate(state))

    def _is_healthy(self, physics: Physics) -> Bool[Array, ""]:
        rules, (height, tilt) = self._rules, physics.qpos[1:3]
        if not rules.heights:
            return ~(abs(tilt) > rules.tilt)
        calm = jnp.abs(jnp.concatenate([physics.qpos[2:], physics.qvel])).max() < rules.largest
        return (
            (rules.heights[0] < height)
            & (height < rules.heights[1])
            & (abs(tilt) < rules.tilt)
            & calm
        )

    def _observe(self, physics: Physics) -> Float[Array, " obs"]:
        velocity = physics.qvel.clip(-10, 10) if self._rules.heights else physics.qvel
        return jnp.concatenate([physics.qpos[1:], velocity])
