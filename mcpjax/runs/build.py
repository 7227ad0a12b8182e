"""Starting runs, or taking them up again. Those that differ only in their seed share a program."""

import contextlib
import dataclasses
import functools
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from mcpjax import hardware
from mcpjax.agents.agent import Agent, StoredPolicy, blank_arrays
from mcpjax.agents.dense import network_precision
from mcpjax.agents.player import Player
from mcpjax.caches import use_compile_cache
from mcpjax.config.catalogue import TaskConfig
from mcpjax.config.schema import Config
from mcpjax.errors import EngineFailure, TrainingError, UsageError
from mcpjax.lanes import lowering
from mcpjax.learning.ppo import RETURNS
from mcpjax.learning.trainer import TrainingState, Updater
from mcpjax.methods import scheme_of
from mcpjax.methods.evaluator import Evaluator
from mcpjax.methods.scheme import Scheme
from mcpjax.methods.stack import Stack
from mcpjax.physics.choice import ENGINES, candidates, unoptimised
from mcpjax.runs import distributed
from mcpjax.runs.checkpoints import Checkpoint, import_orbax, load_checkpoint
from mcpjax.runs.edits import checked_fingerprint, refuse_unlike_sources, with_own_methods
from mcpjax.runs.files import read_metrics
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.loop import Watcher, train_to_budget
from mcpjax.runs.memory import check_memory, explaining_exhaustion, is_exhaustion
from mcpjax.runs.plan import Plan
from mcpjax.runs.policies import best_score, load_agent, load_policy
from mcpjax.runs.program import CompiledUpdate, choose_mesh, compile_update
from mcpjax.runs.progress import Display
from mcpjax.runs.recorder import Hook, Recorder, Tracker
from mcpjax.runs.reuse import Shelf, shelf_for
from mcpjax.runs.sources import origins
from mcpjax.runs.worker import brief_workers
from mcpjax.signals import deferred_signals
from mcpjax.task.engine_check import EngineCheck
from mcpjax.task.engines import (
    OTHER_ENGINES,
    Choice,
    approve,
    choose_engine,
    make_environment,
    solver_of,
)
from mcpjax.task.environment import Environment, Pool
from mcpjax.task.fingerprint import Fingerprint

MakeHooks = Callable[[Config, RunFolder, Display], Sequence[Hook]]


class _Unstarted(EngineFailure):
    """Nothing has been written, and there is another engine to try."""


class _Run(NamedTuple):
    plan: Plan
    scheme: Scheme
    """Of the config as it is stored."""
    env: Environment
    engine: str
    stack: Stack
    about: dict[str, Any]
    """For run.json."""

    @property
    def config(self) -> Config:
        return self.scheme.config


def check(plan: Plan, seeds: int) -> None:
    """Refuse now what any stage would later. It builds each, and trains and writes nothing."""
    use_compile_cache()
    planned: dict[str, StoredPolicy] = {}
    fingerprints: dict[str, Fingerprint] = {}
    for stage in plan.stages():
        config, sources = stage.config, stage.sources.by_key().items()
        standing_in = {
            k: [x._replace(stand_in=planned.get(x.name)) for x in each] for k, each in sources
        }
        scheme = scheme_of(config, standing_in)
        env, engine, *_ = choose_engine(
            config.task, config.physics, Pool.TRAINING, _engine_so_far(stage), ("mjx", "warp")
        )
        found = fingerprints[str(stage.folder.path)] = checked_fingerprint(stage, env)
        stack = scheme.stack(env.spaces_with(config.policy.privileged), _agent_in(stage.weights))
        refuse_unlike_sources(stage, found, fingerprints)
        if stage.weights:
            _keep_weights(stage.weights, stack)
        agent, mesh = stack.agent, choose_mesh(scheme, engine, say=lambda message: None)
        check_memory(scheme, agent, seeds, mesh)
        scheme.updater(course := scheme.course(env, agent), mesh)
        with_own_methods(found, course)
        planned[str(stage.folder.path)] = StoredPolicy(agent, blank_arrays(agent), 0, None)


def check_unchanged(plan: Plan) -> None:
    """For a run that is finished, whose results must not pass for those of an edited task."""
    use_compile_cache()
    with jax.default_device(hardware.cpu()):
        checked_fingerprint(plan, make_environment(plan.config.task, "native"))


