"""One PPO update, from a rollout to new weights."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, Int, PRNGKeyArray

from mcpjax import loops
from mcpjax.agents.dense import Weights, forward, initial_weights, perceptron, shapes_of
from mcpjax.agents.distributions import Distribution
from mcpjax.agents.layer import Layer
from mcpjax.agents.normalization import (
    EPSILON,
    accumulate,
    initial_stats,
    mean_and_var,
    named_stats,
    stored_stats,
)
from mcpjax.config.schema import PPOConfig
from mcpjax.extensions import Steps
from mcpjax.learning.learner import Assignment, CriticInputs, joined
from mcpjax.learning.objectives import Optimisers
from mcpjax.learning.ordering import after
from mcpjax.learning.ppo_maths import (
    Samples,
    anneal,
    generalized_advantages,
    next_learning_rate,
    orthogonalized,
    ppo_loss,
)
from mcpjax.learning.rollout import Metrics, Rollout, as_rows, blow_up_value, running_returns
from mcpjax.learning.symmetry import Images, with_images

RETURNS = "returns"
"""The name that the discounted returns' statistics are stored under."""
BLOCKS = 16
"""Each minibatch has equal shares of so many groups of environments, which devices divide up."""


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
        self.config, self._hold, self._mirror = config, phase.hold or 1, phase.mirror
        self._anneals_entropy = config.final_entropy_fraction < 1
        self._seen = CriticInputs(layer, job.example.privileged)
        self.critic: Critic = (phase.critic or Critic)(layer, self._seen.size)
        trainable = layer.trainable(phase.parts)
        self._trained = [*trainable, *shapes_of(self.critic.init)]
        # New statistics would change what the frozen part of a network does.
        self._counts_inputs = layer.weight_shapes.keys() <= set(trainable)
        self._trains_features = not layer.weight_shapes.keys() >= set(trainable)
        self._adam = optax.scale_by_adam(eps=1e-5)

    def weights(self, key: PRNGKeyArray) -> Weights:
        policy_key, value_key = jax.random.split(key)
        return self.layer.initial_weights(policy_key) | self.critic.init(value_key)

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
            jnp.float32(config.entropy_bonus) if self._anneals_entropy else None,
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
        shape = rollout.log_prob.shape
        draw = self._sequences if self.layer.gru else self._minibatches
        minibatches = draw(next(keys), self.config.epochs, shape)
        samples = self.samples(params, scaled)
        rate = after((params, rewarded), state.learning_rate, self.axis_name)
        params, state, metrics = self._descend(
            params, state._replace(learning_rate=rate), samples, minibatches, shape[0]
        )
        if self.objectives.learns:
            order = self._minibatches(next(keys), 1, shape)
            params, state = self._train_objectives(params, state, rollout.rows, order)
        kl, sound = after(params, (metrics["kl"], rollout.steps.sound), self.axis_name)
        config, metrics["kl"] = self.config, jax.lax.pmean(kl, self.axis_name or ())
        following = next_learning_rate(config, rate, metrics["kl"], updates_left)
        state = state._replace(learning_rate=following)
        if (bonus := state.entropy_bonus) is not None:
            final = config.final_entropy_fraction * config.entropy_bonus
            state = state._replace(entropy_bonus=anneal(bonus, final, updates_left))
            metrics["entropy_bonus"] = bonus
        # Only now, so that the loss saw the observations as the rollout did.
        params = self._count_inputs(
            params, rollout._replace(steps=rollout.steps._replace(sound=sound))
        )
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
        obs, now = layer.standardize(own, rows.obs), self._seen.standardize(own, rows.privileged)
        values = self.critic(own, joined(obs, now))
        value, next_value = (
            x.reshape(*rollout.log_prob.shape, *x.shape[1:])
            for x in (values, self._next_values(own, rollout, values))
        )

        def estimate(signal: Array, value: Array, next_value: Array) -> Array:
            ends = rollout.steps.discount, rollout.transitions.done
            return generalized_advantages(signal, *ends, value, next_value, self.config.gae_lambda)

        advantage, target = as_rows(
            self.critic.advantages(params, rollout.steps, value, next_value, estimate)
        )
        sample, log_prob = as_rows((rollout.sample, rollout.log_prob))
        features = rows.obs if self._trains_features else layer.frozen_features(own, rows.obs)
        others = rollout.extra, as_rows(rollout.recurrence), self._images(own, rows, sample)
        return Samples(obs, sample, log_prob, advantage, target, features, now, *others)

    def gradients(
        self, own: Weights, samples: Samples, entropy_bonus: Array | None = None, steps: int = 1
    ) -> tuple[Weights, dict[str, Array]]:
        """For a GRU, the samples are whole rollouts of so many `steps`, in the order of time."""
        samples = with_images(samples) if samples.images else samples

        def loss(weights: Weights) -> tuple[Array, dict[str, Array]]:
            arrays, obs, features = own | weights, samples.obs, samples.features
            if gru := self.layer.gru:
                before, first = (x.reshape(steps, -1, *x.shape[1:]) for x in samples.recurrence)
                obs = gru.replay(arrays, before[0], obs, first)
            if self._trains_features:
                features = self.layer.frozen_features(arrays, features)
            distribution = self.layer.distribution(arrays, obs, features)
            # The value loss must not train a GRU, or it would shift the policy that reads it too.
            value = self.critic(arrays, joined(jax.lax.stop_gradient(obs), samples.privileged))
            return self.loss(distribution, value, samples, entropy_bonus)

        weights = {name: own[name] for name in self._trained}
        return jax.grad(loss, has_aux=True)(weights)

    def loss(
        self, distribution: Distribution, value: Array, samples: Samples, bonus: Array | None
    ) -> tuple[Array, dict[str, Array]]:
        return ppo_loss(distribution, value, samples, self.config, bonus)

    def _images(self, own: Weights, rows: Steps, sample: Array) -> Images | None:
        """The raw inputs are mirrored, since their statistics need not be symmetric."""
        if not (mirror := self._mirror):
            return None
        obs = self.layer.standardize(own, mirror.inputs(rows.obs))
        privileged = mirror.privileged(rows.privileged) if mirror.privileged else None
        return Images(obs, mirror.action(sample), self._seen.standardize(own, privileged))

    def _next_values(self, own: Weights, rollout: Rollout, values: Array) -> Array:
        """Return the value of each `next_obs`, which is mostly that of the next step's `obs`.

        On a CPU, the critic runs only on the others: in the last step, and after a truncation.
        """
        rows, envs = rollout.rows, rollout.log_prob.shape[1]

        def values_of(some: Any) -> Array:
            then = None if rows.next_privileged is None else rows.next_privileged[some]
            obs = self.layer.standardize(own, rows.next_obs[some])
            return self.critic(own, joined(obs, self._seen.standardize(own, then)))

        if loops.avoids_branches():
            return values_of(slice(None))
        pairs = (rows.next_obs, rows.obs), (rows.next_privileged, rows.privileged)
        differs = sum((x[:-envs] != y[envs:]).any(axis=1) for x, y in pairs if x is not None)
        wanted = jnp.append((differs > 0) & (rows.discount[:-envs] > 0), jnp.ones(envs, bool))
        (places,) = jnp.nonzero(wanted, size=len(wanted), fill_value=len(wanted) - 1)

        def fill(index: Array, found: Array) -> Array:
            some = jax.lax.dynamic_slice_in_dim(places, index * envs, envs)
            return found.at[some].set(values_of(some))

        return jax.lax.fori_loop(0, -(-wanted.sum() // envs), fill, jnp.roll(values, -envs, axis=0))

    def _labelled(self, params: Weights, rollout: Rollout) -> tuple[Rollout, Metrics]:
        reward, metrics = self.objectives.label(params, rollout.rows)
        return rollout.with_reward(reward), metrics

    def _scale_rewards(
        self, params: Weights, state: PPOState, rollout: Rollout
    ) -> tuple[Weights, PPOState, Rollout]:
        layer, reward = self.layer, rollout.steps.reward
        if not layer.normalize.rewards:
            return params, state, rollout
        # A rollout discounts by the steps really taken. This gamma only scales the rewards.
        carried, returns = running_returns(
            state.running_return, reward, rollout.transitions.done, self.config.gamma**self._hold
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

    def _minibatches(self, key: PRNGKeyArray, epochs: int, shape: tuple[int, ...]) -> Array | None:
        """Return this device's rows for each gradient step, or None if every step takes all.

        Each block of environments is shuffled by itself, so the minibatches are the same on any
        number of devices that divides the blocks.
        """
        (steps, envs), count = shape, self.config.minibatches
        # One minibatch needs no shuffle, which for a small network costs more than the gradient.
        if count == 1:
            return None
        devices = jax.lax.axis_size(self.axis_name) if self.axis_name else 1
        blocks = math.gcd(BLOCKS, envs * devices, envs * devices * steps // count)
        blocks = blocks // devices if blocks % devices == 0 else 1
        first = blocks * jax.lax.axis_index(self.axis_name) if self.axis_name else 0
        keys = jax.vmap(jax.random.fold_in, (None, 0))(key, first + jnp.arange(blocks))
        width = envs // blocks
        orders = jax.vmap(lambda key: shuffles(key, epochs, steps * width))(keys)
        rows = orders // width * envs + orders % width + width * jnp.arange(blocks)[:, None, None]
        return rows.reshape(blocks, epochs * count, -1).swapaxes(0, 1).reshape(epochs * count, -1)

    def _sequences(self, key: PRNGKeyArray, epochs: int, shape: tuple[int, ...]) -> Array | None:
        """As `_minibatches`, but each has all steps of some environments, in the order of time."""
        steps, envs = shape
        if (chosen := self._minibatches(key, epochs, (1, envs))) is None:
            return None
        return (envs * jnp.arange(steps)[None, :, None] + chosen[:, None]).reshape(len(chosen), -1)

    def _descend(
        self,
        params: Weights,
        state: PPOState,
        samples: Samples,
        minibatches: Array | None,
        steps: int,
    ) -> tuple[Weights, PPOState, dict[str, Array]]:
        """Adam works on all gradients as one vector: each array would cost several kernels.

        So the devices also meet only once in each gradient step, to average that vector.
        """
        config, own, devices = self.config, self.layer.own(params), self.axis_name or ()
        weights = {name: own[name] for name in self._trained}
        _, unravel = ravel_pytree(weights)
        clip = optax.clip_by_global_norm(config.max_grad_norm)

        def gradient_of(weights: Weights, drawn: Any) -> tuple[Array, dict[str, Array]]:
            rows, advantage = drawn
            some = samples if rows is None else jax.tree.map(lambda x: x[rows], samples)
            gradients, metrics = self.gradients(
                own | weights, some._replace(advantage=advantage), state.entropy_bonus, steps
            )
            return _as_vector(gradients), metrics

        def step(carry: tuple[Weights, Any], drawn: Any) -> tuple[Any, dict[str, Array]]:
            weights, adam = carry
            mean = functools.partial(gradient_of, weights)
            is_whole = self.layer.gru or minibatches is None
            gradient, metrics = mean(drawn) if is_whole else loops.mean_in_parts(mean, drawn)
            gradient = jax.lax.pmean(gradient, devices)
            direction, adam = self._adam.update(clip.update(gradient, optax.EmptyState())[0], adam)
            if config.optimizer == "muon":
                direction = _as_vector(unravel(direction) | _muon_steps(unravel(adam.mu)))
            change = unravel(state.learning_rate * direction)
            return (jax.tree.map(jnp.subtract, weights, change), adam), metrics

        if minibatches is None:
            advantages = jnp.tile(samples.advantage, (config.epochs, 1))
        else:
            advantages = samples.advantage[minibatches]
        mean, var = mean_and_var(advantages.T, self.axis_name)
        advantages = (advantages - mean[:, None]) / (jnp.sqrt(var)[:, None] + EPSILON)
        adam = state.adam._replace(mu=_as_vector(state.adam.mu), nu=_as_vector(state.adam.nu))
        (weights, adam), metrics = loops.scan(step, (weights, adam), (minibatches, advantages))
        state = state._replace(adam=adam._replace(mu=unravel(adam.mu), nu=unravel(adam.nu)))
        return params | self.layer.stored(weights), state, jax.tree.map(jnp.mean, metrics)

    def _train_objectives(
        self, params: Weights, state: PPOState, rows: Steps, order: Array | None
    ) -> tuple[Weights, PPOState]:
        """One pass over the rollout, in as many minibatches as the policy's."""

        def step(carry: tuple[Weights, Optimisers], minibatch: Steps) -> tuple[Any, None]:
            return self.objectives.learn(params | carry[0], carry[1], minibatch), None

        own = after(params, self.objectives.trained(params, state.objectives), self.axis_name)
        start = own, state.objectives
        (weights, optimisers), _ = jax.lax.scan(step, start, jax.tree.map(lambda x: x[order], rows))
        return params | weights, state._replace(objectives=optimisers)


def shuffles(key: PRNGKeyArray, count: int, size: int) -> Int[Array, "count size"]:
    """Permutations. With each index in the low bits of a random word, one plain sort makes them."""
    bits = (size - 1).bit_length()
    if bits > 20:
        return jax.vmap(lambda key: jax.random.permutation(key, size))(jax.random.split(key, count))
    words = jax.random.bits(key, (count, size)) << bits | jnp.arange(size, dtype=jnp.uint32)[None]
    return (jnp.sort(words, stable=False) & ((1 << bits) - 1)).astype(jnp.int32)


def _muon_steps(momenta: Weights) -> Weights:
    """An output layer is left to Adam, and so is a layer with only a few inputs."""
    return {
        name: orthogonalized(x)
        for name, x in momenta.items()
        if name.endswith("kernel") and "output" not in name and min(x.shape[-2:]) >= 16
    }


def _as_vector(arrays: Any) -> Array:
    return ravel_pytree(arrays)[0]
