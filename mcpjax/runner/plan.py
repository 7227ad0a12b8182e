"""What a request means for a folder: a new run or a resumed one, and the stages before it."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mcpjax.config.conflicts import require_imported
from mcpjax.config.limits import read_size
from mcpjax.config.request import Request
from mcpjax.config.schema import Config
from mcpjax.config.settings import ALIASES, apply, settings_of
from mcpjax.config.unused import why_unused
from mcpjax.config.values import Seed, read_value
from mcpjax.errors import UsageError
from mcpjax.extensions import OBJECTIVES
from mcpjax.hardware import has_accelerator
from mcpjax.loggers.wandb import check_installed
from mcpjax.runner.resolve import resolve, with_skills_of_instinct, with_stack_of_init
from mcpjax.storage.earlier import awaits_kept_weights, last_trained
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
    step: int = 0
    """That of the checkpoint to go on from, or 0."""
    given: tuple[str, ...] = ()
    """The settings that the user gave for a resumed run."""
    weights: RunFolder | None = None
    """The run, in the same folder or set aside there, whose latest weights a new one keeps."""
    earlier: "tuple[Request, Plan] | None" = None
    """The stage that is to train first, if the recipe needs a run and was given none."""

    def stages(self) -> list["Plan"]:
        """In the order that they train. It is the last."""
        return [*self.earlier[1].stages(), self] if self.earlier else [self]


def make_plan(request: Request, folder: RunFolder) -> Plan:
    """With every earlier stage. It loads no JAX, trains nothing and writes nothing."""
    if request.anew == "keep_weights" or (not request.anew and awaits_kept_weights(folder)):
        return _with_old_weights(dataclasses.replace(request, anew="keep_weights"), folder)
    if folder.has_results() and not request.anew:
        return _resumed(request, folder)
    config = with_stack_of_init(request.new_config(has_accelerator), request.explicit)
    check_installed(config)
    earlier = planned = None
    if stage := request.earlier_stage(config):
        key, first = stage
        plan = make_plan(first, RunFolder(folder.stages / key))
        earlier, planned = (first, plan), Source(str(plan.folder.path), plan.folder, plan.config)
        config = apply(config, {key: planned.name})
    config = with_skills_of_instinct(config, request.explicit, planned)
    sources = Sources.open(config, planned=planned)
    config = resolve(config, request.explicit, sources)
    return Plan(folder, config, request.recipe, sources, False, earlier=earlier)


def in_step(plans: list[Plan]) -> list[Plan]:
    """Seeds that were killed between their checkpoints go back to the last that all of them have.

    In a program of its own a seed would be rounded in another way.
    """
    seeds = {plan.config.seed: plan for plan in plans}

    def level(plan: Plan) -> Plan:
        if not plan.step:
            return plan
        before = max(plan.folder.checkpoint_steps()[:-1], default=0)
        is_first = plan.step == plan.config.warm_up_steps + plan.config.steps_per_update
        partners = plan.folder.manifest().get("seeds", seeds)
        behind = any(seeds[seed].step == before for seed in partners if seed in seeds)
        return plan._replace(step=before) if behind and (before or is_first) else plan

    return list(map(level, plans))


def refuse_ignored_settings(request: Request, plan: Plan) -> None:
    if found := list(ignored_settings(request, plan)):
        remedy = f"Leave {'them' if found[1:] else 'it'} out."
        raise UsageError("\n".join(found) + f" {remedy}")


def ignored_settings(request: Request, plan: Plan) -> Iterator[str]:
    """Yield a sentence for each setting that the user chose, and that every stage ignores."""
    before = settings_of(plan.weights.config()) if plan.weights else {}
    for key in () if plan.resumes else request.tuned_by_hand(plan.config):
        if settings_of(plan.config)[key] == before.get(key):
            continue
        purpose, stage = why_unused(plan.config, key), plan.earlier
        while purpose and stage:
            handed_on = any(ALIASES.get(k, k) == key for k in stage[0].explicit)
            purpose = purpose if not handed_on or why_unused(stage[1].config, key) else ""
            stage = stage[1].earlier
        # A hierarchy records these of its skills.
        if purpose and not (plan.config.skills and key == "discovery.dimensions"):
            yield f"{key} has no effect on this run: it is for {purpose}."


def _resumed(request: Request, folder: RunFolder) -> Plan:
    config = _changed_config(request, folder, folder.config())
    steps, rows = folder.checkpoint_steps(), read_metrics(folder.metrics_file)
    # With a row at most, it was stopped between its first policy and its first checkpoint.
    if not steps and (len(rows) > 1 or not folder.metrics_file.exists()):
        raise UsageError(
            f"{folder.path} has policies but no checkpoint, so it cannot be resumed. "
            "Give --keep-weights to go on from its latest policy, or --restart to start afresh."
        )
    sources, recipe = Sources.open(config, inside=folder.path), folder.manifest().get("recipe")
    return Plan(folder, config, recipe, sources, True, max(steps, default=0), (*request.explicit,))


def _with_old_weights(request: Request, folder: RunFolder) -> Plan:
    """The old run's settings, but for those whose default the user has edited in their task."""
    if not (old := last_trained(folder)):
        raise UsageError(
            f"{folder.path} holds no weights to keep. Leave --keep-weights out, or give --restart."
        )
    saved, before = old.config(), old.fingerprint().get("defaults", {})
    if saved.evolves:
        raise UsageError("An evolution cannot start from old weights. Give --restart.")
    defaults = type(saved.task)()
    edited = {
        f"task.{name}": getattr(defaults, name)
        for name, default in before.items()
        if hasattr(defaults, name) and default == old.fingerprint()["settings"][name]
    }
    config = _changed_config(request, old, apply(saved, edited))
    sources = Sources.open(config, inside=old.path)
    return Plan(folder, config, old.manifest().get("recipe"), sources, False, weights=old)


def _changed_config(request: Request, folder: RunFolder, saved: Config) -> Config:
    explicit = naming_the_copies(request.explicit, saved, folder)
    request = dataclasses.replace(request, explicit=explicit)
    config = request.resumed_config(saved, folder.manifest().get("recipe"), folder.path)
    config.check()
    check_installed(config)
    if config.objective:
        require_imported("objective", config.objective, OBJECTIVES)
    return config


def seed_requests(request: Request, out: Path, seeds: object) -> dict[Path, Request]:
    """That many, counting up from the request's own seed."""
    first = read_value("seed", request.explicit.get("seed", 0), Seed)
    numbers = range(first, first + read_size("seeds", seeds))
    read_value("seed", numbers[-1], Seed)
    folder = RunFolder.at(out)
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
