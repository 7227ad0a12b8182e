"""A policy to look at."""

import functools

import numpy as np

from mcpjax.analysis.player import Player, Trajectory
from mcpjax.policies.network import Weights
from mcpjax.tasks.task import Located, Steerable, Visible

HEADINGS = np.arange(0, 360, 15)
EPISODES = 6


class Subject:
    """Episodes are played when a panel first asks for them."""

    def __init__(self, player: Player, params: Weights) -> None:
        self.player, self.params = player, params
        self.has_gate = player.agent.policy.kind == "mcp"
        self.has_paths = isinstance(player.task, Visible) and isinstance(player.task, Located)
        self.has_hazards = self.has_paths and player.config.has_cost
        has_goal = player.agent.spaces.is_goal.any()
        self.is_steerable = isinstance(player.task, Steerable) and bool(has_goal)

    @functools.cached_property
    def episodes(self) -> list[Trajectory]:
        return self.player.episodes(self.params, 0, EPISODES)

    @functools.cached_property
    def by_heading(self) -> list[Trajectory]:
        return self.player.towards(self.params, 0, HEADINGS)
