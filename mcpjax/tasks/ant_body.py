"""Gymnasium's Ant without a goal: what the tasks that use it have in common."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from mcpjax.config.tasks import AntBodyConfig
from mcpjax.physics.choice import make_engine
from mcpjax.physics.convergence import cap_solver
from mcpjax.physics.dynamics import Dynamics, Scales
from mcpjax.physics.engine import Inputs, Physics, initial_physics
from mcpjax.spaces import Group, Spaces
from mcpjax.tasks.ant_arena import Marker, Wall, add_scenery, add_walls
from mcpjax.tasks.gymnasium_models import asset
from mcpjax.tasks.task import Simulation, TimeStep

CONTROL_STEP = 0.05
HEALTHY_HEIGHTS = (0.2, 1.0)
RESET_NOISE = 0.1
CONTROL_COST = 0.5
CONTACT_COST = 5e-4
MAX_CONTACTS = 25
"""The torso and both ends of all 12 capsules on the floor: the legs do not touch each other."""
WALL_CONTACTS = 15


class Start(NamedTuple):
    physics: Physics
    scales: Scales | None
    obs: Float[Array, " state"]


class AntBody:
    def __init__(
        self,
        config: AntBodyConfig,
        engine: str,
        walls: Sequence[Wall] = (),
        heights: tuple[float, float] = HEALTHY_HEIGHTS,
    ) -> None:
        self._config, self._walls, self._heights = config, walls, heights
        nominal = ant_model(config, walls)
        self._dynamics = Dynamics(nominal, config.mass_scale, config.friction_scale)
        self.model = self._dynamics.model
        contacts = MAX_CONTACTS + (WALL_CONTACTS if walls else 0)
        self._engine = make_engine(engine, self.model, config.substeps, contacts)
        self.simulation = Simulation(self._engine, self._inputs)
        self._rest = initial_physics(self.model)

    def scene(self, markers: Sequence[Marker]) -> mujoco.MjModel:
        """The model to draw."""
        return ant_model(self._config, self._walls, markers)

    def spaces(self, *goal: Group) -> Spaces:
        groups = [Group("position", self.model.nq - 2), Group("velocity", self.model.nv)]
        if self._config.contact_forces:
            groups.append(Group("contact_forces", 6 * self.model.nbody))
        low, high = self.model.actuator_ctrlrange.T.tolist()
        return Spaces((*groups, *goal), tuple(low), tuple(high))

    def start(self, position_key: PRNGKeyArray, velocity_key: PRNGKeyArray) -> Start:
        offset = jax.random.uniform(position_key, (self.model.nq,), minval=-1, maxval=1)
        physics = self._rest._replace(
            qpos=self._rest.qpos + RESET_NOISE * offset,
            qvel=RESET_NOISE * jax.random.normal(velocity_key, (self.model.nv,)),
        )
        scales = self._dynamics.draw(jax.random.fold_in(position_key, 2**31))
        return Start(physics, scales, self._observe(physics, jnp.zeros(6 * self.model.nbody)))

    def step(
        self, physics: Physics, scales: Scales | None, action: Float[Array, " 8"]
    ) -> tuple[Physics, TimeStep]:
        """The outcome lacks the goal's part of the observation and of the reward."""
        physics, readings = self._engine.step(physics, action, self._dynamics.overrides(scales))
        forces = jnp.clip(readings.cfrc_ext, -1, 1).ravel()
        terms = {
            "reward_alive": jnp.float32(1),
            "reward_control": -CONTROL_COST * jnp.sum(action**2),
            "reward_contact": -CONTACT_COST * jnp.sum(forces**2),
        }
        return physics, TimeStep(
            obs=self._observe(physics, forces),
            reward=sum(terms.values(), jnp.float32(0)),
            terminated=self._has_fallen(physics),
            metrics=terms,
            **readings.flags,
        )

    def _inputs(self, state: Any) -> Inputs:
        """The state of each of the Ant's tasks has `physics` and `scales`."""
        return Inputs(state.physics, None, self._dynamics.overrides(state.scales))

    def _has_fallen(self, physics: Physics) -> Bool[Array, ""]:
        (lowest, highest), height = self._heights, physics.qpos[2]
        # The vertical part of the torso's up axis, from its quaternion.
        upright = 1 - 2 * jnp.sum(physics.qpos[4:6] ** 2)
        flipped = self._config.end_when_flipped & (upright < 0)
        return (height < lowest) | (height > highest) | flipped

    def _observe(self, physics: Physics, forces: Float[Array, " 84"]) -> Float[Array, " state"]:
        shown = [forces] if self._config.contact_forces else []
        return jnp.concatenate([physics.qpos[2:], physics.qvel, *shown])


def direction(degrees: Float[Array, ""]) -> Float[Array, " 2"]:
    return jnp.array([jnp.cos(jnp.radians(degrees)), jnp.sin(jnp.radians(degrees))])


def yaw(physics: Physics) -> Float[Array, ""]:
    w, x, y, z = physics.qpos[3:7]
    return jnp.arctan2(2 * (w * z + x * y), w**2 + x**2 - y**2 - z**2)


def one_sign(obs: Float[Array, " state"]) -> Float[Array, " state"]:
    """A full turn negates the torso's quaternion, and primitives know only those with w > 0."""
    return obs.at[1:5].multiply(jnp.where(obs[1] < 0, -1, 1))


def ant_model(
    config: AntBodyConfig, walls: Sequence[Wall] = (), markers: Sequence[Marker] = ()
) -> mujoco.MjModel:
    """Gymnasium's `ant.xml`, with the integrator and solver limits that `config` asks for."""
    spec = mujoco.MjSpec.from_file(asset("ant.xml"))
    add_walls(spec, walls)
    if markers:
        add_scenery(spec, walls, markers)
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
    return cap_solver(spec.compile(), config)
