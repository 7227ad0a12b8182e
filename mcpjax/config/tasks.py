"""The settings of each task. `task.name` chooses which of these classes the rest belong to."""

import dataclasses
from dataclasses import dataclass, field
from typing import Annotated, Literal, Self

from mcpjax.config.values import Bounds, Count, Fraction, Natural, NonNegative, Positive
from mcpjax.errors import UsageError

Objects = Annotated[int, Bounds(0, 200)]


@dataclass(frozen=True)
class TaskConfig:
    """What every task has."""

    name: str = ""
    """The task; `mcpjax list` shows them."""
    episode_steps: Count = 1000
    """The time limit of an episode, in control steps."""

    @property
    def has_cost(self) -> bool:
        """Whether its steps report a `cost`."""
        return False

    @property
    def staggered(self) -> bool:
        """Whether training cuts the first episodes short, so that a rollout has all their phases.

        An update's cost, for one, should stand for whole episodes.
        """
        return self.has_cost

    @property
    def engine(self) -> str:
        """The one engine that it runs on, if it has no choice."""
        return ""

    @property
    def goal_count(self) -> int:
        """How many goals it has, if they can be numbered. Evolution needs that."""
        return 0

    def reference(self) -> Self:
        """The same task as scores are measured on it, without the shortcuts of training."""
        return self

    def endless(self) -> Self:
        """The same task, where reaching the goal does not end an episode."""
        return self

    def check(self) -> None:
        """Refuse settings that contradict each other."""


@dataclass(frozen=True)
class RobotConfig(TaskConfig):
    """What the tasks of the shipped MuJoCo robots have in common."""

    solver_iterations: Count = 100
    """The most Newton iterations, after which a solve counts as unconverged. Evaluation has 100."""
    line_search_iterations: Count = 50
    """The most line-search iterations. The reference model has 50."""

    def reference(self) -> Self:
        return dataclasses.replace(
            self,
            solver_iterations=RobotConfig.solver_iterations,
            line_search_iterations=RobotConfig.line_search_iterations,
        )


@dataclass(frozen=True)
class AntBodyConfig(RobotConfig):
    """What the Ant's tasks have in common."""

    contact_forces: bool = False
    """Add the 84 clipped contact forces to the observation."""
    mass_scale: tuple[Positive, ...] = (1.0,)
    """A factor on every mass. Give two, and each episode draws one between them."""
    friction_scale: tuple[Positive, ...] = (1.0,)
    """A factor on sliding friction. Give two, and each episode draws one between them."""
    end_when_flipped: bool = False
    """End an episode once the Ant is on its back. On the reference model it goes on."""
    integrator: Literal["rk4", "euler"] = "rk4"
    """The integrator. The reference model, which scores are measured on, has rk4."""
    substeps: Count = 5
    """Physics steps in a 50 ms control step. The reference model has 5."""

    def reference(self) -> Self:
        shortcuts = ("end_when_flipped", "integrator", "substeps")
        defaults = {name: getattr(AntBodyConfig, name) for name in shortcuts}
        return dataclasses.replace(
            super().reference(),
            mass_scale=_nearest_to_one(self.mass_scale),
            friction_scale=_nearest_to_one(self.friction_scale),
            **defaults,
        )

    def check(self) -> None:
        _check_range("task.mass_scale", self.mass_scale, "0.8 1.2")
        _check_range("task.friction_scale", self.friction_scale, "0.8 1.2")


@dataclass(frozen=True)
class AntConfig(AntBodyConfig):
    """Gymnasium's Ant, rewarded for its speed along a heading."""

    name: str = "ant"
    headings: tuple[float, ...] = field(
        default=(0.0, 90.0, 180.0, 270.0), metadata={"replaces": "heading_range"}
    )
    """Each episode draws one of these, in degrees anticlockwise from +x. Give one to fix it."""
    heading_range: tuple[float, ...] = field(default=(), metadata={"replaces": "headings"})
    """Draw the heading uniformly between these two angles instead."""
    observe_heading: bool = True
    """End the observation with the heading's cosine and sine."""

    def check(self) -> None:
        super().check()
        if bool(self.headings) == bool(self.heading_range):
            raise UsageError("Give either task.headings or task.heading_range, and not both.")
        span = self.heading_range
        if span and (len(span) != 2 or span[0] > span[1]):
            raise UsageError(
                f"task.heading_range must be a lower and an upper angle, such as 270 360, "
                f"not {list(span)}."
            )
        if not self.observe_heading and len(set(self.headings or span)) > 1:
            raise UsageError(
                "With task.observe_heading off the policy cannot tell which way to go. "
                "Give one heading, such as --task.headings 0."
            )


