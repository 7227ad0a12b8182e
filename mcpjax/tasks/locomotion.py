"""Gymnasium's HalfCheetah-v5, Hopper-v5, Walker2d-v5 and Humanoid-v5, on Gymnasium's own models."""

import importlib.util
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax import Array

import mcpjax
from mcpjax import State


def gymnasium_file(name: str) -> Path:
    # It is found without importing Gymnasium, which takes time and is not otherwise needed.
    package = importlib.util.find_spec("gymnasium")
    assert package and package.origin, "gymnasium is a dependency"
    return Path(package.origin).parent / "envs" / "mujoco" / "assets" / name


def shaken(state: State, key: Array, most: float) -> State:
    """Return the state with uniform noise on every position and velocity."""
    sizes = len(state.qpos), len(state.qvel)
    noise = jax.random.uniform(key, (sum(sizes),), minval=-most, maxval=most)
    return state.replace(qpos=state.qpos + noise[: sizes[0]], qvel=noise[sizes[0] :])


class Planar(mcpjax.Task):
    """A robot that runs along x in a vertical plane."""

    max_contacts = 24
    stagger_episodes = True
    cell_size = (1.0, 0.1)
    position_labels = ("x, m", "z, m")

    def position(self, state: State) -> Array:
        return state.qpos[:2]


class HalfCheetah(Planar, name="halfcheetah"):
    """Gymnasium's HalfCheetah-v5."""

    scoring_settings = {"end_when_flipped": False}

    end_when_flipped: bool = False
    """End a training episode when the cheetah has flipped over. Evaluations ignore this setting."""

    def mjcf(self) -> mujoco.MjSpec:
        """The file sets the total mass to 14 kg with an attribute that MuJoCo has deprecated."""
        text = gymnasium_file("half_cheetah.xml").read_text(encoding="utf-8")
        spec = mujoco.MjSpec.from_string(text.replace('settotalmass="14"', ""))
        scale = 14 / spec.compile().body_mass.sum()
        for geom in spec.geoms:
            geom.density *= scale
        return spec

    def start(self, state: State, key: Array) -> State:
        position_key, velocity_key = jax.random.split(key)
        velocity = 0.1 * jax.random.normal(velocity_key, state.qvel.shape)
        return shaken(state, position_key, 0.1).replace(qvel=velocity)

    def observe(self, state: State) -> dict[str, Any]:
        return {"position": state.qpos[1:], "velocity": state.qvel}

    def reward(self, before: State, action: Array, after: State) -> dict[str, Any]:
        speed = (after.qpos[0] - before.qpos[0]) / self.dt
        return {"forward": speed, "control": -0.1 * jnp.sum(action**2)}

    def terminated(self, state: State) -> Array:
        return self.end_when_flipped & (jnp.abs(state.qpos[2]) > np.pi / 2)


class Upright(Planar):
    """A planar robot that can fall. It earns 1 in each step in which it has not."""

    substeps = 4

    def start(self, state: State, key: Array) -> State:
        return shaken(state, key, 5e-3)

    def observe(self, state: State) -> dict[str, Any]:
        return {"position": state.qpos[1:], "velocity": state.qvel.clip(-10, 10)}

    def reward(self, before: State, action: Array, after: State) -> dict[str, Any]:
        return {
            "forward": (after.qpos[0] - before.qpos[0]) / self.dt,
            "control": -1e-3 * jnp.sum(action**2),
            "alive": jnp.logical_not(self.terminated(after)),
        }


class Hopper(Upright, name="hopper"):
    """Gymnasium's Hopper-v5."""

    mjcf = gymnasium_file("hopper.xml")

    def terminated(self, state: State) -> Array:
        height, tilt = state.qpos[1:3]
        calm = jnp.abs(jnp.concatenate([state.qpos[2:], state.qvel])).max() < 100
        return jnp.logical_not((height > 0.7) & (abs(tilt) < 0.2) & calm)


class Walker2d(Upright, name="walker2d"):
    """Gymnasium's Walker2d-v5."""

    mjcf = gymnasium_file("walker2d_v5.xml")

    def terminated(self, state: State) -> Array:
        height, tilt = state.qpos[1:3]
        return jnp.logical_not((height > 0.8) & (height < 2) & (abs(tilt) < 1))


class Humanoid(mcpjax.Task, name="humanoid"):
    """Gymnasium's Humanoid-v5."""

    mjcf = gymnasium_file("humanoid.xml")
    max_contacts = 48
    stagger_episodes = True
    action_low, action_high = -0.4, 0.4
    position_labels = ("x, m", "y, m")

    def start(self, state: State, key: Array) -> State:
        return shaken(state, key, 0.01)

    def observe(self, state: State) -> dict[str, Any]:
        return {
            "position": state.qpos[2:],
            "velocity": state.qvel,
            "inertias": state.cinert[1:],
            "body_velocities": state.cvel[1:],
            "actuator_forces": state.qfrc_actuator[6:],
            "contact_forces": state.cfrc_ext[1:],
        }

    def reward(self, before: State, action: Array, after: State) -> dict[str, Any]:
        return {
            "forward": 1.25 * (after.subtree_com[0, 0] - before.subtree_com[0, 0]) / self.dt,
            "alive": 5 * ~self.terminated(after),
            "control": -0.1 * jnp.sum(action**2),
            "contact": -jnp.minimum(5e-7 * jnp.sum(after.cfrc_ext**2), 10),
        }

    def terminated(self, state: State) -> Array:
        return ~((state.qpos[2] > 1) & (state.qpos[2] < 2))

    def position(self, state: State) -> Array:
        return state.qpos[:2]
