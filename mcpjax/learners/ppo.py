"""One PPO update, from a rollout to new weights."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, Int, PRNGKeyArray

from mcpjax.agents.agent import OBSERVATIONS, Agent, named_stats, stored_stats
from mcpjax.agents.rollout import Metrics, Transitions, as_rows
from mcpjax.config.schema import PPOConfig
from mcpjax.learners.ppo_maths import (
    Samples,
    anneal,
    generalized_advantages,
    next_learning_rate,
    ppo_loss,
    running_returns,
)
from mcpjax.networks.distributions import Distribution
from mcpjax.networks.mlp import ValueFunction
from mcpjax.networks.module import PureModule, Weights
from mcpjax.networks.normalization import RunningStats, accumulate, initial_stats

RETURNS = "returns"
"""The name that the discounted returns' moments are stored under."""


class Learner(NamedTuple):
    """All that PPO works on. Checkpoints store these fields by name."""

    weights: Weights
    adam: optax.ScaleByAdamState
    learning_rate: Float[Array, ""]
    obs_moments: RunningStats
    return_moments: RunningStats
    running_return: Float[Array, " envs"]
    frozen: Weights
    """Carried along, so that they are arguments of the compiled update and not constants in it."""
    entropy_bonus: Float[Array, ""] | None = None
    """Only where it is annealed, so that other runs' checkpoints need not have it."""


class PPO:
    """Trains an agent's network. Averages are also taken over the devices on `axis_name`."""

    def __init__(self, config: PPOConfig, agent: Agent, axis_name: str | None = None) -> None:
        self.config, self.agent, self.axis_name = config, agent, axis_name
        build = functools.partial(ValueFunction, agent.policy, agent.inputs)
        self.critic: PureModule[Any] = PureModule(build)
        self._adam = optax.scale_by_adam(eps=1e-5)

    def init(self, key: PRNGKeyArray, given: Weights) -> Learner:
        """`given` has the agent's frozen arrays, and any others to start from."""
        policy_key, value_key = jax.random.split(key)
        weights = self.agent.network.init(policy_key) | self.critic.init(value_key)
        fresh = named_stats(OBSERVATIONS, initial_stats((self.agent.inputs.obs_size,)))
        arrays = weights | fresh | named_stats(RETURNS, initial_stats()) | given
        anneals = self.config.final_entropy_fraction < 1
        return Learner(
            weights={name: arrays[name] for name in weights},
            adam=self._adam.init(weights),
            learning_rate=jnp.float32(self.config.learning_rate),
            obs_moments=stored_stats(OBSERVATIONS, arrays),
            return_moments=stored_stats(RETURNS, arrays),
            running_return=jnp.zeros(self.config.envs),
            frozen={name: given[name] for name in self.agent.frozen_shapes},
            entropy_bonus=jnp.float32(self.config.entropy_bonus) if anneals else None,
        )

    def params(self, learner: Learner) -> Weights:
        """The arrays of a stored policy: the agent's, the critic's and the reward scale."""
        moments = named_stats(OBSERVATIONS, learner.obs_moments)
        moments |= named_stats(RETURNS, learner.return_moments)
        return learner.weights | moments | learner.frozen

    def behaviour(self, learner: Learner, raw_obs: Float[Array, "rows obs"]) -> Distribution:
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
        if (bonus := learner.entropy_bonus) is not None:
            final = self.config.final_entropy_fraction * self.config.entropy_bonus
            learner = learner._replace(entropy_bonus=anneal(bonus, final, updates_left))
            figures["entropy_bonus"] = bonus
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

    def gradients(
        self, weights: Weights, samples: Samples, entropy_bonus: Array | None = None
    ) -> tuple[Weights, dict[str, Array]]:
        def loss(weights: Weights) -> tuple[Array, dict[str, Array]]:
            distribution = self.agent.distribution(weights, samples.obs, samples.context)
            value = self.critic.bind(weights)(samples.obs)
            return ppo_loss(
                distribution, value, samples, self.config, self.axis_name, entropy_bonus
            )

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
        """Adam works on all weights as one vector: each array would cost several kernels."""
        config, (weights, unravel) = self.config, ravel_pytree(learner.weights)
        clip = optax.clip_by_global_norm(config.max_grad_norm)

        def step(carry: tuple[Array, Any], rows: Array | None) -> tuple[Any, dict[str, Array]]:
            weights, adam = carry
            minibatch = samples if rows is None else jax.tree.map(lambda x: x[rows], samples)
            gradients, figures = self.gradients(unravel(weights), minibatch, learner.entropy_bonus)
            clipped, _ = clip.update(_as_vector(gradients), optax.EmptyState())
            direction, adam = self._adam.update(clipped, adam)
            return (weights - learner.learning_rate * direction, adam), figures

        steps = config.epochs * config.minibatches
        # One minibatch needs no shuffle, which for a small network costs more than the gradient.
        orders = shuffles(key, config.epochs, len(samples.obs))
        minibatches = orders.reshape(steps, -1) if config.minibatches > 1 else None
        adam = learner.adam._replace(mu=_as_vector(learner.adam.mu), nu=_as_vector(learner.adam.nu))
        (weights, adam), figures = jax.lax.scan(step, (weights, adam), minibatches, length=steps)
        adam = adam._replace(mu=unravel(adam.mu), nu=unravel(adam.nu))
        learner = learner._replace(weights=unravel(weights), adam=adam)
        return learner, jax.tree.map(jnp.mean, figures)


def shuffles(key: PRNGKeyArray, count: int, size: int) -> Int[Array, "count size"]:
    """Permutations. With each index in the low bits of a random word, one plain sort makes them."""
    bits = (size - 1).bit_length()
    if bits > 20:
        return jax.vmap(lambda key: jax.random.permutation(key, size))(jax.random.split(key, count))
    words = jax.random.bits(key, (count, size)) << bits | jnp.arange(size, dtype=jnp.uint32)[None]
    return (jnp.sort(words, stable=False) & ((1 << bits) - 1)).astype(jnp.int32)


def _as_vector(arrays: Any) -> Array:
    return ravel_pytree(arrays)[0]
