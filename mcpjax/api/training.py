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
    """A training run, which is stored in a folder.

    `train` returns a `Run`, and `Run(path)` opens an existing one. You can pass a `Run` to any
    function that takes a path.
    """

    path: Path
    """The run's folder."""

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
        """The run's settings as attributes, such as `run.config.ppo.learning_rate`."""
        return RunFolder(self.path).config()

    @property
    def metrics(self) -> list[dict[str, float]]:
        """The rows of the run's `metrics.csv`, as a dict for each update.

        A row leaves out the metrics that its update did not measure. `pandas.DataFrame` accepts the
        list as it is.
        """
        return read_metrics(RunFolder(self.path).metrics_file)

    def policy(self, which: str | int = "best", *, seed: int | None = None) -> Policy:
        """Load one of the run's policies. This is the same as `load(run, which, seed=seed)`."""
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
    """Train a policy in the folder `out`, or resume the run that is already there.

    The function returns the `Run`. With `seeds` or `sweep`, it returns a list of runs.

    Args:
        recipe: The name of a recipe, the path of a TOML file, or a task's class. A class is
            trained with the recipe `mlp`.
        out: The run folder. The default is `runs/NAME`, named after the recipe or the file.
        seeds: The number of random seeds to train in one program, counting up from the setting
            `seed`. Each run is saved in `out/seed-N`.
        sweep: The values to try for some settings, such as `{"ppo.learning_rate": [3e-4, 1e-3]}`.
            One run is trained for each combination, in `out/SETTING=VALUE`.
        restart: Whether to train from scratch. Any run in `out` is first moved to `out/earlier/N`.
        keep_weights: Whether to restart from the latest weights of the run in `out`. Use this
            after you edit the task. The old run is moved as it is for `restart`.
        callback: A function that is called with each new row of `Run.metrics`, to which the `seed`
            is added. If it returns True or raises an exception, the run is saved and stops. It is
            not called during a recipe's pre-training stages.
        **settings: Settings that override the recipe's, such as
            `steps=1_000_000, ppo={"learning_rate": 3e-4}`. `task` takes a task's name, its class,
            or a dict of its settings. In that dict, `name` may also be a name or a class.

    Raises:
        UsageError: A setting or the folder cannot be used. Nothing was changed.
        TrainingError: Training could not continue. The last checkpoint is kept.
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
    """Load a trained policy from a run.

    Args:
        run: A `Run`, a run's folder, or `pretrained:NAME`.
        which: The policy to load: "best", "latest", or the step at which a policy was saved.
        seed: The random seed of the actions that `Policy.predict` samples. By default, every load
            uses a different seed.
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
    """Run a task with random actions, and return a summary of the checks as text.

    Args:
        task: The task's name or class.
        engine: The physics engine. "auto" picks the engine that training would use.
        **settings: The task's settings, such as `episode_steps=100`.

    Raises:
        UsageError: The task has problems. The message lists them.
    """
    config = task_config(task_name(task), engine, settings)
    with computing("check_task"):
        from mcpjax.task.checker import check

        return check(config.task, config.physics)
