"""From a request to training. Earlier stages train first, and none trains if any is refused."""

import contextlib
import dataclasses
import os
import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from mcpjax.api.arguments import Place
from mcpjax.api.sweep import swept
from mcpjax.config.inputs import inputs_of
from mcpjax.config.values import Seed, read_size, read_value
from mcpjax.errors import TrainingError, UsageError, warn
from mcpjax.hardware import has_accelerator
from mcpjax.lanes import selftest
from mcpjax.process import refuse_if_forked, usual_jax
from mcpjax.reports.hooks import training_hooks
from mcpjax.runs import distributed
from mcpjax.runs.build import check, check_unchanged, run_plans
from mcpjax.runs.doctor import processors
from mcpjax.runs.earlier import note_kept_weights, set_aside
from mcpjax.runs.files import Row
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.loop import Watcher
from mcpjax.runs.plan import Plan, in_step, make_plan, refuse_ignored_settings
from mcpjax.runs.progress import Display
from mcpjax.runs.request import Request
from mcpjax.runs.worker import follow
from mcpjax.signals import deferred_signals, insistent_interrupts
from mcpjax.waits import shown_by, waiting


def read_requests(
    recipe: Place,
    out: Place | None,
    seeds: object,
    settings: Mapping[str, Any],
    restart: bool = False,
    keep_weights: bool = False,
    sweep: object = None,
) -> dict[Path, Request]:
    """Each run's folder, and what is asked of it."""
    request = Request.read(recipe, settings)
    restart = read_value("restart", restart, bool)
    keep_weights = read_value("keep_weights", keep_weights, bool)
    if restart and keep_weights:
        raise UsageError("Give either --restart or --keep-weights, and not both.")
    anew: Any = "restart" if restart else "keep_weights" if keep_weights else ""
    if re.search(r"[\x00-\x1f\x7f-\x9f]", request.name):
        raise UsageError(
            f"The run's name {request.name!r} contains a control character. Give another name."
        )
    name = Path(request.name)
    if out is None and (name.anchor or not name.parts or ".." in name.parts):
        raise UsageError(
            f"The run's name {request.name!r} cannot be used as a folder inside runs/. "
            "Change the name, or give --out."
        )
    if out is not None and os.fspath(out).startswith("pretrained:"):
        raise UsageError(f"{out} is part of the package and is read-only. Give a folder as --out.")
    name = name if sweep is None else name.with_name(f"{name.name}-sweep")
    path = Path("runs", name) if out is None else Path(out)
    asked, found = {path: request}, dict[Path, Request]()
    if sweep is not None:
        asked = {path / folder: x for folder, x in swept(recipe, settings, sweep).items()}
        _refuse_other_files(path, "*=*", "a sweep")
    for path, request in asked.items():
        request = dataclasses.replace(request, anew=anew)
        found |= {path: request} if seeds is None else seed_requests(request, path, seeds)
    return found


def launch(requests: dict[Path, Request], callback: Callable[[Row], object] | None = None) -> None:
    refuse_if_forked("train")
    distributed.compile_alike()
    with insistent_interrupts(), usual_jax():
        if distributed.follows():
            return follow()
        with distributed.leading():
            _train_in_turn(requests, watcher := Watcher(callback))
    watcher.raise_any()


def _train_in_turn(requests: dict[Path, Request], watcher: Watcher) -> None:
    """The seeds of one combination of a sweep train together. One that fails stops no other."""
    groups: dict[Path, dict[Path, Request]] = {}
    for path, request in requests.items():
        groups.setdefault(path.parent if path.name.startswith("seed-") else path, {})[path] = (
            request
        )
    if len(groups) == 1:
        return _train(requests, watcher)
    for path, request in requests.items():
        refuse_ignored_settings(make_plan(request, RunFolder.at(path)))
    failures = []
    for path, group in groups.items():
        try:
            _train(group, watcher)
        except TrainingError as error:
            if type(error) is not TrainingError:
                raise
            failures.append(f"{path.name} failed. {error}")
            warn(f"The run {path.name} has failed. The sweep continues with the other runs.")
        if watcher.stops:
            break
    if failures:
        raise TrainingError("\n".join(failures))


