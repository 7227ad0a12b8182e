"""Symmetry augmentation (Mittal et al. 2024): PPO also learns from each step's mirror image."""

import dataclasses

from mcpjax.config.schema import Config
from mcpjax.errors import UsageError
from mcpjax.learning.symmetry import layer_mirror
from mcpjax.learning.trainer import Course
from mcpjax.methods.scheme import Method, Need, first_given


class Symmetry(Method):
    @classmethod
    def is_used(cls, config: Config) -> bool:
        return config.symmetry == "on" or (config.symmetry == "auto" and config.task.has_mirror)

    def check(self) -> None:
        config = self.config
        if not config.task.has_mirror:
            raise UsageError(
                f"symmetry is on, but the task {config.task.name} declares no mirror. Define its "
                "methods mirror_state, mirror_observation and mirror_action."
            )
        if config.symmetry == "on" and self._rival:
            raise UsageError(
                "symmetry needs a single policy that has no GRU and is trained with PPO, but this "
                f"run has {self._rival}. Give --symmetry off."
            )

    def plan(self, course: Course) -> None:
        if not self._rival:
            assert course.env.mirror
            mirror = layer_mirror(course.env.mirror, course.agent.top)
            course.phases["policy"] = dataclasses.replace(course.phases["policy"], mirror=mirror)

    def memory(self, agent: object, needs: dict[str, Need]) -> None:
        if not self._rival:
            needs["rollout"] = needs["rollout"]._replace(numbers=1.5 * needs["rollout"].numbers)

    @property
    def _rival(self) -> str:
        """The part of this run that has no known mirror image, if there is one."""
        config, scheme = self.config, self.scheme
        rivals: dict[str, object] = {
            "SAC": config.learner == "sac",
            "evolution.algorithm": not scheme.is_reusable,
            "a GRU": config.policy.gru_size,
            "skills": scheme.skills or config.skills,
            "frozen primitives": config.primitives,
            "an instinct": scheme.guards,
            "imitation.steps": config.imitation.steps,
            "policy.squash": config.policy.squash,
            "an objective": config.objective or config.visit_bonus,
        }
        return first_given(rivals)
