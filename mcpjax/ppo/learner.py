"""One PPO update, from a rollout to new weights."""

import functools
from typing import NamedTuple

import distrax
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from mcpjax.config.schema import PPOConfig
from mcpjax.policies.agent import OBSERVATIONS, Agent, named_moments
from mcpjax.policies.mlp import ValueFunction
from mcpjax.policies.moments import Moments, accumulate, no_moments
from mcpjax.policies.network import Network, Weights
from mcpjax.ppo.loss import Samples, ppo_loss
from mcpjax.ppo.metrics import Metrics
from mcpjax.ppo.returns import generalized_advantages, running_returns
from mcpjax.ppo.rollout import Transitions
from mcpjax.ppo.schedule import next_learning_rate


class Learner(NamedTuple):
    """All that PPO changes. Checkpoints store these fields by name."""

    weights: Weights
    adam: optax.ScaleByAdamState
    learning_rate: Float[Array, ""]
    obs_moments: Moments
    return_moments: Moments
    running_return: Float[Array, " envs"]


class PPO:
    """Trains an agent's network. Averages are also taken over the devices on `axis_name`."""

    def __init__(self, config: PPOConfig, agent: Agent, axis_name: str | None = None) -> None:
        self.config, self.agent, self.axis_name = config, agent, axis_name
        self.critic = Network(functools.partial(ValueFunction, agent.policy, agent.spaces))
        self._adam = optax.scale_by_adam(eps=1e-5)

    def init(self, key: PRNGKeyArray) -> Learner:
        policy_key, value_key = jax.random.split(key)
        weights = self.agent.network.init(policy_key) | self.critic.init(value_key)
        return Learner(
            weights=weights,
            adam=self._adam.init(weights),
            learning_rate=jnp.float32(self.config.learning_rate),
            obs_moments=no_moments((self.agent.spaces.obs_size,)),
            return_moments=no_moments(),
            running_return=jnp.zeros(self.config.envs),
        )

    def params(self, learner: Learner) -> Weights:
        """The arrays of a stored policy: the agent's, the critic's and the reward scale."""
        moments = named_moments(OBSERVATIONS, learner.obs_moments)
        return learner.weights | moments | named_moments("returns", learner.return_moments)

    def behaviour(
        self, learner: Learner, raw_obs: Float[Array, "rows obs"]
    ) -> distrax.Distribution:
        obs = self.agent.standardize(learner.obs_moments, raw_obs)
        return self.agent.network.bind(learner.weights)(obs)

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
        learner = learner._replace(
            learning_rate=next_learning_rate(self.config, rate, figures["kl"], updates_left),
            # Only now, so that the loss saw the observations as the rollout did.
            obs_moments=accumulate(learner.obs_moments, _rows(transitions.obs), self.axis_name),
        )
        return learner, {**figures, "learning_rate": rate}

    def samples(self, learner: Learner, transitions: Transitions) -> Samples:
        """The rollout as one batch, with its advantages. Values take two large products here."""
        critic = self.critic.bind(learner.weights)
        standardize = functools.partial(self.agent.standardize, learner.obs_moments)
        obs = standardize(_rows(transitions.obs))
        value = critic(obs)
        next_value = critic(standardize(_rows(transitions.next_obs)))
        advantage = generalized_advantages(
            transitions.reward,
            transitions.discount,
            transitions.done,
            value.reshape(transitions.reward.shape),
            next_value.reshape(transitions.reward.shape),
            self.config.gae_lambda,
        ).ravel()
        action, log_prob = _rows(transitions.action), _rows(transitions.log_prob)
        return Samples(obs, action, log_prob, advantage, target=value + advantage)

    def gradients(self, weights: Weights, samples: Samples) -> tuple[Weights, dict[str, Array]]:
        def loss(weights: Weights) -> tuple[Array, dict[str, Array]]:
            distribution = self.agent.network.bind(weights)(samples.obs)
            value = self.critic.bind(weights)(samples.obs)
            return ppo_loss(distribution, value, samples, self.config, self.axis_name)

        return jax.lax.pmean(jax.grad(loss, has_aux=True)(weights), self.axis_name or ())

    def _scale_rewards(
        self, learner: Learner, transitions: Transitions
    ) -> tuple[Learner, Float[Array, "time envs"]]:
        normalize = self.agent.normalize
        if not normalize.rewards:
            return learner, transitions.reward
        carried, returns = running_returns(
            learner.running_return, transitions.reward, transitions.done, self.config.gamma
        )
        moments = accumulate(learner.return_moments, returns.ravel(), self.axis_name)
        scaled = jnp.clip(transitions.reward / moments.std, -normalize.clip, normalize.clip)
        return learner._replace(return_moments=moments, running_return=carried), scaled

    def _descend(
        self, learner: Learner, samples: Samples, key: PRNGKeyArray
    ) -> tuple[Learner, dict[str, Array]]:
        config, size = self.config, len(samples.obs)
        clip = optax.clip_by_global_norm(config.max_grad_norm)

        def step(learner: Learner, rows: Array) -> tuple[Learner, dict[str, Array]]:
            minibatch = jax.tree.map(lambda x: x[rows], samples)
            gradients, figures = self.gradients(learner.weights, minibatch)
            clipped, _ = clip.update(gradients, optax.EmptyState())
            direction, adam = self._adam.update(clipped, learner.adam)
            weights = optax.tree.add_scale(learner.weights, -learner.learning_rate, direction)
            return learner._replace(weights=weights, adam=adam), figures

        orders = jax.vmap(lambda key: jax.random.permutation(key, size))(
            jax.random.split(key, config.epochs)
        )
        minibatches = orders.reshape(config.epochs * config.minibatches, -1)
        learner, figures = jax.lax.scan(step, learner, minibatches)
        return learner, jax.tree.map(jnp.mean, figures)


def _rows(x: Float[Array, "time envs *shape"]) -> Float[Array, "rows *shape"]:
    return x.reshape(-1, *x.shape[2:])
