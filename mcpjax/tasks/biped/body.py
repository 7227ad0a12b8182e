"""The biped as all of its tasks have it, so that one set of primitives serves them all."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mcpjax import State
from mcpjax.legged import ServoRobot
from mcpjax.tasks.biped import walks


class BipedBody(ServoRobot):
    """The biped's model and servos, and the metrics of how well it moves."""

    scene = "biped.xml"
    feet = ("left_sole", "right_sole")
    substeps = 4
    action_scale = {"*yaw": 0.7, "*roll": 0.5, "*knee": 1.2, "*": 1.0}
    noise, randomization, hardware_randomization = 0.0, 0.0, 0.0

    def start(self, state: State, key: Array) -> State:
        state = super().start(state, key)
        return state.replace(extras=state.extras | {"earlier_action": state.action})

    def update(self, state: State, key: Array) -> State:
        state = super().update(state, key)
        return state.replace(extras=state.extras | {"earlier_action": state.action})

    def log_metrics(self, state: State) -> dict[str, Any]:
        """`action_rate` is the size of the action's change, and `foot_slip` is in m/s."""
        feet = state.site(self.feet)
        speeds = jnp.linalg.norm(feet.linvel[:, :2], axis=1)
        return super().log_metrics(state) | {
            "action_rate": jnp.linalg.norm(state.action - state.extras["earlier_action"]),
            "power": self.power(state),
            "foot_slip": speeds @ (feet.pos[:, 2] < 0.01),
        }


class WalkingBiped(BipedBody):
    """The biped in a task of its own. It starts in mid-stride, and a fall ends its episode."""

    episode_steps, stagger_episodes, push = 600, True, 0.0

    def load_data(self, random: np.random.Generator) -> dict[str, Any]:
        clips = [walks.random_walk(seed) for seed in random.integers(2**31, size=8)]
        return {"qpos": np.vstack(clips), "qvel": np.vstack(list(map(walks.velocities, clips)))}

    def start(self, state: State, key: Array) -> State:
        state = super().start(state, key)
        frame = jax.random.randint(key, (), 0, len(state.data["qpos"]))
        qpos, qvel = state.data["qpos"][frame].at[:2].set(0), state.data["qvel"][frame]
        return state.replace(
            qpos=state.qpos.at[: len(qpos)].set(qpos), qvel=state.qvel.at[: len(qvel)].set(qvel)
        )

    def terminated(self, state: State) -> Array:
        pelvis = self.base(state)
        return jnp.logical_or(pelvis.pos[2] < 0.55, pelvis.mat[2, 2] < 0.5)

    def from_heading(self, state: State, vector: Array) -> Array:
        """Return a horizontal vector in axes that point the way that the pelvis faces."""
        x, y = unit(self.base(state).mat[:2, 0])
        return jnp.array([[x, y], [-y, x]]) @ vector

    def sighted(self, state: State, vector: Array) -> Array:
        """Return a vector from the heading, and then a copy that is sharper at close range."""
        near = self.from_heading(state, vector)
        return jnp.concatenate([near, near / (jnp.linalg.norm(near) + 0.4)])


def unit(vector: Array) -> Array:
    return jnp.asarray(vector / (jnp.linalg.norm(vector) + 1e-6))
