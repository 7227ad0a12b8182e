"""MuJoCo Menagerie's Unitree Go2, unedited, learns to follow a joystick.

    git clone https://github.com/google-deepmind/mujoco_menagerie
    mcpjax train go1-joystick --import examples/go2_joystick.py --task.name go2-joystick \\
        --task.scene mujoco_menagerie/unitree_go2/scene.xml --steps 8M --out runs/go2

The task follows the Go1's, in mcpjax/tasks/go1.py. The Go2's model has torque motors and no sites
on its feet, so this task adds PD control and finds the feet from the calves.
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import mcpjax

FEET = ("FL", "FR", "RL", "RR")
CALVES = [f"{foot}_calf" for foot in FEET]
LARGEST_COMMAND = np.array([1.5, 0.8, 1.2])
"""Forward and sideways in m/s, and turning in rad/s."""
POSE_WEIGHTS = np.tile([1.0, 0.3, 0.1], 4)


class Go2Joystick(mcpjax.Task, name="go2-joystick"):
    """A Unitree Go2 follows velocity commands."""

    substeps = 10
    actuate_each_substep = True
    scene: str = "mujoco_menagerie/unitree_go2/scene.xml"
    """The MJCF file of the Go2 on a floor, from the working directory."""
    stiffness: float = 50.0
    """The PD controller's gain on a joint's angle, in N m/rad."""
    damping: float = 0.5
    """The PD controller's gain on a joint's speed, in N m s/rad."""

    @property
    def mjcf(self):
        return Path(self.scene).expanduser().resolve()

    @property
    def home(self):
        return self.model.key("home").qpos[7:]

    def randomize_model(self, model, random):
        # The feet have priority over the floor, so a contact takes their friction.
        grip = 1.5 ** random.uniform(-1, 1)
        for foot in FEET:
            model.geom(foot).friction[0] *= grip
        model.body_mass *= random.uniform(0.9, 1.1, model.nbody)
        model.body("base").ipos += random.uniform(-0.03, 0.03, 3)

    def start(self, state, key):
        turn, shove, command = jax.random.split(key, 3)
        yaw = jax.random.uniform(turn, maxval=2 * np.pi)
        return state.replace(
            qpos=state.qpos.at[3].set(jnp.cos(yaw / 2)).at[6].set(jnp.sin(yaw / 2)),
            qvel=state.qvel.at[:6].set(jax.random.uniform(shove, (6,), minval=-0.5, maxval=0.5)),
            extras={"command": draw_command(command), "down": jnp.ones(4), "held": jnp.zeros(4)},
        )

    def actuate(self, state, action):
        """An action sets the joints' target angles. The motors clip the torque to their range."""
        target = self.home + 0.6 * action
        return self.stiffness * (target - state.qpos[7:]) - self.damping * state.qvel[6:]

    def observe(self, state):
        base = state.body("base")
        motion = {
            "velocity": base.linvel @ base.mat,
            "angular_velocity": state.qvel[3:6],
            "gravity": -base.mat[2],
        }
        steps = [state.extras["down"], state.extras["held"], self.feet(state)[0]]
        return motion | {
            "joints_from_home": state.qpos[7:] - self.home,
            "joint_velocities": state.qvel[6:],
            "last_action": state.action,
            "goal": state.extras["command"],
            "privileged": jnp.concatenate([*motion.values(), *steps]),
        }

    def noise_scales(self, state):
        scales = {"velocity": 0.1, "angular_velocity": 0.2, "gravity": 0.05}
        return scales | {"joints_from_home": 0.03, "joint_velocities": 1.5}

    def reward(self, before, action, after):
        base, (down, held) = after.body("base"), self.footfalls(after)
        error, moving = tracking_error(after), jnp.abs(after.extras["command"]).max() > 0.1
        from_home, (height, speed) = after.qpos[7:] - self.home, self.feet(after)
        # One diagonal pair carries the robot, and earns more the longer it has, up to 0.25 s.
        diagonal = jnp.abs(down[0] * down[3] - down[1] * down[2]) * (down.sum() == 2)
        trot = diagonal * (held.max() < 0.26) * (0.3 + 4 * held.min())
        stand = down.prod() - 15 * height.clip(0).sum() - 0.2 * jnp.abs(from_home).sum()
        return {
            "velocity": 2 * jnp.exp(-4 * jnp.sum(error[:2] ** 2)),
            "turning": jnp.exp(-4 * error[2] ** 2),
            "alive": 1,
            "gait": jnp.where(moving, trot, stand),
            "pose": 0.5 * jnp.exp(-POSE_WEIGHTS @ from_home**2),
            "tilt": -5 * jnp.sum(base.mat[2, :2] ** 2) - 0.03 * jnp.sum(after.qvel[3:5] ** 2),
            "bounce": -0.5 * base.linvel[2] ** 2 - 20 * (base.pos[2] - 0.29) ** 2,
            "clearance": -2 * jnp.abs(height - 0.06) @ jnp.sqrt(speed),
            "slip": -0.1 * down @ speed**2,
            "power": -0.0005 * jnp.abs(after.actuator_force * after.qvel[6:]).sum(),
            "jerk": -0.03 * jnp.sum((action - before.action) ** 2),
        }

    def terminated(self, state):
        base = state.body("base")
        return (base.mat[2, 2] < 0.3) | (base.pos[2] < 0.12)

    def update(self, state, key):
        """Parts of the command change every 5 s, on average."""
        chance_key, command_key = jax.random.split(key)
        chance, (down, held) = jax.random.uniform(chance_key, (4,)), self.footfalls(state)
        changes = (chance[0] < self.dt / 5) & (chance[1:] < 0.5)
        command = jnp.where(changes, draw_command(command_key), state.extras["command"])
        return state.replace(extras={"command": command, "down": down, "held": held})

    def log_metrics(self, state):
        error = tracking_error(state)
        return {"velocity_error": jnp.linalg.norm(error[:2]), "turning_error": jnp.abs(error[2])}

    def position(self, state):
        return state.qpos[:2]

    def draw_markers(self, state):
        """The commanded velocity is green, and the robot's own is blue."""
        base = state.body("base")
        above, level = base.pos + np.array([0, 0, 0.14]), np.array([1, 1, 0])
        arrows = {
            (0.15, 0.8, 0.3, 1): base.mat[:, :2] @ state.extras["command"][:2],
            (0.2, 0.5, 0.95, 1): base.linvel,
        }
        return [
            {"type": "arrow", "fromto": [above, above + level * x], "size": 0.01, "rgba": rgba}
            for rgba, x in arrows.items()
        ]

    def feet(self, state):
        """Return each foot's height above the floor, and its speed along the floor."""
        calves, foot = state.body(CALVES), self.model.geom(FEET[0])
        reach = calves.mat @ foot.pos
        velocity = calves.linvel + jnp.cross(calves.angvel, reach)
        return (calves.pos + reach)[:, 2] - foot.size[0], jnp.linalg.norm(velocity[:, :2], axis=1)

    def footfalls(self, state):
        """Return whether each foot is on the floor, and for how long that has not changed."""
        down = (state.body(CALVES).contact_force[:, 2] > 1).astype(jnp.float32)
        return down, (down == state.extras["down"]) * state.extras["held"] + self.dt


def draw_command(key):
    size, used = jax.random.uniform(key, (2, 3))
    return (2 * size - 1) * LARGEST_COMMAND * (used < np.array([0.9, 0.25, 0.5]))


def tracking_error(state):
    """Return the error of the forward, sideways and turning speeds, in the robot's own axes."""
    base = state.body("base")
    return jnp.append(base.linvel @ base.mat[:, :2], state.qvel[5]) - state.extras["command"]