@dataclass(frozen=True)
class AntWaypointsConfig(AntBodyConfig):
    """The Ant, walking to one random point after another."""

    name: str = "ant-waypoints"
    reward: Literal["dense", "sparse"] = "dense"
    """Sparse is 1 for each waypoint. Dense adds the speed towards it and the Ant's own terms."""
    waypoint_distance: tuple[Positive, ...] = (3.0, 6.0)
    """The least and the most metres from the Ant to a new waypoint."""
    waypoint_radius: Positive = 1.0
    """A waypoint is reached when the torso is within this many metres of it."""
    training_episode_steps: Natural = 0
    """A shorter time limit for training. Scores keep episode_steps. 0 for the same."""

    def reference(self) -> Self:
        return dataclasses.replace(super().reference(), training_episode_steps=0)

    def check(self) -> None:
        super().check()
        _check_range("task.waypoint_distance", self.waypoint_distance, "3 6")
        if self.waypoint_distance[0] <= self.waypoint_radius:
            raise UsageError(
                f"task.waypoint_distance ({self.waypoint_distance[0]}) must be more than "
                f"task.waypoint_radius ({self.waypoint_radius}), or a waypoint is reached at once."
            )


@dataclass(frozen=True)
class AntGatherConfig(AntBodyConfig):
    """The Ant collects apples and avoids bombs, in a walled square."""

    name: str = "ant-gather"
    episode_steps: Count = 500
    hazards: Annotated[int, Bounds(0, 96)] = 0
    """How many hazards lie between the apples. With any, a step in one has a cost of 1."""

    @property
    def has_cost(self) -> bool:
        return self.hazards > 0

    @property
    def staggered(self) -> bool:
        return True


@dataclass(frozen=True)
class AntMazeConfig(AntBodyConfig):
    """The Ant finds its way round a U, for one reward at its end."""

    name: str = "ant-maze"
    episode_steps: Count = 700

    @property
    def staggered(self) -> bool:
        return True


@dataclass(frozen=True)
class MountainCarConfig(TaskConfig):
    """Gymnasium's continuous Mountain Car, which swings up a hill to a flag."""

    name: str = "mountain-car"
    episode_steps: Count = 999
    end_at_goal: bool = True
    """End an episode when the car reaches the flag. Skill discovery turns this off."""

    def endless(self) -> Self:
        return dataclasses.replace(self, end_at_goal=False)


@dataclass(frozen=True)
class PointConfig(RobotConfig):
    """What the Point robot's tasks have in common. An area is its least and most x, then y."""

    hazard_columns: tuple[float, ...] = ()
    """The x of each column in a grid of hazards. A robot with one start has no hazard on it."""
    hazard_rows: tuple[float, ...] = ()
    """The y of each row in that grid."""
    hazards: Objects = 0
    """How many more hazards are placed at random in the arena."""
    hazard_radius: Positive = 0.2
    """A step has a cost of 1 if it ends with the robot's centre this near to a hazard's."""
    buttons: Objects = 4
    """How many buttons are placed at random in the arena."""
    arena: tuple[float, ...] = (-3.0, 3.0, -3.0, 3.0)
    """The area for hazards and buttons: the least and most x, then y, in metres."""
    robot_area: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)
    """The area in which the robot starts."""
    substeps: Count = 10
    """Physics steps in a control step. The reference model has 10."""

    @property
    def has_cost(self) -> bool:
        return True

    def reference(self) -> Self:
        return dataclasses.replace(super().reference(), substeps=PointConfig.substeps)

    def check(self) -> None:
        for key, area in dataclasses.asdict(self).items():
            if key == "arena" or key.endswith("_area"):
                _check_area(f"task.{key}", area)
        if bool(self.hazard_columns) != bool(self.hazard_rows):
            raise UsageError("Give both task.hazard_columns and task.hazard_rows, or neither.")


@dataclass(frozen=True)
class PointGoalConfig(PointConfig):
    """A Point robot drives to one goal after another, among a grid of hazards."""

    name: str = "point-goal"
    hazard_columns: tuple[float, ...] = (-2.0, -1.0, 0.0, 1.0, 2.0)
    hazard_rows: tuple[float, ...] = (-2.0, -1.0, 0.0, 1.0, 2.0)
    goal_area: tuple[float, ...] = (-2.5, 2.5, -2.5, 2.5)
    """The area in which goals are placed."""
    goal_radius: Positive = 0.3
    """A goal is reached when the robot, or the box if there is one, is this near."""


@dataclass(frozen=True)
class PointButtonsConfig(PointConfig):
    """The Point robot touches whichever button is lit, among scattered hazards."""

    name: str = "point-buttons"
    hazards: Objects = 8
    robot_area: tuple[float, ...] = (-3.0, 3.0, -3.0, 3.0)

    def check(self) -> None:
        super().check()
        if self.buttons < 2:
            raise UsageError(f"{self.name} needs task.buttons of 2 or more, not {self.buttons}.")


@dataclass(frozen=True)
class PointPushConfig(PointGoalConfig):
    """The Point robot crosses a field of hazards, and pushes a box to one goal after another."""

    name: str = "point-push"
    episode_steps: Count = 2000
    hazard_columns: tuple[float, ...] = (-3.0, -2.0, -1.0, 0.0)
    hazard_rows: tuple[float, ...] = (-2.5, -1.25, 0.0, 1.25, 2.5)
    buttons: Objects = 0
    robot_area: tuple[float, ...] = (-4.0, -4.0, -2.0, 2.0)
    goal_area: tuple[float, ...] = (3.0, 4.0, -2.0, 2.0)
    box_area: tuple[float, ...] = (1.0, 2.0, -2.0, 2.0)
    """The area in which the box starts."""


