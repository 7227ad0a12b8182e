"""From a request to training. JAX is imported only once the request is known to be sound."""

import contextlib
import dataclasses
import json
import os
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mcpjax.config.catalogue import CustomConfig
from mcpjax.config.request import Request
from mcpjax.config.values import read_value
from mcpjax.errors import TrainingError, UsageError
from mcpjax.loggers.progress import Display
from mcpjax.process import refuse_if_forked, usual_jax
from mcpjax.runner import distributed
from mcpjax.runner.plan import Plan, in_step, make_plan, refuse_ignored_settings, seed_requests
from mcpjax.runner.watcher import Callback, Watcher
from mcpjax.signals import deferred_signals, insistent_interrupts
from mcpjax.storage.earlier import note_kept_weights, set_aside
from mcpjax.storage.folder import RunFolder

Place = str | os.PathLike[str]


def read_requests(
    recipe: Place,
    out: Place | None,
    seeds: object,
    settings: Mapping[str, Any],
    restart: bool = False,
    keep_weights: bool = False,
) -> dict[Path, Request]:
    """Each run's folder, and what is asked of it."""
    request = Request.read(recipe, settings)
    restart = read_value("restart", restart, bool)
    keep_weights = read_value("keep_weights", keep_weights, bool)
    if restart and keep_weights:
        raise UsageError("Give either --restart or --keep-weights, and not both.")
    if restart or keep_weights:
        request = dataclasses.replace(request, anew="restart" if restart else "keep_weights")
    if re.search(r"[\x00-\x1f\x7f-\x9f]", request.name):
        raise UsageError(f"The name {request.name!r} holds a control character. Give another name.")
    name = Path(request.name)
    if out is None and (name.anchor or not name.parts or ".." in name.parts):
        raise UsageError(
            f"The name {request.name!r} is no folder in runs/. Change it, or give --out."
        )
    if out is not None and os.fspath(out).startswith("pretrained:"):
        raise UsageError(f"{out} is part of the package. Give a folder as --out.")
    path = Path("runs", request.name) if out is None else Path(out)
    return {path: request} if seeds is None else seed_requests(request, path, seeds)


def launch(requests: dict[Path, Request], callback: Callback | None = None) -> None:
    refuse_if_forked("train")
    distributed.compile_alike()
    with insistent_interrupts(), usual_jax():
        if distributed.follows():
            from mcpjax.runner.worker import follow

            return follow()
        with distributed.leading():
            _train(requests, watcher := Watcher(callback))
    watcher.raise_any()


def _train(requests: dict[Path, Request], watcher: Watcher, is_stage: bool = False) -> None:
    folders = {RunFolder.at(path): path for path in requests}
    with contextlib.ExitStack() as stack:
        for folder in folders:
            stack.enter_context(folder.claimed())
        plans = in_step([make_plan(requests[path], folder) for folder, path in folders.items()])
        display = stack.enter_context(contextlib.closing(Display(plans[0].config.log.progress)))
        first = next(iter(requests.values()))
        if not is_stage:
            refuse_ignored_settings(first, plans[0])
        if first.anew:
            _make_way(plans, display)
            anew = "" if first.anew == "restart" else first.anew
            requests = {k: dataclasses.replace(x, anew=anew) for k, x in requests.items()}
            plans = [make_plan(requests[path], folder) for folder, path in folders.items()]
        is_new = not (plans[0].resumes or plans[0].weights)
        if is_new and (sizes := first.smaller_batch(plans[0].config)):
            taken = ", ".join(f"{key} {value}" for key, value in sizes.items())
            display.warn(f"The recipe's batch does not fit these settings, so the run has {taken}.")
        if staged := [plan for plan in plans if plan.earlier]:
            from mcpjax.runner.run import check

            if not is_stage:
                check(staged[0], len(staged))
            earlier = filter(None, (plan.earlier for plan in staged))
            _train({plan.folder.path: request for request, plan in earlier}, Watcher(), True)
        launched = time.monotonic()
        unfinished = [plan for plan in plans if plan.step < plan.config.steps]
        for plan in plans:
            if plan not in unfinished:
                if _may_be_edited(plan):
                    from mcpjax.runner.run import check_unchanged

                    check_unchanged(plan)
                path = folders[plan.folder]
                display.say(f"{path} already has {plan.step:,} steps. A larger --steps extends it.")
        if not unfinished:
            return
        display.say(_announcement(unfinished, folders[unfinished[0].folder]))
        from mcpjax.reporting.hooks import training_hooks
        from mcpjax.runner.run import run_plans

        run_plans(unfinished, display, training_hooks, launched, watcher)


def _make_way(plans: list[Plan], display: Display) -> None:
    """Set the old runs aside, once it is known that the new ones will not be refused."""
    from mcpjax.runner.run import check

    for plan in plans:
        for _, source in plan.sources.by_path():
            inside = source.folder.path.is_relative_to(plan.folder.stages) and not source.planned
            if source.folder == plan.folder or inside:
                raise UsageError(
                    f"--restart would set {source.name} aside, which this run starts from. "
                    "Give another --out, or --keep-weights."
                )
    check(plans[0], len(plans))
    for plan in plans:
        parts = plan.folder.path / "parts"
        needs_parts = any(x.folder.path.is_relative_to(parts) for _, x in plan.sources.by_path())
        try:
            with deferred_signals():
                note_kept_weights(plan.folder, plan.weights is not None)
                place = set_aside(plan.folder, ("parts",) if needs_parts else ())
        except OSError as error:
            raise TrainingError(f"Cannot set {plan.folder.path} aside: {error}") from error
        if place:
            display.say(f"The run that was in {plan.folder.path} is now in {place}.")


def _may_be_edited(plan: Plan) -> bool:
    """Telling takes JAX, which a finished run of a shipped task need not wait for."""
    stored, task = plan.folder.fingerprint(), json.loads(json.dumps(vars(plan.config.task)))
    edited_by_hand = any(task.get(k) != x for k, x in stored.get("settings", {}).items())
    return "code" in stored or edited_by_hand or isinstance(plan.config.task, CustomConfig)


def _announcement(plans: list[Plan], path: Path) -> str:
    config, step = plans[0].config, min(plan.step for plan in plans)
    what, where = config.name, str(path)
    if len(plans) > 1:
        what, where = f"{len(plans)} seeds of {what}", re.sub(r"(.*seed-)\d+", r"\1*", where)
    doing = f"Resuming {what} at step {step:,}" if step else f"Training {what}"
    return f"{doing} in {where}: compiling..."
