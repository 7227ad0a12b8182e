"""Skill discovery: the policy is told a skill, and is rewarded for how its skills differ."""

import dataclasses
import functools
import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from mcpjax.agents.agent import Agent
from mcpjax.agents.dense import Weights
from mcpjax.agents.player import Player
from mcpjax.agents.policy import PolicyLayer
from mcpjax.config.schema import Config
from mcpjax.errors import UsageError
from mcpjax.learning.collector import SkillDraws
from mcpjax.learning.trainer import Course
from mcpjax.methods.basic import network_need
from mcpjax.methods.scheme import Measure, Method, Need, Scheme, Uses
from mcpjax.methods.skills.coverage import coverage, knn_entropy
from mcpjax.methods.skills.features import Features
from mcpjax.methods.skills.masks import Masks, diversify_init
from mcpjax.methods.skills.metra import Metra
from mcpjax.methods.skills.mutual_information import MutualInformation
from mcpjax.methods.skills.objective import SkillObjective
from mcpjax.methods.stack import Stack
from mcpjax.spaces import Skills
from mcpjax.task.episodes import EpisodeStats

OBJECTIVES_OF_SKILLS = {
    "mi": MutualInformation,
    "metra": Metra,
    "masks": Masks,
    "teacher": SkillObjective,
}


class Visited(NamedTuple):
    """A row for each step of every episode."""

    skill: NDArray[np.int32]
    points: NDArray[np.float32]
    """On the task's plane. For a task without one, they are the features."""


class Discovery(Method):
    title, keys = "skill discovery", "discovery."
    logs = ("slack", "multiplier", "novelty", "state_entropy", "coverage_cells")

    def __init__(self, scheme: Scheme) -> None:
        super().__init__(scheme)
        own = self.config.discovery
        scheme.skills = Skills(own.skills, own.dimensions)
        scheme.compiles_seed = own.masks == "random_window"

    @classmethod
    def is_used(cls, config: Config) -> bool:
        """In a hierarchy, `discovery` is only passed on to the stage that trains the skills."""
        return config.discovery.objective != "none" and not config.skills

    def check(self) -> None:
        own = self.config.discovery
        if not own.hidden:
            raise UsageError("discovery.hidden needs at least one layer width, such as 64 64.")
        if own.named_masks and (own.objective, own.masks) != ("masks", "named"):
            raise UsageError(
                "discovery.named_masks needs --discovery.objective masks --discovery.masks named."
            )
        named = (own.objective, own.masks) == ("masks", "named")
        if named and len(own.named_masks) != own.skills:
            raise UsageError(
                f"discovery.named_masks has {len(own.named_masks)} entries, and "
                f"discovery.skills is {own.skills}. Give one mask for each skill."
            )
        if own.dimensions and own.objective != "metra":
            raise UsageError(
                f"discovery.objective {own.objective} is for numbered skills. Give "
                "--discovery.objective metra, or leave discovery.dimensions out."
            )

    def uses(self) -> Uses:
        own, objective = self.config.discovery, self.config.discovery.objective
        conditions = {
            "novelty fall_penalty": (objective != "teacher", "discovered skills"),
            "discriminator bound alpha": (objective == "mi", "discovery.objective mi"),
            "alpha": (own.bound == "interpolated", "discovery.bound interpolated"),
            "directions": (objective == "metra" and not own.dimensions, "numbered METRA skills"),
            "masks window action_change_weight": (
                objective == "masks",
                "discovery.objective masks",
            ),
            "window": (own.masks != "named", "masks that are windows"),
            "redraw_steps": (objective != "mi", "objectives other than discovery.objective mi"),
            "hidden learning_rate": (
                objective in ("mi", "metra"),
                "discovery.objective mi or metra",
            ),
        }
        return {re.sub(r"(\w+)", r"discovery.\1", keys): x for keys, x in conditions.items()}

    def build(self, stack: Stack) -> None:
        """Skills have no use for a goal. They see it only if those that they go on from did."""
        plain, sources = stack.layers["policy"], self.scheme.sources.get("init", ())
        assert isinstance(plain, PolicyLayer)
        earlier = stack.earlier or next((source.policy().agent for source in sources), None)
        spaces = (
            plain.spaces
            if earlier and earlier.top.spaces.is_goal.any()
            else plain.spaces.without_goal()
        )
        stack.layers["policy"] = dataclasses.replace(
            plain, spaces=spaces, skills=self.scheme.skills
        )

    def plan(self, course: Course) -> None:
        own, features = self.config.discovery, Features(course.env, self.config.discovery.features)
        # A state could not tell a discriminator about a skill that was drawn a moment ago.
        course.skills = SkillDraws(0 if own.objective == "mi" else own.redraw_steps, features.read)
        course.env, course.staggered = course.env.for_skills(), True
        course.feature_size = features.size
        self.scheme.add_objective(course, "skills", self._objective(features))
        if own.objective == "masks" and self.config.policy.kind == "mlp":
            course.prepare = functools.partial(diversify_init, skills=own.skills)

    def memory(self, agent: Agent, needs: dict[str, Need]) -> None:
        widths = *self.config.discovery.hidden, self.config.discovery.skills
        needs["skills"] = network_need("The skills' critic", agent, widths, "discovery.hidden")
        if scoring := needs.get("evaluation"):
            traced = 4 * scoring.value * self.config.task.episode_steps
            needs["evaluation"] = scoring._replace(numbers=scoring.numbers + traced)

    def measure(self, player: Player, episodes: int, skill: Any) -> Measure:
        plane, features = player.env.plane, Features(player.env, self.config.discovery.features)
        objective = self._objective(features)
        classify = jax.jit(objective.classify) if isinstance(objective, MutualInformation) else None

        def metrics(params: Weights, seed: int, stats: EpisodeStats, kept: Any) -> dict[str, float]:
            visits = visited(skill, stats, kept)
            found = (
                coverage(plane, visits.points)
                if plane
                else {"state_entropy": knn_entropy(visits.points)}
            )
            if classify:
                with player.computing():
                    named = np.asarray(classify(params, kept[0].reshape(-1, features.size)))
                played = np.arange(len(kept[0]))[:, None] < stats.length[None]
                found["skill_accuracy"] = float(np.mean(named[played.ravel()] == visits.skill))
            return found

        return Measure(metrics, features.keep)

    def rank(self, scores: Mapping[str, float], rank: float) -> float:
        """Skills that cover much but all do the same are of little use."""
        spread = (
            scores["coverage_cells"]
            if "coverage_cells" in scores
            else math.exp(scores["state_entropy"])
        )
        return spread * scores.get("skill_accuracy", 1)

    def _objective(self, features: Features) -> SkillObjective:
        own = self.config.discovery
        return OBJECTIVES_OF_SKILLS[own.objective](own, features, self.config.seed)


def visited(skill: NDArray[Any], stats: EpisodeStats, kept: Any) -> Visited:
    """Return the steps that were played, from what `Features.keep` kept of each episode's."""
    played = np.arange(len(kept[0]))[:, None] < stats.length[None]
    numbers = skill if skill.ndim == 1 else np.zeros(len(skill), np.int32)
    return Visited(np.broadcast_to(numbers, played.shape)[played], kept[1][played])
