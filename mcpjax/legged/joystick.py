"""What all joystick tasks share: commands, terrain and symmetry."""

import functools
from typing import Annotated, Any, Literal

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax import Array

from mcpjax.config.values import Bounds, Seed
from mcpjax.errors import UsageError
from mcpjax.legged import robot
from mcpjax.legged.reflection import ROTATION, VECTOR, Reflection, require_floating_robot
from mcpjax.legged.servo_robot import ServoRobot
from mcpjax.legged.terrain import Terrain
from mcpjax.task.state import State

SCAN = np.stack(np.meshgrid(np.arange(-2, 7), np.arange(-2, 3), indexing="ij"), axis=-1) / 8
"""The points of a height scan in metres, as 9 rows from back to front and 5 from right to left."""
GOOD_ERROR = 0.4
"""In m/s. A robot that stays up with a smaller mean error moves on to a harder row."""


class Joystick(ServoRobot):
    """The base class of tasks in which a legged robot follows velocity commands.

    A command is a forward, a sideways and a turning speed. The subclasses `Quadruped` and `Biped`
    add the reward.
    """

    foot_height: Any = 0.0
    """The height of a point in `feet` above the floor while that foot is on the ground, in
    metres."""
    pose_weights: Any = 1.0
    """The weight with which the reward keeps each joint near its angle in the keyframe. Like
    `action_scale`, it is one number or a dictionary of patterns."""
    symmetric: Any = True
    """Whether the robot and its IMU are left-right symmetric, so that PPO can mirror its steps."""
    steering_limits = (1.0, 0.5, 1.0)
    _command_shares, _kept_share, _shove = (0.9, 0.25, 0.5), 0.5, 0.5

    command_seconds: Annotated[float, Bounds(0.1)] = 5.0
    """The average duration of a command during training, in seconds. Evaluations use 5 seconds."""
    command: tuple[float, ...] = ()
    """A fixed command, for example for a video: the forward and the sideways speed in m/s, and the
    turning speed in rad/s."""
    terrain: Literal["flat", "rough"] = "flat"
    """The ground: the model's own floor, or rows of noise, slopes, stairs and blocks."""
    terrain_seed: Seed = 0
    """The random seed of the rough terrain. Evaluations use 1, which training has not seen."""
    curriculum: bool = True
    """On rough terrain, move each robot to an easier or a harder row depending on how well it does.
    If this is off, each episode uses a random row."""
    height_scan: bool = False
    """Add a height scan to the observation, as the group heights. The scan is the height of the
    ground at 45 points around the robot."""
    scoring_settings = {"curriculum": False, "terrain_seed": 1, "command_seconds": 5.0}  # noqa: RUF012

    def check_settings(self) -> None:
        if len(self.command) not in (0, 3):
            raise UsageError("task.command must be three speeds: forward, sideways and turning.")

    def make_terrain(self) -> Terrain:
        """Return the rough terrain. Override this method to choose other kinds or sizes."""
        return Terrain(seed=self.terrain_seed)

    def mjcf(self) -> mujoco.MjSpec:
        spec = super().mjcf()
        if self._terrain:
            self._terrain.replace_floor(robot.floor_of(spec), spec)
        return spec

    def start(self, state: State, key: Array) -> State:
        turn, shove, command = jax.random.split(key, 3)
        yaw, count = jax.random.uniform(turn, maxval=2 * np.pi), len(self.feet)
        state, feet = super().start(state, key), {"down": jnp.ones(count), "held": jnp.zeros(count)}
        speeds = jax.random.uniform(shove, (6,), minval=-self._shove, maxval=self._shove)
        state = state.replace(
            qpos=state.qpos.at[3].set(jnp.cos(yaw / 2)).at[6].set(jnp.sin(yaw / 2)),
            qvel=state.qvel.at[:6].set(speeds),
            extras=state.extras | {"command": self._draw_command(command), **feet},
        )
        return self._start_on_tile(state, jax.random.fold_in(key, 3)) if self._terrain else state

    def set_goal(self, state: State, goal: Array) -> State:
        return state.replace(extras=state.extras | {"command": goal})

    def observe(self, state: State) -> dict[str, Any]:
        obs = super().observe(state)
        motion = [obs[name] for name in ("velocity", "angular_velocity", "gravity")]
        steps = [state.extras["down"], state.extras["held"], self.foot_heights(state)]
        push = state.xfrc_applied[self._base, :2] @ self._imu(state).mat[:2, :2]
        grip = state.model.geom_friction[self._randomizer.geoms[0], :1]
        obs["goal"] = state.extras["command"]
        obs["privileged"] = jnp.concatenate([*motion, *steps, push, grip])
        return obs | ({"heights": self._scan(state)} if self.height_scan else {})

    def noise_scales(self, state: State) -> dict[str, Any]:
        scan = {"heights": 0.02 * self.noise} if self.height_scan else {}
        return super().noise_scales(state) | scan

    def update(self, state: State, key: Array) -> State:
        """Resample the command at random times, and push the robot."""
        chance_key, command_key, push_key = jax.random.split(key, 3)
        chance, (down, held) = jax.random.uniform(chance_key, (5,)), self.footfalls(state)
        changes = (chance[0] < self.dt / self.command_seconds) & (
            chance[1:4] < 1 - self._kept_share
        )
        command = jnp.where(changes, self._draw_command(command_key), state.extras["command"])
        state = self._keep_to_row(state) if self._terrain else state
        state = self._pushed(state, chance[4], push_key)
        return state.replace(extras=state.extras | {"command": command, "down": down, "held": held})

    def log_metrics(self, state: State) -> dict[str, Any]:
        error = self.velocity(state) - state.extras["command"]
        errors = {"velocity_error": jnp.linalg.norm(error[:2]), "turning_error": jnp.abs(error[2])}
        return errors | ({"row": state.extras["row"]} if self._terrain else {})

    @property
    def metric_reductions(self) -> dict[str, str]:
        return {"row": "group"} if self._terrain else {}

    def position(self, state: State) -> Array:
        return state.qpos[:2] - state.extras["moved"] if self._terrain else state.qpos[:2]

    @property
    def has_mirror(self) -> bool:
        return bool(self.symmetric)

    def mirror_observation(self, obs: dict[str, Array]) -> dict[str, Any]:
        signs = {"velocity": VECTOR, "angular_velocity": ROTATION, "gravity": VECTOR}
        motion, feet, world = jnp.split(obs["privileged"], [9, 9 + 3 * len(self.feet)])
        feet = feet.reshape(3, -1)[:, self._reflection.sites(self.feet)].ravel()
        privileged = [motion * np.concatenate([*signs.values()]), feet, world * VECTOR]
        images = {name: obs[name] * sign for name, sign in signs.items()} | {
            "joints_from_home": self._reflection.joints(obs["joints_from_home"]),
            "joint_velocities": self._reflection.joints(obs["joint_velocities"]),
            "last_action": self.mirror_action(obs["last_action"]),
            "goal": obs["goal"] * np.array([1, -1, -1]),
            "privileged": jnp.concatenate(privileged),
        }
        if self.height_scan:
            images["heights"] = obs["heights"].reshape(SCAN.shape[:2])[:, ::-1]
        return images

    def mirror_action(self, action: Array) -> Array:
        return self._reflection.actuators(action)

    def mirror_state(self, state: State) -> State:
        image: State = self._reflection.state(state, y=state.qpos[1])
        return self.set_goal(image, state.extras["command"] * np.array([1, -1, -1]))

    def draw_markers(self, state: State) -> list[dict[str, Any]]:
        """Return arrows for the commanded velocity (green), the actual one (blue) and a push
        (red)."""
        base, level = self.base(state), np.array([1, 1, 0])
        above = base.pos + np.array([0, 0, self._marker_height])
        arrows = {
            (0.15, 0.8, 0.3, 1): base.mat[:, :2] @ state.extras["command"][:2],
            (0.2, 0.5, 0.95, 1): base.linvel,
            (0.95, 0.25, 0.15, 1): state.xfrc_applied[self._base, :3] / 60,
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

    def draw_gait(self, state: State) -> dict[str, Any]:
        speeds = {"command": state.extras["command"], "velocity": self.velocity(state)}
        return speeds | {"footfalls": state.extras["down"], "torque": state.actuator_force}

    def export_metadata(self) -> dict[str, Any]:
        about = super().export_metadata() | {"base_height": self.standing_height}
        about["command_limits"] = self.steering_limits
        return about | ({"scan_points": SCAN.reshape(-1, 2)} if self.height_scan else {})

    def base_height(self, state: State) -> Array:
        """Return the height of the base above the mean of the ground under the feet."""
        ground = state.ground_height(state.site(self.feet).pos[:, :2])
        return self.base(state).pos[2] - ground.mean()

    def velocity(self, state: State) -> Array:
        """Return the base's forward, sideways and turning speeds, in the frame of the base."""
        base = self.base(state)
        return jnp.append(base.linvel @ base.mat[:, :2], state.qvel[5])

    def foot_heights(self, state: State) -> Array:
        """Return the height of each of the points in `feet` above the ground under it."""
        feet = state.site(self.feet).pos
        return feet[:, 2] - state.ground_height(feet[:, :2])

    def footfalls(self, state: State) -> tuple[Array, Array]:
        """Return whether each foot is on the ground, and the seconds since that last changed."""
        down = (state.site(self.feet).contact_force[:, 2] > 1).astype(jnp.float32)
        return down, (down == state.extras["down"]) * state.extras["held"] + self.dt

    def pose_reward(self, state: State) -> Array:
        """Return a reward that is 1 in the keyframe's pose, and falls as the joints move away."""
        weights = self.per_joint(self.pose_weights, "pose_weights")
        return jnp.exp(-weights @ self.joints_from_home(state) ** 2)

    def _check_model(self, model: mujoco.MjModel) -> None:
        require_floating_robot(model)

    def _draw_command(self, key: Array) -> Array:
        if self.command:
            return jnp.array(self.command)
        size, used = jax.random.uniform(key, (2, 3))
        limits, shares = np.array(self.steering_limits), np.array(self._command_shares)
        return (2 * size - 1) * limits * (used < shares)

    def _scan(self, state: State) -> Array:
        """Return the ground's height from the base's, at points that turn with its heading."""
        base = self.base(state)
        x, y = base.mat[:2, 0] / jnp.maximum(jnp.linalg.norm(base.mat[:2, 0]), 1e-6)
        points = base.pos[None, :2] + SCAN.reshape(-1, 2) @ jnp.array([[x, y], [-y, x]])
        return state.ground_height(points) - base.pos[2]

    def _start_on_tile(self, state: State, key: Array) -> State:
        terrain, (row_key, column_key) = self._terrain, jax.random.split(key)
        row = jax.random.randint(row_key, (), 0, terrain.rows)
        if self.curriculum:
            kept = state.persistent or {"row": row // 2, "change": 0}
            row = terrain.next_row(kept["row"], kept["change"], row_key)
            state = state.replace(persistent={"row": row, "change": 0})
        xy = terrain.centre(row, jax.random.randint(column_key, (), 0, len(terrain.kinds)))
        qpos = state.qpos.at[:2].set(xy).at[2].add(state.ground_height(xy))
        extras = {"row": row, "moved": xy, "total_error": 0.0}
        return state.replace(qpos=qpos, extras=state.extras | extras)

    def _keep_to_row(self, state: State) -> State:
        """Keep the robot in its row, and note how its next episode's row should differ."""
        extras, xy = state.extras, self._terrain.within_row(state.qpos[:2], state.extras["row"])
        error = extras["total_error"] + self.log_metrics(state)["velocity_error"]
        if self.curriculum:
            change = jnp.where(self.terminated(state), -1, error < GOOD_ERROR * state.step_count)
            state = state.replace(persistent=state.persistent | {"change": change})
        own = {"moved": extras["moved"] + xy - state.qpos[:2], "total_error": error}
        return state.replace(qpos=state.qpos.at[:2].set(xy), extras=extras | own)

    @property
    def _marker_height(self) -> float:
        return (0.9 if len(self.feet) == 2 else 0.5) * self.standing_height

    @functools.cached_property
    def _terrain(self) -> Any:
        return self.make_terrain() if self.terrain == "rough" else None

    @functools.cached_property
    def _reflection(self) -> Reflection:
        return Reflection(self.model)
