"""Deterministic scores, for `mcpjax eval` and for choosing a run's best policy."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from mcpjax.config.tasks import TaskConfig
from mcpjax.errors import UsageError
from mcpjax.physics.choice import compiler_options, device_for
from mcpjax.policies.agent import Agent
from mcpjax.policies.network import Weights
from mcpjax.ppo.evaluation import Scores, evaluate
from mcpjax.spaces import Spaces
from mcpjax.tasks.registry import make_task
from mcpjax.tasks.task import State


class Scorer:
    """The same seed gives the same starts and goals."""

    def __init__(
        self,
        agent: Agent,
        config: TaskConfig,
        engine: str,
        episodes: int,
        skills: NDArray[np.int32] | None = None,
    ) -> None:
        """An agent that has skills needs one for each episode."""
        self._device = device_for(engine)
        with self._computing():
            self.task, options = make_task(config, engine), compiler_options(engine)
        check_fit(agent.spaces, self.task.spaces)
        play = functools.partial(evaluate, self.task, agent, episodes)
        play = functools.partial(play, skill=skills, probe=self.probe)
        self._evaluate = jax.jit(play, compiler_options=options)

    def __call__(self, params: Weights, seed: int) -> dict[str, float]:
        return summary(self.play(params, seed)[0])

    def rank(self, figures: dict[str, float]) -> float:
        """What makes one policy of a run better than another."""
        return figures["return_mean"]

    def play(self, params: Weights, seed: int) -> tuple[Scores, Any]:
        """The scores of each episode, and what `probe` kept of each step."""
        with self._computing():
            return jax.device_get(self._evaluate(params, jax.random.PRNGKey(np.uint32(seed))))

    def probe(self, state: State, obs: Any) -> Any:
        return None

    @contextlib.contextmanager
    def _computing(self) -> Iterator[None]:
        with jax.default_device(self._device), jax.default_matmul_precision("highest"):
            yield


def summary(scores: Scores) -> dict[str, float]:
    totals = {
        "success_rate" if name == "success" else f"{name}_mean": float(total.mean())
        for name, total in scores.totals.items()
    }
    return {
        "return_mean": float(scores.total_reward.mean()),
        "return_std": float(scores.total_reward.std()),
        "length_mean": float(scores.length.mean()),
        "episodes": len(scores.length),
        "diverged": int(scores.diverged.sum()),
        **totals,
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
