"""What a request means for a folder: a new run or a resumed one, and the stages before it."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from mcpjax.config.schema import Config
from mcpjax.config.settings import apply, settings_of
from mcpjax.errors import UsageError
from mcpjax.hardware import has_accelerator
from mcpjax.methods import scheme_of
from mcpjax.methods.scheme import Method, Requirement, Scheme
from mcpjax.runs.earlier import awaits_kept_weights, last_trained
from mcpjax.runs.files import read_metrics
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.loggers import check_installed
from mcpjax.runs.request import Request
from mcpjax.runs.sources import Source, Sources, naming_the_copies


class Plan(NamedTuple):
    request: Request
    folder: RunFolder
    config: Config
    recipe: str | None
    """The one that the run began from."""
    sources: Sources
    resumes: bool
    step: int = 0
    """That of the checkpoint to go on from, or 0."""
    weights: RunFolder | None = None
    """The run, in the same folder or set aside there, whose latest weights a new one keeps."""
    earlier: "Plan | None" = None
    """The stage that is to train first, if the recipe needs a run and was given none."""

    @property
    def scheme(self) -> Scheme:
        return scheme_of(self.config, self.sources.by_key())

    def stages(self) -> list["Plan"]:
        """In the order that they train. It is the last."""
        return [*self.earlier.stages(), self] if self.earlier else [self]


def make_plan(request: Request, folder: RunFolder) -> Plan:
    """With every earlier stage. It trains nothing and writes nothing."""
    if request.anew == "keep_weights" or (not request.anew and awaits_kept_weights(folder)):
        return _with_old_weights(dataclasses.replace(request, anew="keep_weights"), folder)
    if folder.has_results() and not request.anew:
        return _resumed(request, folder)
    config = request.new_config(has_accelerator)
    request = request.with_preset(config.preset)
    check_installed(config)
    earlier = planned = None

    def settled(config: Config, hook: Callable[[Method], Iterable[Requirement]]) -> Config:
        sources = Sources.open(config, planned=planned).by_key()
        return scheme_of(config, sources).settle(hook, request.explicit).config

    config = settled(config, lambda method: method.inherits())
    if stage := request.earlier_stage(config):
        key, first = stage
        earlier = make_plan(first, RunFolder(folder.stages / key))
        planned = Source(str(earlier.folder.path), earlier.folder, earlier.config)
        config = settled(apply(config, {key: planned.name}), lambda method: method.inherits())
    scheme_of(config).check()
    config = settled(config, lambda method: method.requires(request.explicit))
    sources = Sources.open(config, planned=planned)
    return Plan(request, folder, config, request.recipe, sources, False, earlier=earlier)


def in_step(plans: list[Plan]) -> list[Plan]:
    """Seeds that were killed between their checkpoints go back to the last that all of them have.

    In a program of its own a seed would be rounded in another way.
    """
    seeds = {plan.config.seed: plan for plan in plans}

    def level(plan: Plan) -> Plan:
        if not plan.step:
            return plan
        before = max(plan.folder.checkpoint_steps()[:-1], default=0)
        is_first = plan.step == plan.scheme.warm_up_steps + plan.scheme.steps_per_update
        partners = plan.folder.manifest().get("seeds", seeds)
        behind = any(seeds[seed].step == before for seed in partners if seed in seeds)
        return plan._replace(step=before) if behind and (before or is_first) else plan

    return list(map(level, plans))


def refuse_ignored_settings(plan: Plan) -> None:
    if found := list(ignored_settings(plan)):
        remedy = f"Leave {'them' if found[1:] else 'it'} out."
        raise UsageError("\n".join(found) + f" {remedy}")


def ignored_settings(plan: Plan) -> Iterator[str]:
    """Yield a sentence for each setting that the user chose, and that every stage ignores."""
    before = settings_of(plan.weights.config()) if plan.weights else {}
    for key in () if plan.resumes else plan.request.tuned_by_hand(plan.config):
        stages = [stage for stage in plan.stages() if key in stage.request.explicit]
        purposes = [stage.scheme.why_unused(key) for stage in stages]
        if all(purposes) and settings_of(plan.config)[key] != before.get(key):
            yield f"{key} has no effect on this run: it is for {purposes[-1]}."


def _resumed(request: Request, folder: RunFolder) -> Plan:
    request = request.with_preset((saved := folder.config()).preset)
    config = _changed_config(request, folder, saved)
    steps, rows = folder.checkpoint_steps(), read_metrics(folder.metrics_file)
    # With a row at most, it was stopped between its first policy and its first checkpoint.
    if not steps and (len(rows) > 1 or not folder.metrics_file.exists()):
        raise UsageError(
            f"{folder.path} has policies but no checkpoint, so it cannot be resumed. Give "
            "--keep-weights to continue from its latest policy, or --restart to start afresh."
        )
    sources, recipe = Sources.open(config, inside=folder.path), folder.manifest().get("recipe")
    return Plan(request, folder, config, recipe, sources, True, max(steps, default=0))


def _with_old_weights(request: Request, folder: RunFolder) -> Plan:
    """The old run's settings, but for those whose default the user has edited in their task."""
    if not (old := last_trained(folder)):
        raise UsageError(
            f"{folder.path} holds no weights to keep. Leave --keep-weights out, or give --restart."
        )
    saved, before = old.config(), old.fingerprint().get("defaults", {})
    request = request.with_preset(saved.preset)
    if not scheme_of(saved).is_reusable:
        raise UsageError("An evolution cannot start from old weights. Give --restart.")
    defaults = type(saved.task)()
    edited = {
        f"task.{name}": getattr(defaults, name)
        for name, default in before.items()
        if hasattr(defaults, name) and default == old.fingerprint()["settings"][name]
    }
    config = _changed_config(request, old, apply(saved, edited))
    sources = Sources.open(config, inside=old.path)
    return Plan(request, folder, config, old.manifest().get("recipe"), sources, False, weights=old)


def _changed_config(request: Request, folder: RunFolder, saved: Config) -> Config:
    explicit = naming_the_copies(request.explicit, saved, folder)
    request = dataclasses.replace(request, explicit=explicit)
    config = request.resumed_config(saved, folder.manifest().get("recipe"), folder.path)
    scheme_of(config).check()
    check_installed(config)
    return config
