"""What a request means for a folder: a new run or a resumed one, and what it starts from."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from mcpjax.config.request import Request
from mcpjax.config.schema import Config
from mcpjax.config.settings import apply
from mcpjax.errors import UsageError
from mcpjax.physics.choice import has_accelerator
from mcpjax.runs.fitting import fitted
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.metrics_file import read_metrics
from mcpjax.runs.parts import Parts, naming_the_copies
from mcpjax.runs.weights_and_biases import check_installed


class Plan(NamedTuple):
    folder: RunFolder
    config: Config
    recipe: str | None
    """The one that the run began from."""
    parts: Parts
    resumes: bool


def make_plan(
    request: Request, folder: RunFolder, train: Callable[[Request, Path], object]
) -> Plan:
    """If the recipe needs another run and is given none, `train` is called to make it."""
    if folder.has_results():
        return _resumed(request, folder)
    config = request.new_config(has_accelerator)
    check_installed(config)
    if stage := request.earlier_stage(config):
        from mcpjax.tasks.registry import make_task

        # A task that cannot be built should say so now, and not after the earlier stage.
        make_task(config.task, "native")
        key, first = stage
        train(first, folder.stages / key)
        config = apply(config, {key: folder.stages / key})
    parts = Parts.open(config)
    return Plan(folder, fitted(config, request.explicit, parts), request.recipe, parts, False)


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
