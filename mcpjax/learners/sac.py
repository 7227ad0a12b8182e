"""The latest transitions, in a Flashbax buffer."""

import functools
import math
from typing import NamedTuple

import flashbax
import jax
import jax.numpy as jnp
import optax
from flashbax.buffers.trajectory_buffer import TrajectoryBufferState
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from mcpjax.agents.agent import OBSERVATIONS, Agent, named_stats, stored_stats
from mcpjax.config.schema import PolicyConfig
from mcpjax.config.skills import SACConfig
from mcpjax.networks.blocks import Perceptron
from mcpjax.networks.distributions import Distribution
from mcpjax.networks.module import PureModule, Weights
from mcpjax.networks.normalization import RunningStats, accumulate, initial_stats
from mcpjax.spaces import Spaces


class Experience(NamedTuple):
    """Raw, and with no reward: that is worked out at each replay."""

    obs: Float[Array, "rows obs"]
    action: Float[Array, "rows action"]
    """As the task got it."""
    discount: Float[Array, " rows"]
    next_obs: Float[Array, "rows obs"]


class Memory(NamedTuple):
    """Flashbax's state under names of our own, which checkpoints can rely on."""

    experience: Experience
    position: Int[Array, ""]
    is_full: Bool[Array, ""]


class Replay:
    def __init__(self, config: SACConfig) -> None:
        self._buffer = flashbax.make_item_buffer(
            config.buffer_size, 1, config.replay_batch, add_batches=True
        )

    def init(self, spaces: Spaces) -> Memory:
        obs, action = jnp.zeros(spaces.obs_size), jnp.zeros(spaces.action_size)
        empty = _ours(self._buffer.init(Experience(obs, action, jnp.float32(0), obs)))
        return jax.tree.map(jnp.zeros_like, empty)

    def add(self, memory: Memory, experience: Experience) -> Memory:
        return _ours(self._buffer.add(_theirs(memory), experience))

    def sample(self, memory: Memory, key: PRNGKeyArray) -> Experience:
        return Experience(*self._buffer.sample(_theirs(memory), key).experience)


def _ours(state: TrajectoryBufferState) -> Memory:
    return Memory(state.experience, state.current_index, state.is_full)


def _theirs(memory: Memory) -> TrajectoryBufferState:
    return TrajectoryBufferState(
        experience=memory.experience, current_index=memory.position, is_full=memory.is_full
    )


TEMPERATURE = "sac/log_temperature"


class SoftLearner(NamedTuple):
    weights: Weights
    targets: Weights
    adam: optax.ScaleByAdamState
    obs_moments: RunningStats


class TwinQ(nnx.Module):
    def __init__(self, config: PolicyConfig, spaces: Spaces, rngs: nnx.Rngs) -> None:
        sizes = (spaces.obs_size + spaces.action_size, config.value_hidden, 1)
        self.twins = nnx.List([Perceptron(f"q/{i}", *sizes, config.activation, rngs) for i in "01"])

    def __call__(self, obs: Array, action: Array) -> Float[Array, "2 rows"]:
        joined = jnp.concatenate([obs, action], axis=1)
        return jnp.stack([q(joined)[:, 0] for q in self.twins])


def squashed_log_prob(
    distribution: Distribution, sample: Float[Array, "rows action"]
) -> Float[Array, " rows"]:
    """log p(tanh u) = log p(u) - sum log(1 - tanh(u)^2)"""
    log_slope = 2 * (jnp.log(2) - sample - jax.nn.softplus(-2 * sample))
    return distribution.log_prob(sample) - log_slope.sum(-1)


class SAC:
    """Trains an agent that squashes its samples."""

    def __init__(self, config: SACConfig, agent: Agent) -> None:
        self.config, self.agent = config, agent
        self.q = PureModule(functools.partial(TwinQ, agent.policy, agent.inputs))
        self._adam = optax.scale_by_adam()

    def init(self, key: PRNGKeyArray, given: Weights) -> SoftLearner:
        policy_key, q_key = jax.random.split(key)
        q = self.q.init(q_key)
        weights = self.agent.network.init(policy_key) | q
        weights[TEMPERATURE] = jnp.float32(math.log(self.config.temperature))
        fresh = named_stats(OBSERVATIONS, initial_stats((self.agent.inputs.obs_size,)))
        arrays = weights | fresh | given
        weights = {name: arrays[name] for name in weights}
        return SoftLearner(weights, q, self._adam.init(weights), stored_stats(OBSERVATIONS, arrays))

    def params(self, learner: SoftLearner) -> Weights:
        return learner.weights | named_stats(OBSERVATIONS, learner.obs_moments)

    def behaviour(self, learner: SoftLearner, raw: Float[Array, "rows obs"]) -> Distribution:
        obs = self.agent.standardize(learner.obs_moments, raw)
        return self.agent.distribution(learner.weights, obs, None)

    def observe(self, learner: SoftLearner, raw: Float[Array, "rows obs"]) -> SoftLearner:
        return learner._replace(obs_moments=accumulate(learner.obs_moments, raw))

    def learn(
        self,
        learner: SoftLearner,
        batch: Experience,
        reward: Float[Array, " rows"],
        key: PRNGKeyArray,
    ) -> tuple[SoftLearner, dict[str, Array]]:
        target_key, action_key = jax.random.split(key)
        obs, next_obs = (
            self.agent.standardize(learner.obs_moments, raw) for raw in (batch.obs, batch.next_obs)
        )
        value, _ = self._soft_value(learner.weights, learner.targets, next_obs, target_key)
        target = reward + batch.discount * value
        gradients, figures = jax.grad(self._loss, has_aux=True)(
            learner.weights, obs, batch.action, target, action_key
        )
        direction, adam = self._adam.update(gradients, learner.adam)
        weights = optax.tree.add_scale(learner.weights, -self.config.learning_rate, direction)
        trained = {name: weights[name] for name in learner.targets}
        targets = optax.incremental_update(trained, learner.targets, self.config.tau)
        return learner._replace(weights=weights, targets=targets, adam=adam), figures

    def _loss(
        self, weights: Weights, obs: Array, action: Array, target: Array, key: PRNGKeyArray
    ) -> tuple[Float[Array, ""], dict[str, Array]]:
        """Three losses, each of which moves its own weights alone."""
        fixed = jax.lax.stop_gradient
        value_loss = jnp.mean((self.q.bind(weights)(obs, action) - target[None]) ** 2)
        value, entropy = self._soft_value(weights, fixed(weights), obs, key)
        surplus = fixed(entropy) + self.agent.spaces.action_size
        temperature_loss = self.config.tune_temperature * weights[TEMPERATURE] * surplus
        return value_loss - value.mean() + temperature_loss, {
            "policy_loss": -value.mean(),
            "value_loss": value_loss,
            "entropy": entropy,
            "temperature": jnp.exp(weights[TEMPERATURE]),
        }

    def _soft_value(
        self, weights: Weights, q: Weights, obs: Float[Array, "rows obs"], key: PRNGKeyArray
    ) -> tuple[Float[Array, " rows"], Float[Array, ""]]:
        """min Q(s, a) - temperature log pi(a | s) for a sampled a, and the entropy."""
        distribution = self.agent.distribution(weights, obs, None)
        sample = distribution.sample(seed=key)
        log_prob = squashed_log_prob(distribution, sample)
        temperature = jax.lax.stop_gradient(jnp.exp(weights[TEMPERATURE]))
        value = self.q.bind(q)(obs, self.agent.motor(None, sample)).min(axis=0)
        return value - temperature * log_prob, -log_prob.mean()
