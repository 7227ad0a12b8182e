"""What a request means for a folder: a new run or a resumed one, and what it starts from."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from mcpjax.config.request import Request
from mcpjax.config.schema import Config
from mcpjax.config.settings import apply
from mcpjax.config.values import Count, Seed, read_value
from mcpjax.errors import UsageError
from mcpjax.hardware import has_accelerator
from mcpjax.loggers.wandb import check_installed
from mcpjax.runner.resolve import fitted
from mcpjax.storage.folder import RunFolder
from mcpjax.storage.metrics_file import read_metrics
from mcpjax.storage.sources import Parts, naming_the_copies


class Plan(NamedTuple):
    folder: RunFolder
    config: Config
    recipe: str | None
    """The one that the run began from."""
    parts: Parts
    resumes: bool

    @property
    def step(self) -> int:
        """That of its last checkpoint, or 0."""
        return max(self.folder.checkpoint_steps(), default=0)


def make_plans(
    requests: Mapping[RunFolder, Request], train: Callable[[dict[Path, Request]], None]
) -> list[Plan]:
    """If a recipe needs another run and is given none, `train` is called to make it."""
    plans = {f: _resumed(request, f) for f, request in requests.items() if f.has_results()}
    configs = {f: r.new_config(has_accelerator) for f, r in requests.items() if f not in plans}
    stages = {}
    for folder, config in configs.items():
        check_installed(config)
        if stage := requests[folder].earlier_stage(config):
            from mcpjax.tasks.registry import make_task

            # A task that cannot be built should say so now, and not after the earlier stage.
            make_task(config.task, "native")
            key, first = stage
            stages[folder.stages / key] = first
            configs[folder] = apply(config, {key: folder.stages / key})
    if stages:
        train(stages)
    for folder, config in configs.items():
        request, parts = requests[folder], Parts.open(config)
        config = fitted(config, request.explicit, parts)
        plans[folder] = Plan(folder, config, request.recipe, parts, resumes=False)
    return [plans[folder] for folder in requests]


def _resumed(request: Request, folder: RunFolder) -> Plan:
    recipe, saved = folder.manifest().get("recipe"), folder.config()
    explicit = naming_the_copies(request.explicit, saved, folder)
    request = dataclasses.replace(request, explicit=explicit)
    config = request.resumed_config(saved, recipe, folder.path)
    config.check()
    check_installed(config)
    if not folder.checkpoint_steps() and len(read_metrics(folder.metrics_file)) != 1:
        # With one row, it was stopped between its first policy and its first checkpoint.
        raise UsageError(
            f"{folder.path} has policies but no checkpoint, so it cannot be resumed. "
            f"Give another --out, with --init {folder.path} to start from its policy."
        )
    return Plan(folder, config, recipe, Parts.open(config, inside=folder.path), True)


def seed_requests(request: Request, out: Path, seeds: object) -> dict[Path, Request]:
    """That many, counting up from the request's own seed."""
    first = read_value("seed", request.explicit.get("seed", 0), Seed)
    numbers = range(first, first + read_value("seeds", seeds, Count))
    read_value("seed", numbers[-1], Seed)
    folder = RunFolder(out.expanduser())
    if folder.exists():
        raise UsageError(f"{out} holds one run. Give another --out for several seeds.")
    others = sorted(p.name for p in folder.path.glob("[!.]*") if not p.name.startswith("seed-"))
    if others and not folder.seeds():
        raise UsageError(
            f"{out} holds files that are not a run's, such as {others[0]}. "
            "Give a new or empty folder as --out."
        )
    return {
        out / f"seed-{n}": dataclasses.replace(request, explicit=request.explicit | {"seed": n})
        for n in numbers
    }
