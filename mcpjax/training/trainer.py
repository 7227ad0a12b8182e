"""The update of any stack of layers. Each that learns has a phase, and the phases take turns."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from mcpjax.agents.agent import Agent
from mcpjax.agents.environment import Envs, LayerEnv, WarmUpEnv, new_envs, random_proposals
from mcpjax.agents.rollout import Mean, Metrics, Rollout, rollout_metrics
from mcpjax.config.phases import Phase, phases
from mcpjax.config.schema import Config
from mcpjax.errors import UsageError
from mcpjax.learners import LEARNERS
from mcpjax.learners.learner import Learner, LearnerState
from mcpjax.networks.module import Weights
from mcpjax.objectives.objective import Objectives, Setting
from mcpjax.objectives.visits import cell_finder
from mcpjax.tasks.episodes import begin_all, begin_staggered
from mcpjax.tasks.stacked import stacked
from mcpjax.tasks.task import Task
from mcpjax.tasks.traits import in_training, with_progress
from mcpjax.tasks.with_skills import Features, WithSkills
from mcpjax.teachers.advice import Advice

_OF_SKILLS = ("slack", "multiplier", "novelty", "state_entropy", "coverage_cells")
_OF_VISITS = ("visit_bonus", "visited_cells")
"""Metrics that only some runs log. The names of all others are refused when a task is built."""
_OF_CRITICS = {"value", "cost_value", "q", "privileged"}


class TrainerState(NamedTuple):
    """Checkpoints store these fields by name."""

    params: Weights
    """Frozen arrays too, so that they are arguments of the compiled update and not constants."""
    learners: dict[str, LearnerState]
    """By the name of the layer that each trains."""
    envs: Envs
    turn: Int[Array, ""] | None
    """With several phases: the updates since the first one's turn last began."""
    key: PRNGKeyArray


class Running(NamedTuple):
    """A phase, with what carries it out."""

    phase: Phase
    env: LayerEnv
    objectives: Objectives
    learner: Learner


