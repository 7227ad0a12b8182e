"""Gymnasium's Ant, rewarded for its speed along a heading."""

import importlib.util
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from mcpjax.config.tasks import AntConfig
from mcpjax.physics.choice import make_engine
from mcpjax.physics.engine import Physics, initial_physics
from mcpjax.spaces import Group, Spaces
from mcpjax.tasks.task import Outcome

CONTROL_STEP = 0.05
HEALTHY_HEIGHTS = (0.2, 1.0)
RESET_NOISE = 0.1
CONTROL_COST = 0.5
CONTACT_COST = 5e-4
MAX_CONTACTS = 25
"""The torso and both ends of all 12 capsules on the floor: the legs do not touch each other."""


class AntState(NamedTuple):
    physics: Physics
    heading: Float[Array, " 2"]


class Ant:
    """reward = velocity . heading + 1 - 0.5 |action|^2 - 0.0005 |clip(contact forces, -1, 1)|^2"""

    def __init__(self, config: AntConfig, engine: str) -> None:
        self.model = ant_model(config)
        self.episode_steps = config.episode_steps
        self._config = config
        self._engine = make_engine(engine, self.model, config.substeps, MAX_CONTACTS)
        self._rest = initial_physics(self.model)
        groups = [Group("position", self.model.nq - 2), Group("velocity", self.model.nv)]
        if config.contact_forces:
            groups.append(Group("contact_forces", 6 * self.model.nbody))
        if config.observe_heading:
            groups.append(Group("heading", 2, normalize=False, goal=True))
        low, high = self.model.actuator_ctrlrange.T.tolist()
        self.spaces = Spaces(tuple(groups), tuple(low), tuple(high))

    def reset(self, key: PRNGKeyArray) -> tuple[AntState, Float[Array, " obs"]]:
        position_key, velocity_key, heading_key = jax.random.split(key, 3)
        offset = jax.random.uniform(position_key, (self.model.nq,), minval=-1, maxval=1)
        physics = self._rest._replace(
            qpos=self._rest.qpos + RESET_NOISE * offset,
            qvel=RESET_NOISE * jax.random.normal(velocity_key, (self.model.nv,)),
        )
        state = AntState(physics, self._draw_heading(heading_key))
        return state, self._observe(state, jnp.zeros(6 * self.model.nbody))

    def step(
        self, state: AntState, action: Float[Array, " 8"], key: PRNGKeyArray
    ) -> tuple[AntState, Outcome]:
        physics, readings = self._engine.step(state.physics, action)
        velocity = (physics.qpos[:2] - state.physics.qpos[:2]) / CONTROL_STEP
        forces = jnp.clip(readings.cfrc_ext, -1, 1).ravel()
        terms = {
            "reward_heading": jnp.sum(velocity * state.heading),
            "reward_alive": jnp.float32(1),
            "reward_control": -CONTROL_COST * jnp.sum(action**2),
            "reward_contact": -CONTACT_COST * jnp.sum(forces**2),
        }
        state = state._replace(physics=physics)
        return state, Outcome(
            obs=self._observe(state, forces),
            reward=sum(terms.values(), jnp.float32(0)),
            terminated=self._has_fallen(physics),
            metrics=terms,
            diverged=readings.diverged,
            overflowed=readings.overflowed,
        )

    def _has_fallen(self, physics: Physics) -> Bool[Array, ""]:
        (lowest, highest), height = HEALTHY_HEIGHTS, physics.qpos[2]
        # The vertical part of the torso's up axis, from its quaternion.
        upright = 1 - 2 * jnp.sum(physics.qpos[4:6] ** 2)
        flipped = self._config.end_when_flipped & (upright < 0)
        return (height < lowest) | (height > highest) | flipped

    def _draw_heading(self, key: PRNGKeyArray) -> Float[Array, " 2"]:
        if self._config.heading_range:
            low, high = self._config.heading_range
            degrees = jax.random.uniform(key, minval=low, maxval=high)
        else:
            degrees = jax.random.choice(key, jnp.array(self._config.headings))
        return jnp.array([jnp.cos(jnp.radians(degrees)), jnp.sin(jnp.radians(degrees))])

    def _observe(self, state: AntState, forces: Float[Array, " 84"]) -> Float[Array, " obs"]:
        parts = {
            "position": state.physics.qpos[2:],
            "velocity": state.physics.qvel,
            "contact_forces": forces,
            "heading": state.heading,
        }
        return jnp.concatenate([parts[group.name] for group in self.spaces.groups])


def ant_model(config: AntConfig) -> mujoco.MjModel:
    """Gymnasium's `ant.xml`, with the integrator and solver limits that `config` asks for."""
    spec = mujoco.MjSpec.from_file(str(_gymnasium_asset("ant.xml")))
    # MuJoCo computes the contact forces on bodies only for a model with such a sensor.
    spec.body("torso").add_site(name="imu", group=5)
    spec.add_sensor(
        type=mujoco.mjtSensor.mjSENS_ACCELEROMETER, objtype=mujoco.mjtObj.mjOBJ_SITE, objname="imu"
    )
    integrators = mujoco.mjtIntegrator
    spec.option.integrator = {"rk4": integrators.mjINT_RK4, "euler": integrators.mjINT_EULER}[
        config.integrator
    ]
    spec.option.timestep = CONTROL_STEP / config.substeps
    spec.option.iterations = config.solver_iterations
    spec.option.ls_iterations = config.line_search_iterations
    return spec.compile()


def _gymnasium_asset(name: str) -> Path:
    # Found without importing Gymnasium, which takes time and is not otherwise needed.
    package = importlib.util.find_spec("gymnasium")
    assert package and package.origin, "gymnasium is a dependency"
    return Path(package.origin).parent / "envs" / "mujoco" / "assets" / name
