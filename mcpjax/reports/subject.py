"""A policy to look at."""

import functools
from collections.abc import Callable

import numpy as np

from mcpjax.agents.agent import StoredPolicy
from mcpjax.agents.dense import Weights
from mcpjax.agents.player import Player, Trajectory
from mcpjax.runs.folder import RunFolder

HEADINGS = np.arange(0, 360, 15)
EPISODES = 6

PolicyOf = Callable[[RunFolder], StoredPolicy]


class Subject:
    """Episodes are played when a panel first asks for them."""

    def __init__(self, player: Player, params: Weights, steps: int) -> None:
        self.agent, self.env, self.params = player.agent, player.env, params
        self.steps = min(steps, self.env.episode_steps)
        self.record = functools.partial(player.record, params, 0, steps=steps)
        self.has_gate = self.agent.driver.policy.kind == "mcp"
        self.has_paths = self.env.plane is not None
        self.has_hazards = self.has_paths and self.env.config.has_cost
        goals = [(group.name, group.size) for group in self.agent.top.spaces.groups if group.goal]
        self.is_steerable = self.env.takes_goal and goals == [("heading", 2)]

    @functools.cached_property
    def episodes(self) -> list[Trajectory]:
        return self.record(EPISODES)

    @functools.cached_property
    def by_heading(self) -> list[Trajectory]:
        angles = np.radians(HEADINGS, dtype=np.float32)
        return self.record(len(angles), goal=np.stack([np.cos(angles), np.sin(angles)], axis=1))

    def each_primitive(self) -> list[Trajectory]:
        """Return an episode for each primitive, in which its mean is the action."""
        count = self.episodes[0].extras["gate_weights"].shape[1]
        return self.record(count, primitive=np.arange(count))
