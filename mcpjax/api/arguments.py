"""What the functions share: the policy that is meant, its task, and where the output goes."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from mcpjax.api.policy import Policy
from mcpjax.config.schema import Config
from mcpjax.config.settings import Settings, apply, flatten, settings_of
from mcpjax.config.values import check_limits
from mcpjax.errors import UsageError
from mcpjax.process import refuse_if_forked, usual_jax
from mcpjax.runs.experiments import Experiment, experiments
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.outputs import refuse_other_file, refuse_run_folder
from mcpjax.task.definition import Task, task_name
from mcpjax.waits import waiting

if TYPE_CHECKING:
    from mcpjax.agents.agent import StoredPolicy
    from mcpjax.agents.dense import Weights
    from mcpjax.agents.player import Player

Place = str | os.PathLike[str]
Source = Place | Policy
TaskChoice = str | type[Task] | Mapping[str, Any] | None


class ChosenPolicy(NamedTuple):
    """A policy, and the run that it is from."""

    folder: RunFolder
    which: str | int | Policy

    @classmethod
    def of(cls, source: Source, which: str | int) -> ChosenPolicy:
        folder = RunFolder.open(_place(source, which))
        return cls(folder, source if isinstance(source, Policy) else which)

    def config(self, task: Settings) -> Config:
        """Return the run's config with its task on the reference model, and `task` applied."""
        config, given = self.folder.config(), flatten({"task": task})
        config = apply(dataclasses.replace(config, task=config.task.reference()), given)
        check_limits({key: x for key, x in settings_of(config).items() if key in given})
        config.task.check()
        return config

    def load(self) -> StoredPolicy:
        from mcpjax.agents.agent import StoredPolicy
        from mcpjax.runs.edits import refuse_edited_network
        from mcpjax.runs.policies import load_policy

        if not isinstance(policy := self.which, Policy):
            refuse_edited_network(self.folder)
            return load_policy(self.folder, policy)
        return StoredPolicy(policy._agent, policy._arrays, policy._origin.step, None)

    def player(self, task: Settings) -> tuple[Player, Weights]:
        """Return a player on MuJoCo C, and the policy's arrays."""
        from mcpjax.agents.player import Player
        from mcpjax.runs.edits import refuse_edited_task

        refuse_edited_task(self.folder, is_named="name" in task)
        policy = self.load()
        return Player.on(policy.agent, self.config(task).task), policy.params


def grouped(
    sources: Sequence[Source | Sequence[Source]], which: str | int
) -> tuple[list[Experiment], dict[RunFolder, ChosenPolicy]]:
    """The experiments among runs, folders of them and lists of them, and each run's policy."""
    each = [x for some in sources for x in (some if isinstance(some, list | tuple) else [some])]
    if not each:
        raise UsageError("Give at least one run.")
    found = experiments([_place(source, which) for source in each])
    given = [ChosenPolicy.of(source, which) for source in each if isinstance(source, Policy)]
    if len({player.folder for player in given}) < len(given):
        raise UsageError("Two of these policies are from the same run. Give them one at a time.")
    players = {run: ChosenPolicy(run, which) for experiment in found for run in experiment.runs}
    return found, players | {player.folder: player for player in given}


def task_settings(task: TaskChoice) -> Settings:
    """From a name, a class, or settings whose `name` may be either."""
    given = {} if task is None else task if isinstance(task, Mapping) else {"name": task}
    return {k: task_name(x) if k == "name" else x for k, x in given.items()}


@contextlib.contextmanager
def computing(what: str) -> Iterator[None]:
    refuse_if_forked(what)
    with waiting("Preparing"), usual_jax():
        from mcpjax.caches import use_compile_cache

        use_compile_cache()
        yield


@contextlib.contextmanager
def writing(path: Path | None, folder: bool = False) -> Iterator[None]:
    """Refuse a place that cannot be written before the work, and explain a failure after it."""
    if path is None:
        yield
        return
    nearest = next(p for p in (path, *path.absolute().parents) if os.path.lexists(p))
    if nearest.is_dir() != (folder or nearest != path):
        problem = "is a folder" if nearest.is_dir() else "is a file"
        raise UsageError(f"Cannot write to {path}: {nearest} {problem}.")
    if not os.access(nearest, os.W_OK):
        raise UsageError(f"Cannot write to {path}: Permission denied.")
    try:
        (refuse_run_folder if folder else refuse_other_file)(path)
        yield
    except OSError as error:
        raise UsageError(f"Cannot write to {path}: {error.strerror or error}.") from None


def _place(source: object, which: str | int) -> str:
    if isinstance(source, str | os.PathLike):
        return str(os.fspath(source))
    if not isinstance(source, Policy):
        raise UsageError(
            f"An object of type {type(source).__name__} cannot be used as a run. "
            "Give a Run, a Policy, a run's folder or pretrained:NAME."
        )
    if which != "best":
        raise UsageError(
            "The argument `which` selects one of a run's saved policies. "
            "You gave a Policy, so leave it out."
        )
    return source._origin.run
