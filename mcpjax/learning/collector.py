"""Collecting a rollout for the layer that learns. To it, the other layers are part of the task.

Every random draw comes from an environment's own key, so none depends on the number of devices.
"""

import enum
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from mcpjax import loops
from mcpjax.agents.agent import Agent, Memories, Outputs
from mcpjax.agents.dense import Weights
from mcpjax.agents.instinct import Instinct
from mcpjax.agents.layer import RECURRENT, Command, Layer, LayerOutput, as_command
from mcpjax.extensions import Steps
from mcpjax.learning.rollout import Rollout, running_returns, sound_steps
from mcpjax.spaces import POSITION, PRIVILEGED, Observation, Spaces
from mcpjax.task.environment import Environment, Plane, select
from mcpjax.task.episodes import EnvState, Transition, advance, begin_all

RANDOM_ACTION_STEPS = 25
"""The mean steps for which a random action is held."""

CELLS = 64
"""Cells that are this many apart along an axis share an index."""


class _Draw(enum.IntEnum):
    """What a key is for. An episode itself uses 0 and 1, when it splits its key."""

    SAMPLE = 2
    REDRAW = 3
    SKILL = 4
    CHANGE = 5
    PROPOSAL = 6


class SkillDraws(NamedTuple):
    """How a policy that learns skills is told them. Each episode draws one."""

    redraw_steps: int
    """The mean steps until an episode draws another, or 0 for never."""
    features: Callable[[Observation], Array]


class Envs(NamedTuple):
    """All that has a row for each environment, whichever layer is learning."""

    episodes: EnvState
    memories: Memories
    cost: Float[Array, " envs"] | None = None
    """Of the episode so far."""
    random_actions: Any = None
    """While an instinct trains: the one that each environment holds."""
    skill: Any = None
    last_action: Any = None
    """This and `skill` are kept only in skill discovery."""


class _Taken(NamedTuple):
    """One control step, or all those of a decision."""

    transition: Transition
    action_change: Any = None
    next_skill: Any = None
    """The skill that goes with the true next observation."""


