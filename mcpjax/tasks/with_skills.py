"""A task as skill discovery trains on it: with a skill, and features to tell skills apart by."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.errors import UsageError, unknown
from mcpjax.spaces import Group, Skills
from mcpjax.tasks.stacked import stacked, unstacked
from mcpjax.tasks.task import Located, State, Task, TimeStep
from mcpjax.tasks.traits import hand_on, reset_after

_PART = re.compile(r"(?P<name>[^\[\]]*)(\[(?P<first>\d{1,9})(:(?P<end>\d{1,9}))?\])?")


class Features:
    """A name is a group of the observation, or what a task keeps from its policy, such as `xy`.

    `name[i]` is one entry of it, and `name[i:j]` those from i to just before j.
    """

    def __init__(self, task: Task, names: Sequence[str]) -> None:
        self._task, groups = task, task.spaces.groups
        self._offered = {group.name: task.spaces.columns(group) for group in groups}
        if isinstance(task, Located) and task.plane.feature:
            size = task.spaces.obs_size
            self._offered[task.plane.feature] = range(size, size + 2)
        self._columns = self._find(names or [group.name for group in groups if not group.goal])
        self.size = len(self._columns)

    def read(self, state: State, obs: Float[Array, " obs"]) -> Float[Array, " features"]:
        unseen = [self._task.locate(state)] if isinstance(self._task, Located) else []
        return jnp.concatenate([obs, *unseen])[np.array(self._columns)]

    def mask(self, names: Sequence[str]) -> list[bool]:
        """For each of the features, whether it is among `names`."""
        wanted = self._find(names)
        if not set(wanted) <= set(self._columns):
            raise UsageError(
                f"The mask {'+'.join(names)} names something that discovery.features leaves out. "
                "Add it there."
            )
        return [column in wanted for column in self._columns]

    def _find(self, names: Iterable[str]) -> list[int]:
        parts = [part.strip() for name in names for part in re.split("[,+]", name)]
        return list(dict.fromkeys(column for part in parts for column in self._entries(part)))

    def _entries(self, text: str) -> range:
        part = _PART.fullmatch(text)
        if not part:
            raise UsageError(f"The feature '{text}' is not written as name, name[i] or name[i:j].")
        if part["name"] not in self._offered:
            raise unknown("feature", part["name"], self._offered)
        whole = self._offered[part["name"]]
        if part["first"] is None:
            return whole
        first = int(part["first"])
        end = int(part["end"] or first + 1)
        if not first < end <= len(whole):
            raise UsageError(
                f"The feature '{text}' is out of range: {part['name']} has the entries 0 to "
                f"{len(whole) - 1}."
            )
        return whole[first:end]


class SkillState(NamedTuple):
    inner: State
    skill: Float[Array, " skills"]


class WithSkills:
    """Each episode draws a skill; with `redraw_steps`, each step may draw another.

    The observation also carries all that an objective needs, which `split` takes off again. So a
    reward follows from an observation and the true next one, in a rollout or in a replay.
    """

    def __init__(
        self, task: Task, frames: int, skills: Skills, features: Features, redraw_steps: int = 0
    ) -> None:
        self._task, self._frames, self.skills = stacked(task, frames), frames, skills
        self._redraw_steps = redraw_steps
        hand_on(task, self)
        self.features, self.episode_steps = features, task.episode_steps
        self.spaces = self._task.spaces.extended(
            skills.group,
            Group("features", features.size),
            Group("last_action", task.spaces.action_size),
        )

    def reset(
        self, key: PRNGKeyArray, previous: SkillState | None = None
    ) -> tuple[SkillState, Float[Array, " obs"]]:
        inner_key, skill_key = jax.random.split(key)
        inner, obs = reset_after(self._task, inner_key, previous and previous.inner)
        state = SkillState(inner, self._draw(skill_key))
        return state, self._observe(state, obs, jnp.zeros(self.spaces.action_size))

    def step(
        self, state: SkillState, action: Float[Array, " action"], key: PRNGKeyArray
    ) -> tuple[SkillState, TimeStep]:
        skill = state.skill
        if self._redraw_steps:
            key, chance_key, skill_key = jax.random.split(key, 3)
            redraws = jax.random.bernoulli(chance_key, 1 / self._redraw_steps)
            skill = jnp.where(redraws, self._draw(skill_key), skill)
        inner, outcome = self._task.step(state.inner, action, key)
        if "success" in outcome.metrics:
            # Skills have no goal, so reaching the task's neither ends an episode nor is a fall.
            failed = outcome.terminated & (outcome.metrics["success"] <= 0)
            outcome = outcome._replace(terminated=failed)
        state = SkillState(inner, skill)
        return state, outcome._replace(obs=self._observe(state, outcome.obs, action))

    def split(self, obs: Float[Array, "... obs"]) -> tuple[Array, Array, Array]:
        """The task's own frames, the skill, and the features with the last action."""
        size = self._task.spaces.obs_size
        frames, skill, rest = jnp.split(obs, [size, size + self.skills.size], axis=-1)
        return frames, skill, rest

    def _draw(self, key: PRNGKeyArray) -> Float[Array, " skill"]:
        if not self.skills.dimensions:
            return jax.nn.one_hot(jax.random.choice(key, self.skills.count), self.skills.count)
        vector = jax.random.normal(key, (self.skills.dimensions,))
        return vector / jnp.maximum(jnp.linalg.norm(vector), 1e-12)

    def _observe(self, state: SkillState, obs: Array, action: Array) -> Float[Array, " obs"]:
        features = self.features.read(*unstacked(state.inner, obs, self._frames))
        return jnp.concatenate([obs, state.skill, features, action])
