"""Soft actor-critic. A replayed step gets its reward from the objectives as they are now."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from mcpjax.agents.dense import Weights, forward, initial_weights, perceptron, shapes_of
from mcpjax.agents.distributions import Distribution
from mcpjax.config.schema import PolicyConfig
from mcpjax.config.sections import SACConfig
from mcpjax.extensions import Steps
from mcpjax.learning.learner import Assignment, CriticInputs, joined
from mcpjax.learning.objectives import Optimisers
from mcpjax.learning.rollout import Metrics, Rollout, blow_up_value

TEMPERATURE = "sac/log_temperature"


class ReplayBuffer(NamedTuple):
    """Flashbax's state under names of our own, which checkpoints can rely on."""

    experience: Steps
    position: Int[Array, ""]
    is_full: Bool[Array, ""]


class SACState(NamedTuple):
    targets: Weights
    adam: optax.ScaleByAdamState
    objectives: Optimisers
    buffer: Any


class ReplayMemory:
    def __init__(self, config: SACConfig) -> None:
        # It takes time to import.
        import flashbax
        from flashbax.buffers.trajectory_buffer import TrajectoryBufferState

        self._buffer = flashbax.make_item_buffer(
            config.buffer_size, 1, config.replay_batch, add_batches=True
        )
        self._state = TrajectoryBufferState

    def init(self, one: Steps) -> ReplayBuffer:
        return jax.tree.map(jnp.zeros_like, self._ours(self._buffer.init(one)))

    def add(self, buffer: ReplayBuffer, rows: Steps) -> ReplayBuffer:
        return self._ours(self._buffer.add(self._theirs(buffer), rows))

    def sample(self, buffer: ReplayBuffer, key: PRNGKeyArray) -> Steps:
        return Steps(*self._buffer.sample(self._theirs(buffer), key).experience)

    def _ours(self, state: Any) -> ReplayBuffer:
        return ReplayBuffer(state.experience, state.current_index, state.is_full)

    def _theirs(self, buffer: ReplayBuffer) -> Any:
        experience, position, is_full = buffer
        return self._state(experience=experience, current_index=position, is_full=is_full)


class TwinQ:
    def __init__(self, config: PolicyConfig, inputs: int) -> None:
        sizes = inputs, config.value_hidden, 1
        self._twins = [perceptron(f"q/{index}", *sizes, config.activation) for index in range(2)]
        self.init = functools.partial(initial_weights, self._twins[0] + self._twins[1])
        self.shapes = shapes_of(self.init)

    def __call__(self, weights: Weights, obs: Array, action: Array) -> Float[Array, "2 rows"]:
        inputs = jnp.concatenate([obs, action], axis=1)
        return jnp.stack([forward(layers, weights, inputs)[:, 0] for layers in self._twins])


def squashed_log_prob(
    distribution: Distribution, sample: Float[Array, "rows action"]
) -> Float[Array, " rows"]:
    """log p(tanh u) = log p(u) - sum log(1 - tanh(u)^2)"""
    log_slope = 2 * (jnp.log(2) - sample - jax.nn.softplus(-2 * sample))
    return distribution.log_prob(sample) - log_slope.sum(-1)


