"""What a config means: the methods that it uses, and what follows from them together."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from jax.sharding import Mesh

from mcpjax.agents.agent import Agent
from mcpjax.agents.dense import Weights
from mcpjax.agents.player import Keep, Player
from mcpjax.config.schema import Config, PPOConfig
from mcpjax.config.sections import SACConfig
from mcpjax.config.settings import Settings, apply, check_engine, settings_of
from mcpjax.errors import UsageError, unknown
from mcpjax.extensions import Objective
from mcpjax.learning.ppo import RETURNS
from mcpjax.learning.sharding import Sharded
from mcpjax.learning.trainer import Course, Trainer, Updater
from mcpjax.methods.stack import OtherRun, OtherRuns, Stack
from mcpjax.spaces import Skills, Spaces
from mcpjax.task.environment import Environment
from mcpjax.task.episodes import EpisodeStats

PARTS = ("gate", "primitives")
Requirement = tuple[Settings, str]
"""Settings that a run must have, and the reason."""
Uses = Mapping[str, tuple[object, str]]
"""For keys that are separated by spaces: whether they have an effect, and what they are for."""


class Need(NamedTuple):
    """A part of an update's memory."""

    what: str
    numbers: float
    """Of four bytes each."""
    setting: str = ""
    value: int = 0
    """The need goes in proportion to it, if it is given."""


class Measure(NamedTuple):
    """A method's part in an evaluation."""

    metrics: Callable[[Weights, int, EpisodeStats, Any], dict[str, float]]
    """It is given the policy's arrays, the seed, the episodes' totals and what `keep` kept."""
    keep: Keep | None = None


class Method:
    """One part of how a run trains. Every hook is optional, and they are called in this order."""

    title: ClassVar[str] = ""
    """What its keys are for, as an error message says it."""
    keys: ClassVar[str] = ""
    """The settings that it owns, separated by spaces. One that ends in a dot is a whole section."""
    source: ClassVar[str] = ""
    """The setting that names the runs that it starts from."""
    logs: ClassVar[tuple[str, ...]] = ()
    """Its metrics, whose names a task cannot use as well."""

    def __init__(self, scheme: Scheme) -> None:
        """Add any layers to the scheme."""
        self.scheme, self.config = scheme, scheme.config

    @classmethod
    def is_used(cls, config: Config) -> bool:
        return bool(getattr(config, cls.source)) if cls.source else True

    @classmethod
    def stage_keys(cls, scheme: Scheme, recipe: str) -> tuple[str, ...] | None:
        """Return the settings for a stage that trains its source, or None if none is needed."""
        return None if getattr(scheme.config, cls.source) else ()

    @property
    def sources(self) -> Sequence[OtherRun]:
        return self.scheme.sources.get(self.source, ())

    def steps_per_update(self, steps: int) -> int:
        return steps

    def defaults(self) -> Settings:
        """Return the values that a new run gets for keys that the user has not given."""
        return {}

    def check(self) -> None:
        """Refuse settings that contradict this method."""

    def inherits(self) -> Iterable[Requirement]:
        """Yield the layers and methods that come along with its sources."""
        return ()

    def requires(self, explicit: Settings) -> Iterable[Requirement]:
        """Yield the settings that follow from it and from its sources, or refuse those sources."""
        return ()

    def uses(self) -> Uses:
        """Return the keys that have an effect only under some conditions."""
        return {}

    def build(self, stack: Stack) -> None:
        """Add its layers to a new agent."""

    def plan(self, course: Course) -> None:
        """Add its learners and objectives to training."""

    def divides_among(self, devices: int) -> str:
        """Return why an update cannot be spread over so many devices, or nothing if it can."""
        return ""

    def memory(self, agent: Agent, needs: dict[str, Need]) -> None:
        """Add what it needs, or change what the methods before it do."""

    def updater(self, course: Course, mesh: Mesh | None) -> Updater | None:
        """Return what replaces the `Trainer`, if anything does."""
        return None

    def measure(self, player: Player, episodes: int, skill: Any) -> Measure | None:
        return None

    def rank(self, scores: Mapping[str, float], rank: float) -> float:
        """Return what the best policy has most of, from the rank that it has so far."""
        return rank

    def accepts(self, row: Mapping[str, float]) -> bool:
        """Return False for a row of metrics.csv whose policy any accepted one beats."""
        return True


