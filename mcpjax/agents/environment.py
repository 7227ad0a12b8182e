"""The task and all of an agent's other layers, as the layer that learns meets them."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from mcpjax.agents.agent import Agent, Flow, Memories
from mcpjax.agents.instinct import Instinct
from mcpjax.agents.layer import Layer
from mcpjax.agents.rollout import Batch, Rollout, mean_where, running_returns
from mcpjax.networks.distributions import Uniform
from mcpjax.networks.module import Weights
from mcpjax.spaces import Spaces
from mcpjax.tasks.episodes import EnvState, Step, advance_all
from mcpjax.tasks.task import State, Task
from mcpjax.tasks.traits import privileged
from mcpjax.tasks.with_skills import WithSkills

RANDOM_ACTION_STEPS = 25
"""The mean steps for which a random action is held."""
_TOTALS = ("cost", "takeover")


class Envs(NamedTuple):
    """All that has a row for each environment, whichever layer is learning."""

    episodes: EnvState
    memories: Memories
    whole: Bool[Array, " envs"]
    """Whether the episode was not cut short at the start of the run."""
    cost: Float[Array, " envs"] | None = None
    """Of the episode so far."""
    random_actions: Any = None
    """While an instinct trains: the one that each environment holds."""


class LayerEnv:
    """`task` shows stacked frames, and after them the skill if the agent must be told one."""

    def __init__(
        self,
        agent: Agent,
        task: Task,
        layer: Layer,
        gamma: float,
        hold: int = 0,
        random_share: float | None = None,
        find_cell: Callable[[State], Array] | None = None,
        taught: bool = False,
    ) -> None:
        """With `hold`, a sample stands for that many control steps.

        In `random_share` of the environments, random actions replace those proposed to the layer.
        If it is `taught`, a rollout has what its teacher needs.
        """
        self.agent, self.task, self.layer = agent, task, layer
        self._gamma, self._hold, self._random_share = gamma, hold, random_share
        self._find_cell, self._taught = find_cell, taught
        index = agent.layers.index(layer)
        self._before, self._after = agent.layers[:index], agent.layers[index + 1 :]

    def collect(
        self, params: Weights, envs: Envs, decisions: int, key: PRNGKeyArray
    ) -> tuple[Envs, Rollout]:
        def decide(envs: Envs, keys: PRNGKeyArray) -> tuple[Envs, Any]:
            before = envs.episodes
            raw, command = self.observe(params, envs, before.obs, before.length == 0)
            sample, log_prob, action = self.choose(self.layer.own(params), raw, command, keys[0])
            envs, taken = self.step(params, envs, sample, keys[1])
            outcome, no = taken.outcome, jnp.zeros(len(raw), bool)
            frames, skill, features = self._split(before.obs)
            batch = Batch(
                obs=raw,
                action=action,
                reward=outcome.reward,
                discount=self._gamma**taken.duration * (1.0 - outcome.terminated),
                next_obs=self.observe(params, envs, outcome.obs, no)[0],
                diverged=jnp.asarray(outcome.diverged),
                totals={k: x * taken.duration for k, x in outcome.metrics.items() if k in _TOTALS},
                features=features,
                next_features=self._split(outcome.obs)[2],
                privileged=privileged(self.task, before.state),
                next_privileged=taken.privileged,
                cell=jax.vmap(self._find_cell)(before.state) if self._find_cell else None,
                seen=(frames[:, -self.agent.spaces.obs_size :], skill) if self._taught else None,
            )
            return envs, (batch, sample, log_prob, taken)

        keys = jax.random.split(key, (decisions, 2))
        envs, (batch, sample, log_prob, steps) = jax.lax.scan(decide, envs, keys)
        done, episode_cost = steps.done, None
        finished = done & (envs.whole[None] | (done.cumsum(axis=0) > 1))
        envs = envs._replace(whole=envs.whole | done.any(axis=0))
        if envs.cost is not None:
            carried, costs = running_returns(envs.cost, batch.totals["cost"], done, 1.0)
            envs, episode_cost = envs._replace(cost=carried), mean_where(costs, finished)
        if self.layer.memory_size:
            # Its last decision has run out, should another layer learn next.
            blank = self.agent.initial_memories(len(envs.whole))[self.layer.name]
            envs = envs._replace(memories=envs.memories | {self.layer.name: blank})
        return envs, Rollout(batch, sample, log_prob, steps, finished, episode_cost)

    def observe(
        self, params: Weights, envs: Envs, obs: Array, first: Bool[Array, " envs"]
    ) -> tuple[Float[Array, "envs inputs"], Any]:
        """The layer's raw inputs, and the command that reaches it."""
        frames, flow = self._reaching(params, envs, obs, first)
        own = self.layer.own(params)
        return self.layer.observe(own, self.agent.spaces, frames, flow.command), flow.command

    def choose(
        self, own: Weights, raw: Array, command: Any, key: PRNGKeyArray
    ) -> tuple[Array, Float[Array, " envs"], Array]:
        """A sample, its log-probability, and the layer's command for it."""
        layer, features = self.layer, self.layer.frozen_features(own, raw)
        distribution = layer.distribution(own, layer.standardize(own, raw), features)
        sample = distribution.sample(seed=key)
        return sample, distribution.log_prob(sample), layer.act(features, command, sample)[0]

    def step(
        self, params: Weights, envs: Envs, sample: Array, key: PRNGKeyArray
    ) -> tuple[Envs, Step]:
        advance = functools.partial(self._control_step, params, sample)
        if not self._hold:
            return advance(envs, key)
        if self._random_share is None:
            return _held(advance, envs, self._hold, self._gamma, key)
        hold_key, change_key, action_key = jax.random.split(key, 3)
        envs, taken = _held(advance, envs, self._hold, self._gamma, hold_key)
        count, chance = len(sample), self._hold / RANDOM_ACTION_STEPS
        changes = jax.random.bernoulli(change_key, chance, (count, 1))
        drawn = random_proposals(self.layer, count, action_key)
        return envs._replace(random_actions=jnp.where(changes, drawn, envs.random_actions)), taken

    def _control_step(
        self, params: Weights, sample: Array, envs: Envs, key: PRNGKeyArray
    ) -> tuple[Envs, Step]:
        layer, own, first = self.layer, self.layer.own(params), envs.episodes.length == 0
        frames, flow = self._reaching(params, envs, envs.episodes.obs, first)
        raw = layer.observe(own, self.agent.spaces, frames, flow.command)
        command, logged = layer.act(layer.frozen_features(own, raw), flow.command, sample)
        flow = Flow(command, flow.memories, flow.info | logged)
        flow = self.agent.through(self._after, params, frames, first, flow)
        episodes, taken = advance_all(self.task, envs.episodes, self.agent.bound(flow.command), key)
        outcome = taken.outcome._replace(metrics=taken.outcome.metrics | flow.info)
        envs = envs._replace(episodes=episodes, memories=flow.memories)
        return envs, taken._replace(outcome=outcome)

    def _reaching(
        self, params: Weights, envs: Envs, obs: Array, first: Array
    ) -> tuple[Float[Array, "envs frames"], Flow]:
        frames, skill, _ = self._split(obs)
        flow = self.agent.through(
            self._before, params, frames, first, Flow(skill, envs.memories, {})
        )
        if self._random_share:
            replaced = jnp.arange(len(obs))[:, None] < self._random_share * len(obs)
            flow = flow._replace(command=jnp.where(replaced, envs.random_actions, flow.command))
        return frames, flow

    def _split(self, obs: Array) -> tuple[Array, Any, Any]:
        return self.task.split(obs) if isinstance(self.task, WithSkills) else (obs, None, None)


