"""A selector chooses another run's skill or goal, and holds each choice for `skill_steps`."""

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
from mcpjax.spaces import Skills


class Hierarchy(Method):
    title, source = "a selector", "skills"
    keys = "skill_steps commands discovery.dimensions"
    """It records the last two from the run that it starts from."""

    def __init__(self, scheme: Scheme) -> None:
        super().__init__(scheme)
        scheme.layers = ["selector", "skills"]

    @classmethod
    def stage_keys(cls, scheme: Scheme, recipe: str) -> tuple[str, ...] | None:
        config = scheme.config
        if config.init and not config.skills:
            raise UsageError(
                f"{recipe} trains a selector, but --init provides no skills to choose among. "
                f"Add --skills RUN, or give {config.init} as --skills and leave --init out."
            )
        return policy_stage_keys(config)

    def steps_per_update(self, steps: int) -> int:
        return steps * self.config.skill_steps if "selector" in self.scheme.trained else steps

    def check(self) -> None:
        if self.config.policy.kind != "mlp":
            raise UsageError(
                f"A selector must be an mlp, but policy.kind is {self.config.policy.kind}. Start "
                "from a recipe such as ant-hierarchy, or give --policy.kind mlp."
            )

    def requires(self, explicit: Settings) -> Iterable[Requirement]:
        (source,), theirs = self.sources, self.sources[0].config()
        if not scheme_of_source(self, source).is_reusable:
            raise UsageError(
                f"--skills {source.name} was evolved, so its policy takes no skill or command."
            )
        commands = theirs.commands if theirs.skills else not self.scheme.of(theirs).skills
        needed: Settings = {"commands": commands, "policy.squash": False}
        needed["discovery.dimensions"] = theirs.discovery.dimensions
        needed |= {} if commands else {"normalize.frames": theirs.normalize.frames}
        yield needed, f"starting from {source.name}"

    def uses(self) -> Uses:
        trained = self.scheme.trained.keys()
        is_continuous = self.config.commands or self.config.discovery.dimensions
        return {
            "policy.initial_std": (
                is_continuous or trained & self.scheme.guards,
                "a new Gaussian policy",
            ),
            "ppo.target_std": (is_continuous or trained - {"selector"}, "a Gaussian policy"),
        }

    def build(self, stack: Stack) -> None:
        plain = stack.layers.pop("policy")
        if self.config.commands:
            skills = stack.borrow_commanded(self.sources[0])
            choices = Skills(0, int(skills.spaces.is_goal.sum()), are_commands=True)
        else:
            (skills,) = stack.borrow(self.sources)
            assert skills.skills
            choices = skills.skills
        common: dict[str, Any] = {
            "policy": plain.policy,
            "normalize": plain.normalize,
            "spaces": plain.spaces,
        }
        selector = Selector(**common, skills=choices, hold=self.config.skill_steps)
        stack.layers |= {"selector": selector, "skills": skills}

    def plan(self, course: Course) -> None:
        phase = course.phases["selector"]
        course.phases["selector"] = dataclasses.replace(phase, hold=self.config.skill_steps)
