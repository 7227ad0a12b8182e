"""Stack two bricks, place one in a cradle, or put three in another order."""

import functools
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from mcpjax.config.tasks import ArmConfig, PlaceConfig
from mcpjax.physics.choice import make_engine
from mcpjax.physics.convergence import cap_solver
from mcpjax.physics.engine import Inputs, Physics, initial_physics
from mcpjax.spaces import Group, Spaces
from mcpjax.tasks.arm import offsets, rewards
from mcpjax.tasks.arm.kinematics import TOP_SPEEDS, Pose, pinch_pose, rotate
from mcpjax.tasks.arm.model import BRICK_HEIGHT, CONTROL_STEP, JOINTS, MAX_CONTACTS, arm_model
from mcpjax.tasks.arm.rewards import Point, Scalar
from mcpjax.tasks.arm.shaping import SHAPINGS, Errand
from mcpjax.tasks.arm.starts import POOL, Starts, make_head_starts, make_starts
from mcpjax.tasks.pools import Pool
from mcpjax.tasks.task import Plane, Simulation, TimeStep, View

CENTRE_HEIGHT = 0.0119
"""A brick is observed at this height above its underside, as if it had studs."""
LET_GO = 0.05
"""A success needs the pinch this far from every brick."""
FLUNG = 10.0
"""In m/s. Only a blown-up contact gives a brick this, and its flight would swamp the statistics."""

Bricks = Float[Array, "bricks 7"]
Carrying = Callable[[Errand], Scalar]
"""One of the `SHAPINGS`, for the hand as it is."""
_ROBOT = {"joint_angles": 12, "joint_torques": 6, "joint_velocities": 6, "finger_angles": 3}
_ROBOT |= {"finger_velocities": 3, "pinch_position": 3, "pinch_rotation": 9}
_BRICK = {"angular_velocity": 3, "velocity": 3, "orientation": 4, "position": 3}


class ArmState(NamedTuple):
    physics: Physics
    steps: Int[Array, ""]


