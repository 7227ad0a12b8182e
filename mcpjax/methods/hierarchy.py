"""A selector chooses among another run's skills, and holds each choice for `skill_steps`."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from mcpjax.agents.selector import Selector
from mcpjax.config.settings import Settings
from mcpjax.errors import UsageError
from mcpjax.learning.trainer import Course
from mcpjax.methods.scheme import (
    Method,
    Requirement,
    Scheme,
    Uses,
    policy_stage_keys,
    scheme_of_source,
)
from mcpjax.methods.stack import Stack


class Hierarchy(Method):
    title, source = "a selector", "skills"
    keys = "skill_steps discovery.dimensions"
    """It records the second of those from its skills."""

    def __init__(self, scheme: Scheme) -> None:
        super().__init__(scheme)
        scheme.layers = ["selector", "skills"]

    @classmethod
    def stage_keys(cls, scheme: Scheme, recipe: str) -> tuple[str, ...] | None:
        config = scheme.config
        if config.init and not config.skills:
            raise UsageError(
                f"{recipe} trains a selector, and --init gives it no skills to choose among. "
                f"Add --skills RUN, or give {config.init} as --skills and leave --init out."
            )
        return policy_stage_keys(config)

    def steps_per_update(self, steps: int) -> int:
        return steps * self.config.skill_steps if "selector" in self.scheme.trained else steps

    def check(self) -> None:
        if self.config.policy.kind != "mlp":
            raise UsageError(
                f"A selector is a plain network, and policy.kind is {self.config.policy.kind}. "
                "Start from a recipe such as ant-hierarchy, or give --policy.kind mlp."
            )

    def requires(self, explicit: Settings) -> Iterable[Requirement]:
        (source,), theirs = self.sources, self.sources[0].config()
        if not (self.scheme.of(theirs).skills or theirs.skills):
            raise UsageError(
                f"--skills {source.name} has no skills. Give a run of skill discovery, such as "
                "pretrained:ant-skills, or leave --skills out to train some first."
            )
        scheme_of_source(self, source)
        needed = {"normalize.frames": theirs.normalize.frames, "policy.squash": False}
        yield (
            needed | {"discovery.dimensions": theirs.discovery.dimensions},
            f"starting from {source.name}",
        )

    def uses(self) -> Uses:
        trained, is_continuous = self.scheme.trained.keys(), self.config.discovery.dimensions
        return {
            "policy.initial_std": (
                is_continuous or trained & self.scheme.guards,
                "a new Gaussian policy",
            ),
            "ppo.target_std": (is_continuous or trained - {"selector"}, "a Gaussian policy"),
        }

    def build(self, stack: Stack) -> None:
        plain, (skills,) = stack.layers.pop("policy"), stack.borrow(self.sources)
        assert skills.skills
        common: dict[str, Any] = {
            "policy": plain.policy,
            "normalize": plain.normalize,
            "spaces": plain.spaces,
        }
        selector = Selector(**common, skills=skills.skills, hold=self.config.skill_steps)
        stack.layers |= {"selector": selector, "skills": skills}

    def plan(self, course: Course) -> None:
        phase = course.phases["selector"]
        course.phases["selector"] = dataclasses.replace(phase, hold=self.config.skill_steps)
