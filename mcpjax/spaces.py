"""What a task shows to a policy and what it accepts from one."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mcpjax.errors import UsageError

Observation = dict[str, Any]
"""A flat array for each group, by name. JAX sorts the names, so `Spaces` keeps their order."""

PRIVILEGED, POSITION = "privileged", "position()"
"""Entries of an observation besides its groups: for critics and teachers, and `Task.position`."""


@dataclass(frozen=True)
class Group:
    """A named part of the observation."""

    name: str
    size: int
    normalize: bool = True
    """False for entries that are already well scaled, such as a heading or a one-hot."""
    goal: bool = False
    """True for entries that say what to do. MCP shows those to the gate alone."""


@dataclass(frozen=True)
class Skills:
    """What a skill policy can be told: one of `count`, or any direction in `dimensions`."""

    count: int
    """The number of skills. For continuous skills, it counts the numbered directions."""
    dimensions: int = 0
    are_commands: bool = False
    """If so, a skill is any vector with entries from -1 to 1, and stands for a policy's goal."""

    @property
    def size(self) -> int:
        return self.dimensions or self.count

    @property
    def group(self) -> Group:
        return Group("skill", self.size, normalize=False, goal=True)

    @property
    def vectors(self) -> NDArray[np.float32]:
        """A row for each numbered skill: its one-hot, or a unit vector."""
        if not self.dimensions:
            return np.eye(self.count, dtype=np.float32)
        angles = 2 * np.pi * np.arange(self.count) / self.count
        rows = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        if self.dimensions != 2:
            # Unlike a Generator's, this stream is the same in every NumPy.
            rows = np.random.RandomState(0).normal(size=(self.count, self.dimensions))
        return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


@dataclass(frozen=True)
class Spaces:
    """The observation's groups, in order, and the bounds of the action."""

    groups: tuple[Group, ...]
    action_low: tuple[float, ...]
    action_high: tuple[float, ...]

    @property
    def obs_size(self) -> int:
        return sum(group.size for group in self.groups)

    @property
    def action_size(self) -> int:
        return len(self.action_low)

    @property
    def is_privileged(self) -> bool:
        """Whether the privileged observation is one of the groups."""
        return any(group.name == PRIVILEGED for group in self.groups)

    @property
    def normalized(self) -> NDArray[np.bool_]:
        """For each observation entry, whether it is normalised."""
        return self._per_entry([group.normalize for group in self.groups])

    @property
    def is_goal(self) -> NDArray[np.bool_]:
        """For each observation entry, whether it is part of the goal."""
        return self._per_entry([group.goal for group in self.groups])

    def columns(self, wanted: Group) -> range:
        """Where the group of that name and size is. Empty if there is none."""
        start = 0
        for group in self.groups:
            if (group.name, group.size) == (wanted.name, wanted.size):
                return range(start, start + group.size)
            start += group.size
        return range(0)

    def join(self, obs: Observation) -> Any:
        """Return the groups as one vector. The arrays may be NumPy's or JAX's."""
        parts = [obs[group.name] for group in self.groups]
        return parts[0].__array_namespace__().concat(parts, axis=-1)

    def split(self, vector: Any) -> Observation:
        """Return the groups of a vector. This is the inverse of `join`."""
        places = {group.name: self.columns(group) for group in self.groups}
        return {name: vector[..., x.start : x.stop] for name, x in places.items()}

    def only(self, names: Collection[str]) -> Self:
        """Return the spaces with only the groups of those names."""
        return replace(self, groups=tuple(group for group in self.groups if group.name in names))

    def extended(self, *groups: Group) -> Self:
        return replace(self, groups=(*self.groups, *groups))

    def without_goal(self) -> Self:
        return replace(self, groups=tuple(group for group in self.groups if not group.goal))

    def describe(self) -> str:
        """The observation in words, for error messages."""
        parts = ", ".join(f"{group.name} {group.size}" for group in self.groups)
        return f"{self.obs_size} ({parts})"

    def check_observations(self, shape: tuple[int, ...]) -> None:
        """Raise unless the shape is that of one observation or of a batch of them."""
        if len(shape) not in (1, 2) or shape[-1] != self.obs_size:
            raise UsageError(
                f"This policy takes observations of size {self.describe()}, singly or in a batch, "
                f"but it was given shape {shape}."
            )

    def check_fits(self, task: "Spaces") -> None:
        """Raise unless a policy with these spaces can act in the task. Groups may be renamed."""
        if self.action_size != task.action_size:
            raise UsageError(
                f"The policy outputs actions of size {self.action_size}, "
                f"but the task expects size {task.action_size}."
            )
        places = {group.name: task.columns(group) for group in task.groups}
        moved = (places.get(x.name) not in (None, self.columns(x)) for x in self.groups)
        if self.obs_size != task.obs_size or any(moved):
            raise UsageError(
                f"The policy takes observations of size {self.describe()}, "
                f"but the task's observations have size {task.describe()}."
            )

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`."""
        groups = tuple(Group(**group) for group in stored["groups"])
        return cls(groups, tuple(stored["action_low"]), tuple(stored["action_high"]))

    def _per_entry(self, flags: list[bool]) -> NDArray[np.bool_]:
        return np.repeat(flags, [group.size for group in self.groups])