class SAC:
    """It trains a policy that squashes its samples, two Q-functions and the temperature."""

    def __init__(self, config: SACConfig, job: Assignment) -> None:
        self.config, self.layer, self.objectives = config, job.layer, job.objectives
        self._seen = CriticInputs(self.layer, job.example.privileged)
        self.q = TwinQ(self.layer.policy, self._seen.size + self.layer.spaces.action_size)
        self._trained = [*self.layer.trainable(job.phase.parts), *self.q.shapes, TEMPERATURE]
        self._replay, self._adam = ReplayMemory(config), optax.scale_by_adam()
        optional = {"takeover", "cell", "sound", "episode_cost"} - set(job.phase.replays)
        self._unstored: dict[str, Any] = dict.fromkeys(optional)
        self._example = job.example._replace(**self._unstored)

    def arrays(self, key: PRNGKeyArray) -> Weights:
        policy_key, q_key = jax.random.split(key)
        weights = self.layer.network.init(policy_key) | self.q.init(q_key)
        weights[TEMPERATURE] = jnp.log(jnp.float32(self.config.temperature))
        return self.layer.stored(weights) | self.layer.initial_stats() | self._seen.initial_stats()

    def init(self, params: Weights, objectives: Optimisers) -> SACState:
        own = self.layer.own(params)
        return SACState(
            {name: own[name] for name in self.q.shapes},
            self._adam.init({name: own[name] for name in self._trained}),
            objectives,
            self._replay.init(self._example),
        )

    def stretched(self, state: SACState, done: int, updates: int) -> SACState:
        return state

    def warm_up(
        self, params: Weights, state: SACState, rollout: Rollout, last: Array
    ) -> tuple[Weights, SACState]:
        return self._remember(params, state, rollout)

    def update(
        self,
        params: Weights,
        state: SACState,
        rollout: Rollout,
        updates_left: Float[Array, ""],
        keys: Iterator[PRNGKeyArray],
    ) -> tuple[Weights, SACState, Metrics]:
        params, state = self._remember(params, state, rollout)
        buffer, objectives = state.buffer, self.objectives

        def replay(carry: tuple[Weights, SACState], drawn: Any) -> tuple[Any, Metrics]:
            now, (rows, key) = params | carry[0], drawn
            reward, rewarded = objectives.label(now, rows)
            weights, state, losses = self.learn(now, carry[1], rows._replace(reward=reward), key)
            theirs, optimisers = objectives.learn(now, state.objectives, rows)
            return (weights | theirs, state._replace(objectives=optimisers)), losses | rewarded

        own = self.layer.own(params)
        weights = self.layer.stored({name: own[name] for name in self._trained})
        start = weights | objectives.trained(params, state.objectives), state._replace(buffer=None)
        each = jax.random.split(next(keys), (self.config.gradient_steps, 2))
        # All at once, since each array of the buffer would cost several kernels in every step.
        batches = jax.vmap(self._replay.sample, (None, 0))(buffer, each[:, 0])
        (weights, state), metrics = jax.lax.scan(replay, start, (batches, each[:, 1]))
        metrics = jax.tree.map(jnp.mean, metrics)
        return params | weights, state._replace(buffer=buffer), metrics

    def learn(
        self, params: Weights, state: SACState, rows: Steps, key: PRNGKeyArray
    ) -> tuple[Weights, SACState, Metrics]:
        """One gradient step. It gives the arrays that it trains."""
        target_key, action_key = jax.random.split(key)
        own = self.layer.own(params)
        weights = {name: own[name] for name in self._trained}
        obs, next_obs = (self.layer.standardize(own, raw) for raw in (rows.obs, rows.next_obs))
        now, then = (
            self._seen.standardize(own, x) for x in (rows.privileged, rows.next_privileged)
        )
        value, _ = self._soft_value(weights, state.targets, next_obs, then, target_key)
        target = rows.reward + rows.discount * value + blow_up_value(rows.diverged, value)
        gradients, metrics = jax.grad(self._loss, has_aux=True)(
            weights, obs, now, rows.action, target, action_key
        )
        direction, adam = self._adam.update(gradients, state.adam)
        weights = optax.tree.add_scale(weights, -self.config.learning_rate, direction)
        trained = {name: weights[name] for name in state.targets}
        targets = optax.incremental_update(trained, state.targets, self.config.tau)
        return self.layer.stored(weights), state._replace(targets=targets, adam=adam), metrics

    def _remember(
        self, params: Weights, state: SACState, rollout: Rollout
    ) -> tuple[Weights, SACState]:
        params = self.objectives.observe(params, rows := rollout.rows)
        params = self.layer.count_inputs(params, rows.obs, rows.sound)
        params = self._seen.count(params, rows.privileged, rows.sound)
        return params, state._replace(
            buffer=self._replay.add(state.buffer, rows._replace(**self._unstored))
        )

    def _loss(
        self,
        weights: Weights,
        obs: Array,
        privileged: Array | None,
        action: Array,
        target: Array,
        key: PRNGKeyArray,
    ) -> tuple[Float[Array, ""], dict[str, Array]]:
        """Three losses, each of which moves its own weights alone."""
        fixed = jax.lax.stop_gradient
        value_loss = jnp.mean(
            (self.q(weights, joined(obs, privileged), action) - target[None]) ** 2
        )
        value, entropy = self._soft_value(weights, fixed(weights), obs, privileged, key)
        surplus = fixed(entropy) + self.layer.spaces.action_size
        temperature_loss = self.config.tune_temperature * weights[TEMPERATURE] * surplus
        return value_loss - value.mean() + temperature_loss, {
            "policy_loss": -value.mean(),
            "value_loss": value_loss,
            "entropy": entropy,
            "temperature": jnp.exp(weights[TEMPERATURE]),
        }

    def _soft_value(
        self,
        weights: Weights,
        q: Weights,
        obs: Float[Array, "rows obs"],
        privileged: Array | None,
        key: PRNGKeyArray,
    ) -> tuple[Float[Array, " rows"], Float[Array, ""]]:
        """min Q(s, a) - temperature log pi(a | s) for a sampled a, and the entropy."""
        distribution = self.layer.distribution(weights, obs, None)
        sample = distribution.sample(seed=key)
        log_prob = squashed_log_prob(distribution, sample)
        temperature = jax.lax.stop_gradient(jnp.exp(weights[TEMPERATURE]))
        value = self.q(q, joined(obs, privileged), self.layer.act(None, None, sample)[0]).min(
            axis=0
        )
        return value - temperature * log_prob, -log_prob.mean()
