"""The Go1 walks to goals through a field of hazards."""

from pathlib import Path

import jax
import jax.numpy as jnp

import mcpjax

SPACING, RADIUS = 2.5, 0.5
"""Of the hazards, which lie on a grid without end."""


class Go1Field(mcpjax.Task, name="go1-field"):
    mjcf = str(Path(mcpjax.__file__).parent / "tasks" / "go1.xml")

    def start(self, state, key):
        return state.replace(extras={"goal": _goal(key, state.qpos[:2])})

    def actuate(self, state, action):
        return self.model.key("home").ctrl + 0.6 * action

    def observe(self, state):
        # A skill is a direction in the world, so all layers are shown the world's axes.
        trunk, way = state.body("trunk"), state.extras["goal"] - state.qpos[:2]
        return {
            "orientation": trunk.mat[:, ::2].ravel(),
            "joints": state.qpos[7:],
            "velocities": state.qvel,
            "hazard": _to_hazard(state),
            "goal": way / jnp.maximum(jnp.linalg.norm(way), 1),
        }

    def reward(self, before, action, after):
        return _distance(before) - _distance(after) + (_distance(after) < 0.5)

    def cost(self, state):
        return jnp.linalg.norm(_to_hazard(state)) < RADIUS

    def terminated(self, state):
        return (state.body("trunk").mat[2, 2] < 0.3) | (state.qpos[2] < 0.12)

    def update(self, state, key):
        goal = jnp.where(_distance(state) < 0.5, _goal(key, state.qpos[:2]), state.extras["goal"])
        return state.replace(extras={"goal": goal})

    def position(self, state):
        return state.qpos[:2]


def _goal(key, near):
    """One of the points between the hazards, up to two rows away."""
    return SPACING * (jnp.round(near / SPACING) + jax.random.randint(key, (2,), -2, 3))


def _distance(state):
    return jnp.linalg.norm(state.extras["goal"] - state.qpos[:2])


def _to_hazard(state):
    return SPACING / 2 - state.qpos[:2] % SPACING
