"""Starting runs, or taking them up again. Those that differ only in their seed share a program."""

import contextlib
import dataclasses
import functools
import json
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from mcpjax import hardware
from mcpjax.agents.agent import Agent
from mcpjax.compile_cache import use_compile_cache
from mcpjax.config.schema import Config
from mcpjax.config.settings import apply
from mcpjax.config.tasks import TaskConfig
from mcpjax.errors import EngineFailure, TrainingError, UsageError
from mcpjax.evaluation.evaluators import Evaluator, WithCost, make_evaluator
from mcpjax.lanes import lowering
from mcpjax.loggers.progress import Display
from mcpjax.networks.blocks import network_precision
from mcpjax.physics.choice import candidates
from mcpjax.runner import distributed
from mcpjax.runner.changes import checked_fingerprint, refuse_unlike_sources, with_own_methods
from mcpjax.runner.devices import choose_mesh
from mcpjax.runner.initial import (
    StartingPoint,
    blank_arrays,
    origins,
    starting_point,
    with_weights_of,
)
from mcpjax.runner.loop import train_to_budget
from mcpjax.runner.memory import check_memory, explaining_exhaustion, is_exhaustion
from mcpjax.runner.plan import Plan
from mcpjax.runner.program import Program, in_background
from mcpjax.runner.recorder import Hook, Recorder, Tracker, as_columns
from mcpjax.runner.schedules import extended_at, stretched
from mcpjax.runner.watcher import Watcher
from mcpjax.runner.worker import brief_workers
from mcpjax.signals import deferred_signals
from mcpjax.storage.checkpoints import Checkpoint, import_orbax, load_checkpoint
from mcpjax.storage.folder import RunFolder
from mcpjax.storage.metrics_file import read_metrics
from mcpjax.storage.policies import StoredPolicy, best_score
from mcpjax.tasks.engine_check import EngineCheck
from mcpjax.tasks.fingerprint import Fingerprint
from mcpjax.tasks.pools import Pool
from mcpjax.tasks.registry import OTHER_ENGINES, Choice, choose_engine, make_task, solver_of
from mcpjax.tasks.task import Task
from mcpjax.training.choice import make_method
from mcpjax.training.method import Method, TrainingState

MakeHooks = Callable[[Config, RunFolder, Display], Sequence[Hook]]


class _Unstarted(EngineFailure):
    """Nothing has been written, and there is another engine to try."""


class _Run(NamedTuple):
    plan: Plan
    config: Config
    """As it is stored."""
    task: Task
    engine: str
    origin: StartingPoint
    about: dict[str, Any]
    """For run.json."""


def check(plan: Plan, seeds: int) -> None:
    """Refuse now what any stage would later. It builds each, and trains and writes nothing."""
    use_compile_cache()
    planned: dict[str, StoredPolicy] = {}
    fingerprints: dict[str, Fingerprint] = {}
    for stage in plan.stages():
        config = stage.config
        task = choose_engine(config.task, config.physics, _engine_so_far(stage), False).task
        found = fingerprints[str(stage.folder.path)] = checked_fingerprint(stage, task)
        origin = starting_point(config, task.spaces, stage.sources, None, stage.weights, planned)
        refuse_unlike_sources(stage, found, fingerprints)
        agent = (with_weights_of(stage.weights, origin)[0] if stage.weights else origin).agent
        mesh = choose_mesh(config, say=lambda message: None)
        check_memory(config, agent, seeds / (mesh.size if mesh else 1))
        # Demonstrations take seconds, and nothing but their absence could be refused.
        make_method(apply(config, {"imitation.starts": 0}), task, agent, mesh, origin.advice)
        planned[str(stage.folder.path)] = StoredPolicy(agent, blank_arrays(agent), 0, None)


def check_unchanged(plan: Plan) -> None:
    """For a run that is finished, whose results must not pass for those of an edited task."""
    use_compile_cache()
    with jax.default_device(hardware.cpu()):
        checked_fingerprint(plan, make_task(plan.config.task, "native"))


