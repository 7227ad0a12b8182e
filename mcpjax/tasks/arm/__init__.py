"""Three of dm_control's manipulation tasks, rebuilt from primitive shapes so that they batch."""

import functools
from collections.abc import Callable
from typing import Annotated, Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

import mcpjax
from mcpjax import Bounds, State
from mcpjax.tasks.arm import rewards, teacher  # noqa: F401 - the import registers the teacher
from mcpjax.tasks.arm.kinematics import rotate
from mcpjax.tasks.arm.model import BRICK_HEIGHT, JOINTS, TOP_SPEEDS, arm_model
from mcpjax.tasks.arm.rewards import Point, Scalar
from mcpjax.tasks.arm.shaping import SHAPINGS, Errand
from mcpjax.tasks.arm.starts import make_head_starts, make_starts

CENTRE_HEIGHT = 0.0119
"""A brick is observed at this height above its underside, as if it had studs."""
LET_GO = 0.05
"""A success needs the pinch this far from every brick."""
FLUNG = 10.0
"""In m/s. Only a blown-up contact gives a brick this, and its flight would swamp the statistics."""
Bricks = Float[Array, "bricks 7"]
Carrying = Callable[[Errand], Scalar]
"""One of the `SHAPINGS`, for the hand as it is."""
_OF_BRICK = ("angular_velocity", "velocity", "orientation", "position")


class Arm(mcpjax.Task):
    """A Jaco arm and its bricks. The one mocap body is the cradle, or else the fixed brick 0."""

    episode_steps = 250
    substeps = 8
    """The number of physics steps in one control step. Evaluations use 8."""
    scoring_settings = {"substeps": 8, "brick_armature": 0.0}
    stagger_episodes = True
    action_low, action_high = np.negative(TOP_SPEEDS), TOP_SPEEDS
    cell_size = 0.05
    position_labels = ("pinch x, m", "pinch y, m")
    bricks, cradle, stacked = 2, False, False

    reward_: Literal["sparse", "dense", "staged"] = "sparse"
    """The sparse reward is the task's original one. The dense and the staged reward add shaping
    terms that guide the arm towards a solution."""
    brick_armature: Annotated[float, Bounds(0)] = 0.0
    """Inertia that is added to the loose bricks during training, in kg m^2. It keeps a hard pinch
    from flinging a brick away."""
    observe_offsets: bool = False
    """Also observe the offset from the hand to each loose brick, and from each loose brick to the
    places where it can be put."""

    def __init__(self) -> None:
        self._shaping = SHAPINGS.get(self.reward_)
        self.unnormalized_groups = ["offsets"] if self.observe_offsets else []
        self.metric_reductions = {"original_return": "sum"} if self._shaping else {}
        self.metric_reductions["success"] = "final"

    def judge(self, pinch: Point, bricks: Bricks, fixed: Point) -> tuple[Scalar, Array]:
        """Return dm_control's reward, and whether the bricks are where they should be."""
        raise NotImplementedError

    def shaped(self, carrying: Carrying, bricks: Bricks, fixed: Point) -> Scalar:
        """Return a reward from 0 to 1 that rises all the way to a solution."""
        raise NotImplementedError

    def offsets(self, state: State) -> Array:
        """Return values that follow from the others, but that a small network is slow to find."""
        bricks, pairs = self._bricks(state)[0], [(1, 0), (2, 0), (1, 2)][: 2 * self.bricks - 3]
        ways = [rewards.way_to_brick(state.site("pinch"), brick) for brick in bricks[1:]]
        return jnp.concatenate(ways + [rewards.way_onto(bricks[a], bricks[b]) for a, b in pairs])

    def mjcf(self) -> str:
        return arm_model(self.bricks, self.cradle, self.substeps, self.brick_armature)

    def load_data(self, random: np.random.Generator) -> dict[str, Any]:
        seed = int(random.integers(2**32))
        return make_starts(self.bricks, self.cradle, self.stacked, seed)._asdict()

    def start(self, state: State, key: Array) -> State:
        index = jax.random.randint(key, (), 0, len(state.data["qpos"]))
        return state.replace(**{name: rows[index] for name, rows in state.data.items()})

    def observe(self, state: State) -> dict[str, Any]:
        angles, speeds, hand = state.qpos, state.qvel, state.site("pinch")
        torques = jnp.array([state.sensors[f"torque{joint}"][2] for joint in range(6)])
        obs = {
            "joint_angles": jnp.stack([jnp.sin(angles[:6]), jnp.cos(angles[:6])], axis=1),
            "joint_torques": jnp.sign(torques) * jnp.log1p(jnp.abs(torques)),
            "joint_velocities": speeds[:6],
            "finger_angles": angles[6:JOINTS],
            "finger_velocities": speeds[6:JOINTS],
            "pinch_position": hand.pos,
            "pinch_rotation": hand.mat,
        }
        bricks = jax.vmap(_observe_brick)(*self._bricks(state))
        for index in range(self.bricks):
            obs |= {
                f"brick{index}_{name}": x[index] for name, x in zip(_OF_BRICK, bricks, strict=True)
            }
        obs |= {"cradle_position": state.mocap_pos[0]} if self.cradle else {}
        return obs | ({"offsets": self.offsets(state)} if self.observe_offsets else {})

    def reward(self, before: State, action: Array, after: State) -> Scalar:
        hand, bricks, fixed = after.site("pinch"), self._bricks(after)[0], after.mocap_pos[0]
        reward, _ = self.judge(hand.pos, bricks, fixed)
        if not self._shaping:
            return reward
        carrying = functools.partial(self._shaping, hand, after.qpos[6:JOINTS], action[6:])
        return reward + self.shaped(carrying, bricks, fixed)

    def diverged(self, state: State) -> Array:
        return jnp.any(jnp.abs(self._bricks(state)[1][:, :3]) > FLUNG)

    def log_metrics(self, state: State) -> dict[str, Any]:
        pinch, bricks = state.site("pinch").pos, self._bricks(state)[0]
        reward, placed = self.judge(pinch, bricks, state.mocap_pos[0])
        let_go = jnp.all(jnp.linalg.norm(bricks[:, :3] - pinch[None], axis=1) > LET_GO)
        return ({"original_return": reward} if self._shaping else {}) | {"success": placed & let_go}

    def position(self, state: State) -> Any:
        return state.site("pinch").pos[:2]

    def draw_map(self, state: State) -> dict[str, Any]:
        return {"target": state.mocap_pos[0, :2]}

    def _bricks(self, state: State) -> tuple[Bricks, Float[Array, "bricks 6"]]:
        """Return the bricks' poses and velocities, as a free joint has them."""
        poses, speeds = state.qpos[JOINTS:], state.qvel[JOINTS:]
        if not self.cradle:
            poses = jnp.concatenate([state.mocap_pos[0], state.mocap_quat[0], poses])
            speeds = jnp.concatenate([jnp.zeros(6), speeds])
        return poses.reshape(-1, 7), speeds.reshape(-1, 6)