def run_plans(
    plans: Sequence[Plan], display: Display, hooks: MakeHooks, launched: float, watcher: Watcher
) -> None:
    use_compile_cache()

    @functools.cache
    def choose(task: TaskConfig, asked: str, first: str) -> Choice:
        choice = choose_engine(task, asked, Pool.TRAINING, first, unchecked=ENGINES)
        (display.warn if choice.failures or choice.caveat else display.say)(str(choice))
        return choice

    def train(group: list[_Run]) -> None:
        config, engine = group[0].config, group[0].engine
        try:
            with explaining_exhaustion(group[0].scheme, len(group)):
                return _train(group, display, hooks, launched, watcher)
        except _Unstarted as failure:
            display.warn(str(failure))
        engines = candidates(config.physics)
        env, engine, *_ = choose(config.task, config.physics, engines[engines.index(engine) + 1])
        train([run._replace(env=env, engine=engine) for run in group])

    groups: dict[object, list[_Run]] = {}
    for plan in plans:
        env, engine, *_ = choose(plan.config.task, plan.config.physics, _engine_so_far(plan))
        run = _prepared(plan, env, engine, display)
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


def _prepared(plan: Plan, env: Environment, engine: str, display: Display) -> _Run:
    """All that the run will read of its folder is read here, before anything is written."""
    found = checked_fingerprint(plan, env)
    scheme = scheme_of(plan.sources.as_copies(plan.config), plan.sources.by_key())
    before = plan.folder if plan.resumes else plan.weights
    has_trained = before and before.checkpoint_steps()
    spaces = env.spaces_with(plan.config.policy.privileged)
    stack = scheme.stack(spaces, _agent_in(before), None if has_trained else display.say)
    refuse_unlike_sources(plan, found, {})
    stored: Any = before.manifest() if before else {"parts": origins(plan.sources, stack.notes)}
    weights: Any = stored.get("weights")
    if plan.weights:
        place = plan.weights.path.relative_to(plan.folder.path).as_posix()
        weights = {"from": place, "steps": _keep_weights(plan.weights, stack)}
    elif weights and not plan.step:
        _keep_weights(RunFolder.open(plan.folder.path / weights["from"]), stack)
    read_metrics(plan.folder.metrics_file)
    try:
        best_score(plan.folder)
    except UsageError as error:
        raise UsageError(
            f"{error} Delete it, and the next evaluation chooses a new best."
        ) from None
    about = {"recipe": plan.recipe, "parts": stored.get("parts", []), "weights": weights}
    budget = stored.get("settings", {}).get("steps", plan.config.steps)
    about["extended_at"] = (
        (plan.step if plan.config.steps != budget else stored.get("extended_at"))
        if plan.step
        else None
    )
    if plan.step and "untrained" in stored:
        about["untrained"] = stored["untrained"]
    about["task"] = with_own_methods(found, scheme.course(env, stack.agent))
    return _Run(plan, scheme, env, engine, stack, about)


def _agent_in(folder: RunFolder | None) -> Agent | None:
    return load_agent(folder) if folder and any(folder.policies.glob("*.npz")) else None


def _keep_weights(folder: RunFolder, stack: Stack) -> int:
    """Give the stack the latest arrays of that run, and return the steps that went into them.

    The scale of the returns is measured anew, since the reward may be another.
    """
    stored = load_policy(folder, "latest" if (folder.policies / "latest.npz").exists() else "best")
    for name, shape in stack.agent.shapes.items():
        if name not in stored.params or stored.params[name].shape != shape:
            raise UsageError(
                f"The weights in {folder.path} have no {name} of shape {shape}, so they cannot be "
                "kept. Give --restart to start afresh."
            )
    stack.given |= {k: x for k, x in stored.params.items() if RETURNS not in k.split("/")}
    return int((folder.manifest().get("weights") or {}).get("steps", 0) + stored.step)


def _what_is_compiled(run: _Run) -> object:
    """With the step, since a group keeps one count of the updates that are left."""
    seed = run.config.seed if run.scheme.compiles_seed else 0
    config = dataclasses.replace(run.config, seed=seed)
    return config, json.dumps(run.stack.agent.spec), run.plan.step, run.engine


