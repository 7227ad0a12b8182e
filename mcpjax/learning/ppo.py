"""One PPO update, from a rollout to new weights."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, Int, PRNGKeyArray

from mcpjax.agents.dense import Weights, forward, initial_weights, perceptron, shapes_of
from mcpjax.agents.distributions import Distribution
from mcpjax.agents.layer import Layer
from mcpjax.agents.normalization import (
    accumulate,
    initial_stats,
    named_stats,
    stored_stats,
)
from mcpjax.config.schema import PPOConfig
from mcpjax.extensions import Steps
from mcpjax.learning.learner import Assignment, CriticInputs, joined
from mcpjax.learning.objectives import Optimisers
from mcpjax.learning.ppo_maths import (
    Samples,
    anneal,
    generalized_advantages,
    next_learning_rate,
    ppo_loss,
)
from mcpjax.learning.rollout import Metrics, Rollout, as_rows, blow_up_value, running_returns

RETURNS = "returns"
"""The name that the discounted returns' statistics are stored under."""


class PPOState(NamedTuple):
    adam: optax.ScaleByAdamState
    learning_rate: Float[Array, ""]
    running_return: Float[Array, " envs"]
    objectives: Optimisers
    entropy_bonus: Float[Array, ""] | None = None
    """Only where it is annealed."""
    lessons: Int[Array, ""] | None = None
    """Only with a teacher: the updates that are left to imitate it."""


class Critic:
    """The value network, and the advantages that follow from it."""

    def __init__(self, layer: Layer, inputs: int) -> None:
        self.layer, config = layer, layer.policy
        self.layers = perceptron("value", inputs, config.value_hidden, 1, config.activation)

    def init(self, key: PRNGKeyArray) -> Weights:
        return initial_weights(self.layers, key)

    def __call__(self, weights: Weights, inputs: Float[Array, "rows inputs"]) -> Array:
        return forward(self.layers, weights, inputs)[:, 0]

    def advantages(
        self,
        params: Weights,
        steps: Steps,
        value: Array,
        next_value: Array,
        estimate: Callable[..., Array],
    ) -> tuple[Float[Array, "time envs"], Array]:
        """Return the advantages and the critic's targets. `estimate` is GAE for one signal."""
        advantage = estimate(steps.reward + blow_up_value(steps.diverged, value), value, next_value)
        return advantage, value + advantage


