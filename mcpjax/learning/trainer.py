"""The update of any stack of layers. Each that learns has a phase, and the phases take turns."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from mcpjax.agents.agent import Agent
from mcpjax.agents.dense import Weights
from mcpjax.config.schema import PPOConfig
from mcpjax.config.sections import SACConfig
from mcpjax.learning.collector import Collector, Envs, SkillDraws, random_proposals
from mcpjax.learning.learner import Assignment, LearnerState, Phase
from mcpjax.learning.objectives import Objectives, Optimisers, example_step
from mcpjax.learning.ordering import after
from mcpjax.learning.rollout import Mean, Metrics, rollout_metrics
from mcpjax.task.environment import Demonstrations, Environment

TrainingState = Any
"""One pytree of arrays. A checkpoint of it is all that an exact resume needs."""
_OF_CRITICS = {"value", "cost_value", "q", "privileged"}


@dataclass
class Course:
    """All that a `Trainer` is to do. Each of a run's methods fills in its part."""

    env: Environment
    agent: Agent
    phases: dict[str, Phase]
    """By layer, in the order of the layers."""
    batch: PPOConfig | SACConfig
    steps_per_update: int
    """In control steps."""
    updates: int
    warm_up_steps: int = 0
    turn_updates: int = 1
    staggered: bool = False
    skills: SkillDraws | None = None
    feature_size: int = 0
    prepare: Callable[[Weights], Weights] = dict
    """A change to the arrays of a new agent."""
    demonstrate: Callable[[], Demonstrations] | None = None
    """It takes seconds, so it is called only once the run is known to be sound."""
    digests: dict[str, str] = dataclasses.field(default_factory=dict)
    """Hashes of the user's code that training calls, besides the task's and the objectives'."""
    classes: tuple[type, ...] = ()
    """The user's classes that training calls, besides the task and the network."""

    def arrays(self) -> dict[str, Any]:
        """Return the arrays that an `Updater` takes as an argument."""
        shown = {"demonstrations": self.demonstrate()} if self.demonstrate else {}
        learner = {name: np.float32(x) for name, x in self.batch.tunables.items()}
        own = {"updates": np.float32(self.updates), "learner": learner}
        return self.env.context.arrays | shown | own


class Updater(Protocol):
    """What the host loop knows of training: a `Trainer`, on one device or more, or an evolution."""

    course: Course

    def init(self, key: PRNGKeyArray, given: Weights, arrays: Any) -> TrainingState:
        """`given` has the weights from other runs, and `arrays` those of the task's context."""
        ...

    def update(
        self, state: TrainingState, updates_left: Float[Array, ""], arrays: Any
    ) -> tuple[TrainingState, Metrics]:
        """It is pure. The count of steps stays on the host, where it cannot overflow."""
        ...

    def params(self, state: TrainingState) -> Weights:
        """Return the arrays that the agent acts with."""
        ...

    def visited(self, state: TrainingState) -> Any:
        """Return the task's states that the policy is now in, if episodes outlast an update."""
        ...

    def stretched(self, state: TrainingState, done: int) -> TrainingState:
        """Return the state with the schedules of a run that always had the present budget."""
        ...


class TrainerState(NamedTuple):
    """Checkpoints store these fields by name."""

    params: Weights
    """Frozen arrays too, so that they are arguments of the compiled update and not constants."""
    learners: dict[str, LearnerState]
    """By the name of the layer that each trains."""
    envs: Envs
    shared: dict[str, Array]
    progress: Float[Array, ""]
    turn: Int[Array, ""] | None
    """With several phases: the updates since the first one's turn last began."""
    key: PRNGKeyArray


