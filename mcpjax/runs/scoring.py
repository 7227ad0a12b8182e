"""Deterministic scores, for `mcpjax eval` and for choosing a run's best policy."""

import functools

import jax
import numpy as np

from mcpjax.config.tasks import TaskConfig
from mcpjax.errors import UsageError
from mcpjax.policies.agent import Agent
from mcpjax.policies.network import Weights
from mcpjax.ppo.evaluation import evaluate
from mcpjax.spaces import Spaces
from mcpjax.tasks.registry import make_task


class Scorer:
    def __init__(self, agent: Agent, config: TaskConfig, engine: str, episodes: int) -> None:
        task = make_task(config, engine)
        check_fit(agent.spaces, task.spaces)
        self._evaluate = jax.jit(functools.partial(evaluate, task, agent, episodes))

    def __call__(self, params: Weights, seed: int) -> dict[str, float]:
        """The same seed gives the same starts and goals."""
        with jax.default_matmul_precision("highest"):
            scores = jax.device_get(self._evaluate(params, jax.random.PRNGKey(np.uint32(seed))))
        return {
            "return_mean": float(scores.total_reward.mean()),
            "return_std": float(scores.total_reward.std()),
            "length_mean": float(scores.length.mean()),
            "episodes": len(scores.length),
            "diverged": int(scores.diverged.sum()),
            **{f"{name}_mean": float(total.mean()) for name, total in scores.totals.items()},
        }


def check_fit(policy: Spaces, task: Spaces) -> None:
    if policy.action_size != task.action_size:
        raise UsageError(
            f"The policy gives actions of size {policy.action_size}, "
            f"and the task takes {task.action_size}."
        )
    if policy.obs_size != task.obs_size:
        raise UsageError(
            f"The policy takes observations of size {policy.describe()}, "
            f"and the task gives {task.describe()}."
        )
