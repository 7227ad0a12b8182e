"""Learning from the actions or the states of a teacher, which is a script or another run."""

import dataclasses
import functools
from collections.abc import Iterable

import jax.numpy as jnp

from mcpjax.config.schema import Config
from mcpjax.config.settings import Settings
from mcpjax.errors import UsageError
from mcpjax.extensions import TEACHERS
from mcpjax.learning.dagger import DAgger
from mcpjax.learning.teacher import Advice, demonstrations, from_run, from_script
from mcpjax.learning.trainer import Course
from mcpjax.methods.scheme import Method, Requirement, Uses, first_given
from mcpjax.methods.stack import check_source
from mcpjax.task.environment import Demonstrations

RATE_AFTER_IMITATION = 1e-4
"""A higher learning rate lets PPO's first updates undo what the teacher taught."""


class Imitation(Method):
    title, source, keys = "a teacher", "teacher", "imitation.learning_rate imitation.horizon"

    @classmethod
    def is_used(cls, config: Config) -> bool:
        imitation = config.imitation
        teaches = config.discovery.objective == "teacher" and not config.skills
        return bool(
            config.teacher or imitation.script or imitation.steps or imitation.starts or teaches
        )

    @property
    def teaches_skills(self) -> bool:
        return bool(self.scheme.skills) and self.config.discovery.objective == "teacher"

    def defaults(self) -> Settings:
        rate = min(self.config.ppo.learning_rate, RATE_AFTER_IMITATION)
        return {"ppo.learning_rate": rate} if self.config.imitation.steps else {}

    def check(self) -> None:
        config, imitation = self.config, self.config.imitation
        teacher = first_given({"teacher": config.teacher, "imitation.script": imitation.script})
        use = first_given(
            {"imitation.steps": imitation.steps, "imitation.starts": imitation.starts}
        )
        if config.teacher and imitation.script:
            raise UsageError("Give either teacher or imitation.script, but not both.")
        taught = self.teaches_skills
        if taught and not (imitation.script and imitation.steps >= config.steps):
            raise UsageError(
                "discovery.objective teacher learns by imitation alone. Give --imitation.script "
                f"NAME, and --imitation.steps of at least the run's {config.steps}."
            )
        if use and not teacher:
            raise UsageError(
                f"{use} needs a teacher: give --teacher RUN or --imitation.script NAME."
            )
        if teacher and not use:
            raise UsageError(
                f"{teacher} is set, but nothing uses it. Give --imitation.steps N to imitate it, "
                "--imitation.starts SHARE to start episodes from the states that it visits, or "
                "both."
            )
        if imitation.horizon > config.task.episode_steps:
            raise UsageError(
                f"imitation.horizon ({imitation.horizon}) is past the end of an episode, at "
                f"task.episode_steps ({config.task.episode_steps})."
            )
        rivals: dict[str, object] = {"a selector": config.skills, "SAC": config.learner == "sac"}
        rivals["skills of another objective"] = self.scheme.skills and not taught
        rivals["policy.squash"] = config.policy.squash
        rivals["policy.explore weights"] = config.policy.explore == "weights"
        rivals["other layers that train"] = list(self.scheme.trained) != [self.scheme.top]
        if imitation.steps and (rival := first_given(rivals)):
            raise UsageError(
                "imitation.steps needs a policy that outputs actions and is the only layer that "
                f"PPO trains. This run has {rival}. Use imitation.starts instead."
            )

    def requires(self, explicit: Settings) -> Iterable[Requirement]:
        if self.teaches_skills:
            # No score says which of its policies is the most faithful, and the last one is.
            yield {"eval.every": 0}, "discovery.objective teacher"

    def uses(self) -> Uses:
        imitation = self.config.imitation
        return {
            "imitation.learning_rate": (imitation.steps, "imitation.steps"),
            "imitation.horizon": (imitation.starts, "imitation.starts"),
        }

    def plan(self, course: Course) -> None:
        config, env, advice = self.config.imitation, course.env, self._advice(course)
        if config.steps:
            lessons, top = -(-config.steps // course.steps_per_update), self.scheme.top
            learner = functools.partial(
                DAgger, self.config.ppo, config.learning_rate, lessons, advice
            )
            course.phases[top] = dataclasses.replace(course.phases[top], learner=learner)
        if config.starts:
            horizon, share = config.horizon or env.episode_steps, jnp.float32(config.starts)
            course.demonstrate = lambda: Demonstrations(demonstrations(env, advice, horizon), share)

    def _advice(self, course: Course) -> Advice:
        spaces, script = course.env.spaces, self.config.imitation.script
        for source in self.sources:
            agent, params, *_ = source.policy()
            check_source(source.name, "networks", agent.spaces, course.env.spaces_with(True))
            return from_run(source.name, agent, params, spaces)
        advice = from_script(script, spaces, course.agent.skills if self.teaches_skills else 0)
        if advice.digests:
            course.digests |= advice.digests
            course.classes += TEACHERS[script].__mro__
        return advice
