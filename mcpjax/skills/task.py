"""A task as skill discovery trains on it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.skills.features import Features
from mcpjax.spaces import Group
from mcpjax.tasks.stacked import stacked, unstacked
from mcpjax.tasks.task import Outcome, State, Task


class SkillState(NamedTuple):
    inner: State
    skill: Float[Array, " skills"]


class Parts(NamedTuple):
    inputs: Float[Array, "... inputs"]
    """What the policy sees. It ends with the skill."""
    skill: Float[Array, "... skills"]
    features: Float[Array, "... features"]
    last_action: Float[Array, "... action"]


class WithSkills:
    """Each episode draws a skill; with `redraw_steps`, each step may draw another.

    The observation also carries all that an objective needs, which `split` takes off again. So a
    reward follows from an observation and the true next one, in a rollout or in a replay.
    """

    def __init__(
        self, task: Task, frames: int, skills: int, features: Features, redraw_steps: int = 0
    ) -> None:
        self._task, self._frames, self._skills = stacked(task, frames), frames, skills
        self._redraw_steps = redraw_steps
        self.resets_with_physics = getattr(task, "resets_with_physics", False)
        self.features, self.episode_steps = features, task.episode_steps
        self.spaces = self._task.spaces.with_skills(skills).extended(
            Group("features", features.size), Group("last_action", task.spaces.action_size)
        )

    def reset(self, key: PRNGKeyArray) -> tuple[SkillState, Float[Array, " obs"]]:
        inner_key, skill_key = jax.random.split(key)
        inner, obs = self._task.reset(inner_key)
        state = SkillState(inner, self._draw(skill_key))
        return state, self._observe(state, obs, jnp.zeros(self.spaces.action_size))

    def step(
        self, state: SkillState, action: Float[Array, " action"], key: PRNGKeyArray
    ) -> tuple[SkillState, Outcome]:
        skill = state.skill
        if self._redraw_steps:
            key, chance_key, skill_key = jax.random.split(key, 3)
            redraws = jax.random.bernoulli(chance_key, 1 / self._redraw_steps)
            skill = jnp.where(redraws, self._draw(skill_key), skill)
        inner, outcome = self._task.step(state.inner, action, key)
        state = SkillState(inner, skill)
        return state, outcome._replace(obs=self._observe(state, outcome.obs, action))

    def split(self, obs: Float[Array, "... obs"]) -> Parts:
        seen = self._task.spaces.obs_size + self._skills
        inputs, features, action = jnp.split(obs, [seen, seen + self.features.size], axis=-1)
        return Parts(inputs, inputs[..., -self._skills :], features, action)

    def _draw(self, key: PRNGKeyArray) -> Float[Array, " skills"]:
        return jax.nn.one_hot(jax.random.choice(key, self._skills), self._skills)

    def _observe(self, state: SkillState, obs: Array, action: Array) -> Float[Array, " obs"]:
        features = self.features.read(*unstacked(state.inner, obs, self._frames))
        return jnp.concatenate([obs, state.skill, features, action])