class Arm:
    """All but the objects and the reward."""

    control_step = CONTROL_STEP
    plane = Plane(("pinch x, m", "pinch y, m"), cell=(0.05, 0.05))
    has_pool = True
    bricks: ClassVar[int]
    cradle: ClassVar[bool] = False
    stacked: ClassVar[bool] = False

    def __init__(self, config: ArmConfig, engine: str, pool: Pool = Pool.TRAINING) -> None:
        self.episode_steps = config.training_episode_steps or config.episode_steps
        self._shaping, self._sees_offsets = SHAPINGS.get(config.reward), config.observe_offsets
        model = arm_model(self.bricks, self.cradle, config.substeps, config.brick_armature)
        self.model = cap_solver(model, config)
        self._engine = make_engine(engine, self.model, config.substeps, MAX_CONTACTS)
        self.simulation = Simulation(self._engine, lambda state: Inputs(state.physics, None, {}))
        self._rest = initial_physics(self.model)
        self._starts = make_starts(self.bricks, self.cradle, self.stacked, pool)
        sizes = _ROBOT | {f"brick{i}_{k}": n for i in range(self.bricks) for k, n in _BRICK.items()}
        sizes |= {"cradle_position": 3} if self.cradle else {}
        groups = tuple(Group(name, size) for name, size in sizes.items())
        self.spaces = Spaces(groups, tuple(-speed for speed in TOP_SPEEDS), TOP_SPEEDS)
        if self._sees_offsets:
            hand = Pose(jnp.zeros(3), jnp.eye(3))
            size = jax.eval_shape(self.offsets, self._rest, hand).size
            self.spaces = self.spaces.extended(Group("offsets", size, normalize=False))

    def judge(self, pinch: Point, bricks: Bricks, fixed: Point) -> tuple[Scalar, Bool[Array, ""]]:
        """The reward, and whether the bricks are where they should be."""
        raise NotImplementedError

    def shaped(self, carrying: Carrying, bricks: Bricks, fixed: Point) -> Scalar:
        """A reward from 0 to 1 that rises all the way to a solution."""
        raise NotImplementedError

    def offsets(self, physics: Physics, hand: Pose) -> Float[Array, " offsets"]:
        bricks = self.brick_states(physics)[0]
        pairs = [(1, 0), (2, 0), (1, 2)][: 2 * self.bricks - 3]
        ways = [offsets.to_brick(hand, brick) for brick in bricks[1:]]
        ways += [offsets.onto(bricks[a], bricks[b]) for a, b in pairs]
        return jnp.concatenate(ways)

    def reset(self, key: PRNGKeyArray) -> tuple[ArmState, Float[Array, " obs"]]:
        index = jax.random.randint(key, (), 0, len(self._starts.qpos))
        start = {name: jnp.asarray(pool)[index] for name, pool in self._starts._asdict().items()}
        sensors, physics = start.pop("sensordata"), self._rest._replace(**start)
        return ArmState(physics, jnp.int32(0)), self.observe(physics, sensors)

    def with_clock_reset(self, state: ArmState, obs: Array) -> tuple[ArmState, Array]:
        """Turn a state from the middle of an episode into the start of another."""
        return state._replace(steps=jnp.int32(0)), obs

    def step(
        self, state: ArmState, action: Float[Array, " 9"], key: PRNGKeyArray
    ) -> tuple[ArmState, TimeStep]:
        physics, readings = self._engine.step(state.physics, action)
        hand, (bricks, speeds) = pinch_pose(physics.qpos[:6]), self.brick_states(physics)
        pinch, fixed = hand.position, physics.mocap_pos[0]
        reward, placed = self.judge(pinch, bricks, fixed)
        metrics = {"original_return": reward} if self._shaping else {}
        if self._shaping:
            fingers = physics.qpos[6:JOINTS], action[6:]
            carrying = functools.partial(self._shaping, hand, *fingers)
            reward += self.shaped(carrying, bricks, fixed)
        let_go = jnp.all(jnp.linalg.norm(bricks[:, :3] - pinch[None], axis=1) > LET_GO)
        success = placed & let_go & (state.steps + 1 == self.episode_steps)
        return ArmState(physics, state.steps + 1), TimeStep(
            obs=self._observe(physics, readings.sensordata, hand),
            reward=reward,
            terminated=jnp.array(False),
            metrics=metrics | {"success": success.astype(jnp.float32)},
            diverged=readings.diverged | jnp.any(jnp.abs(speeds[:, :3]) > FLUNG),
            overflowed=readings.overflowed,
            unconverged=readings.unconverged,
        )

    def observe(self, physics: Physics, sensors: Float[Array, " 18"]) -> Float[Array, " obs"]:
        return self._observe(physics, sensors, pinch_pose(physics.qpos[:6]))

    def _observe(self, physics: Physics, sensors: Array, hand: Pose) -> Float[Array, " obs"]:
        angles, speeds, torques = physics.qpos, physics.qvel, sensors[2::3]
        return jnp.concatenate(
            [
                jnp.stack([jnp.sin(angles[:6]), jnp.cos(angles[:6])], axis=1).ravel(),
                jnp.sign(torques) * jnp.log1p(jnp.abs(torques)),
                speeds[:6],
                angles[6:JOINTS],
                speeds[6:JOINTS],
                hand.position,
                hand.rotation.ravel(),
                jax.vmap(_observe_brick)(*self.brick_states(physics)).ravel(),
                *([physics.mocap_pos[0]] if self.cradle else []),
                *([self.offsets(physics, hand)] if self._sees_offsets else []),
            ]
        )

    def brick_states(self, physics: Physics) -> tuple[Bricks, Float[Array, "bricks 6"]]:
        """Poses and velocities, as a free joint has them."""
        poses, speeds = physics.qpos[JOINTS:], physics.qvel[JOINTS:]
        if not self.cradle:
            poses = jnp.concatenate([physics.mocap_pos[0], physics.mocap_quat[0], poses])
            speeds = jnp.concatenate([jnp.zeros(6), speeds])
        return poses.reshape(-1, 7), speeds.reshape(-1, 6)

    def locate(self, state: ArmState) -> Float[Array, " 2"]:
        return pinch_pose(state.physics.qpos[:6]).position[:2]

    def view(self, state: ArmState) -> View:
        return View(state.physics, self.locate(state), target=state.physics.mocap_pos[0, :2])


