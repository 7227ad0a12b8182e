"""A policy and its instinct, each trained by PPO while the other rests, on shared environments."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from mcpjax.agents.instinct import INSTINCT, GuardedAgent
from mcpjax.agents.rollout import Metrics, Transitions, penalised, rollout, rollout_metrics
from mcpjax.config.schema import Config
from mcpjax.learners.ppo import PPO, Learner
from mcpjax.networks.module import Weights, under, within
from mcpjax.tasks.episodes import EnvState, Step, advance_all, begin_staggered
from mcpjax.tasks.stacked import stacked
from mcpjax.tasks.task import Task
from mcpjax.training.holding import hold

WHIM_STEPS = 25
"""The mean steps for which a wanderer holds a random action."""


class InstinctState(NamedTuple):
    policy: Learner
    instinct: Learner
    episodes: EnvState
    whims: Float[Array, "envs action"]
    """The action that each environment holds, if it wanders."""
    turn: Int[Array, ""]
    """When both train: the updates since the instinct's turn last began."""
    key: PRNGKeyArray


class Guarded:
    def __init__(
        self, config: Config, task: Task, agent: GuardedAgent, axis_name: str | None = None
    ) -> None:
        self.config, self.agent, self.steps_per_update = config, agent, config.steps_per_update
        self.task = stacked(task, config.normalize.frames)
        self.policy = PPO(config.ppo, agent.unguarded, axis_name)
        per_decision = config.ppo.gamma**config.safety.hold_steps
        ppo = dataclasses.replace(config.ppo, gamma=per_decision)
        self.instinct = PPO(ppo, agent.instinct, axis_name)

    def init(self, key: PRNGKeyArray, given: Weights) -> InstinctState:
        keys = jax.random.split(key, 5)
        policy = self.policy.init(keys[0], given)
        instinct = self.instinct.init(keys[1], within(INSTINCT, given))
        episodes = begin_staggered(self.task, self.config.ppo.envs, keys[2])
        whims = self._random_actions(keys[3])
        return InstinctState(policy, instinct, episodes, whims, jnp.int32(0), keys[4])

    def update(
        self, state: InstinctState, updates_left: Float[Array, ""]
    ) -> tuple[InstinctState, Metrics]:
        turns = {"instinct": self._train_instinct, "policy": self._train_policy}
        if self.config.safety.trains != "both":
            return turns[self.config.safety.trains](state, updates_left)
        length = self.config.safety.turn_updates
        instincts = state.turn < length
        state, metrics = jax.lax.cond(instincts, *turns.values(), state, updates_left / 2)
        following = state._replace(turn=(state.turn + 1) % (2 * length))
        return following, metrics | {"instinct_turn": instincts.astype(jnp.int32)}

    def params(self, state: InstinctState) -> Weights:
        own = self.instinct.params(state.instinct)
        return self.policy.params(state.policy) | under(INSTINCT, own)

    def collect_for_policy(
        self, state: InstinctState, key: PRNGKeyArray
    ) -> tuple[EnvState, Transitions]:
        """reward = r - penalty c"""
        own, ppo = self.instinct.params(state.instinct), self.config.ppo

        def dynamics(episodes: EnvState, sample: Array, key: PRNGKeyArray) -> tuple[EnvState, Step]:
            guarded = self.agent.guard(own, episodes.obs, self.agent.motor(None, sample))
            return self._advance(episodes, *guarded, key)

        behaviour = functools.partial(self.policy.behaviour, state.policy)
        episodes, taken = rollout(
            behaviour, dynamics, state.episodes, ppo.rollout_steps, ppo.gamma, key
        )
        return episodes, penalised(taken, cost=self.config.safety.penalty)

    def collect_for_instinct(
        self, state: InstinctState, key: PRNGKeyArray
    ) -> tuple[tuple[EnvState, Array], Transitions]:
        """reward = r - instinct_penalty c - takeover_penalty (1 - m)

        To the instinct the policy is part of the world: its next action is in the observation.
        """
        ppo, safety, instinct = self.config.ppo, self.config.safety, self.agent.instinct
        wanders = jnp.arange(ppo.envs)[:, None] < safety.wanderers * ppo.envs

        def proposal(raw: Array, whims: Array) -> Array:
            own = self.agent.motor(None, self.policy.behaviour(state.policy, raw).mode())
            return jnp.where(wanders, whims, own)

        def seen(raw: Array, whims: Array) -> Array:
            return instinct.observe(self.agent.spaces, raw, proposal(raw, whims))

        def as_seen(episodes: EnvState, whims: Array) -> EnvState:
            return episodes._replace(state=(episodes, whims), obs=seen(episodes.obs, whims))

        def dynamics(world: EnvState, sample: Array, key: PRNGKeyArray) -> tuple[EnvState, Step]:
            (episodes, whims), keys = world.state, jax.random.split(key, 3)

            def step(episodes: EnvState, key: PRNGKeyArray) -> tuple[EnvState, Step]:
                overruled = self.agent.overrule(proposal(episodes.obs, whims), sample)
                return self._advance(episodes, *overruled, key)

            episodes, taken = hold(step, episodes, safety.hold_steps, ppo.gamma, keys[0])
            changes = jax.random.bernoulli(keys[1], safety.hold_steps / WHIM_STEPS, wanders.shape)
            whims = jnp.where(changes, self._random_actions(keys[2]), whims)
            outcome = taken.outcome._replace(obs=seen(taken.outcome.obs, whims))
            return as_seen(episodes, whims), taken._replace(outcome=outcome)

        behaviour = functools.partial(self.instinct.behaviour, state.instinct)
        start = as_seen(state.episodes, state.whims)
        decisions = ppo.rollout_steps // safety.hold_steps
        world, taken = rollout(behaviour, dynamics, start, decisions, ppo.gamma, key)
        penalties = {"cost": safety.instinct_penalty, "takeover": safety.takeover_penalty}
        return world.state, penalised(taken, **penalties)

    def _train_policy(self, state: InstinctState, left: Array) -> tuple[InstinctState, Metrics]:
        rollout_key, learn_key, key = jax.random.split(state.key, 3)
        episodes, transitions = self.collect_for_policy(state, rollout_key)
        policy, metrics = self.policy.learn(state.policy, transitions, left, learn_key)
        state = state._replace(policy=policy, episodes=episodes, key=key)
        return state, rollout_metrics(transitions.extras) | metrics

    def _train_instinct(self, state: InstinctState, left: Array) -> tuple[InstinctState, Metrics]:
        rollout_key, learn_key, key = jax.random.split(state.key, 3)
        (episodes, whims), transitions = self.collect_for_instinct(state, rollout_key)
        instinct, metrics = self.instinct.learn(state.instinct, transitions, left, learn_key)
        state = state._replace(instinct=instinct, episodes=episodes, whims=whims, key=key)
        return state, rollout_metrics(transitions.extras) | metrics

    def _advance(
        self, episodes: EnvState, action: Array, takeover: Array, key: PRNGKeyArray
    ) -> tuple[EnvState, Step]:
        episodes, taken = advance_all(self.task, episodes, action, key)
        figures = taken.outcome.metrics | {"takeover": takeover}
        return episodes, taken._replace(outcome=taken.outcome._replace(metrics=figures))

    def _random_actions(self, key: PRNGKeyArray) -> Float[Array, "envs action"]:
        spaces = self.agent.spaces
        low, high = jnp.array([spaces.action_low]), jnp.array([spaces.action_high])
        shape = (self.config.ppo.envs, spaces.action_size)
        return jax.random.uniform(key, shape, minval=low, maxval=high)