def _train(
    group: list[_Run], display: Display, hooks: MakeHooks, launched: float, watcher: Watcher
) -> None:
    """Nothing is written until all that can be refused has been."""
    scheme, config, agent = group[0].scheme, group[0].config, group[0].stack.agent
    engine, mesh = group[0].engine, choose_mesh(scheme, group[0].engine, display.say)
    check_memory(scheme, agent, len(group), mesh)
    if config.teacher and distributed.joined():
        raise UsageError(
            "--teacher RUN works only in a single process. With several processes, use "
            "imitation.script."
        )
    updater = scheme.updater(scheme.course(group[0].env, agent), mesh)
    with _starting(engine, is_last=engine == candidates(config.physics)[-1]):
        arrays = updater.course.arrays()
        sizes = mesh and mesh.size, jax.tree.map(np.shape, arrays)
        shelf = shelf_for(scheme, updater, [run.stack.given for run in group], sizes)
        like, starting = _starts(group, updater, arrays, shelf)
        batch = arrays, len(group), mesh
        compilation = shelf.get(
            "update", lambda: compile_update(updater, like, *batch, engine, config.precision)
        )
        program = CompiledUpdate(compilation, *batch)
        # The check, the evaluator and the imports are all made ready while the update compiles.
        engine_check = EngineCheck(group[0].env)
        approve(engine_check, config.physics, _engine_so_far(group[0].plan))
        evaluator = _evaluator(scheme, agent, engine, shelf)
        starts = starting()
        states = jax.tree.map(lambda *each: np.stack(each), *(start.state for start in starts))
        if hardware.has_accelerator():
            import_orbax()
            if config.eval.every:
                evaluator(updater.params(starts[0].state), config.seed)
            if not distributed.joined():
                program.try_out(states)
    device = (f"{mesh.size} x " if mesh else "") + jax.devices()[0].device_kind
    try:
        with deferred_signals():
            for run in group:
                seeds = [each.config.seed for each in group]
                folder = run.plan.folder
                physics = {"engine": engine, "solver": solver_of(run.env), "device": device}
                folder.describe(run.config, **physics, seeds=seeds, **run.about)
                if not run.plan.resumes:
                    run.plan.sources.copy_into(folder)
        brief_workers(config, engine, agent, states)
        trackers = []
        with contextlib.ExitStack() as stack:
            for run, start in zip(group, starts, strict=True):
                own = hooks(run.config, run.plan.folder, display)
                recorder = Recorder(run.plan.folder, run.scheme, updater, start.step, own)
                stack.callback(recorder.close)
                trackers.append(Tracker(recorder, evaluator, display, start, launched))
            import_orbax()
            program.start(states)
            train_to_budget(config, updater, program, trackers, display, watcher, engine_check)
    except OSError as error:
        path = group[0].plan.folder.path
        raise TrainingError(
            f"Cannot write to {path.parent if len(group) > 1 else path}: "
            f"{error.strerror or error}. The last checkpoint is kept, and the same command resumes "
            "from it."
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


def _evaluator(scheme: Scheme, agent: Agent, engine: str, shelf: Shelf) -> Evaluator:
    """Return an evaluator on the CPU, which is as quick over so few episodes as any device.

    MJX differs more from MuJoCo C than the vector engine does, and is slow on a small batch.
    """

    def on(engine: str) -> Player:
        player = Player.on(agent, scheme.config.task.reference(), engine, Pool.VALIDATION)
        # An evaluation of skills keeps their features, through a function that is new in each run.
        if (key := player.env.program_key) and not agent.skills:
            player.program = shelf.get(("evaluation", key), lambda: player.program)
        return player

    quick = engine == "vector" or (engine != "native" and hardware.has_accelerator())
    with jax.default_device(hardware.cpu()):
        with contextlib.suppress(EngineFailure):
            if quick:
                EngineCheck((player := on("vector")).env).require_agreement()
                return Evaluator(scheme, player, scheme.eval_episodes)
        return Evaluator(scheme, on("native"), scheme.eval_episodes)


def _starts(
    group: list[_Run], updater: Updater, arrays: Any, shelf: Shelf
) -> tuple[TrainingState, Callable[[], list[Checkpoint]]]:
    """Return the shapes of a state, and a function that gives each run's."""
    course, keys = updater.course, [jax.random.PRNGKey(np.uint32(run.config.seed)) for run in group]
    with network_precision(group[0].config.precision):
        example = keys[0], group[0].stack.given, arrays
        traced = shelf.get("trace of init", lambda: jax.jit(updater.init).trace(*example))

    def new(run: _Run, key: PRNGKeyArray) -> TrainingState:
        # It runs once for each, and optimising it would take seconds.
        init = shelf.get("init", lambda: lowering.lower(traced).compile(unoptimised()))
        return jax.device_get(init(key, run.stack.given, arrays))

    def start(run: _Run, key: PRNGKeyArray) -> Checkpoint:
        if not (step := run.plan.step):
            return Checkpoint(new(run, key), course.warm_up_steps, wall_time=0.0)
        saved = load_checkpoint(run.plan.folder, traced.out_info, lambda: new(run, key), step)
        if run.about["extended_at"] != step:
            return saved
        done = (step - course.warm_up_steps) // course.steps_per_update
        return saved._replace(state=updater.stretched(saved.state, done))

    if group[0].plan.step:
        loaded = list(map(start, group, keys))
        return traced.out_info, lambda: loaded
    return traced.out_info, lambda: list(map(start, group, keys))