class Trainer:
    def __init__(self, course: Course, axis_name: str | None = None) -> None:
        self.course, self._axis_name = course, axis_name
        self.jobs = {name: assignment(course, name, axis_name) for name in course.phases}
        self.learners = {name: job.phase.learner(job) for name, job in self.jobs.items()}
        # The last layer goes first, so that an instinct learns before the policy that it guards.
        self.turns = [name for name, phase in reversed(course.phases.items()) if phase.trains]

    def init(self, key: PRNGKeyArray, given: Weights, arrays: Any) -> TrainerState:
        return self._tuned(arrays)._init(key, given, arrays)

    def update(
        self, state: TrainerState, updates_left: Float[Array, ""], arrays: Any
    ) -> tuple[TrainerState, Metrics]:
        return self._tuned(arrays)._update(state, updates_left, arrays)

    def params(self, state: TrainerState) -> Weights:
        return state.params

    def visited(self, state: TrainerState) -> Any:
        return state.envs.episodes.state

    def stretched(self, state: TrainerState, done: int) -> TrainerState:
        learners = state.learners.items()
        updates = self.course.updates
        return state._replace(
            learners={k: self.learners[k].stretched(x, done, updates) for k, x in learners}
        )

    def collector(self, layer: str, env: Environment) -> Collector:
        course, (phase, own, *_) = self.course, self.jobs[layer]
        return Collector(
            course.agent,
            env,
            own,
            course.batch.gamma,
            phase.hold,
            phase.random_share,
            course.skills,
        )

    def _tuned(self, arrays: Any) -> Self:
        """Return a copy whose learners take their float settings from `arrays`."""
        trainer = copy.copy(self)
        batch = dataclasses.replace(self.course.batch, **arrays["learner"])
        trainer.course = dataclasses.replace(self.course, batch=batch)
        trainer.learners = {name: copy.copy(x) for name, x in self.learners.items()}
        for name in self.turns:
            trainer.learners[name].config = batch
        return trainer

    def _init(self, key: PRNGKeyArray, given: Weights, arrays: Any) -> TrainerState:
        course, keys, count = self.course, _keys(key), self.course.batch.envs
        params, optimisers = Weights(), dict[str, Optimisers]()
        for name, learner in self.learners.items():
            theirs, optimisers[name] = self.jobs[name].objectives.init(keys)
            params |= learner.arrays(next(keys)) | theirs
        params = course.prepare(params)
        given = {k: x for k, x in given.items() if k in params or k in course.agent.shapes}
        if any(x.shape != params[k].shape for k, x in given.items() if k in params):
            # The privileged observation has another size, so the critics start anew.
            given = {k: x for k, x in given.items() if not _OF_CRITICS & set(k.split("/"))}
        params |= given
        learners = {name: self.learners[name].init(params, optimisers[name]) for name in self.turns}
        env = course.env.given(arrays=arrays, progress=jnp.float32(0))
        envs = self.collector(self.turns[0], env).begin(count, next(keys), course.staggered)
        for name in self.turns:
            if course.phases[name].random_share is not None:
                each = jax.random.split(next(keys), count)
                envs = envs._replace(random_actions=random_proposals(self.jobs[name].layer, each))
        turn = jnp.int32(0) if len(self.turns) > 1 else None
        state = TrainerState(
            params, learners, envs, env.context.shared, jnp.float32(0), turn, next(keys)
        )
        return self._warm_up(state, env, next(keys)) if course.warm_up_steps else state

    def _update(
        self, state: TrainerState, updates_left: Float[Array, ""], arrays: Any
    ) -> tuple[TrainerState, Metrics]:
        updates = arrays["updates"]
        # A run that is given more steps is at a smaller share of them, but keeps its progress.
        progress = jnp.maximum(state.progress, (updates - 1 - updates_left) / updates)
        state = state._replace(progress=progress)
        if state.turn is None:
            return self._train(self.turns[0], state, updates_left, arrays)
        length, left = self.course.turn_updates, updates_left / len(self.turns)
        turns = [jax.jit(functools.partial(self._train, layer)) for layer in self.turns]
        reported = [turn.eval_shape(state, left, arrays)[1] for turn in turns]
        branches = [functools.partial(_reporting_alike, turn, reported) for turn in turns]
        index, following = (
            _of_all_seeds(state.turn) // length,
            (state.turn + 1) % (len(turns) * length),
        )
        state, metrics = jax.lax.switch(index, branches, state, left, arrays)
        whose = {f"{x}_turn": (index == i).astype(jnp.int32) for i, x in enumerate(self.turns)}
        return state._replace(turn=following), metrics | whose

    def _train(
        self, layer: str, state: TrainerState, left: Array, arrays: Any
    ) -> tuple[TrainerState, Metrics]:
        course, keys = self.course, _keys(state.key)
        env = course.env.given(arrays=arrays, shared=state.shared, progress=state.progress)
        # Every phase takes as many control steps.
        decisions = course.steps_per_update // course.batch.envs // (course.phases[layer].hold or 1)
        envs, rollout = self.collector(layer, env).collect(state.params, state.envs, decisions)
        params, learnt, metrics = self.learners[layer].update(
            state.params, state.learners[layer], rollout, left, keys
        )
        counts = jax.tree.map(lambda x: x.sum(axis=(0, 1)), rollout.transitions.outcome.counts)
        counts = after(params, counts, self._axis_name)
        shared = env.next_shared(jax.lax.psum(counts, self._axis_name or ()))
        learners = state.learners | {layer: learnt}
        state = state._replace(
            params=params, learners=learners, envs=envs, shared=shared, key=next(keys)
        )
        return state, rollout_metrics(rollout, env.reductions) | metrics

    def _warm_up(self, state: TrainerState, env: Environment, key: PRNGKeyArray) -> TrainerState:
        """Start the first layer's statistics on random actions, in episodes of their own."""
        batch, name = self.course.batch, self.course.agent.top.name
        collector = dataclasses.replace(self.collector(name, env), hold=0, acts_at_random=True)

        def gather(carry: Any, last: Array) -> tuple[Any, None]:
            params, learner, envs = carry
            envs, rollout = collector.collect(params, envs, batch.rollout_steps)
            return (*self.learners[name].warm_up(params, learner, rollout, last), envs), None

        count = self.course.warm_up_steps // batch.batch_size
        start = state.params, state.learners[name], collector.begin(batch.envs, key)
        (params, learner, _), _ = jax.lax.scan(gather, start, jnp.arange(count) == count - 1)
        return state._replace(params=params, learners=state.learners | {name: learner})


def assignment(course: Course, name: str, axis_name: str | None = None) -> Assignment:
    phase, layer = course.phases[name], course.agent.layer(name)
    example = example_step(course.agent, layer, course.env, course.feature_size)
    return Assignment(
        phase, layer, Objectives(phase.objectives, layer, axis_name), example, axis_name
    )


def _keys(key: PRNGKeyArray) -> Iterator[PRNGKeyArray]:
    """Yield new keys without end. One split makes a batch of them."""
    while True:
        key, *batch = jax.random.split(key, 8)
        yield from batch


@jax.custom_batching.custom_vmap
def _of_all_seeds(turn: Array) -> Array:
    """Seeds that train together are at the same turn, so a `switch` need run only one branch."""
    return turn


_of_all_seeds.def_vmap(lambda size, batched, turn: (turn[0], False))


def _reporting_alike(
    turn: Any, reported: list[Metrics], state: TrainerState, left: Array, arrays: Any
) -> tuple[TrainerState, Metrics]:
    """A metric that only some phases have becomes a mean over one update, or over none."""
    state, metrics = turn(state, left, arrays)
    for name in {name for each in reported for name in each}:
        if not all(name in each for each in reported):
            metrics[name] = Mean(jnp.float32(metrics.get(name, 0)), jnp.int32(name in metrics))
    return state, metrics