class PPO:
    def __init__(self, config: PPOConfig, job: Assignment) -> None:
        phase, layer = job.phase, job.layer
        self.layer, self.objectives, self.axis_name = layer, job.objectives, job.axis_name
        # A rollout discounts by the steps really taken. This gamma only scales the rewards.
        self.config = dataclasses.replace(config, gamma=config.gamma ** (phase.hold or 1))
        self._seen = CriticInputs(layer, job.example.privileged)
        self.critic: Critic = (phase.critic or Critic)(layer, self._seen.size)
        trainable = layer.trainable(phase.parts)
        self._trained = [*trainable, *shapes_of(self.critic.init)]
        # New statistics would change what the frozen part of a network does.
        self._counts_inputs = layer.network.shapes.keys() <= set(trainable)
        self._trains_features = not layer.network.shapes.keys() >= set(trainable)
        self._adam = optax.scale_by_adam(eps=1e-5)

    def weights(self, key: PRNGKeyArray) -> Weights:
        policy_key, value_key = jax.random.split(key)
        return dict(self.layer.network.init(policy_key) | self.critic.init(value_key))

    def arrays(self, key: PRNGKeyArray) -> Weights:
        own = self.weights(key) | named_stats(RETURNS, initial_stats())
        return self.layer.stored(own) | self.layer.initial_stats() | self._seen.initial_stats()

    def init(self, params: Weights, objectives: Optimisers) -> PPOState:
        config, own = self.config, self.layer.own(params)
        return PPOState(
            self._adam.init({name: own[name] for name in self._trained}),
            jnp.float32(config.learning_rate),
            jnp.zeros(config.envs),
            objectives,
            jnp.float32(config.entropy_bonus) if config.final_entropy_fraction < 1 else None,
        )

    def warm_up(
        self, params: Weights, state: PPOState, rollout: Rollout, last: Array
    ) -> tuple[Weights, PPOState]:
        params = self.objectives.observe(params, rollout.rows)
        # An objective that has yet to learn says nothing of the scale of its later rewards.
        if not self.objectives.learns:
            params, state, _ = self._scale_rewards(
                params, state, self._labelled(params, rollout)[0]
            )
            state = state._replace(running_return=jnp.where(last, 0.0, state.running_return))
        return self._count_inputs(params, rollout), state

    def update(
        self,
        params: Weights,
        state: PPOState,
        rollout: Rollout,
        updates_left: Float[Array, ""],
        keys: Iterator[PRNGKeyArray],
    ) -> tuple[Weights, PPOState, Metrics]:
        params = self.objectives.observe(params, rollout.rows)
        # Before they learn from this rollout, so that no reward comes from having memorised it.
        labelled, rewarded = self._labelled(params, rollout)
        params, state, scaled = self._scale_rewards(params, state, labelled)
        params, state, metrics = self._descend(
            params, state, self.samples(params, scaled), next(keys)
        )
        if self.objectives.learns:
            params, state = self._train_objectives(params, state, rollout.rows, next(keys))
        config, rate = self.config, state.learning_rate
        following = next_learning_rate(config, rate, metrics["kl"], updates_left)
        state = state._replace(learning_rate=following)
        if (bonus := state.entropy_bonus) is not None:
            final = config.final_entropy_fraction * config.entropy_bonus
            state = state._replace(entropy_bonus=anneal(bonus, final, updates_left))
            metrics["entropy_bonus"] = bonus
        # Only now, so that the loss saw the observations as the rollout did.
        params = self._count_inputs(params, rollout)
        return params, state, {**metrics, "learning_rate": rate, **rewarded}

    def stretched(self, state: PPOState, done: int, updates: int) -> PPOState:
        config, share = self.config, done / max(updates, 1)
        factors = {
            "anneal": 1 - share * (1 - config.final_rate_fraction),
            "exponential": config.final_rate_fraction**share,
        }
        if config.schedule in factors:
            rate: Any = np.float32(config.learning_rate * factors[config.schedule])
            state = state._replace(learning_rate=rate)
        if state.entropy_bonus is not None:
            bonus: Any = np.float32(
                config.entropy_bonus * (1 - share * (1 - config.final_entropy_fraction))
            )
            state = state._replace(entropy_bonus=bonus)
        return state

    def samples(self, params: Weights, rollout: Rollout) -> Samples:
        """Return the rollout as one batch, with its advantages."""
        layer, own, rows = self.layer, self.layer.own(params), rollout.rows
        obs, next_obs = layer.standardize(own, rows.obs), layer.standardize(own, rows.next_obs)
        now, then = (
            self._seen.standardize(own, x) for x in (rows.privileged, rows.next_privileged)
        )
        values = self.critic(own, joined(obs, now)), self.critic(own, joined(next_obs, then))
        value, next_value = (x.reshape(*rollout.log_prob.shape, *x.shape[1:]) for x in values)

        def estimate(signal: Array, value: Array, next_value: Array) -> Array:
            ends = rollout.steps.discount, rollout.transitions.done
            return generalized_advantages(signal, *ends, value, next_value, self.config.gae_lambda)

        advantage, target = as_rows(
            self.critic.advantages(params, rollout.steps, value, next_value, estimate)
        )
        sample, log_prob = as_rows((rollout.sample, rollout.log_prob))
        features = rows.obs if self._trains_features else layer.frozen_features(own, rows.obs)
        return Samples(obs, sample, log_prob, advantage, target, features, now, rollout.extra)

    def gradients(
        self, own: Weights, samples: Samples, entropy_bonus: Array | None = None
    ) -> tuple[Weights, dict[str, Array]]:
        def loss(weights: Weights) -> tuple[Array, dict[str, Array]]:
            arrays, features = own | weights, samples.features
            if self._trains_features:
                features = self.layer.frozen_features(arrays, features)
            distribution = self.layer.distribution(arrays, samples.obs, features)
            value = self.critic(arrays, joined(samples.obs, samples.privileged))
            return self.loss(distribution, value, samples, entropy_bonus)

        weights = {name: own[name] for name in self._trained}
        return jax.lax.pmean(jax.grad(loss, has_aux=True)(weights), self.axis_name or ())

    def loss(
        self, distribution: Distribution, value: Array, samples: Samples, bonus: Array | None
    ) -> tuple[Array, dict[str, Array]]:
        return ppo_loss(distribution, value, samples, self.config, self.axis_name, bonus)

    def _labelled(self, params: Weights, rollout: Rollout) -> tuple[Rollout, Metrics]:
        reward, metrics = self.objectives.label(params, rollout.rows)
        return rollout.with_reward(reward), metrics

    def _scale_rewards(
        self, params: Weights, state: PPOState, rollout: Rollout
    ) -> tuple[Weights, PPOState, Rollout]:
        layer, reward = self.layer, rollout.steps.reward
        if not layer.normalize.rewards:
            return params, state, rollout
        carried, returns = running_returns(
            state.running_return, reward, rollout.transitions.done, self.config.gamma
        )
        stats = accumulate(
            stored_stats(RETURNS, layer.own(params)),
            returns.ravel(),
            self.axis_name,
            rollout.rows.sound,
        )
        return (
            params | layer.stored(named_stats(RETURNS, stats)),
            state._replace(running_return=carried),
            rollout.with_reward(layer.clipped(reward / stats.std)),
        )

    def _count_inputs(self, params: Weights, rollout: Rollout) -> Weights:
        rows, sound = rollout.rows, rollout.rows.sound
        params = self._seen.count(params, rows.privileged, sound, self.axis_name)
        if not self._counts_inputs:
            return params
        return self.layer.count_inputs(params, rows.obs, sound, self.axis_name)

    def _descend(
        self, params: Weights, state: PPOState, samples: Samples, key: PRNGKeyArray
    ) -> tuple[Weights, PPOState, dict[str, Array]]:
        """Adam works on all weights as one vector: each array would cost several kernels."""
        config, own = self.config, self.layer.own(params)
        weights, unravel = ravel_pytree({name: own[name] for name in self._trained})
        clip = optax.clip_by_global_norm(config.max_grad_norm)

        def step(carry: tuple[Array, Any], rows: Array | None) -> tuple[Any, dict[str, Array]]:
            weights, adam = carry
            minibatch = samples if rows is None else jax.tree.map(lambda x: x[rows], samples)
            gradients, metrics = self.gradients(
                own | unravel(weights), minibatch, state.entropy_bonus
            )
            clipped, _ = clip.update(_as_vector(gradients), optax.EmptyState())
            direction, adam = self._adam.update(clipped, adam)
            return (weights - state.learning_rate * direction, adam), metrics

        steps = config.epochs * config.minibatches
        # One minibatch needs no shuffle, which for a small network costs more than the gradient.
        orders = shuffles(key, config.epochs, len(samples.obs))
        minibatches = orders.reshape(steps, -1) if config.minibatches > 1 else None
        adam = state.adam._replace(mu=_as_vector(state.adam.mu), nu=_as_vector(state.adam.nu))
        (weights, adam), metrics = jax.lax.scan(step, (weights, adam), minibatches, length=steps)
        state = state._replace(adam=adam._replace(mu=unravel(adam.mu), nu=unravel(adam.nu)))
        return params | self.layer.stored(unravel(weights)), state, jax.tree.map(jnp.mean, metrics)

    def _train_objectives(
        self, params: Weights, state: PPOState, rows: Steps, key: PRNGKeyArray
    ) -> tuple[Weights, PPOState]:
        """One pass over the rollout, in as many minibatches as the policy's."""

        def step(carry: tuple[Weights, Optimisers], minibatch: Steps) -> tuple[Any, None]:
            return self.objectives.learn(params | carry[0], carry[1], minibatch), None

        order = jax.random.permutation(key, len(rows.obs)).reshape(self.config.minibatches, -1)
        start = self.objectives.trained(params, state.objectives), state.objectives
        (weights, optimisers), _ = jax.lax.scan(step, start, jax.tree.map(lambda x: x[order], rows))
        return params | weights, state._replace(objectives=optimisers)


def shuffles(key: PRNGKeyArray, count: int, size: int) -> Int[Array, "count size"]:
    """Permutations. With each index in the low bits of a random word, one plain sort makes them."""
    bits = (size - 1).bit_length()
    if bits > 20:
        return jax.vmap(lambda key: jax.random.permutation(key, size))(jax.random.split(key, count))
    words = jax.random.bits(key, (count, size)) << bits | jnp.arange(size, dtype=jnp.uint32)[None]
    return (jnp.sort(words, stable=False) & ((1 << bits) - 1)).astype(jnp.int32)


def _as_vector(arrays: Any) -> Array:
    return ravel_pytree(arrays)[0]