class Scheme:
    def __init__(self, config: Config, kinds: Sequence[type[Method]], sources: OtherRuns) -> None:
        self.config, self.kinds, self.sources = config, kinds, sources
        self.layers = ["policy"]
        """In the order of data flow."""
        self.guards: set[str] = set()
        """The layers that guard the others, and have a reward of their own."""
        self.batch: PPOConfig | SACConfig = config.ppo
        """The section of the learner."""
        self.skills: Skills | None = None
        """What the first layer must be told, if it learns skills."""
        self.is_reusable = True
        """Whether its policy can be trained further, or be a part of another run's."""
        self.compiles_seed = False
        """Whether runs that differ in their seed need different programs."""
        self.methods = [kind(self) for kind in kinds if kind.is_used(config)]

    def of(self, config: Config) -> Scheme:
        """Return the scheme of another run."""
        return Scheme(config, self.kinds, {})

    @property
    def top(self) -> str:
        return self.layers[0]

    @property
    def driver(self) -> str:
        """The layer that proposes the action."""
        return next(name for name in reversed(self.layers) if name not in self.guards)

    @functools.cached_property
    def trained(self) -> dict[str, tuple[str, ...]]:
        """The layers that train, each with the parts of it that train if those were named."""
        driver, words = self.driver, self.config.trains or ("policy",)
        meanings = {name: name for name in self.layers} | {"policy": self.top}
        meanings |= {"skills": driver} if self.skills else {}
        if driver != self.top or self.config.policy.kind == "mcp":
            meanings |= dict.fromkeys(PARTS, driver)
        for word in words:
            if word not in meanings:
                if word not in ("selector", "skills", "instinct", *PARTS):
                    raise unknown("layer in trains", word, meanings)
                raise UsageError(
                    f"trains lists '{word}', but this run has no such layer. "
                    f"It has: {', '.join(meanings)}."
                )
        parts = tuple(word for word in PARTS if word in words)
        if any(meanings[word] == driver and word not in PARTS for word in words):
            # The primitives of other runs are no part of a new gate, so they train only if named.
            parts = PARTS if "primitives" in parts and driver == self.top else ()
        chosen = {meanings[word] for word in words}
        return {name: parts if name == driver else () for name in self.layers if name in chosen}

    @property
    def trains_policy(self) -> bool:
        """Whether any layer learns from the task's reward, or from an objective over it."""
        return bool(self.trained.keys() - self.guards)

    @property
    def steps_per_update(self) -> int:
        steps = self.batch.batch_size
        for method in self.methods:
            steps = method.steps_per_update(steps)
        return steps

    @property
    def warm_up_steps(self) -> int:
        """`normalize.warmup_steps`, rounded up to whole rollouts."""
        return (
            -(-self.config.normalize.warmup_steps // self.batch.batch_size) * self.batch.batch_size
        )

    @property
    def updates(self) -> int:
        return -(-(self.config.steps - self.warm_up_steps) // self.steps_per_update)

    @property
    def eval_episodes(self) -> int:
        """`eval.episodes`, or more so that every skill plays."""
        return max(self.config.eval.episodes, self.skills.count if self.skills else 1)

    def check(self) -> Scheme:
        self.config.task.check()
        check_engine(self.config)
        # The later methods are the more particular, and so are their messages.
        for method in reversed(self.methods):
            method.check()
        return self

    def settle(self, hook: Callable[[Method], Iterable[Requirement]], explicit: Settings) -> Scheme:
        """Put in what each method requires. It is an error if the user asked for something else."""
        scheme = self
        for kind in self.kinds:
            for needed, reason in (
                x for each in scheme.methods if type(each) is kind for x in hook(each)
            ):
                asked = settings_of(scheme.config)
                for key, value in needed.items():
                    if key in explicit and asked[key] != value:
                        raise UsageError(
                            f"{key} is {asked[key]}, but {reason} needs {value}. Leave {key} out."
                        )
                scheme = Scheme(apply(scheme.config, needed), self.kinds, self.sources)
        return scheme

    def why_unused(self, key: str) -> str:
        """Return what the setting is for, if that is not part of this run."""
        owners = [kind for kind in self.kinds if _is_among(key, kind.keys)]
        if owners and not any(type(method) in owners for method in self.methods):
            return owners[-1].title
        uses = (pair for method in self.methods for pair in method.uses().items())
        return next((why for keys, (used, why) in uses if _is_among(key, keys) and not used), "")

    def stack(
        self,
        task: Spaces,
        earlier: Agent | None = None,
        announce: Callable[[str], None] | None = None,
    ) -> Stack:
        stack = Stack(task, self.layers, earlier, announce)
        for method in self.methods:
            method.build(stack)
        # A layer that learns measures the scale of its rewards anew, since they may have changed.
        scales = tuple(
            x for name in self.trained for x in stack.layers[name].stored({f"{RETURNS}/": 0})
        )
        stack.given = {name: x for name, x in stack.given.items() if not name.startswith(scales)}
        return stack

    def course(self, env: Environment, agent: Agent) -> Course:
        for name in env.reductions.keys() & {x for method in self.methods for x in method.logs}:
            raise UsageError(
                f"The task logs a metric called {name}, and so does this run's method. Rename "
                "the metric in log_metrics."
            )
        sizes = self.batch, self.steps_per_update, self.updates, self.warm_up_steps
        course = Course(env, agent, {}, *sizes, self.config.safety.turn_updates, env.staggered)
        for method in self.methods:
            method.plan(course)
        return course

    def updater(self, course: Course, mesh: Mesh | None = None) -> Updater:
        """With a mesh, its update is spread over those devices."""
        for method in self.methods:
            if own := method.updater(course, mesh):
                return own
        return Trainer(course) if mesh is None else Sharded(course, mesh)

    def add_objective(self, course: Course, name: str, objective: Objective, *replays: str) -> None:
        """Add it to the phase of every layer but the guards."""
        for layer in course.phases.keys() - self.guards:
            course.phases[layer] = course.phases[layer].with_objective(name, objective, *replays)


def scheme_of_source(method: Method, source: OtherRun) -> Scheme:
    """Return the source's scheme. A policy that learnt under a guard is used only under one."""
    theirs = method.scheme.of(source.config())
    if theirs.is_reusable and theirs.guards and not method.scheme.guards:
        raise UsageError(
            f"--{method.source} {source.name} is a policy that relies on its instinct. "
            f"Add --instinct {source.name}, or give another instinct."
        )
    return theirs


def policy_stage_keys(config: Config) -> tuple[str, ...] | None:
    """A recipe trains no earlier policy if the user has given one in any way."""
    return None if config.primitives or config.skills or config.init else ("discovery.",)


def first_given(given: Mapping[str, object]) -> str:
    return next((name for name, value in given.items() if value), "")


def _is_among(key: str, keys: str) -> bool:
    return any(key == each or (each[-1] == "." and key.startswith(each)) for each in keys.split())
