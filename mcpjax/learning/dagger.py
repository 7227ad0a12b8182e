"""PPO, after some updates in which a teacher corrects the policy's own steps.

This is DAgger (Ross et al. 2011, arXiv 1011.0686) without an aggregated data set, since new steps
cost about what old ones would. The critic learns all along, so PPO starts with a fitting one.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from mcpjax.agents.dense import Weights
from mcpjax.agents.distributions import Distribution, Normal
from mcpjax.config.schema import PPOConfig
from mcpjax.learning.learner import Assignment
from mcpjax.learning.objectives import Optimisers
from mcpjax.learning.ppo import PPO, PPOState
from mcpjax.learning.ppo_maths import Samples
from mcpjax.learning.rollout import Metrics, Rollout, as_rows
from mcpjax.learning.teacher import Advice
from mcpjax.task.faults import FAULT, usable


class Lesson(NamedTuple):
    action: Float[Array, "rows action"]
    """The teacher's."""
    counts: Bool[Array, " rows"]


class DAgger(PPO):
    def __init__(
        self, config: PPOConfig, rate: float, lessons: int, advice: Advice, job: Assignment
    ) -> None:
        """It imitates for `lessons` updates, with a learning rate that falls from `rate`."""
        super().__init__(config, job)
        self._advice, self._lessons, self._rate, spaces = advice, lessons, rate, self.layer.spaces
        self._unit = np.subtract(spaces.action_high, spaces.action_low, dtype=np.float32) / 2

    def stretched(self, state: PPOState, done: int, updates: int) -> PPOState:
        return super().stretched(state, max(done - self._lessons, 0), updates - self._lessons)

    def init(self, params: Weights, objectives: Optimisers) -> PPOState:
        return super().init(params, objectives)._replace(lessons=jnp.int32(self._lessons))

    def update(
        self,
        params: Weights,
        state: PPOState,
        rollout: Rollout,
        updates_left: Float[Array, ""],
        keys: Iterator[PRNGKeyArray],
    ) -> tuple[Weights, PPOState, Metrics]:
        """PPO's schedules wait until the lessons are over, and Adam then starts anew."""
        assert state.lessons is not None
        imitates, blank = state.lessons > 0, jnp.zeros_like(as_rows(rollout.sample))
        given = jax.lax.cond(imitates, self._advised, lambda _: blank, rollout)
        lesson = Lesson(usable(given), jnp.broadcast_to(imitates, len(given)))
        rate = jnp.where(imitates, self._rate * state.lessons / self._lessons, state.learning_rate)
        params, after, metrics = super().update(
            params,
            state._replace(learning_rate=rate),
            rollout._replace(extra=lesson),
            updates_left,
            keys,
        )

        def waiting(before: Any, after: Any) -> Any:
            return jax.tree.map(lambda x, y: jnp.where(imitates, x, y), before, after)

        after = after._replace(
            adam=jax.tree.map(lambda x: jnp.where(state.lessons == 1, 0, x), after.adam),
            learning_rate=waiting(state.learning_rate, after.learning_rate),
            entropy_bonus=waiting(state.entropy_bonus, after.entropy_bonus),
            lessons=state.lessons - imitates,
        )
        faults = jnp.sum(jnp.any(lesson.action != given, axis=1) & rollout.rows.sound)
        method = f"{self._advice.name}.{'perform' if self._advice.perform else 'act'}"
        return params, after, metrics | {FAULT + method: faults}

    def _advised(self, rollout: Rollout) -> Any:
        if self._advice.perform:
            return self._advice.perform(*as_rows(rollout.seen))
        return as_rows(self._advice.along(rollout.seen[0], rollout.transitions.length == 1))

    def loss(
        self, distribution: Distribution, value: Array, samples: Samples, bonus: Array | None
    ) -> tuple[Array, dict[str, Array]]:
        """|mean - the teacher's action|, with the noise held at `policy.initial_std`.

        Where a teacher switches between two actions, squares would teach one in between.
        """
        assert isinstance(distribution, Normal) and samples.extra is not None
        loss, metrics = super().loss(distribution, value, samples, bonus)
        error = jnp.mean(jnp.abs(distribution.mean - samples.extra.action) / self._unit[None])
        drift = jnp.mean((distribution.log_std - math.log(self.layer.policy.initial_std)) ** 2)
        imitating = error + drift + self.config.value_weight * metrics["value_loss"]
        imitates = samples.extra.counts[0]
        return jnp.where(imitates, imitating, loss), metrics | {"imitation_loss": imitates * error}
