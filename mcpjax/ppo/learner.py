"""One PPO update, from a rollout to new weights."""

import functools
from typing import Any, NamedTuple

import distrax
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.config.schema import PPOConfig
from mcpjax.policies.agent import OBSERVATIONS, Agent, named_moments, stored_moments
from mcpjax.policies.mlp import ValueFunction
from mcpjax.policies.moments import Moments, accumulate, no_moments
from mcpjax.policies.network import Network, Weights
from mcpjax.ppo.loss import Samples, ppo_loss
from mcpjax.ppo.metrics import Metrics
from mcpjax.ppo.returns import generalized_advantages, running_returns
from mcpjax.ppo.rollout import Transitions, as_rows
from mcpjax.ppo.schedule import next_learning_rate

RETURNS = "returns"
"""The name that the discounted returns' moments are stored under."""


class Learner(NamedTuple):
    """All that PPO works on. Checkpoints store these fields by name."""

    weights: Weights
    adam: optax.ScaleByAdamState
    learning_rate: Float[Array, ""]
    obs_moments: Moments
    return_moments: Moments
    running_return: Float[Array, " envs"]
    frozen: Weights
    """Carried along, so that they are arguments of the compiled update and not constants in it."""


class PPO:
    """Trains an agent's network. Averages are also taken over the devices on `axis_name`."""

    def __init__(self, config: PPOConfig, agent: Agent, axis_name: str | None = None) -> None:
        self.config, self.agent, self.axis_name = config, agent, axis_name
        build = functools.partial(ValueFunction, agent.policy, agent.inputs)
        self.critic: Network[Any] = Network(build)
        self._adam = optax.scale_by_adam(eps=1e-5)

    def init(self, key: PRNGKeyArray, given: Weights) -> Learner:
        """`given` has the agent's frozen arrays, and any others to start from."""
        policy_key, value_key = jax.random.split(key)
        weights = self.agent.network.init(policy_key) | self.critic.init(value_key)
        fresh = named_moments(OBSERVATIONS, no_moments((self.agent.inputs.obs_size,)))
        arrays = weights | fresh | named_moments(RETURNS, no_moments()) | given
        return Learner(
            weights={name: arrays[name] for name in weights},
            adam=self._adam.init(weights),
            learning_rate=jnp.float32(self.config.learning_rate),
            obs_moments=stored_moments(OBSERVATIONS, arrays),
            return_moments=stored_moments(RETURNS, arrays),
            running_return=jnp.zeros(self.config.envs),
            frozen={name: given[name] for name in self.agent.frozen_shapes},
        )

    def params(self, learner: Learner) -> Weights:
        """The arrays of a stored policy: the agent's, the critic's and the reward scale."""
        moments = named_moments(OBSERVATIONS, learner.obs_moments)
        moments |= named_moments(RETURNS, learner.return_moments)
        return learner.weights | moments | learner.frozen

    def behaviour(
        self, learner: Learner, raw_obs: Float[Array, "rows obs"]
    ) -> distrax.Distribution:
        obs = self.agent.standardize(learner.obs_moments, raw_obs)
        context = self.agent.context(learner.frozen, raw_obs)
        return self.agent.distribution(learner.weights, obs, context)

    def observe(self, learner: Learner, transitions: Transitions) -> Learner:
        """Add a rollout to the statistics, and learn nothing from it."""
        learner, _ = self._scale_rewards(learner, transitions)
        return self.count_observations(learner, as_rows(transitions.obs))

    def count_observations(self, learner: Learner, raw_obs: Float[Array, "rows obs"]) -> Learner:
        return learner._replace(
            obs_moments=accumulate(learner.obs_moments, raw_obs, self.axis_name)
        )

    def learn(
        self,
        learner: Learner,
        transitions: Transitions,
        updates_left: Float[Array, ""],
        key: PRNGKeyArray,
    ) -> tuple[Learner, Metrics]:
        learner, reward = self._scale_rewards(learner, transitions)
        samples = self.samples(learner, transitions._replace(reward=reward))
        learner, figures = self._descend(learner, samples, key)
        rate = learner.learning_rate
        following = next_learning_rate(self.config, rate, figures["kl"], updates_left)
        # Only now, so that the loss saw the observations as the rollout did.
        learner = self.count_observations(learner, as_rows(transitions.obs))
        return learner._replace(learning_rate=following), {**figures, "learning_rate": rate}

    def samples(self, learner: Learner, transitions: Transitions) -> Samples:
        """The rollout as one batch, with its advantages. Values take two large products here."""
        critic = self.critic.bind(learner.weights)
        standardize = functools.partial(self.agent.standardize, learner.obs_moments)
        obs = standardize(as_rows(transitions.obs))
        values = critic(obs), critic(standardize(as_rows(transitions.next_obs)))
        by_step = (x.reshape(*transitions.reward.shape, *x.shape[1:]) for x in values)
        advantage, target = map(as_rows, self.advantages(learner, transitions, *by_step))
        action, log_prob = as_rows(transitions.action), as_rows(transitions.log_prob)
        context = self.agent.context(learner.frozen, as_rows(transitions.obs))
        return Samples(obs, action, log_prob, advantage, target, context)

    def advantages(
        self, learner: Learner, transitions: Transitions, value: Array, next_value: Array
    ) -> tuple[Float[Array, "time envs"], Array]:
        """Also what the critic should have said."""
        reward, discount, done = transitions.reward, transitions.discount, transitions.done
        gae_lambda = self.config.gae_lambda
        advantage = generalized_advantages(reward, discount, done, value, next_value, gae_lambda)
        return advantage, value + advantage

    def gradients(self, weights: Weights, samples: Samples) -> tuple[Weights, dict[str, Array]]:
        def loss(weights: Weights) -> tuple[Array, dict[str, Array]]:
            distribution = self.agent.distribution(weights, samples.obs, samples.context)
            value = self.critic.bind(weights)(samples.obs)
            return ppo_loss(distribution, value, samples, self.config, self.axis_name)

        return jax.lax.pmean(jax.grad(loss, has_aux=True)(weights), self.axis_name or ())

    def _scale_rewards(
        self, learner: Learner, transitions: Transitions
    ) -> tuple[Learner, Float[Array, "time envs"]]:
        if not self.agent.normalize.rewards:
            return learner, transitions.reward
        carried, returns = running_returns(
            learner.running_return, transitions.reward, transitions.done, self.config.gamma
        )
        moments = accumulate(learner.return_moments, returns.ravel(), self.axis_name)
        scaled = self.agent.clipped(transitions.reward / moments.std)
        return learner._replace(return_moments=moments, running_return=carried), scaled

    def _descend(
        self, learner: Learner, samples: Samples, key: PRNGKeyArray
    ) -> tuple[Learner, dict[str, Array]]:
        config, size = self.config, len(samples.obs)
        clip = optax.clip_by_global_norm(config.max_grad_norm)

        def step(learner: Learner, rows: Array | None) -> tuple[Learner, dict[str, Array]]:
            minibatch = samples if rows is None else jax.tree.map(lambda x: x[rows], samples)
            gradients, figures = self.gradients(learner.weights, minibatch)
            clipped, _ = clip.update(gradients, optax.EmptyState())
            direction, adam = self._adam.update(clipped, learner.adam)
            weights = optax.tree.add_scale(learner.weights, -learner.learning_rate, direction)
            return learner._replace(weights=weights, adam=adam), figures

        orders = jax.vmap(lambda key: jax.random.permutation(key, size))(
            jax.random.split(key, config.epochs)
        )
        steps = config.epochs * config.minibatches
        # One minibatch needs no shuffle, which for a small network costs more than the gradient.
        minibatches = orders.reshape(steps, -1) if config.minibatches > 1 else None
        learner, figures = jax.lax.scan(step, learner, minibatches, length=steps)
        return learner, jax.tree.map(jnp.mean, figures)