class WarmUpEnv(LayerEnv):
    """Uniformly random actions drive the task, and the layer only watches."""

    def choose(
        self, own: Weights, raw: Array, command: Any, key: PRNGKeyArray
    ) -> tuple[Array, Float[Array, " envs"], Array]:
        uniform = _uniform(self.task.spaces, len(raw))
        action = uniform.sample(seed=key)
        return action, uniform.log_prob(action), action

    def step(
        self, params: Weights, envs: Envs, sample: Array, key: PRNGKeyArray
    ) -> tuple[Envs, Step]:
        episodes, taken = advance_all(self.task, envs.episodes, sample, key)
        return envs._replace(episodes=episodes), taken


def new_envs(agent: Agent, episodes: EnvState) -> Envs:
    return Envs(episodes, agent.initial_memories(len(episodes.obs)), episodes.length == 0)


def random_proposals(instinct: Layer, count: int, key: PRNGKeyArray) -> Array:
    assert isinstance(instinct, Instinct)
    return instinct.valid(_uniform(instinct.spaces, count).sample(seed=key))


def _uniform(spaces: Spaces, count: int) -> Uniform:
    return Uniform(
        *(jnp.tile(jnp.array(x), (count, 1)) for x in (spaces.action_low, spaces.action_high))
    )


def _held(
    advance: Callable[[Envs, PRNGKeyArray], tuple[Envs, Step]],
    envs: Envs,
    steps: int,
    gamma: float,
    key: PRNGKeyArray,
) -> tuple[Envs, Step]:
    """One decision: its reward is the discounted sum of the k that were earned, and lasts k.

    An environment whose episode ends waits at its next start for the next decision.
    """

    def step(loop: tuple[Envs, Array], key: PRNGKeyArray) -> tuple[tuple[Envs, Array], Any]:
        envs, ended = loop
        following, taken = advance(envs, key)
        waiting = functools.partial(jax.vmap(jnp.where), ended)
        return (jax.tree.map(waiting, envs, following), ended | taken.done), (taken, ~ended)

    start = (envs, jnp.zeros(len(envs.whole), bool))
    (envs, _), taken = jax.lax.scan(step, start, jax.random.split(key, steps))
    return envs, jax.vmap(functools.partial(_as_one_step, gamma), in_axes=1)(*taken)


def _as_one_step(gamma: float, steps: Step, counted: Bool[Array, " time"]) -> Step:
    """The steps of one decision. Metrics, the plain `reward` among them, are means per step."""
    duration, outcomes = counted.sum(), steps.outcome
    last = jax.tree.map(lambda x: x[duration - 1], steps)
    metrics = outcomes.metrics | {"reward": outcomes.reward}
    outcome = last.outcome._replace(
        reward=jnp.sum(gamma ** jnp.arange(len(counted)) * outcomes.reward, where=counted),
        metrics={name: jnp.mean(x, where=counted) for name, x in metrics.items()},
        overflowed=jnp.sum(outcomes.overflowed, where=counted),
        unconverged=jnp.sum(outcomes.unconverged, where=counted),
    )
    return last._replace(outcome=outcome, duration=duration)