class Stack(Arm):
    bricks = 2

    def judge(self, pinch: Point, bricks: Bricks, fixed: Point) -> tuple[Scalar, Bool[Array, ""]]:
        distance = rewards.stud_distance(bricks[0], bricks[1])
        return rewards.stacking(distance), distance <= rewards.CLOSE

    def shaped(self, carrying: Carrying, bricks: Bricks, fixed: Point) -> Scalar:
        return carrying(_onto(bricks[0], bricks[1]))


class Place(Arm):
    bricks, cradle = 1, True

    def __init__(self, config: PlaceConfig, engine: str, pool: Pool = Pool.TRAINING) -> None:
        super().__init__(config, engine, pool)
        if count := round(config.head_starts * POOL):
            pools = zip(make_head_starts(), self._starts, strict=True)
            self._starts = Starts(*(np.concatenate([a[:count], b[count:]]) for a, b in pools))

    def offsets(self, physics: Physics, hand: Pose) -> Float[Array, " 11"]:
        return offsets.into_cradle(hand, physics.qpos[JOINTS:], physics.mocap_pos[0])

    def judge(self, pinch: Point, bricks: Bricks, fixed: Point) -> tuple[Scalar, Bool[Array, ""]]:
        placed = jnp.linalg.norm(bricks[0, :3] - fixed) <= rewards.TARGET_RADIUS
        return rewards.placing(pinch, bricks[0, :3], fixed), placed

    def shaped(self, carrying: Carrying, bricks: Bricks, fixed: Point) -> Scalar:
        # The way in is from above.
        above = fixed + jnp.array([0, 0, 0.03])
        off = jnp.linalg.norm((bricks[0, :3] - fixed).at[2].min(0))
        return carrying(Errand(bricks[0], above, self.judge(fixed, bricks, fixed)[1], off))


class Reassemble(Arm):
    bricks, stacked = 3, True

    def judge(self, pinch: Point, bricks: Bricks, fixed: Point) -> tuple[Scalar, Bool[Array, ""]]:
        pairs = ((0, 2), (2, 1))
        distances = jnp.array([rewards.stud_distance(bricks[a], bricks[b]) for a, b in pairs])
        return rewards.click(distances).mean(), jnp.all(distances <= rewards.CLOSE)

    def shaped(self, carrying: Carrying, bricks: Bricks, fixed: Point) -> Scalar:
        """A third each for putting brick 1 on the floor, 2 on 0, and 1 on 2."""
        middle = bricks[1, :3]
        aside = fixed + 0.08 * rotate(bricks[0, 3:], jnp.array([0, 1.0, 0]))
        aside = jnp.where((aside - fixed) @ (middle - fixed) < 0, 2 * fixed - aside, aside)
        off = jnp.linalg.norm(middle - aside)
        first = Errand(bricks[1], aside, middle[2] < BRICK_HEIGHT / 4, off)
        second, third = _onto(bricks[0], bricks[2]), _onto(bricks[2], bricks[1])
        earlier = jnp.where(first.placed, 1 + carrying(second), carrying(first))
        return jnp.where(second.placed, 2 + carrying(third), earlier) / 3


def _onto(lower: rewards.Brick, upper: rewards.Brick) -> Errand:
    goal, distance = lower[:3].at[2].add(BRICK_HEIGHT), rewards.stud_distance(lower, upper)
    return Errand(upper, goal, distance <= rewards.CLOSE, distance)


def _observe_brick(pose: Float[Array, " 7"], speed: Float[Array, " 6"]) -> Float[Array, " 13"]:
    """All in the world's frame."""
    spin, up = rotate(pose[3:], speed[3:]), rotate(pose[3:], jnp.array([0, 0, CENTRE_HEIGHT]))
    return jnp.concatenate([spin, speed[:3] + jnp.cross(spin, up), pose[3:], pose[:3] + up])
