"""The scorer that a run's method asks for."""

from typing import Any

import numpy as np

from mcpjax.config.schema import Config
from mcpjax.policies.adapted import AdaptedAgent
from mcpjax.policies.agent import Agent
from mcpjax.runs.cost_scoring import CostScorer, EvolutionScorer
from mcpjax.runs.policy import skill_rows
from mcpjax.runs.scoring import Scorer
from mcpjax.runs.skill_scoring import SkillScorer


def make_scorer(
    config: Config, agent: Agent, engine: str, episodes: int, skill: Any = None
) -> Scorer:
    """On `config.task` as it is. The episodes take the skills in turn, unless one is given."""
    if skill is None and agent.skills:
        skill = np.arange(episodes) % agent.skills
    if (skills := skill_rows(agent, skill, episodes)) is not None:
        return SkillScorer(config, agent, engine, skills)
    if isinstance(agent, AdaptedAgent):
        return EvolutionScorer(config, agent, engine, episodes)
    if config.task.has_cost:
        return CostScorer(config, agent, engine, episodes)
    return Scorer(agent, config.task, engine, episodes)