def run_plans(
    plans: Sequence[Plan], display: Display, hooks: MakeHooks, launched: float, watcher: Watcher
) -> None:
    use_compile_cache()

    @functools.cache
    def choose(task: TaskConfig, asked: str, first: str) -> Choice:
        choice = choose_engine(task, asked, first, check_mjx=False)
        (display.warn if choice.failures or choice.caveat else display.say)(str(choice))
        return choice

    def train(group: list[_Run]) -> None:
        config, engine = group[0].config, group[0].engine
        try:
            with explaining_exhaustion(config, len(group)):
                return _train(group, display, hooks, launched, watcher)
        except _Unstarted as failure:
            display.warn(str(failure))
        engines = candidates(config.physics)
        task, engine, *_ = choose(config.task, config.physics, engines[engines.index(engine) + 1])
        train([run._replace(task=task, engine=engine) for run in group])

    groups: dict[object, list[_Run]] = {}
    for plan in plans:
        task, engine, *_ = choose(plan.config.task, plan.config.physics, _engine_so_far(plan))
        run = _prepared(plan, task, engine, display)
        groups.setdefault(_what_is_compiled(run), []).append(run)
    for group in sorted(groups.values(), key=len, reverse=True):
        train(group)


def _engine_so_far(plan: Plan) -> str:
    """Return the engine that a resumed run has trained on, if the device is of the same kind.

    `auto` stays on that engine, since no other would go on with the same bits.
    """
    stored = plan.folder.manifest() if plan.step else {}
    engine, device = stored.get("engine"), stored.get("device", "")
    same_device = device.endswith(jax.devices()[0].device_kind)
    return str(engine) if same_device and engine in candidates(plan.config.physics) else ""


def _prepared(plan: Plan, task: Task, engine: str, display: Display) -> _Run:
    """All that the run will read of its folder is read here, before anything is written."""
    found, config = checked_fingerprint(plan, task), plan.sources.as_copies(plan.config)
    before = plan.folder if plan.resumes else plan.weights
    origin = starting_point(config, task.spaces, plan.sources, display.say, before)
    refuse_unlike_sources(plan, found, {})
    stored = before.manifest() if before else {"parts": origins(plan.sources, origin)}
    weights: Any = stored.get("weights")
    if plan.weights:
        origin, steps = with_weights_of(plan.weights, origin)
        weights = {
            "from": plan.weights.path.relative_to(plan.folder.path).as_posix(),
            "steps": steps,
        }
    elif weights and not plan.step:
        origin, _ = with_weights_of(RunFolder.open(plan.folder.path / weights["from"]), origin)
    read_metrics(plan.folder.metrics_file)
    try:
        best_score(plan.folder)
    except UsageError as error:
        raise UsageError(f"{error} Delete it, and the next scoring chooses a new best.") from None
    about = {"recipe": plan.recipe, "parts": stored.get("parts", []), "weights": weights}
    about["extended_at"] = extended_at(plan)
    if plan.step and "untrained" in stored:
        about["untrained"] = stored["untrained"]
    about["task"] = with_own_methods(found, plan, task, origin.agent)
    return _Run(plan, config, task, engine, origin, about)


def _what_is_compiled(run: _Run) -> object:
    """With the step, since a group keeps one count of the updates that are left."""
    seed = run.config.seed if run.config.discovery.masks == "random_window" else 0
    config = dataclasses.replace(run.config, seed=seed)
    return config, json.dumps(run.origin.agent.spec), run.plan.step, run.engine


