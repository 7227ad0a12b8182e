"""A policy to look at."""

import functools
from collections.abc import Callable

import numpy as np

from mcpjax.evaluation.trajectories import Trajectory, TrajectoryRecorder
from mcpjax.networks.module import Weights
from mcpjax.storage.folder import RunFolder
from mcpjax.storage.policies import StoredPolicy
from mcpjax.tasks.task import Located, Steerable, Visible

HEADINGS = np.arange(0, 360, 15)
EPISODES = 6
PolicyOf = Callable[[RunFolder], StoredPolicy]


class Subject:
    """Episodes are played when a panel first asks for them."""

    def __init__(self, recorder: TrajectoryRecorder, params: Weights) -> None:
        self.recorder, self.params = recorder, params
        self.has_gate = recorder.agent.driver.policy.kind == "mcp"
        self.has_paths = isinstance(recorder.task, Visible) and isinstance(recorder.task, Located)
        self.has_hazards = self.has_paths and recorder.config.has_cost
        has_goal = recorder.agent.top.spaces.is_goal.any()
        self.is_steerable = isinstance(recorder.task, Steerable) and bool(has_goal)

    @functools.cached_property
    def episodes(self) -> list[Trajectory]:
        return self.recorder.episodes(self.params, 0, EPISODES)

    @functools.cached_property
    def by_heading(self) -> list[Trajectory]:
        return self.recorder.towards(self.params, 0, HEADINGS)
