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
from mcpjax.config.schema import Config
from mcpjax.config.tasks import TaskConfig
from mcpjax.errors import EngineFailure, TrainingError
from mcpjax.lanes import lowering
from mcpjax.methods.choice import make_method
from mcpjax.methods.method import Method, TrainingState
from mcpjax.physics.choice import candidates
from mcpjax.policies.agent import Agent
from mcpjax.policies.layers import network_precision
from mcpjax.runs import hosts
from mcpjax.runs.checkpoints import Checkpoint, import_orbax, load_checkpoint
from mcpjax.runs.compile_cache import use_compile_cache
from mcpjax.runs.devices import choose_mesh
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.follower import brief_followers
from mcpjax.runs.loop import train_to_budget
from mcpjax.runs.memory import check_memory, explaining_exhaustion, is_exhaustion
from mcpjax.runs.plan import Plan
from mcpjax.runs.program import Program, in_background
from mcpjax.runs.progress import Display
from mcpjax.runs.recorder import Hook, Recorder
from mcpjax.runs.scorers import make_scorer
from mcpjax.runs.scoring import Scorer
from mcpjax.runs.starting_point import StartingPoint, starting_point
from mcpjax.runs.tracker import Tracker
from mcpjax.tasks.registry import Choice, choose_engine
from mcpjax.tasks.task import Task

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


def carry_out(plans: Sequence[Plan], display: Display, hooks: MakeHooks, launched: float) -> None:
    use_compile_cache()

    @functools.cache
    def choose(task: TaskConfig, asked: str, after: str = "") -> Choice:
        choice = choose_engine(task, asked, after)
        (display.warn if choice.failures else display.say)(str(choice))
        return choice

    def train(group: list[_Run]) -> None:
        config, engine = group[0].config, group[0].engine
        try:
            with explaining_exhaustion(config, len(group)):
                return _train(group, display, hooks, launched)
        except _Unstarted as failure:
            display.warn(str(failure))
        task, engine, *_ = choose(config.task, config.physics, after=engine)
        train([run._replace(task=task, engine=engine) for run in group])

    groups: dict[object, list[_Run]] = {}
    for plan in plans:
        config = plan.parts.as_copies(plan.config)
        task, engine, *_ = choose(config.task, config.physics)
        origin = starting_point(config, task.spaces, plan.parts, display.say)
        run = _Run(plan, config, task, engine, origin)
        groups.setdefault(_what_is_compiled(run), []).append(run)
    for group in sorted(groups.values(), key=len, reverse=True):
        train(group)


def _what_is_compiled(run: _Run) -> object:
    """With the step, since a group keeps one count of the updates that are left."""
    seed = run.config.seed if run.config.discovery.masks == "random_window" else 0
    config = dataclasses.replace(run.config, seed=seed)
    return config, json.dumps(run.origin.agent.spec), run.plan.step


def _train(group: list[_Run], display: Display, hooks: MakeHooks, launched: float) -> None:
    """Nothing is written until all that can be refused has been."""
    config, agent = group[0].config, group[0].origin.agent
    engine, mesh = group[0].engine, choose_mesh(config, display.say)
    method, devices = make_method(config, group[0].task, agent, mesh), mesh.size if mesh else 1
    check_memory(config, agent, len(group) / devices)
    with _starting(engine, is_last=engine == candidates(config.physics)[-1]):
        like, starting = _starts(group, method)
        program = Program(method, like, len(group), mesh, engine, config.precision)
        scorer = _judge(config, agent, engine)
        starts = starting()
        states = jax.tree.map(lambda *each: np.stack(each), *(start.state for start in starts))
        if hardware.has_accelerator():
            # These two take place while the update compiles.
            import_orbax()
            if config.eval.every:
                scorer(method.params(starts[0].state), config.seed)
            if not hosts.joined():
                program.try_out(states)
    device = (f"{devices} x " if mesh else "") + jax.devices()[0].device_kind
    try:
        for run in group:
            _describe(run, engine, device)
        brief_followers(config, engine, agent, states)
        trackers = []
        with contextlib.ExitStack() as stack:
            for run, start in zip(group, starts, strict=True):
                own = hooks(run.config, run.plan.folder, display)
                recorder = Recorder(run.plan.folder, run.config, method, start.step, own)
                stack.callback(recorder.close)
                trackers.append(Tracker(recorder, scorer, display, start, launched))
            import_orbax()
            program.start(states)
            train_to_budget(config, program, trackers, display)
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
    except jax.errors.JaxRuntimeError as error:
        if not is_last:
            raise _Unstarted.caused_by(engine, error) from error
        if is_exhaustion(error):
            raise
        raise EngineFailure.caused_by(engine, error) from error


def _judge(config: Config, agent: Agent, engine: str) -> Scorer:
    """On the reference model and the CPU, which is as quick over so few episodes as any device.

    MJX differs more from MuJoCo C than the vector engine does, and is slow on a small batch.
    """
    reference = dataclasses.replace(config, task=config.task.reference())
    quick = engine == "vector" or (engine != "native" and hardware.has_accelerator())
    with jax.default_device(hardware.cpu()):
        with contextlib.suppress(EngineFailure):
            if quick:
                return make_scorer(reference, agent, "vector", config.eval_episodes)
        return make_scorer(reference, agent, "native", config.eval_episodes)


def _starts(
    group: list[_Run], method: Method
) -> tuple[TrainingState, Callable[[], list[Checkpoint]]]:
    """The shapes of a state, and a function that waits for each run's. All are new, or none."""
    keys = [jax.random.PRNGKey(np.uint32(run.config.seed)) for run in group]
    with network_precision(group[0].config.precision):
        traced = jax.jit(method.init).trace(keys[0], group[0].origin.given)
    if group[0].plan.step:
        loaded = [load_checkpoint(run.plan.folder, traced.out_info) for run in group]
        return traced.out_info, lambda: loaded
    # It runs once for each, and optimising it would take seconds.
    unoptimised: dict[str, Any] = {"xla_backend_optimization_level": 0}
    init = in_background(lowering.lower(traced).compile, unoptimised)

    def start(run: _Run, key: PRNGKeyArray) -> Checkpoint:
        state = jax.device_get(init.result()(key, run.origin.given))
        return Checkpoint(state, run.config.warm_up_steps, wall_time=0.0)

    return traced.out_info, lambda: list(map(start, group, keys))


def _describe(run: _Run, engine: str, device: str) -> None:
    folder, resumes = run.plan.folder, run.plan.resumes
    origins = folder.manifest().get("parts", []) if resumes else run.origin.origins
    folder.describe(run.config, run.plan.recipe, engine, device, origins)
    if not resumes:
        run.plan.parts.copy_into(folder)