class Trainer:
    def __init__(
        self,
        config: Config,
        task: Task,
        agent: Agent,
        axis_name: str | None = None,
        whole: Config | None = None,
        advice: Advice | None = None,
    ) -> None:
        """With several devices, `config` has only this one's share of the `whole` one's batch."""
        self.config, self.agent, self.steps_per_update = config, agent, config.steps_per_update
        _refuse_taken_metrics(config, task)
        self.task = _as_trained_on(config, task, agent)
        self._find_cell = cell_finder(task) if config.visit_bonus else None
        self._updates, self._lessons = float((whole or config).updates), (whole or config).lessons
        self._advice = advice
        self._all = [self._running(phase, axis_name) for phase in phases(config)]
        # The last layer goes first, so that an instinct learns before the policy that it guards.
        self.phases = {each.phase.layer: each for each in self._all[::-1] if each.phase.trains}

    def init(self, key: PRNGKeyArray, given: Weights) -> TrainerState:
        config, keys, count = self.config, _keys(key), self.config.sizes.envs
        params: Weights = {}
        optimisers = {}
        for phase, _, objectives, learner in self._all:
            params |= learner.arrays(next(keys))
            params, optimisers[phase.layer] = objectives.init(params, keys)
        given = {k: x for k, x in given.items() if k in params or k in self.agent.shapes}
        if any(x.shape != params[k].shape for k, x in given.items() if k in params):
            # The privileged observation is another, so the critics start anew.
            given = {k: x for k, x in given.items() if not _OF_CRITICS & set(k.split("/"))}
        params |= given
        learners = {k: x.learner.init(params, optimisers[k]) for k, x in self.phases.items()}
        staggered = config.task.staggered or config.discovers
        episodes = (begin_staggered if staggered else begin_all)(self.task, count, next(keys))
        envs = new_envs(self.agent, episodes)
        envs = envs._replace(cost=jnp.zeros(count) if config.task.has_cost else None)
        if config.discovers or config.has_instinct or config.warm_up_steps:
            random_key = next(keys)
        if "instinct" in self.phases:
            proposals = random_proposals(self.agent.layer("instinct"), count, random_key)
            envs = envs._replace(random_actions=proposals)
        turn = jnp.int32(0) if len(self.phases) > 1 else None
        state = TrainerState(params, learners, envs, turn, next(keys))
        return self._warm_up(state, random_key) if config.warm_up_steps else state

    def update(
        self, state: TrainerState, updates_left: Float[Array, ""]
    ) -> tuple[TrainerState, Metrics]:
        episodes, updates = state.envs.episodes, self._updates
        inner = with_progress(self.task, episodes.state, (updates - 1 - updates_left) / updates)
        state = state._replace(envs=state.envs._replace(episodes=episodes._replace(state=inner)))
        if state.turn is None:
            return self._train(next(iter(self.phases)), state, updates_left)
        length, left = self.config.safety.turn_updates, updates_left / len(self.phases)
        turns = [jax.jit(functools.partial(self._train, layer)) for layer in self.phases]
        reported = [turn.eval_shape(state, left)[1] for turn in turns]
        branches = [functools.partial(_reporting_alike, turn, reported) for turn in turns]
        index, following = state.turn // length, (state.turn + 1) % (len(turns) * length)
        state, metrics = jax.lax.switch(index, branches, state, left)
        whose = {f"{x}_turn": (index == i).astype(jnp.int32) for i, x in enumerate(self.phases)}
        return state._replace(turn=following), metrics | whose

    def params(self, state: TrainerState) -> Weights:
        return state.params

    def collect(self, layer: str, state: TrainerState, key: PRNGKeyArray) -> tuple[Envs, Rollout]:
        """Every phase takes as many control steps."""
        phase, env, *_ = self.phases[layer]
        decisions = self.steps_per_update // self.config.sizes.envs // (phase.hold or 1)
        return env.collect(state.params, state.envs, decisions, key)

    def _train(self, layer: str, state: TrainerState, left: Array) -> tuple[TrainerState, Metrics]:
        keys = _keys(state.key)
        envs, rollout = self.collect(layer, state, next(keys))
        params, learnt, metrics = self.phases[layer].learner.update(
            state.params, state.learners[layer], rollout, left, keys
        )
        state = TrainerState(params, state.learners | {layer: learnt}, envs, state.turn, next(keys))
        return state, rollout_metrics(rollout) | metrics

    def _warm_up(self, state: TrainerState, key: PRNGKeyArray) -> TrainerState:
        """Start the first layer's statistics on random actions, in episodes of their own."""
        sizes, name = self.config.sizes, self.agent.top.name
        env = WarmUpEnv(self.agent, self.task, self.agent.top, sizes.gamma)

        def gather(carry: Any, step: tuple[PRNGKeyArray, Array]) -> tuple[Any, None]:
            (params, learner, envs), (key, last) = carry, step
            envs, rollout = env.collect(params, envs, sizes.rollout_steps, key)
            return (*self.phases[name].learner.warm_up(params, learner, rollout, last), envs), None

        count = self.config.warm_up_steps // sizes.batch_size
        keys = jax.random.split(key, count + 1)
        envs = new_envs(self.agent, begin_all(self.task, sizes.envs, keys[0]))
        start, steps = (state.params, state.learners[name], envs), jnp.arange(count) == count - 1
        (params, learner, _), _ = jax.lax.scan(gather, start, (keys[1:], steps))
        return state._replace(params=params, learners=state.learners | {name: learner})

    def _running(self, phase: Phase, axis_name: str | None) -> Running:
        layer, gamma = self.agent.layer(phase.layer), self.config.sizes.gamma
        setting = Setting(self.config, self.task, layer, axis_name, self._advice, self._lessons)
        objectives = Objectives(phase.objectives, setting)
        cells = self._find_cell if "visits" in objectives else None
        taught = phase.learner == "imitation"
        env = LayerEnv(
            self.agent, self.task, layer, gamma, phase.hold, phase.random_share, cells, taught
        )
        return Running(phase, env, objectives, LEARNERS[phase.learner](phase, setting, objectives))


def _refuse_taken_metrics(config: Config, task: Task) -> None:
    """Raise if this run's method would overwrite a metric of a user's task."""
    taken = [*_OF_SKILLS * config.discovers, *_OF_VISITS * bool(config.visit_bonus)]
    for name in task.scoring.metrics if hasattr(task, "scoring") else ():
        if name in taken:
            raise UsageError(
                f"The task logs a metric called {name}, and so does this run's method. Rename "
                "the metric in log_metrics."
            )


def _as_trained_on(config: Config, task: Task, agent: Agent) -> Task:
    task = in_training(task)
    if not agent.skill_space:
        return stacked(task, agent.frames)
    discovery = config.discovery
    # A state could not tell a discriminator about a skill that was drawn a moment ago.
    redraw_steps = 0 if discovery.objective == "mi" else discovery.redraw_steps
    features = Features(task, discovery.features)
    return WithSkills(task, agent.frames, agent.skill_space, features, redraw_steps)


def _keys(key: PRNGKeyArray) -> Iterator[PRNGKeyArray]:
    """The order in which they are taken decides what a seed gives, so it does not change."""
    keys = jax.random.split(key, 12)
    return (keys[index] for index in range(len(keys)))


def _reporting_alike(
    turn: Any, reported: list[Metrics], state: TrainerState, left: Array
) -> tuple[TrainerState, Metrics]:
    """A metric that only some phases have becomes a mean over one update, or over none."""
    state, metrics = turn(state, left)
    for name in {name for each in reported for name in each}:
        if not all(name in each for each in reported):
            metrics[name] = Mean(jnp.float32(metrics.get(name, 0)), jnp.int32(name in metrics))
    return state, metrics