class StackBricks(Arm, name="stack-2-bricks"):
    """A Jaco arm puts one brick on another."""

    def judge(self, pinch: Point, bricks: Bricks, fixed: Point) -> tuple[Scalar, Array]:
        distance = rewards.stud_distance(bricks[0], bricks[1])
        return rewards.stacking(distance), distance <= rewards.CLOSE

    def shaped(self, carrying: Carrying, bricks: Bricks, fixed: Point) -> Scalar:
        return carrying(_onto(bricks[0], bricks[1]))


class Place(Arm, name="place-cradle"):
    """The arm lifts a brick into a cradle."""

    scoring_settings = Arm.scoring_settings | {"curriculum_start_fraction": 0.0}
    bricks, cradle = 1, True

    curriculum_start_fraction: Annotated[float, Bounds(0, 1)] = 0.0
    """The fraction of training episodes that start with the hand at the brick or holding it."""

    def load_data(self, random: np.random.Generator) -> dict[str, Any]:
        starts = super().load_data(random)
        if not (count := round(self.curriculum_start_fraction * len(starts["qpos"]))):
            return starts
        easy = make_head_starts()._asdict()
        return {name: np.concatenate([easy[name][:count], x[count:]]) for name, x in starts.items()}

    def offsets(self, state: State) -> Array:
        hand, brick = state.site("pinch"), state.qpos[JOINTS:]
        return rewards.way_into_cradle(hand, brick, state.mocap_pos[0])

    def judge(self, pinch: Point, bricks: Bricks, fixed: Point) -> tuple[Scalar, Array]:
        placed = jnp.linalg.norm(bricks[0, :3] - fixed) <= rewards.TARGET_RADIUS
        return rewards.placing(pinch, bricks[0, :3], fixed), placed

    def shaped(self, carrying: Carrying, bricks: Bricks, fixed: Point) -> Scalar:
        # The way in is from above.
        above = fixed + jnp.array([0, 0, 0.03])
        off = jnp.linalg.norm((bricks[0, :3] - fixed).at[2].min(0))
        return carrying(Errand(bricks[0], above, self.judge(fixed, bricks, fixed)[1], off))


class Reassemble(Arm, name="reassemble-3-bricks"):
    """The arm swaps the top two of three stacked bricks."""

    bricks, stacked = 3, True

    def judge(self, pinch: Point, bricks: Bricks, fixed: Point) -> tuple[Scalar, Array]:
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


def _observe_brick(pose: Float[Array, " 7"], speed: Float[Array, " 6"]) -> tuple[Array, ...]:
    """Return what `_OF_BRICK` names, in the world's frame."""
    spin, up = rotate(pose[3:], speed[3:]), rotate(pose[3:], jnp.array([0, 0, CENTRE_HEIGHT]))
    return spin, speed[:3] + jnp.cross(spin, up), pose[3:], pose[:3] + up
