"""What the tasks of a robot with position servos share: its model, sensors and disturbances."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax import Array

from mcpjax.config.values import NonNegative
from mcpjax.errors import UsageError, unknown
from mcpjax.legged import robot
from mcpjax.task.definition import Task, folder_of
from mcpjax.task.state import State

NOISE = {"velocity": 0.1, "angular_velocity": 0.2, "gravity": 0.05}
NOISE |= {"joints_from_home": 0.03, "joint_velocities": 1.5}


class ServoRobot(Task):
    """The base class of tasks for a robot with position servos. A subclass adds the reward.

    An action offsets the joints' target angles from a keyframe. The class provides sensor noise,
    domain randomisation and pushes. Tasks with the same values of these attributes have the same
    observation, so a policy of one task can be a part of a policy for another.
    """

    scene: Any = ""
    """The path of the robot's MJCF file, relative to the folder of the class's Python file or to
    the working directory."""
    feet: Sequence[str] = ()
    """The name of a site, a geom or a body for each foot."""
    imu: Any = ""
    """The name of the site in whose frame the robot senses its motion. By default, the frame of the
    base is used."""
    keyframe: Any = "home"
    """The name of the keyframe with the standing pose. Episodes start in this pose, and an action
    of zero holds it."""
    stiffness: Any = None
    """If given, every actuator becomes a position servo with this gain, in N m/rad."""
    damping: Any = 0.0
    """The damping gain of the position servos, in N m s/rad."""
    action_scale: Any = 0.5
    """The offset of a joint's target for an action of 1, in radians. Like `stiffness` and
    `damping`, it is one number, or a dictionary that maps patterns of joint names to numbers, such
    as `{"*knee*": 0.8, "*": 0.3}`."""

    noise: float = 1.0
    """Scales the sensor noise. 0 turns the noise off."""
    randomization: float = 1.0
    """Scales the randomisation of masses, friction and servo gains. 0 turns it off."""
    hardware_randomization: NonNegative = 1.0
    """Scales the randomisation of torque limits, joint offsets and contact softness."""
    action_delay: NonNegative = 0.0
    """The maximum action delay, in seconds. Each episode samples a delay between 0 and this."""
    observation_delay: NonNegative = 0.0
    """The maximum sensor delay, in seconds. Each episode samples a delay between 0 and this."""
    push: float = 60.0
    """The maximum force of a random push on the base, along each of x and y, in newtons."""

    def __init_subclass__(cls, **options: Any) -> None:
        if "scene" in vars(cls):
            cls._folder = folder_of(cls)
        super().__init_subclass__(**options)

    def mjcf(self) -> mujoco.MjSpec:
        owner, path = type(self).__name__, Path(self.scene).expanduser()
        if not (found := next(filter(Path.is_file, (self._folder / path, path)), None)):
            raise UsageError(f"{owner}.scene must be an MJCF file, and there is no file {path}.")
        spec = mujoco.MjSpec.from_file(str(found))
        self._check_model(model := spec.compile())
        if not spec.key(self.keyframe):
            raise unknown("keyframe", self.keyframe, [key.name for key in spec.keys])
        for name in (*self.feet, self.imu) if self.imu else self.feet:
            robot.add_site(spec, name)
        if self.stiffness is not None:
            robot.make_servos(spec, self.stiffness, self.damping, owner)
        if robot.floats(model):
            robot.floor_of(spec)
        robot.require_servos(model := spec.compile(), owner)
        held = model.key(self.keyframe).qpos[model.jnt_qposadr[model.actuator_trnid[:, 0]]]
        for key in spec.keys:
            key.ctrl = held
        return spec

    def randomize_model(self, model: mujoco.MjModel, random: np.random.Generator) -> None:
        self._randomizer.dynamics(model, random, self.randomization)
        if self.hardware_randomization:
            self._randomizer.hardware(model, random, self.hardware_randomization)

    def delay_ranges(self) -> dict[str, tuple[float, float]]:
        return {"action": (0, self.action_delay), "observation": (0, self.observation_delay)}

    def start(self, state: State, key: Array) -> State:
        """Return a state at rest in the keyframe. A subclass must keep the `extras` of this
        state."""
        qpos = jnp.asarray(self._home.qpos, jnp.float32)
        return state.replace(qpos=qpos, extras={"calm": 0.0})

    def actuate(self, state: State, action: Array) -> Array:
        return self._home.ctrl + self._action_scales * action

    def observe(self, state: State) -> dict[str, Any]:
        imu = self._imu(state)
        return {
            "velocity": imu.linvel @ imu.mat,
            "angular_velocity": imu.angvel @ imu.mat,
            "gravity": -imu.mat[2],
            "joints_from_home": self.joints_from_home(state),
            "joint_velocities": state.qvel[self._hinges.speeds],
            "last_action": state.action,
        }

    def noise_scales(self, state: State) -> dict[str, Any]:
        return {name: self.noise * x for name, x in NOISE.items()}

    def update(self, state: State, key: Array) -> State:
        """Push the robot for 0.2 s, once every 2 s on average.

        The pushes grow to their full force over the first half of training.
        """
        chance_key, key = jax.random.split(key)
        return self._pushed(state, jax.random.uniform(chance_key), key)

    def position(self, state: State) -> Array:
        return jnp.asarray(self.base(state).pos[:2])

    def export_metadata(self) -> dict[str, Any]:
        model, base = self.model, self.model.body(self._base).name
        imu = {"body": base, "pos": [0, 0, 0], "quat": [1, 0, 0, 0]}
        if site := self.imu and model.site(self.imu):
            imu = {"body": model.body(site.bodyid[0]).name, "pos": site.pos, "quat": site.quat}
        return {"imu": imu}

    @property
    def standing_height(self) -> float:
        """The height of the base in the keyframe."""
        return float(self._home.qpos[2])

    def base(self, state: State) -> Any:
        """Return the frame of the base, which is the root body of the robot."""
        return state.body(self.model.body(self._base).name)

    def joints_from_home(self, state: State) -> Array:
        """Return each joint's angle minus its angle in the keyframe."""
        return state.qpos[self._hinges.angles] - self._home.qpos[self._hinges.angles]

    def power(self, state: State) -> Array:
        """Return the sum of the absolute mechanical powers of the actuators, in watts."""
        speeds = state.qvel[self.model.jnt_dofadr[self.model.actuator_trnid[:, 0]]]
        return jnp.abs(state.actuator_force * speeds).sum()

    def per_joint(self, values: robot.PerJoint, name: str) -> Any:
        """Expand `values`, a number or a dictionary of patterns, to one number for each hinge.

        `name` is the name of the attribute, such as "action_scale", for error messages.
        """
        joints = [self.model.joint(index).name for index in self._hinges.ids]
        return robot.per_joint(values, joints, f"{type(self).__name__}.{name}")

    def _check_model(self, model: mujoco.MjModel) -> None:
        robot.hinges_of(model)

    def _imu(self, state: State) -> Any:
        return state.site(self.imu) if self.imu else self.base(state)

    def _pushed(self, state: State, chance: Array, key: Array) -> State:
        begins = (state.extras["calm"] > 1) & (chance < self.dt)
        calm = jnp.where(begins, 0, state.extras["calm"] + self.dt)
        most = self.push * jnp.minimum(2 * state.progress, 1)
        push = jax.random.uniform(key, (2,), minval=-most, maxval=most)
        push = jnp.where(begins, push, state.xfrc_applied[self._base, :2] * (calm < 0.19))
        return state.replace(
            xfrc_applied=jnp.zeros_like(state.xfrc_applied).at[self._base, :2].set(push),
            extras=state.extras | {"calm": calm},
        )

    @property
    def _base(self) -> int:
        return robot.base_of(self.model)

    @property
    def _home(self) -> Any:
        return self.model.key(self.keyframe)

    @property
    def _action_scales(self) -> Any:
        driven = self.model.actuator_trnid[:, 0] - self._hinges.ids.start
        return self.per_joint(self.action_scale, "action_scale")[driven]

    @functools.cached_property
    def _hinges(self) -> robot.Hinges:
        return robot.hinges_of(self.model)

    @functools.cached_property
    def _randomizer(self) -> robot.Randomizer:
        return robot.Randomizer(self.model, self.feet)
