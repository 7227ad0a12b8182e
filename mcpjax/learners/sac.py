"""Soft actor-critic. A replayed step gets its reward from the objectives as they are now."""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from mcpjax.agents.rollout import Batch, Metrics, Rollout, as_rows, blow_up_value
from mcpjax.config.phases import Phase
from mcpjax.config.schema import PolicyConfig
from mcpjax.config.skills import SACConfig
from mcpjax.learners.critic_inputs import CriticInputs, joined
from mcpjax.networks.blocks import Perceptron
from mcpjax.networks.distributions import Distribution
from mcpjax.networks.module import PureModule, Weights
from mcpjax.objectives.objective import Objectives, Optimisers, Setting
from mcpjax.spaces import Spaces
from mcpjax.tasks.with_skills import WithSkills

TEMPERATURE = "sac/log_temperature"


class ReplayBuffer(NamedTuple):
    """Flashbax's state under names of our own, which checkpoints can rely on."""

    experience: Batch
    position: Int[Array, ""]
    is_full: Bool[Array, ""]


class SACState(NamedTuple):
    targets: Weights
    adam: optax.ScaleByAdamState
    objectives: Optimisers
    buffer: Any


class Replay:
    def __init__(self, config: SACConfig) -> None:
        # It takes time to import.
        import flashbax
        from flashbax.buffers.trajectory_buffer import TrajectoryBufferState

        self._buffer = flashbax.make_item_buffer(
            config.buffer_size, 1, config.replay_batch, add_batches=True
        )
        self._state = TrajectoryBufferState

    def init(self, one: Batch) -> ReplayBuffer:
        return jax.tree.map(jnp.zeros_like, self._ours(self._buffer.init(one)))

    def add(self, buffer: ReplayBuffer, rows: Batch) -> ReplayBuffer:
        return self._ours(self._buffer.add(self._theirs(buffer), rows))

    def sample(self, buffer: ReplayBuffer, key: PRNGKeyArray) -> Batch:
        return Batch(*self._buffer.sample(self._theirs(buffer), key).experience)

    def _ours(self, state: Any) -> ReplayBuffer:
        return ReplayBuffer(state.experience, state.current_index, state.is_full)

    def _theirs(self, buffer: ReplayBuffer) -> Any:
        experience, position, is_full = buffer
        return self._state(experience=experience, current_index=position, is_full=is_full)


class TwinQ(nnx.Module):
    def __init__(self, config: PolicyConfig, spaces: Spaces, rngs: nnx.Rngs) -> None:
        sizes = (spaces.obs_size + spaces.action_size, config.value_hidden, 1)
        self.twins = nnx.List([Perceptron(f"q/{i}", *sizes, config.activation, rngs) for i in "01"])

    def __call__(self, obs: Array, action: Array) -> Float[Array, "2 rows"]:
        inputs = jnp.concatenate([obs, action], axis=1)
        return jnp.stack([q(inputs)[:, 0] for q in self.twins])


def squashed_log_prob(
    distribution: Distribution, sample: Float[Array, "rows action"]
) -> Float[Array, " rows"]:
    """log p(tanh u) = log p(u) - sum log(1 - tanh(u)^2)"""
    log_slope = 2 * (jnp.log(2) - sample - jax.nn.softplus(-2 * sample))
    return distribution.log_prob(sample) - log_slope.sum(-1)


class SAC:
    """It trains a policy that squashes its samples, two Q-functions and the temperature."""

    def __init__(self, phase: Phase, setting: Setting, objectives: Objectives) -> None:
        config, self._task, self.layer, *_ = setting
        self.config, self.objectives, self._has_cost = config.sac, objectives, config.task.has_cost
        self._seen = CriticInputs(self.layer, self._task)
        self.q = PureModule(functools.partial(TwinQ, self.layer.policy, self._seen.spaces))
        self._trained = [*self.layer.trainable(phase.parts), *self.q.shapes, TEMPERATURE]
        self._replay, self._adam = Replay(config.sac), optax.scale_by_adam()

    def arrays(self, key: PRNGKeyArray) -> Weights:
        policy_key, q_key = jax.random.split(key)
        weights = self.layer.network.init(policy_key) | self.q.init(q_key)
        weights[TEMPERATURE] = jnp.float32(math.log(self.config.temperature))
        return self.layer.stored(weights) | self.layer.initial_stats() | self._seen.initial_stats()

    def init(self, params: Weights, objectives: Optimisers) -> SACState:
        own, spaces, zero = self.layer.own(params), self.layer.inputs, jnp.float32(0)
        obs, features = jnp.zeros(spaces.obs_size), None
        if isinstance(self._task, WithSkills):
            features = jnp.zeros(self._task.features.size + spaces.action_size)
        totals = {"cost": zero} if self._has_cost else {}
        action = jnp.zeros(spaces.action_size)
        one = Batch(obs, action, zero, zero, obs, jnp.array(False), totals, features, features)
        if size := self._seen.size:
            one = one._replace(privileged=jnp.zeros(size), next_privileged=jnp.zeros(size))
        if "visits" in self.objectives:
            one = one._replace(cell=jnp.int32(0))
        return SACState(
            {name: own[name] for name in self.q.shapes},
            self._adam.init({name: own[name] for name in self._trained}),
            objectives,
            self._replay.init(one),
        )

    def warm_up(
        self, params: Weights, state: SACState, rollout: Rollout, last: Array
    ) -> tuple[Weights, SACState]:
        return self._remember(params, state, rollout)[:2]

    def update(
        self,
        params: Weights,
        state: SACState,
        rollout: Rollout,
        updates_left: Float[Array, ""],
        keys: Iterator[PRNGKeyArray],
    ) -> tuple[Weights, SACState, Metrics]:
        params, state, observed = self._remember(params, state, rollout)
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
        metrics = jax.tree.map(jnp.mean, metrics) | observed
        return params | weights, state._replace(buffer=buffer), metrics

    def learn(
        self, params: Weights, state: SACState, rows: Batch, key: PRNGKeyArray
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
    ) -> tuple[Weights, SACState, Metrics]:
        params, metrics = self.objectives.observe(params, rollout)
        rows = as_rows(rollout.batch)
        rows = rows._replace(totals={k: rows.totals[k] for k in state.buffer.experience.totals})
        params = self.layer.count_inputs(params, rows.obs, sound := rollout.sound)
        params = self._seen.count(params, rows.privileged, sound)
        return params, state._replace(buffer=self._replay.add(state.buffer, rows)), metrics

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
            (self.q.bind(weights)(joined(obs, privileged), action) - target[None]) ** 2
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
        value = self.q.bind(q)(joined(obs, privileged), self.layer.act(None, None, sample)[0]).min(
            axis=0
        )
        return value - temperature * log_prob, -log_prob.mean()
