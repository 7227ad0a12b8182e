"""From a request to training. JAX is imported only once the request is known to be sound."""

import contextlib
import os
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mcpjax.config.request import Request
from mcpjax.errors import UsageError
from mcpjax.loggers.progress import Display
from mcpjax.runner import distributed
from mcpjax.runner.plan import Plan, ignored_settings, make_plan, seed_requests
from mcpjax.storage.folder import RunFolder

Place = str | os.PathLike[str]


def read_requests(
    recipe: Place, out: Place | None, seeds: object, settings: Mapping[str, Any]
) -> dict[Path, Request]:
    """Each run's folder, and what is asked of it."""
    request = Request.read(recipe, settings)
    if out is not None and os.fspath(out).startswith("pretrained:"):
        raise UsageError(f"{out} is part of the package. Give a folder as --out.")
    path = Path("runs", request.name) if out is None else Path(out)
    return {path: request} if seeds is None else seed_requests(request, path, seeds)


def launch(requests: dict[Path, Request]) -> None:
    distributed.compile_alike()
    if distributed.follows():
        from mcpjax.runner.worker import follow

        return follow()
    with distributed.leading():
        _train(requests)


def _train(requests: dict[Path, Request], is_stage: bool = False) -> None:
    folders = {RunFolder(path.expanduser().resolve()): path for path in requests}
    with contextlib.ExitStack() as stack:
        for folder in folders:
            stack.enter_context(folder.claimed())
        plans = [make_plan(requests[path], folder) for folder, path in folders.items()]
        display = stack.enter_context(contextlib.closing(Display(plans[0].config.log.progress)))
        first = next(iter(requests.values()))
        for warning in () if is_stage else ignored_settings(first, plans[0]):
            display.warn(warning)
        if staged := [plan for plan in plans if plan.earlier]:
            from mcpjax.runner.run import check

            if not is_stage:
                check(staged[0], len(staged))
            earlier = filter(None, (plan.earlier for plan in staged))
            _train({plan.folder.path: request for request, plan in earlier}, is_stage=True)
        launched = time.monotonic()
        unfinished = [plan for plan in plans if plan.step < plan.config.steps]
        for plan in plans:
            if plan not in unfinished:
                path = folders[plan.folder]
                display.say(f"{path} already has {plan.step:,} steps. A larger --steps extends it.")
        if not unfinished:
            return
        display.say(_announcement(unfinished, folders[unfinished[0].folder]))
        from mcpjax.report.hooks import training_hooks
        from mcpjax.runner.run import run_plans

        run_plans(unfinished, display, training_hooks, launched)


def _announcement(plans: list[Plan], path: Path) -> str:
    config, step = plans[0].config, min(plan.step for plan in plans)
    what, where = config.name, str(path)
    if len(plans) > 1:
        what, where = f"{len(plans)} seeds of {what}", re.sub(r"(.*seed-)\d+", r"\1*", where)
    doing = f"Resuming {what} at step {step:,}" if step else f"Training {what}"
    return f"{doing} in {where}: compiling..."