def _train(requests: dict[Path, Request], watcher: Watcher, is_stage: bool = False) -> None:
    folders = {RunFolder.at(path): path for path in requests}
    with contextlib.ExitStack() as stack:
        for folder in folders:
            stack.enter_context(folder.claimed())
        plans = in_step([make_plan(requests[path], folder) for folder, path in folders.items()])
        display = stack.enter_context(contextlib.closing(Display(plans[0].config.log.progress)))
        stack.enter_context(shown_by(display.note))
        stack.enter_context(waiting("Preparing the run"))
        first = next(iter(requests.values()))
        if not is_stage:
            refuse_ignored_settings(plans[0])
        if first.anew:
            _make_way(plans, display)
            anew = "" if first.anew == "restart" else first.anew
            requests = {k: dataclasses.replace(x, anew=anew) for k, x in requests.items()}
            plans = [make_plan(requests[path], folder) for folder, path in folders.items()]
        if staged := [plan for plan in plans if plan.earlier]:
            if not is_stage:
                check(staged[0], len(staged))
            earlier = filter(None, (plan.earlier for plan in staged))
            _train({plan.folder.path: plan.request for plan in earlier}, Watcher(), True)
        launched = time.monotonic()
        unfinished = [plan for plan in plans if plan.step < plan.config.steps]
        for plan in plans:
            if plan not in unfinished:
                check_unchanged(plan)
                path = folders[plan.folder]
                display.say(
                    f"{path} already has {plan.step:,} steps. To train it further, raise --steps."
                )
        if not unfinished:
            return
        display.say(_announcement(unfinished, folders[unfinished[0].folder]))
        if not has_accelerator() and (reason := selftest.obstacle()):
            display.warn(f"Training is several times slower without generated code. {reason}")
        run_plans(unfinished, display, training_hooks, launched, watcher)


def _make_way(plans: list[Plan], display: Display) -> None:
    """Set the old runs aside, once it is known that the new ones will not be refused."""
    for plan in plans:
        for _, source in plan.sources.by_path():
            inside = source.folder.path.is_relative_to(plan.folder.stages) and not source.planned
            if source.folder == plan.folder or inside:
                raise UsageError(
                    f"The new run starts from {source.name}, but --restart would move that run "
                    "to earlier/. Give another --out, or use --keep-weights."
                )
    check(plans[0], len(plans))
    for plan in plans:
        parts = plan.folder.path / "parts"
        needed = [source.folder.path for _, source in plan.sources.by_path()]
        needed += [Path(x).resolve() for x in inputs_of(plan.config.task).values()]
        needs_parts = any(path.is_relative_to(parts) for path in needed)
        try:
            with deferred_signals():
                note_kept_weights(plan.folder, plan.weights is not None)
                place = set_aside(plan.folder, ("parts",) if needs_parts else ())
        except OSError as error:
            raise TrainingError(
                f"Cannot move the old run in {plan.folder.path} to earlier/: {error}"
            ) from error
        if place:
            display.say(f"Moved the old run from {plan.folder.path} to {place}.")


def _announcement(plans: list[Plan], path: Path) -> str:
    config, step = plans[0].config, min(plan.step for plan in plans)
    what, where = config.name, str(path)
    if len(plans) > 1:
        what, where = f"{len(plans)} seeds of {what}", re.sub(r"(.*seed-)\d+", r"\1*", where)
    doing = f"Resuming {what} at step {step:,}" if step else f"Training {what}"
    return f"{doing} in {where}, on {processors()}."


def seed_requests(request: Request, out: Path, seeds: object) -> dict[Path, Request]:
    """That many, counting up from the request's own seed."""
    first = read_value("seed", request.explicit.get("seed", 0), Seed)
    numbers = range(first, first + read_size("seeds", seeds))
    read_value("seed", numbers[-1], Seed)
    _refuse_other_files(out, "seed-*", "several seeds")
    return {
        out / f"seed-{n}": dataclasses.replace(request, explicit=request.explicit | {"seed": n})
        for n in numbers
    }


def _refuse_other_files(out: Path, pattern: str, what: str) -> None:
    """`out` is to hold the runs of `what`, in folders whose names match the pattern."""
    folder = RunFolder.at(out)
    if folder.exists():
        raise UsageError(f"{out} already holds one run. Give another --out for {what}.")
    others = sorted(path.name for path in folder.path.glob("[!.]*"))
    if others and not any(folder.path.glob(pattern)):
        raise UsageError(
            f"{out} holds other files, such as {others[0]}. "
            f"Give a new or empty folder as --out for {what}."
        )
