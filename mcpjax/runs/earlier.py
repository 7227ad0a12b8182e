"""Making way for a new run in a folder. The old one moves to `earlier/N`, whole."""

import itertools
import shutil
from pathlib import Path

from mcpjax.runs.files import patiently
from mcpjax.runs.folder import RunFolder

_MOVED = (
    *("policies", "checkpoints", "metrics.csv", "tensorboard", "media", "wandb", "report"),
    *("metrics.waiting.csv", "video.gif", "parts", "config.toml", "stages", "run.json"),
)
"""run.json is the last, so a move that was cut short is taken up again. Users' own files stay."""
_KEEPING = "keep-weights"


def set_aside(folder: RunFolder, still_needed: tuple[str, ...] = ()) -> Path | None:
    """Where it went, if there was one. What the new run needs is copied, and so stays too."""
    if not (folder.exists() or folder.stages.exists()):
        return None
    places = (RunFolder(folder.earlier / str(number)) for number in itertools.count(1))
    place = next(
        x.path for x in places if not (x.exists() or (x.stages.exists() and folder.stages.exists()))
    )
    place.mkdir(parents=True, exist_ok=True)
    for name in _MOVED:
        if name in still_needed and (folder.path / name).exists():
            shutil.copytree(folder.path / name, place / name, dirs_exist_ok=True)
        elif (folder.path / name).exists():
            patiently((folder.path / name).rename, place / name)
    return place


def note_kept_weights(folder: RunFolder, kept: bool) -> None:
    """Record whether the next run keeps the old weights, in case it stops before it has saved."""
    if kept:
        folder.earlier.mkdir(exist_ok=True)
        (folder.earlier / _KEEPING).touch()
    else:
        (folder.earlier / _KEEPING).unlink(missing_ok=True)


def awaits_kept_weights(folder: RunFolder) -> bool:
    """Return whether a run was to keep the old weights, and stopped before it saved any."""
    return (folder.earlier / _KEEPING).exists() and not folder.has_results()


def last_trained(folder: RunFolder) -> RunFolder | None:
    """The folder's own run if that has a policy, and otherwise the newest before it that has."""
    numbered = [path for path in folder.earlier.glob("*") if path.name.isdecimal()]
    older = map(RunFolder, sorted(numbered, key=lambda path: -int(path.name)))
    return next((x for x in (folder, *older) if x.exists() and any(x.policies.glob("*.npz"))), None)
