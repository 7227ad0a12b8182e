"""An instinct guards the policy: it may replace the action, or the skill that a selector chose."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from mcpjax.agents.dense import Weights
from mcpjax.agents.instinct import Instinct, guarded_spaces
from mcpjax.agents.player import Player, summary
from mcpjax.agents.selector import Selector
from mcpjax.config.schema import Config
from mcpjax.config.sections import SafetyConfig
from mcpjax.config.settings import Settings
from mcpjax.errors import UsageError
from mcpjax.extensions import Objective, Steps
from mcpjax.learning.ppo import PPO
from mcpjax.learning.trainer import Course
from mcpjax.methods.safety import require_cost
from mcpjax.methods.scheme import Measure, Method, Requirement, Scheme, Uses
from mcpjax.methods.stack import Stack, check_source

_WHILE_TRAINING = (
    "safety.instinct_penalty safety.takeover_penalty safety.random_action_fraction "
    "safety.hold_steps"
)


class InstinctMethod(Method):
    title, source = "an instinct", "instinct"
    keys = f"safety.guards {_WHILE_TRAINING}"

    def __init__(self, scheme: Scheme) -> None:
        super().__init__(scheme)
        scheme.layers.insert(
            1 if self.config.safety.guards == "skill" else len(scheme.layers), "instinct"
        )
        scheme.guards.add("instinct")

    @classmethod
    def is_used(cls, config: Config) -> bool:
        return (
            config.safety.method == "instinct"
            or bool(config.instinct)
            or "instinct" in config.trains
        )

    @classmethod
    def stage_keys(cls, scheme: Scheme, recipe: str) -> tuple[str, ...] | None:
        config = scheme.config
        if config.instinct or not cls.is_used(config) or "instinct" in config.trains:
            return None
        return ("discovery.", "skills") if config.safety.guards == "skill" else ()

    @property
    def trains(self) -> bool:
        return "instinct" in self.config.trains

    def defaults(self) -> Settings:
        return {"safety.method": "instinct"}

    def check(self) -> None:
        config, ppo, hold = self.config, self.config.ppo, self.config.safety.hold_steps
        if config.safety.method != "instinct":
            wanted = "--instinct" if config.instinct else "trains instinct"
            raise UsageError(
                f"safety.method is {config.safety.method}, but {wanted} needs safety.method "
                "instinct. Leave safety.method out."
            )
        require_cost("instinct" if config.instinct else "safety.method instinct", config.task)
        steps, name = self.scheme.steps_per_update // self.scheme.batch.envs, "ppo.rollout_steps"
        if self.trains and (steps % hold or ppo.envs * steps // hold % ppo.minibatches):
            name += " x skill_steps" if steps > ppo.rollout_steps else ""
            raise UsageError(
                f"safety.hold_steps ({hold}) must divide {name} ({steps}), and ppo.minibatches "
                f"({ppo.minibatches}) must divide the number of decisions that remain. Try "
                "--safety.hold-steps 1."
            )

    def inherits(self) -> Iterable[Requirement]:
        """An instinct that guards skills brings them with it."""
        for source in self.sources:
            theirs = source.config()
            needed: Settings = {"safety.guards": theirs.safety.guards}
            if self.is_used(theirs) and theirs.safety.guards == "skill" and not self.config.skills:
                needed["skills"] = self.config.instinct
            yield needed, f"the instinct of {source.name}"

    def requires(self, explicit: Settings) -> Iterable[Requirement]:
        config = self.config
        for source in self.sources:
            if not ((theirs := self.scheme.of(source.config())).is_reusable and theirs.guards):
                problem = (
                    "has no instinct" if theirs.is_reusable else "was evolved for its own policy"
                )
                raise UsageError(
                    f"--instinct {source.name} {problem}. Give a run of point-instinct, such as "
                    "pretrained:point-instinct."
                )
        if not (self.sources or self.trains) and self.scheme.is_reusable:
            raise UsageError(
                "safety.method instinct needs an instinct: give --instinct RUN, such as "
                "pretrained:point-instinct, or --trains policy instinct to train one together with "
                "the policy."
            )
        is_continuous = config.commands or config.discovery.dimensions
        if config.safety.guards == "skill" and not (config.skills and is_continuous):
            raise UsageError(
                "safety.guards skill needs a selector over commands or continuous skills. Give "
                "--skills RUN, with a run that has a goal or discovery.dimensions, or "
                "--safety.guards action."
            )
        return ()

    def uses(self) -> Uses:
        return {_WHILE_TRAINING: (self.trains, "an instinct that trains")}

    def build(self, stack: Stack) -> None:
        config, top = self.config, stack.layers[self.scheme.top]
        if not self.sources:
            guards_skill = config.safety.guards == "skill"
            skills = top.skills if guards_skill and isinstance(top, Selector) else None
            stack.layers["instinct"] = Instinct.new(
                config.policy, config.normalize, stack.task, skills
            )
            return
        name, lender = self.sources[0].name, self.sources[0].policy()
        theirs = lender.agent.instinct
        assert theirs
        task = guarded_spaces(stack.task, theirs.skills)
        check_source(name, "networks", theirs.spaces, task)
        same = (np.array_equal(x, lender.params.get(key, ())) for key, x in stack.given.items())
        # The arrays of a stage that has yet to train are zeros.
        if theirs.skills and lender.step and not self.trains and not all(same):
            raise UsageError(
                f"The instinct of {name} was trained on skills that differ from --skills, so its "
                "commands would mean something else here. Leave --skills out to use the skills "
                "that it was trained with."
            )
        spaces = dataclasses.replace(task, groups=theirs.spaces.groups)
        stack.layers["instinct"] = dataclasses.replace(theirs, spaces=spaces)
        stack.given |= theirs.stored(theirs.own(lender.params))

    def plan(self, course: Course) -> None:
        safety = self.config.safety
        course.phases["instinct"] = dataclasses.replace(
            course.phases["instinct"],
            learner=functools.partial(PPO, self.config.ppo),
            # Skills take no notice of the task's reward, so neither does their instinct.
            objectives={"instinct": InstinctReward(safety, keeps_reward=not self.scheme.skills)},
            hold=safety.hold_steps,
            random_share=safety.random_action_fraction,
        )

    def measure(self, player: Player, episodes: int, skill: Any) -> Measure | None:
        """The policy also plays the same episodes without its instinct."""
        if not self.scheme.is_reusable:
            return None
        alone = Player(player.agent.without_instinct(), player.env, player.engine)

        def metrics(params: Weights, seed: int, *_: Any) -> dict[str, float]:
            scores = summary(alone.play(params, seed, episodes, skill=skill)[0], alone.env)
            return {f"unguarded_{name}": scores[name] for name in ("return_mean", "cost_mean")}

        return Measure(metrics)


class InstinctReward(Objective):
    """reward = r - instinct_penalty c - takeover_penalty (1 - m)"""

    def __init__(self, config: SafetyConfig, keeps_reward: bool) -> None:
        self._config, self._keeps_reward = config, keeps_reward

    def rewards(self, weights: Weights, steps: Steps) -> Any:
        config = self._config
        loss = config.instinct_penalty * steps.cost + config.takeover_penalty * steps.takeover
        return (steps.reward if self._keeps_reward else 0.0) - loss
