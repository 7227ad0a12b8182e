"""A quadruped that follows a joystick. To begin your own, copy this file and `go1.xml`."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import mcpjax
from mcpjax import State

FEET = ("FR", "FL", "RR", "RL")
LARGEST_COMMAND = np.array([1.5, 0.8, 1.2])
"""Forward and sideways in m/s, and turning in rad/s."""
FOOT_RADIUS = 0.023
POSE_WEIGHTS = np.tile([1.0, 0.3, 0.1], 4)


class Go1Joystick(mcpjax.Task, name="go1-joystick"):
    """A Unitree Go1 follows velocity commands."""

    mjcf = "go1.xml"
    noise: float = 1.0
    """A factor on the noise of the sensors."""
    randomization: float = 1.0
    """A factor on how far masses, friction and gains stray from the model's."""
    push: float = 60.0
    """The largest force of a push on the trunk, along x and along y, in newtons."""

    def randomize_model(self, model: Any, random: np.random.Generator) -> None:
        def stray(most: float, *shape: int) -> Any:
            return self.randomization * random.uniform(-most, most, shape)

        model.geom("floor").friction[0] *= 1.6 ** stray(1)
        model.body_mass *= 1 + stray(0.1, model.nbody)
        model.body("trunk").mass += stray(1)
        model.body("trunk").ipos += stray(0.05, 3)
        for joints in (model.dof_armature, model.dof_damping, model.dof_frictionloss):
            joints *= 1 + stray(0.15, model.nv)
        model.actuator_gainprm[:, 0] *= 1 + stray(0.1, model.nu)
        model.actuator_biasprm[:, 1] = -model.actuator_gainprm[:, 0]

    def start(self, state: State, key: Array) -> State:
        turn, shove, command = jax.random.split(key, 3)
        feet = {"down": jnp.ones(4), "held": jnp.zeros(4)}
        yaw = jax.random.uniform(turn, maxval=2 * np.pi)
        return state.replace(
            qpos=state.qpos.at[3].set(jnp.cos(yaw / 2)).at[6].set(jnp.sin(yaw / 2)),
            qvel=state.qvel.at[:6].set(jax.random.uniform(shove, (6,), minval=-0.5, maxval=0.5)),
            extras={"command": _command(command), "calm": 0.0, **feet},
        )

    def actuate(self, state: State, action: Array) -> Array:
        return self.model.key("home").ctrl + 0.6 * action

    def observe(self, state: State) -> dict[str, Any]:
        imu, feet = state.site("imu"), state.site(FEET)
        motion = [imu.linvel @ imu.mat, imu.angvel @ imu.mat, -imu.mat[2]]
        steps = [state.extras["down"], state.extras["held"], feet.pos[:, 2]]
        world = [state.xfrc_applied[1, :2] @ imu.mat[:2, :2], state.model.geom_friction[0, :1]]
        return dict(zip(("velocity", "angular_velocity", "gravity"), motion, strict=True)) | {
            "joints_from_home": state.qpos[7:] - self.model.key("home").qpos[7:],
            "joint_velocities": state.qvel[6:],
            "last_action": state.action,
            "goal": state.extras["command"],
            "privileged": jnp.concatenate([*motion, *steps, *world]),
        }

    def noise_scales(self, state: State) -> dict[str, Any]:
        scales = {"velocity": 0.1, "angular_velocity": 0.2, "gravity": 0.05}
        scales |= {"joints_from_home": 0.03, "joint_velocities": 1.5}
        return {name: self.noise * x for name, x in scales.items()}

    def reward(self, before: State, action: Array, after: State) -> dict[str, Any]:
        trunk, feet, (down, held) = after.body("trunk"), after.site(FEET), self._footfalls(after)
        error, moving = _error(after), jnp.abs(after.extras["command"]).max() > 0.1
        from_home = after.qpos[7:] - self.model.key("home").qpos[7:]
        foot_speed = jnp.linalg.norm(feet.linvel[:, :2], axis=1)
        # One diagonal pair carries the robot, and is paid more the longer it has, up to 0.25 s.
        diagonal = jnp.abs(down[0] * down[3] - down[1] * down[2]) * (down.sum() == 2)
        trot = diagonal * (held.max() < 0.26) * (0.3 + 4 * held.min())
        stand = down.prod() - 15 * (feet.pos[:, 2] - FOOT_RADIUS).clip(0).sum()
        return {
            "velocity": 2 * jnp.exp(-4 * jnp.sum(error[:2] ** 2)),
            "turning": jnp.exp(-4 * error[2] ** 2),
            "alive": 1,
            "gait": jnp.where(moving, trot, stand - 0.2 * jnp.abs(from_home).sum()),
            "pose": 0.5 * jnp.exp(-POSE_WEIGHTS @ from_home**2),
            "tilt": -5 * jnp.sum(trunk.mat[2, :2] ** 2) - 0.03 * jnp.sum(after.qvel[3:5] ** 2),
            "bounce": -0.5 * trunk.linvel[2] ** 2 - 20 * (trunk.pos[2] - 0.29) ** 2,
            "clearance": -2 * jnp.abs(feet.pos[:, 2] - 0.09) @ jnp.sqrt(foot_speed),
            "slip": -0.1 * down @ foot_speed**2,
            "power": -0.001 * jnp.abs(after.actuator_force * after.qvel[6:]).sum(),
            "jerk": -0.03 * jnp.sum((action - before.action) ** 2),
        }

    def terminated(self, state: State) -> Array:
        trunk = state.body("trunk")
        return (trunk.mat[2, 2] < 0.3) | (trunk.pos[2] < 0.12)

    def update(self, state: State, key: Array) -> State:
        """On average a command lasts 5 s, and every 2 s a push lasts 0.2 s. The pushes grow."""
        chance_key, command_key, push_key = jax.random.split(key, 3)
        chance, (down, held) = jax.random.uniform(chance_key, (5,)), self._footfalls(state)
        changes = (chance[0] < self.dt / 5) & (chance[1:4] < 0.5)
        command = jnp.where(changes, _command(command_key), state.extras["command"])
        begins = (state.extras["calm"] > 1) & (chance[4] < self.dt)
        calm = jnp.where(begins, 0, state.extras["calm"] + self.dt)
        most = self.push * jnp.minimum(2 * state.progress, 1)
        push = jax.random.uniform(push_key, (2,), minval=-most, maxval=most)
        push = jnp.where(begins, push, state.xfrc_applied[1, :2] * (calm < 0.19))
        return state.replace(
            xfrc_applied=jnp.zeros_like(state.xfrc_applied).at[1, :2].set(push),
            extras={"command": command, "calm": calm, "down": down, "held": held},
        )

    def log_metrics(self, state: State) -> dict[str, Any]:
        error = _error(state)
        return {"velocity_error": jnp.linalg.norm(error[:2]), "turning_error": jnp.abs(error[2])}

    def position(self, state: State) -> Array:
        return state.qpos[:2]

    def draw_markers(self, state: State) -> list[dict[str, Any]]:
        """The commanded velocity is green, the trunk's own blue, and a push red."""
        trunk = state.body("trunk")
        above, level = trunk.pos + np.array([0, 0, 0.14]), np.array([1, 1, 0])
        arrows = {
            (0.15, 0.8, 0.3, 1): trunk.mat[:, :2] @ state.extras["command"][:2],
            (0.2, 0.5, 0.95, 1): trunk.linvel,
            (0.95, 0.25, 0.15, 1): state.xfrc_applied[1, :3] / 60,
        }
        return [
            {
                "type": "arrow",
                "fromto": [above, above + 0.8 * level * x],
                "size": 0.01,
                "rgba": rgba,
            }
            for rgba, x in arrows.items()
        ]

    def _footfalls(self, state: State) -> tuple[Array, Array]:
        """Whether each foot is on the ground, and for how long that has been as it is."""
        down = (state.site(FEET).contact_force[:, 2] > 1).astype(jnp.float32)
        return down, (down == state.extras["down"]) * state.extras["held"] + self.dt


def _command(key: Array) -> Array:
    size, used = jax.random.uniform(key, (2, 3))
    return (2 * size - 1) * LARGEST_COMMAND * (used < np.array([0.9, 0.25, 0.5]))


def _error(state: State) -> Array:
    """Of the trunk's forward, sideways and turning speeds, in its own axes."""
    trunk = state.body("trunk")
    return jnp.append(trunk.linvel @ trunk.mat[:, :2], state.qvel[5]) - state.extras["command"]
