"""`train`, `load`, `check_task` and `Run`."""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack, overload

from mcpjax.api.arguments import ChosenPolicy, Place, computing, task_settings
from mcpjax.api.keywords import Keywords
from mcpjax.api.policy import Origin, Policy
from mcpjax.config.schema import Config
from mcpjax.config.settings import check_general, flatten, task_config
from mcpjax.config.values import Seed, read_value
from mcpjax.errors import UsageError
from mcpjax.process import usual_jax
from mcpjax.runs.files import read_metrics
from mcpjax.runs.folder import RunFolder
from mcpjax.task.definition import Task, task_name
from mcpjax.waits import waiting

Callback = Callable[[dict[str, float]], object]
Sweep = Mapping[str, Any]


@dataclass(frozen=True)
class Run:
    """A run folder. `train` returns one, and `Run(path)` opens one."""

    path: Path
    """The folder. A `Run` can be given wherever a path can."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", RunFolder.open(self.path).path)

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        try:
            settings, rows = RunFolder(self.path).settings(), self.metrics
        except UsageError:
            return f"<Run {self.path}>"
        done = f", at step {rows[-1]['step']:,}" if rows else ""
        return f"<Run {self.path}: {settings.get('name')} on {settings.get('task.name')}{done}>"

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
    recipe: Place | type[Task],
    /,
    out: Place | None = None,
    *,
    seeds: None = None,
    sweep: None = None,
    restart: bool = False,
    keep_weights: bool = False,
    callback: Callback | None = None,
    **settings: Unpack[Keywords],
) -> Run: ...
@overload
def train(
    recipe: Place | type[Task],
    /,
    out: Place | None = None,
    *,
    seeds: int,
    sweep: Sweep | None = None,
    restart: bool = False,
    keep_weights: bool = False,
    callback: Callback | None = None,
    **settings: Unpack[Keywords],
) -> list[Run]: ...
@overload
def train(
    recipe: Place | type[Task],
    /,
    out: Place | None = None,
    *,
    seeds: None = None,
    sweep: Sweep,
    restart: bool = False,
    keep_weights: bool = False,
    callback: Callback | None = None,
    **settings: Unpack[Keywords],
) -> list[Run]: ...
def train(
    recipe: Place | type[Task],
    /,
    out: Place | None = None,
    *,
    seeds: int | None = None,
    sweep: Sweep | None = None,
    restart: bool = False,
    keep_weights: bool = False,
    callback: Callback | None = None,
    **settings: Unpack[Keywords],
) -> Run | list[Run]:
    """Train in the folder `out`, or resume the run that is there.

    Args:
        recipe: A recipe's name, the path of a TOML file, or a task's class for the recipe `mlp`.
        out: The run folder. By default `runs/NAME`, after the recipe or the file.
        seeds: Train this many seeds in one program, counting up from `seed`, each in
            `out/seed-N`. A list of runs is then returned.
        sweep: Train a run for each combination of these settings' values, each in
            `out/SETTING=VALUE`: `{"ppo.learning_rate": [3e-4, 1e-3]}`. A list of runs is returned.
        restart: Start afresh. A run that is in `out` moves to `out/earlier/N`.
        keep_weights: The same, but from that run's latest weights: for after an edit of the task.
        callback: It is given each new row of `Run.metrics`, with the `seed`. If it returns True
            or raises, the run is saved and stops. It does not see a recipe's earlier stages.
        **settings: Settings over the recipe's: `steps=1_000_000, ppo={"learning_rate": 3e-4}`.
            `task` takes the task's settings, or its name or class, which is also its `name`.

    Raises:
        UsageError: A setting or the folder cannot be used. Nothing was changed.
        TrainingError: Training could not go on. The last checkpoint stays.
    """
    if not (callback is None or callable(callback)):
        raise UsageError(f"callback must be a function, not {callback!r}.")
    given: dict[str, Any] = dict(settings)
    task = task_settings(given.pop("task", None))
    if isinstance(recipe, type | Task):
        if "name" in task or "task.name" in given:
            raise UsageError("Give the task either in place of the recipe or as task, not both.")
        recipe, task = "mlp", task | task_settings(recipe)
    if "task.name" in given:
        given["task.name"] = task_name(given["task.name"])
    check_general(flatten(given))
    with loading(flatten(given)):
        from mcpjax.api.launch import launch, read_requests

        given["task"], anew = task, (restart, keep_weights)
        requests = read_requests(recipe, out, seeds, given, *anew, sweep)
    launch(requests, callback)
    runs = [Run(path) for path in requests]
    return runs[0] if seeds is None and sweep is None else runs


@contextlib.contextmanager
def loading(settings: Mapping[str, Any]) -> Iterator[None]:
    """Name the wait for training's imports, unless the settings turn progress off."""
    is_shown = read_value("log.progress", settings.get("log.progress", True), bool)
    with waiting("Loading JAX and MuJoCo" if is_shown else ""):
        yield


def _with_keywords(signature: inspect.Signature) -> inspect.Signature:
    """A notebook completes from the signature, and does not look into `Unpack`."""
    *own, rest = signature.parameters.values()
    named = (inspect.Parameter(x, rest.KEYWORD_ONLY, default=...) for x in Keywords.__annotations__)
    return signature.replace(parameters=[*own, *named, rest])


train.__signature__ = _with_keywords(inspect.signature(train))  # type: ignore[attr-defined]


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
    with usual_jax():
        stored = ChosenPolicy(folder, which).load()
    name = run if str(run).startswith("pretrained:") else folder.path
    return Policy(stored.agent, stored.params, seed, Origin(str(name), stored.step))


def check_task(task: str | type[Task], /, *, engine: str = "auto", **settings: Any) -> str:
    """Play a task with random actions, and give an account of it to print.

    Args:
        task: Its name or its class.
        engine: As in `train`.
        **settings: The task's own: `episode_steps=100`.

    Raises:
        UsageError: The task has faults, and the message names them.
    """
    config = task_config(task_name(task), engine, settings)
    with computing("check_task"):
        from mcpjax.task.checker import check

        return check(config.task, config.physics)
