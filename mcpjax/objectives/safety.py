"""Rewards that lose something for each cost."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mcpjax.agents.rollout import Batch, Metrics, Rollout
from mcpjax.networks.module import Weights
from mcpjax.objectives.objective import Objective

MULTIPLIER, ESTIMATE = "penalty", "penalty_estimate"
"""The names that the Lagrange multiplier, and the cost that it last saw, are stored under."""


class Penalty(Objective, name="penalty"):
    """reward = r - penalty c"""

    def label(self, params: Weights, rows: Batch) -> tuple[Float[Array, " rows"], Metrics]:
        return rows.reward - self.config.safety.penalty * rows.totals["cost"], {}


class InstinctReward(Objective, name="instinct"):
    """reward = r - instinct_penalty c - takeover_penalty (1 - m)

    Skills take no notice of the task's reward, so neither does their instinct.
    """

    def label(self, params: Weights, rows: Batch) -> tuple[Float[Array, " rows"], Metrics]:
        safety, totals = self.config.safety, rows.totals
        loss = (
            safety.instinct_penalty * totals["cost"] + safety.takeover_penalty * totals["takeover"]
        )
        return (0.0 if self.config.discovers else rows.reward) - loss, {}


class Lagrangian(Objective, name="lagrangian"):
    """The penalty rises while episodes cost more than the limit (Ray et al. 2019).

    PPO weighs a cost critic's advantage by it. Any other learner has it taken off the reward.
    """

    def start(self, params: Weights) -> Weights:
        safety = self.config.safety
        return {MULTIPLIER: jnp.float32(safety.penalty), ESTIMATE: jnp.float32(safety.cost_limit)}

    def observe(self, params: Weights, rollout: Rollout) -> tuple[Weights, Metrics]:
        """penalty <- max(0, penalty + rate (cost - limit))

        The cost is the mean of the episodes that finished, or of the last that did.
        """
        safety = self.config.safety
        total, count = jax.lax.psum(rollout.episode_cost, self.axis_name or ())
        cost = jnp.where(count > 0, total / jnp.maximum(count, 1), params[ESTIMATE])
        change = safety.penalty_rate * (cost - safety.cost_limit)
        multiplier = jnp.maximum(params[MULTIPLIER] + change, 0)
        return {MULTIPLIER: multiplier, ESTIMATE: cost}, {MULTIPLIER: multiplier}

    def label(self, params: Weights, rows: Batch) -> tuple[Float[Array, " rows"], Metrics]:
        if self.config.learner_name == "ppo":
            return rows.reward, {}
        return rows.reward - params[MULTIPLIER] * rows.totals["cost"], {}