def _train(
    group: list[_Run], display: Display, hooks: MakeHooks, launched: float, watcher: Watcher
) -> None:
    """Nothing is written until all that can be refused has been."""
    config, agent = group[0].config, group[0].origin.agent
    engine, mesh = group[0].engine, choose_mesh(config, display.say)
    devices = mesh.size if mesh else 1
    check_memory(config, agent, len(group) / devices)
    if config.teacher and distributed.joined():
        raise UsageError("--teacher RUN is for one process. Several can share imitation.script.")
    method = make_method(config, group[0].task, agent, mesh, group[0].origin.advice)
    with _starting(engine, is_last=engine == candidates(config.physics)[-1]):
        like, starting = _starts(group, method)
        program = Program(method, like, len(group), mesh, engine, config.precision)
        # MJX's step compiles for the check while the update compiles.
        (engine_check := EngineCheck(group[0].task)).require_agreement()
        evaluator = _judge(config, agent, engine)
        starts = starting()
        states = jax.tree.map(lambda *each: np.stack(each), *(start.state for start in starts))
        # The scores and the import take place while the update compiles.
        for run, start in zip(group, starts, strict=True):
            if config.eval.every and not run.plan.step:
                scores = as_columns(evaluator(method.params(start.state), run.config.seed))
                run.about["untrained"] = {k: x for k, x in scores.items() if math.isfinite(x)}
        if hardware.has_accelerator():
            import_orbax()
            if config.eval.every and group[0].plan.step:
                evaluator(method.params(starts[0].state), config.seed)
            if not distributed.joined():
                program.try_out(states)
    device = (f"{devices} x " if mesh else "") + jax.devices()[0].device_kind
    try:
        with deferred_signals():
            for run in group:
                seeds = [each.config.seed for each in group]
                folder = run.plan.folder
                physics = {"engine": engine, "solver": solver_of(run.task), "device": device}
                folder.describe(run.config, **physics, seeds=seeds, **run.about)
                if not run.plan.resumes:
                    run.plan.sources.copy_into(folder)
        brief_workers(config, engine, agent, states)
        trackers = []
        with contextlib.ExitStack() as stack:
            for run, start in zip(group, starts, strict=True):
                own = hooks(run.config, run.plan.folder, display)
                recorder = Recorder(run.plan.folder, run.config, method, start.step, own)
                stack.callback(recorder.close)
                trackers.append(Tracker(recorder, evaluator, display, start, launched))
            import_orbax()
            program.start(states)
            train_to_budget(config, program, trackers, display, watcher, engine_check)
    except OSError as error:
        path = group[0].plan.folder.path
        raise TrainingError(
            f"Cannot write to {path.parent if len(group) > 1 else path}: "
            f"{error.strerror or error}. "
            "The last checkpoint stays, and the same command resumes from it."
        ) from error


@contextlib.contextmanager
def _starting(engine: str, is_last: bool) -> Iterator[None]:
    try:
        yield
    except EngineFailure as error:
        if not is_last:
            raise _Unstarted(str(error)) from error
        raise EngineFailure(f"{error} {OTHER_ENGINES}") from error
    except jax.errors.JaxRuntimeError as error:
        if not is_last:
            raise _Unstarted.caused_by(engine, error) from error
        if is_exhaustion(error):
            raise
        raise EngineFailure.caused_by(engine, error) from error


def _judge(config: Config, agent: Agent, engine: str) -> Evaluator | WithCost:
    """On the reference model and the CPU, which is as quick over so few episodes as any device.

    MJX differs more from MuJoCo C than the vector engine does, and is slow on a small batch.
    """
    reference = dataclasses.replace(config, task=config.task.reference())
    quick = engine == "vector" or (engine != "native" and hardware.has_accelerator())
    make = functools.partial(make_evaluator, reference, agent, pool=Pool.VALIDATION)
    with jax.default_device(hardware.cpu()):
        with contextlib.suppress(EngineFailure):
            if quick:
                evaluator = make("vector", config.eval_episodes)
                EngineCheck(evaluator.task).require_agreement()
                return evaluator
        return make("native", config.eval_episodes)


def _starts(
    group: list[_Run], method: Method
) -> tuple[TrainingState, Callable[[], list[Checkpoint]]]:
    """The shapes of a state, and a function that waits for each run's. All are new, or none."""
    keys = [jax.random.PRNGKey(np.uint32(run.config.seed)) for run in group]
    with network_precision(group[0].config.precision):
        traced = jax.jit(method.init).trace(keys[0], group[0].origin.given)
    if group[0].plan.step:
        loaded = [_resumed(run, traced.out_info) for run in group]
        return traced.out_info, lambda: loaded
    # It runs once for each, and optimising it would take seconds.
    unoptimised: dict[str, Any] = {"xla_backend_optimization_level": 0}
    init = in_background(lowering.lower(traced).compile, unoptimised)

    def start(run: _Run, key: PRNGKeyArray) -> Checkpoint:
        state = jax.device_get(init.result()(key, run.origin.given))
        return Checkpoint(state, run.config.warm_up_steps, wall_time=0.0)

    return traced.out_info, lambda: list(map(start, group, keys))


def _resumed(run: _Run, like: TrainingState) -> Checkpoint:
    checkpoint = load_checkpoint(run.plan.folder, like, run.plan.step)
    is_extended = run.about["extended_at"] == run.plan.step
    return stretched(checkpoint, run.config) if is_extended else checkpoint
