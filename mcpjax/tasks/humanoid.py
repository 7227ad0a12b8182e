"""Gymnasium's Humanoid-v5."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.config.tasks import HumanoidConfig
from mcpjax.physics.choice import make_engine
from mcpjax.physics.engine import Inputs, Physics, initial_physics
from mcpjax.spaces import Group, Spaces
from mcpjax.tasks.gymnasium_models import gymnasium_model
from mcpjax.tasks.pools import Pool
from mcpjax.tasks.task import FLOOR, Simulation, TimeStep, View

SUBSTEPS = 5
MAX_CONTACTS = 48
HEALTHY_HEIGHTS = (1.0, 2.0)
RESET_NOISE = 0.01
STARTS = 1024
"""An observation takes MuJoCo's forward pass, so episodes draw from so many starts."""
_OBSERVED = {
    "position": ("qpos", 2),
    "velocity": ("qvel", 0),
    "inertias": ("cinert", 1),
    "body_velocities": ("cvel", 1),
    "actuator_forces": ("qfrc_actuator", 6),
    "contact_forces": ("cfrc_ext", 1),
}
"""Each group's field of `mjData`, and the first row that it shows."""
_DERIVED = ("cinert", "cvel", "qfrc_actuator", "cfrc_ext", "subtree_com")


class HumanoidState(NamedTuple):
    physics: Physics
    com: Float[Array, ""]
    """The x of the centre of mass."""


class Humanoid:
    """reward = 1.25 velocity + 5 healthy - 0.1 |action|^2 - min(5e-7 |contact forces|^2, 10)"""

    plane = FLOOR
    has_pool = True

    def __init__(self, config: HumanoidConfig, engine: str, pool: Pool = Pool.TRAINING) -> None:
        self.model = model = gymnasium_model("humanoid.xml", config)
        self.episode_steps = config.episode_steps
        self.control_step = float(SUBSTEPS * model.opt.timestep)
        self._engine = make_engine(engine, model, SUBSTEPS, MAX_CONTACTS, _DERIVED)
        self.simulation = Simulation(self._engine, lambda state: Inputs(state.physics, None, {}))
        self._rest, self._starts = initial_physics(model), _draw_starts(model, pool)
        parts = _parts(jax.tree.map(lambda x: x[0], self._starts))
        groups = (Group(name, len(x)) for name, x in zip(_OBSERVED, parts, strict=True))
        low, high = model.actuator_ctrlrange.T.tolist()
        self.spaces = Spaces(tuple(groups), tuple(low), tuple(high))

    def reset(self, key: PRNGKeyArray) -> tuple[HumanoidState, Float[Array, " obs"]]:
        index = jax.random.randint(key, (), 0, STARTS)
        start = {name: jnp.asarray(x)[index] for name, x in self._starts.items()}
        physics = self._rest._replace(qpos=start["qpos"], qvel=start["qvel"])
        return HumanoidState(physics, start["subtree_com"][0, 0]), jnp.concatenate(_parts(start))

    def step(
        self, state: HumanoidState, action: Float[Array, " action"], key: PRNGKeyArray
    ) -> tuple[HumanoidState, TimeStep]:
        physics, readings = self._engine.step(state.physics, action)
        fields = readings.derived | physics._asdict()
        com, height = fields["subtree_com"][0, 0], physics.qpos[2]
        healthy = (HEALTHY_HEIGHTS[0] < height) & (height < HEALTHY_HEIGHTS[1])
        terms = {
            "reward_forward": 1.25 * (com - state.com) / self.control_step,
            "reward_alive": 5 * healthy.astype(jnp.float32),
            "reward_control": -0.1 * jnp.sum(action**2),
            "reward_contact": -jnp.minimum(5e-7 * jnp.sum(fields["cfrc_ext"] ** 2), 10),
        }
        return HumanoidState(physics, com), TimeStep(
            obs=jnp.concatenate(_parts(fields)),
            reward=sum(terms.values(), jnp.float32(0)),
            terminated=~healthy,
            metrics=terms,
            **readings.flags,
        )

    def locate(self, state: HumanoidState) -> Float[Array, " 2"]:
        return state.physics.qpos[:2]

    def view(self, state: HumanoidState) -> View:
        return View(state.physics, self.locate(state))


def _parts(fields: dict[str, Any]) -> list[Any]:
    return [fields[name][first:].ravel() for name, first in _OBSERVED.values()]


def _draw_starts(model: mujoco.MjModel, pool: Pool) -> dict[str, Any]:
    # Unlike a Generator's, this stream is the same in every NumPy.
    data, random, starts = mujoco.MjData(model), np.random.RandomState(pool.value), []
    for _ in range(STARTS):
        data.qpos = model.qpos0 + random.uniform(-RESET_NOISE, RESET_NOISE, model.nq)
        data.qvel = random.uniform(-RESET_NOISE, RESET_NOISE, model.nv)
        mujoco.mj_forward(model, data)
        starts.append(
            {name: np.float32(getattr(data, name)) for name in ("qpos", "qvel", *_DERIVED)}
        )
    return {name: np.stack([start[name] for start in starts]) for name in starts[0]}
