"""`train`, `load`, `check_task` and `Run`."""

import functools
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload

from mcpjax.config.schema import Config
from mcpjax.config.settings import task_config
from mcpjax.config.values import Seed, read_value
from mcpjax.launch import Place, launch, read_requests
from mcpjax.policy import Policy
from mcpjax.process import refuse_if_forked, usual_jax
from mcpjax.storage.folder import RunFolder
from mcpjax.storage.metrics_file import read_metrics


@dataclass(frozen=True)
class Run:
    """A run folder. `train` returns one, and `Run(path)` opens one."""

    path: Path

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", RunFolder.open(self.path).path)

    def __fspath__(self) -> str:
        return str(self.path)

    @functools.cached_property
    def config(self) -> Config:
        """Every setting, by attribute: `run.config.ppo.learning_rate`."""
        return RunFolder(self.path).config()

    @property
    def metrics(self) -> list[dict[str, float]]:
        """The rows of metrics.csv, without their empty cells. `pandas.DataFrame` accepts them."""
        return read_metrics(RunFolder(self.path).metrics_file)

    def policy(self, which: str | int = "best", *, seed: int | None = None) -> Policy:
        """The same as `load(run, which, seed=seed)`."""
        return load(self.path, which, seed=seed)


@overload
def train(
    recipe: Place, /, out: Place | None = None, *, seeds: int, **settings: Any
) -> list[Run]: ...
@overload
def train(
    recipe: Place, /, out: Place | None = None, *, seeds: None = None, **settings: Any
) -> Run: ...
def train(
    recipe: Place,
    /,
    out: Place | None = None,
    *,
    seeds: int | None = None,
    restart: bool = False,
    keep_weights: bool = False,
    **settings: Any,
) -> Run | list[Run]:
    """Train in the folder `out`, or resume the run that is there.

    Args:
        recipe: A recipe's name, or the path of a TOML file.
        out: The run folder. By default `runs/NAME`, after the recipe or the file.
        seeds: Train this many seeds in one program, counting up from `seed`, each in
            `out/seed-N`. A list of runs is then returned.
        restart: Start afresh. A run that is in `out` moves to `out/earlier/N`.
        keep_weights: The same, but from that run's latest weights: for after an edit of the task.
        **settings: Settings over the recipe's: `steps=1_000_000, ppo={"learning_rate": 3e-4}`.

    Raises:
        UsageError: A setting or the folder cannot be used. Nothing was changed.
        TrainingError: Training could not go on. The last checkpoint stays.
    """
    requests = read_requests(recipe, out, seeds, settings, restart, keep_weights)
    launch(requests)
    runs = [Run(path) for path in requests]
    return runs[0] if seeds is None else runs


def load(run: Place, which: str | int = "best", *, seed: int | None = None) -> Policy:
    """A trained policy.

    Args:
        run: A run folder, or `pretrained:NAME`.
        which: "best", "latest", or the step of a saved policy.
        seed: Seeds the actions that `predict` samples. By default they differ each time.
    """
    folder = RunFolder.open(run)
    if seed is None:
        seed = int.from_bytes(os.urandom(4))
    seed = read_value("seed", seed, Seed)
    from mcpjax.storage.policies import load_policy

    with usual_jax():
        stored = load_policy(folder, which)
    return Policy(stored.agent, stored.params, seed)


def check_task(task: str, /, *, engine: str = "auto", **settings: Any) -> str:
    """Play a task with random actions, and give an account of it to print.

    Args:
        task: The task's name.
        engine: As in `train`.
        **settings: The task's own: `episode_steps=100`.

    Raises:
        UsageError: The task has faults, and the message names them.
    """
    config = task_config(task, engine, settings)
    from mcpjax.compile_cache import use_compile_cache
    from mcpjax.tasks.checker import check

    refuse_if_forked("check_task")
    use_compile_cache()
    with usual_jax():
        return check(config.task, config.physics)
