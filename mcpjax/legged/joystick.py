"""What all joystick tasks share: commands, pushes, sensors, terrain and symmetry."""

import functools
import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax import Array

from mcpjax.config.values import Bounds, Seed
from mcpjax.errors import UsageError, unknown
from mcpjax.legged import robot
from mcpjax.legged.reflection import ROTATION, VECTOR, Reflection, require_floating_robot
from mcpjax.legged.terrain import Terrain
from mcpjax.task.definition import Task
from mcpjax.task.state import State

Amount = Annotated[float, Bounds(0)]
SCAN = np.stack(np.meshgrid(np.arange(-2, 7), np.arange(-2, 3), indexing="ij"), axis=-1) / 8
"""The points of a height scan in metres, as 9 rows from back to front and 5 from right to left."""
NOISE = {"velocity": 0.1, "angular_velocity": 0.2, "gravity": 0.05}
NOISE |= {"joints_from_home": 0.03, "joint_velocities": 1.5}
GOOD_ERROR = 0.4
"""In m/s. A robot that stays up with a smaller mean error moves on to a harder row."""


class Joystick(Task):
    """A legged robot follows commands of forward, sideways and turning speed.

    `Quadruped` and `Biped` add the reward. An action moves the joints' targets from a keyframe.
    """

    scene: Any = ""
    """The robot's MJCF file, from the folder of its class or from the working directory."""
    feet: Sequence[str] = ()
    """The name of a site, a geom or a body for each foot."""
    foot_height: Any = 0.0
    """The height of such a point above the floor while its foot stands, in metres."""
    imu: Any = ""
    """The site in whose axes the robot senses its motion. By default it is the base's origin."""
    keyframe: Any = "home"
    """The standing pose, which episodes start in and which an action of zero holds."""
    stiffness: Any = None
    """If given, every actuator becomes a position servo with this gain, in N m/rad."""
    damping: Any = 0.0
    """The gain of those servos on a joint's speed, in N m s/rad."""
    action_scale: Any = 0.5
    """The radians by which an action of 1 moves a target. Like the two gains, it is one number,
    or a dictionary from patterns of joint names, such as `{"*knee*": 0.8, "*": 0.3}`."""
    pose_weights: Any = 1.0
    """How firmly the reward holds each joint to the keyframe. It is given as `action_scale` is."""
    symmetric: Any = True
    """Whether the robot and its IMU are left-right symmetric, so that PPO can mirror its steps."""
    steering_limits = (1.0, 0.5, 1.0)
    _command_shares, _kept_share, _shove = (0.9, 0.25, 0.5), 0.5, 0.5

    noise: float = 1.0
    """A factor on the noise of the sensors."""
    randomization: float = 1.0
    """A factor on how far masses, friction and gains stray from the model's."""
    hardware_randomization: Amount = 1.0
    """A factor on how far torque limits, joint offsets and contact softness stray."""
    action_delay: Amount = 0.0
    """The longest delay of an action, in seconds. Each episode draws its own from 0 to this."""
    observation_delay: Amount = 0.0
    """The longest delay of the sensors, in seconds. Each episode draws its own from 0 to this."""
    push: float = 60.0
    """The largest force of a push on the base, along x and along y, in newtons."""
    command_seconds: Annotated[float, Bounds(0.1)] = 5.0
    """How long a command lasts on average, in training. In evaluations it lasts 5 seconds."""
    command: tuple[float, ...] = ()
    """A fixed command, as for a video: forward and sideways in m/s, and turning in rad/s."""
    terrain: Literal["flat", "rough"] = "flat"
    """The ground: the model's own floor, or rows of noise, slopes, stairs and blocks."""
    terrain_seed: Seed = 0
    """The random seed of the rough terrain. Evaluations use 1, which training has not seen."""
    curriculum: bool = True
    """On rough terrain, move each robot between rows by how well it does. If not, draw any row."""
    height_scan: bool = False
    """Observe the height of the ground at 45 points around the robot, as the group heights."""
    scoring_settings = {"curriculum": False, "terrain_seed": 1, "command_seconds": 5.0}  # noqa: RUF012

    def __init_subclass__(cls, **options: Any) -> None:
        if "scene" in vars(cls):
            try:
                cls._folder = Path(inspect.getfile(cls)).resolve().parent
            except (OSError, TypeError):
                cls._folder = Path.cwd()
        super().__init_subclass__(**options)

    def check_settings(self) -> None:
        if len(self.command) not in (0, 3):
            raise UsageError("task.command is three speeds: forward, sideways and turning.")

    def make_terrain(self) -> Terrain:
        """Return the rough terrain. Override this for other kinds or sizes."""
        return Terrain(seed=self.terrain_seed)

    def mjcf(self) -> mujoco.MjSpec:
        owner, path = type(self).__name__, Path(self.scene).expanduser()
        if not (found := next(filter(Path.is_file, (self._folder / path, path)), None)):
            raise UsageError(f"{owner}.scene must be an MJCF file, and there is no file {path}.")
        spec = mujoco.MjSpec.from_file(str(found))
        require_floating_robot(spec.compile())
        if not spec.key(self.keyframe):
            raise unknown("keyframe", self.keyframe, [key.name for key in spec.keys])
        for name in (*self.feet, self.imu) if self.imu else self.feet:
            robot.add_site(spec, name)
        if self.stiffness is not None:
            robot.make_servos(spec, self.stiffness, self.damping, owner)
        model, floor = spec.compile(), robot.floor_of(spec)
        robot.require_servos(model, owner)
        held = model.key(self.keyframe).qpos[model.jnt_qposadr[model.actuator_trnid[:, 0]]]
        for key in spec.keys:
            key.ctrl = held
        if self._terrain:
            self._terrain.replace_floor(floor, spec)
        return spec

    def randomize_model(self, model: mujoco.MjModel, random: np.random.Generator) -> None:
        self._randomizer.dynamics(model, random, self.randomization)
        if self.hardware_randomization:
            self._randomizer.hardware(model, random, self.hardware_randomization)

    def delay_ranges(self) -> dict[str, tuple[float, float]]:
        return {"action": (0, self.action_delay), "observation": (0, self.observation_delay)}

    def start(self, state: State, key: Array) -> State:
        turn, shove, command = jax.random.split(key, 3)
        yaw, count = jax.random.uniform(turn, maxval=2 * np.pi), len(self.feet)
        qpos = jnp.asarray(self._home.qpos, jnp.float32)
        speeds = jax.random.uniform(shove, (6,), minval=-self._shove, maxval=self._shove)
        feet = {"down": jnp.ones(count), "held": jnp.zeros(count)}
        state = state.replace(
            qpos=qpos.at[3].set(jnp.cos(yaw / 2)).at[6].set(jnp.sin(yaw / 2)),
            qvel=state.qvel.at[:6].set(speeds),
            extras={"command": self._draw_command(command), "calm": 0.0, **feet},
        )
        return self._start_on_tile(state, jax.random.fold_in(key, 3)) if self._terrain else state

    def set_goal(self, state: State, goal: Array) -> State:
        return state.replace(extras=state.extras | {"command": goal})

    def actuate(self, state: State, action: Array) -> Array:
        return self._home.ctrl + self._action_scales * action

    def observe(self, state: State) -> dict[str, Any]:
        imu = state.site(self.imu) if self.imu else self.base(state)
        motion = [imu.linvel @ imu.mat, imu.angvel @ imu.mat, -imu.mat[2]]
        steps = [state.extras["down"], state.extras["held"], self.foot_heights(state)]
        push = state.xfrc_applied[self._base, :2] @ imu.mat[:2, :2]
        grip = state.model.geom_friction[self._randomizer.geoms[0], :1]
        obs = dict(zip(("velocity", "angular_velocity", "gravity"), motion, strict=True)) | {
            "joints_from_home": self.joints_from_home(state),
            "joint_velocities": state.qvel[6:],
            "last_action": state.action,
            "goal": state.extras["command"],
            "privileged": jnp.concatenate([*motion, *steps, push, grip]),
        }
        return obs | ({"heights": self._scan(state)} if self.height_scan else {})

    def noise_scales(self, state: State) -> dict[str, Any]:
        scales = NOISE | ({"heights": 0.02} if self.height_scan else {})
        return {name: self.noise * x for name, x in scales.items()}

    def update(self, state: State, key: Array) -> State:
        """Change the command now and then. Every 2 s on average, a push lasts 0.2 s."""
        chance_key, command_key, push_key = jax.random.split(key, 3)
        chance, (down, held) = jax.random.uniform(chance_key, (5,)), self.footfalls(state)
        changes = (chance[0] < self.dt / self.command_seconds) & (
            chance[1:4] < 1 - self._kept_share
        )
        command = jnp.where(changes, self._draw_command(command_key), state.extras["command"])
        begins = (state.extras["calm"] > 1) & (chance[4] < self.dt)
        calm = jnp.where(begins, 0, state.extras["calm"] + self.dt)
        most = self.push * jnp.minimum(2 * state.progress, 1)
        push = jax.random.uniform(push_key, (2,), minval=-most, maxval=most)
        push = jnp.where(begins, push, state.xfrc_applied[self._base, :2] * (calm < 0.19))
        state = self._keep_to_row(state) if self._terrain else state
        return state.replace(
            xfrc_applied=jnp.zeros_like(state.xfrc_applied).at[self._base, :2].set(push),
            extras=state.extras | {"command": command, "calm": calm, "down": down, "held": held},
        )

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
        """The commanded velocity is green, the base's own blue, and a push red."""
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
        model, base = self.model, self.model.body(self._base).name
        imu = {"body": base, "pos": [0, 0, 0], "quat": [1, 0, 0, 0]}
        if site := self.imu and model.site(self.imu):
            imu = {"body": model.body(site.bodyid[0]).name, "pos": site.pos, "quat": site.quat}
        about = {"imu": imu, "base_height": self.standing_height}
        about["command_limits"] = self.steering_limits
        return about | ({"scan_points": SCAN.reshape(-1, 2)} if self.height_scan else {})

    @property
    def standing_height(self) -> float:
        """The height of the base in the keyframe."""
        return float(self._home.qpos[2])

    def base(self, state: State) -> Any:
        """Return the frame of the body that has the free joint."""
        return state.body(self.model.body(self._base).name)

    def base_height(self, state: State) -> Array:
        """Return the height of the base above the mean of the ground under the feet."""
        ground = state.ground_height(state.site(self.feet).pos[:, :2])
        return self.base(state).pos[2] - ground.mean()

    def velocity(self, state: State) -> Array:
        """Return the base's forward, sideways and turning speeds, in its own axes."""
        base = self.base(state)
        return jnp.append(base.linvel @ base.mat[:, :2], state.qvel[5])

    def joints_from_home(self, state: State) -> Array:
        """Return each joint's angle, less its angle in the keyframe."""
        return state.qpos[7:] - self._home.qpos[7:]

    def foot_heights(self, state: State) -> Array:
        """Return the height of each of the points in `feet` above the ground under it."""
        feet = state.site(self.feet).pos
        return feet[:, 2] - state.ground_height(feet[:, :2])

    def footfalls(self, state: State) -> tuple[Array, Array]:
        """Return whether each foot is on the ground, and for how many seconds that has been so."""
        down = (state.site(self.feet).contact_force[:, 2] > 1).astype(jnp.float32)
        return down, (down == state.extras["down"]) * state.extras["held"] + self.dt

    def power(self, state: State) -> Array:
        """Return the sum of the sizes of the actuators' mechanical powers, in watts."""
        speeds = state.qvel[self.model.jnt_dofadr[self.model.actuator_trnid[:, 0]]]
        return jnp.abs(state.actuator_force * speeds).sum()

    def pose_reward(self, state: State) -> Array:
        """Return 1 in the keyframe's pose, and less as the joints leave it."""
        weights = self.per_joint(self.pose_weights, "pose_weights")
        return jnp.exp(-weights @ self.joints_from_home(state) ** 2)

    def per_joint(self, values: robot.PerJoint, name: str) -> Any:
        """Return the attribute of that name, such as `action_scale`, as a number for each hinge."""
        joints = [self.model.joint(index).name for index in range(1, self.model.njnt)]
        return robot.per_joint(values, joints, f"{type(self).__name__}.{name}")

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
    def _base(self) -> int:
        return int(self.model.jnt_bodyid[0])

    @property
    def _home(self) -> Any:
        return self.model.key(self.keyframe)

    @property
    def _action_scales(self) -> Any:
        return self.per_joint(self.action_scale, "action_scale")[
            self.model.actuator_trnid[:, 0] - 1
        ]

    @property
    def _marker_height(self) -> float:
        return (0.9 if len(self.feet) == 2 else 0.5) * self.standing_height

    @functools.cached_property
    def _terrain(self) -> Any:
        return self.make_terrain() if self.terrain == "rough" else None

    @functools.cached_property
    def _reflection(self) -> Reflection:
        return Reflection(self.model)

    @functools.cached_property
    def _randomizer(self) -> robot.Randomizer:
        return robot.Randomizer(self.model, self.feet)
