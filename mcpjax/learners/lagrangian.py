"""PPO-Lagrangian (Ray et al. 2019): the penalty on cost rises while episodes are over the limit."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.agents.agent import Agent
from mcpjax.agents.rollout import Metrics, Transitions
from mcpjax.config.schema import Config, PolicyConfig
from mcpjax.learners.ppo import PPO, Learner
from mcpjax.learners.ppo_maths import generalized_advantages
from mcpjax.networks.mlp import ValueFunction
from mcpjax.networks.module import PureModule, Weights
from mcpjax.spaces import Spaces

PENALTY = "penalty"
"""The name that the Lagrange multiplier is stored under."""
COST_UNIT = 10.0
"""The cost critic counts in tens of steps, which keeps its loss near the other's."""


class Critics(nnx.Module):
    def __init__(self, config: PolicyConfig, spaces: Spaces, rngs: nnx.Rngs) -> None:
        self.reward = ValueFunction(config, spaces, rngs)
        self.cost = ValueFunction(config, spaces, rngs, "cost_value")

    def __call__(self, obs: Float[Array, "rows obs"]) -> Float[Array, "rows 2"]:
        return jnp.stack([self.reward(obs), self.cost(obs)], axis=1)


class LagrangianPPO(PPO):
    """The multiplier is among the learner's `frozen` arrays, which no gradient moves."""

    def __init__(self, config: Config, agent: Agent, axis_name: str | None = None) -> None:
        super().__init__(config.ppo, agent, axis_name)
        self.critic = PureModule(lambda rngs: Critics(agent.policy, agent.inputs, rngs))
        self._safety, self._episode_steps = config.safety, config.task.episode_steps

    def init(self, key: PRNGKeyArray, given: Weights) -> Learner:
        learner = super().init(key, given)
        penalty = {PENALTY: jnp.float32(self._safety.penalty)}
        return learner._replace(frozen=learner.frozen | penalty)

    def learn(
        self,
        learner: Learner,
        transitions: Transitions,
        updates_left: Float[Array, ""],
        key: PRNGKeyArray,
    ) -> tuple[Learner, Metrics]:
        """penalty <- max(0, penalty + rate (the cost of a full episode - limit))

        That cost comes from the mean per step, so it is known when no episode has ended.
        """
        per_step = transitions.extras.outcome.metrics["cost"].mean()
        cost = jax.lax.pmean(per_step, self.axis_name or ()) * self._episode_steps
        change = self._safety.penalty_rate * (cost - self._safety.cost_limit)
        penalty = {PENALTY: jnp.maximum(learner.frozen[PENALTY] + change, 0)}
        learner = learner._replace(frozen=learner.frozen | penalty)
        learner, metrics = super().learn(learner, transitions, updates_left, key)
        return learner, metrics | penalty

    def advantages(
        self, learner: Learner, transitions: Transitions, value: Array, next_value: Array
    ) -> tuple[Float[Array, "time envs"], Float[Array, "time envs 2"]]:
        """A = A_reward - penalty A_cost, with the reward in the task's own units."""
        cost = transitions.extras.outcome.metrics["cost"] / COST_UNIT
        signals = jnp.stack([transitions.reward, cost], axis=-1)
        both = jax.vmap(generalized_advantages, (-1, None, None, -1, -1, None), -1)(
            signals,
            transitions.discount,
            transitions.done,
            value,
            next_value,
            self.config.gae_lambda,
        )
        reward_unit = learner.return_moments.std if self.agent.normalize.rewards else 1.0
        weight = learner.frozen[PENALTY] * COST_UNIT / reward_unit
        return both[..., 0] - weight * both[..., 1], value + both