@dataclass(frozen=True)
class Collector:
    agent: Agent
    env: Environment
    layer: Layer
    gamma: float
    hold: int = 0
    """The control steps for which a sample applies. 0 if one is drawn at each."""
    random_share: float | None = None
    """The share of environments in which random actions replace those proposed to the layer."""
    skills: SkillDraws | None = None
    acts_at_random: bool = False
    """For a warm-up: uniformly random actions drive the task, and the layer only watches."""

    def begin(self, count: int, key: PRNGKeyArray, staggered: bool = False) -> Envs:
        """If `staggered`, the first episodes are cut short at random."""
        env, (start_key, limit_key, skill_key) = self.env, jax.random.split(key, 3)
        episodes = begin_all(env, jax.random.split(start_key, count))
        if staggered:
            limits = jax.random.randint(limit_key, (count,), 1, env.episode_steps + 1)
            episodes = episodes._replace(limit=limits)
        cost = jnp.zeros(count) if "cost" in env.reductions else None
        envs = Envs(episodes, self.agent.initial_memories(count), cost)
        if not self.skills:
            return envs
        idle = jnp.zeros((count, env.spaces.action_size))
        skill = self._draw_skills(jax.random.split(skill_key, count))
        return envs._replace(skill=skill, last_action=idle)

    def collect(self, params: Weights, envs: Envs, decisions: int) -> tuple[Envs, Rollout]:
        envs, rollout = loops.scan(lambda x, _: self._decide(params, x), envs, length=decisions)
        steps, done = rollout.steps, rollout.transitions.done
        steps = steps._replace(sound=sound_steps(steps.diverged, done))
        if envs.cost is not None:
            carried, costs = running_returns(envs.cost, steps.cost, done, 1.0)
            envs = envs._replace(cost=carried)
            steps = steps._replace(episode_cost=jnp.where(rollout.finished, costs, jnp.nan))
        return envs, rollout._replace(steps=steps)

    def _decide(self, params: Weights, envs: Envs) -> tuple[Envs, Rollout]:
        before, skill, keys = envs.episodes, envs.skill, _keys(envs, _Draw.SAMPLE)
        first = before.length == 0
        output = self._own_step(params, envs, before.obs, first, keys=keys)
        if self.acts_at_random:
            action = _uniform(self.env.spaces, keys)
            sample, log_prob, command = action, jnp.zeros(len(action)), action
        else:
            sample, log_prob = output.sample, output.distribution.log_prob(output.sample)
            command = self._own_step(params, envs, before.obs, first, sample=sample).command
        name, gru = self.layer.name, self.layer.gru
        recurrence = (envs.memories[name][RECURRENT], first) if gru else None
        envs, (taken, action_change, next_skill) = self._follow(params, sample, envs)
        if gru and self.hold:
            # A GRU advances once for each decision, and not in the steps that hold it.
            memory = envs.memories[name] | {RECURRENT: gru.state_in(output.inputs)}
            envs = envs._replace(memories=envs.memories | {name: memory})
        outcome, ongoing = taken.outcome, jnp.zeros_like(taken.done)
        after = envs._replace(skill=next_skill)
        following = self._own_step(params, after, outcome.obs, ongoing, sample=output.sample).inputs
        totals = {name: x * taken.duration for name, x in outcome.metrics.items()}
        features = self.skills.features if self.skills else lambda obs: None
        steps = Steps(
            obs=output.inputs,
            action=command,
            reward=outcome.reward,
            next_obs=following,
            discount=self.gamma**taken.duration * (1.0 - outcome.terminated),
            diverged=outcome.diverged,
            cost=totals.get("cost"),
            takeover=totals.get("takeover"),
            privileged=before.obs.get(PRIVILEGED),
            next_privileged=outcome.obs.get(PRIVILEGED),
            features=features(before.obs),
            next_features=features(outcome.obs),
            action_change=action_change,
            cell=cell_of(self.env.plane, before.obs[POSITION]) if self.env.plane else None,
        )
        finished = taken.done & (before.limit == self.env.episode_steps)
        seen = before.obs, skill
        return envs, Rollout(steps, sample, log_prob, taken, finished, seen, recurrence=recurrence)

    def _reach(
        self,
        params: Weights,
        envs: Envs,
        obs: Observation,
        first: Array,
        below: bool = False,
        **options: Any,
    ) -> tuple[Outputs, Memories]:
        """Step the layers down to the one that learns, or `below` it too. It takes the options."""
        agent, index = self.agent, self.agent.layers.index(self.layer)
        above, memories = agent.step(
            params, envs.memories, obs, first, envs.skill, agent.layers[:index]
        )
        command = above[agent.layers[index - 1].name].command if index else envs.skill
        if self.random_share:
            replaced = jnp.arange(len(first))[:, None] < self.random_share * len(first)
            command = jnp.where(replaced, envs.random_actions, command)
        layers = agent.layers[index:] if below else [self.layer]
        outputs, memories = agent.step(params, memories, obs, first, command, layers, **options)
        return above | outputs, memories

    def _own_step(self, *arguments: Any, **options: Any) -> LayerOutput:
        """Return what the learning layer would do. No memory advances."""
        return self._reach(*arguments, **options)[0][self.layer.name]

    def _follow(self, params: Weights, sample: Array, envs: Envs) -> tuple[Envs, _Taken]:
        """Take the control steps of one decision."""
        step = functools.partial(self._control_step, params, sample)
        if not self.hold:
            return step(envs)
        envs, taken = _held(step, envs, self.hold, self.gamma)
        if self.random_share is None:
            return envs, taken
        changes = _chances(_keys(envs, _Draw.CHANGE)) < self.hold / RANDOM_ACTION_STEPS
        drawn = random_proposals(self.layer, _keys(envs, _Draw.PROPOSAL))
        return envs._replace(random_actions=jnp.where(changes, drawn, envs.random_actions)), taken

    def _control_step(self, params: Weights, sample: Array, envs: Envs) -> tuple[Envs, _Taken]:
        obs, first = envs.episodes.obs, envs.episodes.length == 0
        if self.acts_at_random:
            action, info, memories = sample, {}, self._reach(params, envs, obs, first)[1]
        else:
            outputs, memories = self._reach(params, envs, obs, first, below=True, sample=sample)
            action = self.agent.bound(outputs[self.agent.layers[-1].name].command)
            info = {name: x for output in outputs.values() for name, x in output.info.items()}
        episodes, taken = advance(self.env, envs.episodes, action)
        taken = taken._replace(outcome=taken.outcome._replace(metrics=taken.outcome.metrics | info))
        envs = envs._replace(episodes=episodes, memories=memories)
        if not self.skills:
            return envs, _Taken(taken)
        chance = self.skills.redraw_steps and 1 / self.skills.redraw_steps
        redraws = _chances(_keys(envs, _Draw.REDRAW)) < chance
        drawn, done = self._draw_skills(_keys(envs, _Draw.SKILL)), taken.done[:, None]
        skill, change = jnp.where(redraws, drawn, envs.skill), action - envs.last_action
        envs = envs._replace(skill=jnp.where(done, drawn, skill), last_action=action * ~done)
        return envs, _Taken(taken, change, skill)

    def _draw_skills(self, keys: PRNGKeyArray) -> Command:
        skills = self.agent.skill_space
        assert skills

        def draw(key: PRNGKeyArray) -> Array:
            if skills.dimensions:
                return jax.random.normal(key, (skills.dimensions,))
            return jax.random.randint(key, (), 0, skills.count)

        return as_command(skills, jax.vmap(draw)(keys))


