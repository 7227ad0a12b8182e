"""The clock and the scores, the same for every trainer. It needs only Gymnasium and NumPy."""

import importlib.metadata
import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import gymnasium
import numpy as np

TARGET = 3000
SCREENING_EPISODES, DECIDING_EPISODES = 8, 32
Act = Callable[[np.ndarray], np.ndarray]
"""From a batch of observations to deterministic actions."""


class Referee:
    """Its clock runs from the launch of the process, and stands still while it scores."""

    def __init__(self, *libraries: str) -> None:
        self.entry = json.loads(sys.argv[1])
        self._versions = {name: importlib.metadata.version(name) for name in libraries}
        self._zero, self._due = self.entry["launched"], 0.0
        self._updates: list[tuple[float, int]] = []
        self._scores: list[tuple[float, int, float]] = []
        self._envs: list[gymnasium.Env] = []
        self._resets = 0

    def after_update(self, steps: int, act: Act, seconds: float | None = None) -> None:
        """End the process at the target or the cap. `seconds` is for a policy that was saved."""
        began = time.time()
        seconds = began - self._zero if seconds is None else seconds
        self._updates.append((seconds, steps))
        over = seconds >= self.entry["cap"] and len(self._updates) > 2
        if seconds >= self._due or over:
            self._due = seconds + max(2, seconds / 10)
            score = self._score(act, SCREENING_EPISODES)
            # Of many noisy scores one would pass by luck, so new episodes decide.
            score = self._score(act, DECIDING_EPISODES) if score >= TARGET else score
            self._scores.append((seconds, steps, score))
            if score >= TARGET:
                self.finish(seconds)
        if over:
            self.finish()
        self._zero += time.time() - began

    def finish(self, seconds: float | None = None) -> None:
        # Some trainers compile again in their second update.
        (first, _), (start, start_steps), *_, (end, end_steps) = self._updates
        result = {
            "seconds_to_target": seconds,
            "seconds": end,
            "steps": end_steps,
            "start_up_seconds": first,
            "steps_per_second": (end_steps - start_steps) / (end - start),
            "scores": self._scores,
            "versions": self._versions,
        }
        Path(self.entry["result"]).write_text(json.dumps(result))
        os._exit(0)

    def _score(self, act: Act, episodes: int) -> float:
        self._envs += [gymnasium.make("Ant-v5") for _ in range(episodes - len(self._envs))]
        envs, self._resets = self._envs[:episodes], self._resets + episodes
        return mean_return(envs, lambda obs: np.clip(act(obs), -1, 1), self._resets)


def mean_return(envs: list[gymnasium.Env], act: Act, first_seed: int) -> float:
    """Of one episode in each environment, all stepped together."""
    obs = np.array([env.reset(seed=first_seed + i)[0] for i, env in enumerate(envs)])
    total, running = 0.0, set(range(len(envs)))
    while running:
        actions = act(obs)
        for i in sorted(running):
            obs[i], reward, terminated, truncated, _ = envs[i].step(actions[i])
            total += float(reward)
            if terminated or truncated:
                running.remove(i)
    return total / len(envs)
