"""What a request means for a folder: a new run or a resumed one, and the stages before it."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mcpjax.config.conflicts import require_imported
from mcpjax.config.request import Request
from mcpjax.config.schema import Config
from mcpjax.config.settings import ALIASES, apply
from mcpjax.config.unused import why_unused
from mcpjax.config.values import Count, Seed, read_value
from mcpjax.errors import UsageError
from mcpjax.extensions import OBJECTIVES
from mcpjax.hardware import has_accelerator
from mcpjax.loggers.wandb import check_installed
from mcpjax.runner.resolve import resolve, with_stack_of_init
from mcpjax.storage.folder import RunFolder
from mcpjax.storage.metrics_file import read_metrics
from mcpjax.storage.sources import Source, Sources, naming_the_copies


class Plan(NamedTuple):
    folder: RunFolder
    config: Config
    recipe: str | None
    """The one that the run began from."""
    sources: Sources
    resumes: bool
    earlier: "tuple[Request, Plan] | None" = None
    """The stage that is to train first, if the recipe needs a run and was given none."""

    @property
    def step(self) -> int:
        """That of its last checkpoint, or 0."""
        return max(self.folder.checkpoint_steps(), default=0)

    def stages(self) -> list["Plan"]:
        """In the order that they train. It is the last."""
        return [*self.earlier[1].stages(), self] if self.earlier else [self]


def make_plan(request: Request, folder: RunFolder) -> Plan:
    """With every earlier stage. It loads no JAX, trains nothing and writes nothing."""
    if folder.has_results():
        return _resumed(request, folder)
    config = with_stack_of_init(request.new_config(has_accelerator), request.explicit)
    check_installed(config)
    earlier = planned = None
    if stage := request.earlier_stage(config):
        key, first = stage
        plan = make_plan(first, RunFolder(folder.stages / key))
        earlier, planned = (first, plan), Source(str(plan.folder.path), plan.folder, plan.config)
        config = apply(config, {key: planned.name})
    sources = Sources.open(config, planned=planned)
    config = resolve(config, request.explicit, sources)
    return Plan(folder, config, request.recipe, sources, False, earlier)


def ignored_settings(request: Request, plan: Plan) -> Iterator[str]:
    """A warning for each that the user chose, and that no stage would take notice of."""
    for key in () if plan.resumes else request.tuned_by_hand(plan.config):
        purpose, stage = why_unused(plan.config, key), plan.earlier
        while purpose and stage:
            handed_on = any(ALIASES.get(k, k) == key for k in stage[0].explicit)
            purpose = purpose if not handed_on or why_unused(stage[1].config, key) else ""
            stage = stage[1].earlier
        # A hierarchy records these of its skills.
        if purpose and not (plan.config.skills and key == "discovery.dimensions"):
            yield f"{key} has no effect on this run: it is for {purpose}."


def _resumed(request: Request, folder: RunFolder) -> Plan:
    recipe, saved = folder.manifest().get("recipe"), folder.config()
    explicit = naming_the_copies(request.explicit, saved, folder)
    request = dataclasses.replace(request, explicit=explicit)
    config = request.resumed_config(saved, recipe, folder.path)
    config.check()
    check_installed(config)
    if config.objective:
        require_imported("objective", config.objective, OBJECTIVES)
    if not folder.checkpoint_steps() and len(read_metrics(folder.metrics_file)) != 1:
        # With one row, it was stopped between its first policy and its first checkpoint.
        raise UsageError(
            f"{folder.path} has policies but no checkpoint, so it cannot be resumed. "
            f"Give another --out, with --init {folder.path} to start from its policy."
        )
    return Plan(folder, config, recipe, Sources.open(config, inside=folder.path), True)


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