def cell_of(plane: Plane, position: Float[Array, "rows 2"]) -> Int[Array, " rows"]:
    scaled = (position - jnp.array([plane.origin])) / jnp.array([plane.cell])
    column, row = jnp.floor(scaled).astype(jnp.int32).T % CELLS
    return row * CELLS + column


def random_proposals(instinct: Layer, keys: PRNGKeyArray) -> Array:
    assert isinstance(instinct, Instinct)
    return instinct.valid(_uniform(instinct.spaces, keys))


def _keys(envs: Envs, purpose: _Draw) -> PRNGKeyArray:
    return jax.vmap(jax.random.fold_in, (0, None))(envs.episodes.key, purpose.value)


def _chances(keys: PRNGKeyArray, size: int = 1) -> Float[Array, "rows size"]:
    return jax.vmap(lambda key: jax.random.uniform(key, (size,)))(keys)


def _uniform(spaces: Spaces, keys: PRNGKeyArray) -> Array:
    low, high = jnp.array([spaces.action_low]), jnp.array([spaces.action_high])
    return low + (high - low) * _chances(keys, spaces.action_size)


def _held(
    advance: Callable[[Envs], tuple[Envs, _Taken]], envs: Envs, steps: int, gamma: float
) -> tuple[Envs, _Taken]:
    """One decision: its reward is the discounted sum of the k that were earned, and it lasts k.

    An environment whose episode ends waits at its next start for the next decision.
    """

    def step(loop: tuple[Envs, Array], _: None) -> tuple[tuple[Envs, Array], Any]:
        envs, ended = loop
        following, taken = advance(envs)
        envs = jax.vmap(select)(ended, envs, following)
        return (envs, ended | taken.transition.done), (taken, ~ended)

    start = (envs, jnp.zeros(len(envs.episodes.length), bool))
    (envs, _), taken = loops.scan(step, start, length=steps)
    return envs, jax.vmap(functools.partial(_as_one_step, gamma), in_axes=1)(*taken)


def _as_one_step(gamma: float, taken: _Taken, counted: Bool[Array, " time"]) -> _Taken:
    """Metrics, and the plain `reward` among them, become means over the decision's steps."""
    duration, outcomes = counted.sum(), taken.transition.outcome
    last: _Taken = jax.tree.map(lambda x: x[duration - 1], taken)
    metrics = outcomes.metrics | {"reward": outcomes.reward}
    outcome = last.transition.outcome._replace(
        reward=jnp.sum(gamma ** jnp.arange(len(counted)) * outcomes.reward, where=counted),
        metrics={name: jnp.mean(x, where=counted) for name, x in metrics.items()},
        overflowed=jnp.sum(outcomes.overflowed, where=counted),
        unconverged=jnp.sum(outcomes.unconverged, where=counted),
        counts=jax.tree.map(lambda x: jnp.tensordot(jnp.float32(counted), x, 1), outcomes.counts),
    )
    return last._replace(transition=last.transition._replace(outcome=outcome, duration=duration))
