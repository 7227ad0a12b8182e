"""The settings of each task. `task.name` chooses which of these classes the rest belong to."""

import dataclasses
from dataclasses import dataclass, field
from typing import Literal, Self

from mcpjax.config.values import Count
from mcpjax.errors import UsageError


@dataclass(frozen=True)
class TaskConfig:
    """What every task has."""

    name: str = ""
    """The task; `mcpjax list` shows them."""
    episode_steps: Count = 1000
    """The time limit of an episode, in control steps."""

    def reference(self) -> Self:
        """The same task as scores are measured on it, without the shortcuts of training."""
        return self

    def check(self) -> None:
        """Refuse settings that contradict each other."""


@dataclass(frozen=True)
class AntConfig(TaskConfig):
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
    contact_forces: bool = False
    """Add the 84 clipped contact forces to the observation."""
    end_when_flipped: bool = False
    """End an episode once the Ant is on its back. On the reference model it goes on."""
    integrator: Literal["rk4", "euler"] = "rk4"
    """The integrator. The reference model, which scores are measured on, has rk4."""
    substeps: Count = 5
    """Physics steps in a 50 ms control step. The reference model has 5."""
    solver_iterations: Count = 100
    """The most constraint-solver iterations. The reference model has 100."""
    line_search_iterations: Count = 50
    """The most line-search iterations. The reference model has 50."""

    def reference(self) -> Self:
        physics = ("integrator", "substeps", "solver_iterations", "line_search_iterations")
        defaults = {name: getattr(AntConfig, name) for name in ("end_when_flipped", *physics)}
        return dataclasses.replace(self, **defaults)

    def check(self) -> None:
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


TASK_CONFIGS: dict[str, type[TaskConfig]] = {"ant": AntConfig}
