"""Keeping a task's cost low with a fixed penalty or a Lagrangian, and keeping to a cost limit."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.agents.dense import Weights, forward, initial_weights
from mcpjax.agents.layer import Layer
from mcpjax.agents.normalization import stored_stats
from mcpjax.config.catalogue import TaskConfig
from mcpjax.config.schema import Config, PPOConfig
from mcpjax.config.sections import SafetyConfig
from mcpjax.errors import UsageError
from mcpjax.extensions import Objective, Steps
from mcpjax.learning.ppo import RETURNS, Critic
from mcpjax.learning.rollout import Metrics, blow_up_value, mean_where
from mcpjax.learning.trainer import Course
from mcpjax.methods.scheme import Method, Uses

MULTIPLIER, ESTIMATE = "penalty", "penalty_estimate"
"""The names that the Lagrange multiplier, and the cost that it last saw, are stored under."""
COST_UNIT = 10.0
"""The cost critic counts in tens of steps, which keeps its loss near the other's."""


def require_cost(what: str, task: TaskConfig) -> None:
    if not task.has_cost:
        raise UsageError(
            f"{what} needs a task with hazards, such as point-goal or navigation, but "
            f"{task.name} has none. A task of your own needs a method called cost."
        )


class CostLimit(Method):
    """If the user has asked for safety, the best policy keeps to `safety.cost_limit`."""

    title, keys = "a task with a cost", "safety.cost_limit"

    @classmethod
    def is_used(cls, config: Config) -> bool:
        return config.task.has_cost

    @property
    def limit(self) -> float:
        safety = self.config.safety
        has_method = safety.method != "penalty" or safety.penalty > 0
        has_limit = safety.cost_limit != SafetyConfig.cost_limit and not self.scheme.skills
        # An evolution's fitness already counts the cost.
        return (
            safety.cost_limit if (has_method or has_limit) and self.scheme.is_reusable else math.inf
        )

    def check(self) -> None:
        if self.config.normalize.warmup_steps:
            raise UsageError(
                f"A warm-up would ignore the hazards of {self.config.task.name}, and its cost "
                "would not be counted. Give --normalize.warmup-steps 0."
            )

    def rank(self, scores: Mapping[str, float], rank: float) -> float:
        return rank - max(scores["cost_mean"] - self.limit, 0)

    def accepts(self, row: Mapping[str, float]) -> bool:
        return row.get("eval_cost", math.inf) <= self.limit


class Penalty(Method):
    @classmethod
    def is_used(cls, config: Config) -> bool:
        return bool(config.safety.penalty) and config.safety.method != "lagrangian"

    def check(self) -> None:
        require_cost("safety.penalty", self.config.task)

    def uses(self) -> Uses:
        return {"safety.penalty": (self.scheme.trains_policy, "a policy that trains")}

    def plan(self, course: Course) -> None:
        self.scheme.add_objective(course, "penalty", FixedPenalty(self.config.safety.penalty))


class FixedPenalty(Objective):
    """reward = r - penalty c"""

    def __init__(self, penalty: float) -> None:
        self._penalty = penalty

    def rewards(self, weights: Weights, steps: Steps) -> Any:
        return steps.reward - self._penalty * steps.cost


class Lagrangian(Method):
    """The penalty rises while episodes cost more than the limit (Ray et al. 2019).

    PPO weighs a cost critic's advantage by the penalty. SAC has it taken off the reward.
    """

    title, keys = "safety.method lagrangian", "safety.penalty_rate"

    @classmethod
    def is_used(cls, config: Config) -> bool:
        return config.safety.method == "lagrangian"

    def check(self) -> None:
        require_cost(self.title, self.config.task)

    def plan(self, course: Course) -> None:
        has_critic = isinstance(course.batch, PPOConfig)
        self.scheme.add_objective(
            course, "lagrangian", Multiplier(self.config.safety, not has_critic)
        )
        for name, phase in course.phases.items():
            course.phases[name] = dataclasses.replace(phase, critic=CostCritic)


class Multiplier(Objective):
    prefix = ""

    def __init__(self, config: SafetyConfig, subtracts: bool) -> None:
        self._config, self._subtracts = config, subtracts

    def initial_statistics(self) -> Weights:
        config = self._config
        return {MULTIPLIER: jnp.float32(config.penalty), ESTIMATE: jnp.float32(config.cost_limit)}

    def update_statistics(self, weights: Weights, steps: Steps) -> Weights:
        """penalty <- max(0, penalty + rate (cost - limit))

        The cost is the mean of the episodes that finished, or of the last that did.
        """
        finished = mean_where(steps.episode_cost, ~jnp.isnan(steps.episode_cost))
        total, count = jax.lax.psum(finished, self.axis_name)
        cost = jnp.where(count > 0, total / jnp.maximum(count, 1), weights[ESTIMATE])
        change = self._config.penalty_rate * (cost - self._config.cost_limit)
        return {MULTIPLIER: jnp.maximum(weights[MULTIPLIER] + change, 0), ESTIMATE: cost}

    def rewards(self, weights: Weights, steps: Steps) -> tuple[Array, Metrics]:
        loss = weights[MULTIPLIER] * steps.cost if self._subtracts else 0.0
        return steps.reward - loss, {MULTIPLIER: weights[MULTIPLIER]}


class CostCritic(Critic):
    """The two critics of PPO-Lagrangian: A = A_reward - penalty A_cost."""

    def __init__(self, layer: Layer, inputs: int) -> None:
        super().__init__(layer, inputs)
        self._of_cost = [x._replace(name=f"cost_{x.name}") for x in self.layers]

    def init(self, key: PRNGKeyArray) -> Weights:
        return initial_weights(self.layers + self._of_cost, key)

    def __call__(self, weights: Weights, inputs: Float[Array, "rows inputs"]) -> Array:
        return jnp.hstack([forward(each, weights, inputs) for each in (self.layers, self._of_cost)])

    def advantages(
        self,
        params: Weights,
        steps: Steps,
        value: Array,
        next_value: Array,
        estimate: Callable[..., Array],
    ) -> tuple[Float[Array, "time envs"], Array]:
        reward = steps.reward + blow_up_value(steps.diverged, value[..., 0])
        cost = steps.cost / COST_UNIT - blow_up_value(steps.diverged, -value[..., 1])
        both = jax.vmap(estimate, -1, -1)(jnp.stack([reward, cost], axis=-1), value, next_value)
        # The penalty is in the reward's own units.
        unit = (
            stored_stats(RETURNS, self.layer.own(params)).std if self.layer.normalize.rewards else 1
        )
        return both[..., 0] - params[MULTIPLIER] * COST_UNIT / unit * both[..., 1], value + both
