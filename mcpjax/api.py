"""`train`, `load` and `Run`. JAX is imported only once the request is known to be sound."""

import contextlib
import functools
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcpjax.config.request import Request
from mcpjax.config.schema import Config
from mcpjax.config.values import Seed, read_value
from mcpjax.errors import UsageError
from mcpjax.physics.choice import resolve_engine
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.metrics_file import read_metrics
from mcpjax.runs.plan import make_plan
from mcpjax.runs.policy import Policy
from mcpjax.runs.progress import Display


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


def train(
    recipe: str | os.PathLike[str], /, out: str | os.PathLike[str] | None = None, **settings: Any
) -> Run:
    """Train in the folder `out`, or resume the run that is there.

    Args:
        recipe: A recipe's name, or the path of a TOML file.
        out: The run folder. By default `runs/NAME`, after the recipe or the file.
        **settings: Settings over the recipe's: `steps=1_000_000, ppo={"learning_rate": 3e-4}`.

    Raises:
        UsageError: A setting or the folder cannot be used. Nothing was changed.
        TrainingError: Training could not go on. The last checkpoint stays.
    """
    request = Request.read(recipe, settings)
    if out is not None and os.fspath(out).startswith("pretrained:"):
        raise UsageError(f"{out} is part of the package. Give a folder as --out.")
    return _train(request, Path("runs", request.name) if out is None else Path(out))


def load(
    run: str | os.PathLike[str], which: str | int = "best", *, seed: int | None = None
) -> Policy:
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
    from mcpjax.runs.stored_policy import load_policy

    stored = load_policy(folder, which)
    return Policy(stored.agent, stored.params, seed)


def _train(request: Request, path: Path) -> Run:
    folder = RunFolder(path.expanduser().resolve())
    with folder.claimed():
        plan = make_plan(request, folder, _train)
        config, launched = plan.config, time.monotonic()
        step = max(folder.checkpoint_steps(), default=0)
        with contextlib.closing(Display(config.log.progress)) as display:
            if step >= config.steps:
                display.say(f"{path} already has {step:,} steps. A larger --steps extends it.")
                return Run(folder.path)
            engine = resolve_engine(config.engine)
            doing = (
                f"Resuming {config.name} at step {step:,}" if step else f"Training {config.name}"
            )
            display.say(f"{doing} on the {engine} engine, in {path}: compiling...")
            from mcpjax.analysis.hooks import training_hooks
            from mcpjax.runs.training import carry_out

            carry_out(plan, engine, display, training_hooks(config, folder, display), launched)
    return Run(folder.path)