@dataclass(frozen=True)
class NavigationConfig(TaskConfig):
    """A dot goes to one of four corners, round the no-go zone before each."""

    name: str = "navigation"
    episode_steps: Count = 20
    zones: Literal["small", "large"] = "small"
    """The zones hold the points whose |x| and |y| are within 0.2 to 0.3, or 0.05 to 0.4."""

    @property
    def has_cost(self) -> bool:
        return True

    @property
    def goal_count(self) -> int:
        return 4


@dataclass(frozen=True)
class ArmConfig(RobotConfig):
    """What the arm's tasks have in common."""

    episode_steps: Count = 250
    reward: Literal["sparse", "dense", "staged"] = "sparse"
    """Sparse is the task's plain reward. Dense and staged add terms that lead the way to it."""
    substeps: Count = 8
    """Physics steps in a control step. The reference Ant has 5, the Point 10 and the arm 8."""
    training_episode_steps: Natural = 0
    """A shorter time limit for training. Scores keep episode_steps. 0 for the same."""
    brick_armature: NonNegative = 0.0
    """Inertia added to loose bricks in training, in kg m^2, so that a hard pinch flings none."""
    observe_offsets: bool = False
    """Also observe the way from the hand to each loose brick, and from that to where it may go."""

    @property
    def staggered(self) -> bool:
        return True

    def reference(self) -> Self:
        return dataclasses.replace(
            super().reference(),
            substeps=ArmConfig.substeps,
            training_episode_steps=0,
            brick_armature=0.0,
        )


@dataclass(frozen=True)
class StackConfig(ArmConfig):
    """A Jaco arm puts one brick on another."""

    name: str = "stack-2-bricks"


@dataclass(frozen=True)
class PlaceConfig(ArmConfig):
    """The arm lifts a brick into a cradle."""

    name: str = "place-cradle"
    head_starts: Fraction = 0.0
    """The share of training episodes that start with the hand at the brick, or holding it."""

    def reference(self) -> Self:
        return dataclasses.replace(super().reference(), head_starts=0.0)


@dataclass(frozen=True)
class ReassembleConfig(ArmConfig):
    """The arm swaps the top two of three stacked bricks."""

    name: str = "reassemble-3-bricks"


@dataclass(frozen=True)
class GymnasiumConfig(RobotConfig):
    """What the other locomotion tasks of Gymnasium have in common."""

    @property
    def staggered(self) -> bool:
        return True


@dataclass(frozen=True)
class HalfCheetahConfig(GymnasiumConfig):
    """Gymnasium's HalfCheetah-v5."""

    name: str = "halfcheetah"
    end_when_flipped: bool = False
    """End an episode once the cheetah has pitched over. On the reference model it goes on."""

    def reference(self) -> Self:
        return dataclasses.replace(super().reference(), end_when_flipped=False)


@dataclass(frozen=True)
class HopperConfig(GymnasiumConfig):
    """Gymnasium's Hopper-v5."""

    name: str = "hopper"


@dataclass(frozen=True)
class Walker2dConfig(GymnasiumConfig):
    """Gymnasium's Walker2d-v5."""

    name: str = "walker2d"


@dataclass(frozen=True)
class HumanoidConfig(GymnasiumConfig):
    """Gymnasium's Humanoid-v5."""

    name: str = "humanoid"


GYMNASIUM_IDS = {
    "HalfCheetah-v5": "halfcheetah",
    "Hopper-v5": "hopper",
    "Walker2d-v5": "walker2d",
    "Humanoid-v5": "humanoid",
}
TASK_CONFIGS: dict[str, type[TaskConfig]] = {
    "ant": AntConfig,
    "ant-waypoints": AntWaypointsConfig,
    "ant-gather": AntGatherConfig,
    "ant-maze": AntMazeConfig,
    "mountain-car": MountainCarConfig,
    "point-goal": PointGoalConfig,
    "point-buttons": PointButtonsConfig,
    "point-push": PointPushConfig,
    "navigation": NavigationConfig,
    "stack-2-bricks": StackConfig,
    "place-cradle": PlaceConfig,
    "reassemble-3-bricks": ReassembleConfig,
    "halfcheetah": HalfCheetahConfig,
    "hopper": HopperConfig,
    "walker2d": Walker2dConfig,
    "humanoid": HumanoidConfig,
}


def _check_range(key: str, span: tuple[float, ...], example: str) -> None:
    if len(span) not in (1, 2) or span[0] > span[-1]:
        raise UsageError(
            f"{key} must be one number, or a lower and an upper one such as {example}, "
            f"not {list(span)}."
        )


def _check_area(key: str, area: tuple[float, ...]) -> None:
    if len(area) != 4 or area[0] > area[1] or area[2] > area[3]:
        raise UsageError(
            f"{key} must be the least and the most x, then the least and the most y, such as "
            f"-3 3 -3 3, not {list(area)}."
        )


def _nearest_to_one(span: tuple[float, ...]) -> tuple[float]:
    return (min(max(1.0, span[0]), span[-1]),)
