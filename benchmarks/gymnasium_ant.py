"""A policy's return in Gymnasium's own Ant-v5, with the heading reward worked out here."""

from collections.abc import Sequence

import gymnasium
import numpy as np
from numpy.typing import NDArray

import mcpjax


def heading_returns(
    policy: mcpjax.Policy, headings: Sequence[float], episodes: int
) -> NDArray[np.float64]:
    """Deterministic returns, with a row for each heading and a column for each episode."""
    angles = np.radians(np.repeat(headings, episodes))
    directions = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    envs = [gymnasium.make("Ant-v5", include_cfrc_ext_in_observation=False) for _ in angles]
    obs = np.array([env.reset(seed=seed)[0] for seed, env in enumerate(envs)])
    returns, running = np.zeros(len(envs)), set(range(len(envs)))
    while running:
        actions, _ = policy.predict(np.hstack([obs, directions]), deterministic=True)
        for i in sorted(running):
            obs[i], _, terminated, truncated, info = envs[i].step(actions[i])
            returns[i] += directions[i] @ [info["x_velocity"], info["y_velocity"]]
            returns[i] += info["reward_survive"] + info["reward_ctrl"] + info["reward_contact"]
            if terminated or truncated:
                running.remove(i)
    return returns.reshape(len(headings), episodes)
