"""Making way for a new run in a folder. The old one moves to `earlier/N`, whole."""

import itertools
import shutil
from pathlib import Path

from mcpjax.storage.folder import RunFolder

_MOVED = (
    *("policies", "checkpoints", "metrics.csv", "tensorboard", "media", "wandb", "report"),
    *("video.gif", "parts", "config.toml", "stages", "run.json"),
)
"""run.json is the last, so a move that was cut short is taken up again. Users' own files stay."""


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
            (folder.path / name).rename(place / name)
    return place


def last_trained(folder: RunFolder) -> RunFolder | None:
    """The folder's own run if that has a policy, and otherwise the newest before it that has."""
    numbered = [path for path in folder.earlier.glob("*") if path.name.isdecimal()]
    older = map(RunFolder, sorted(numbered, key=lambda path: -int(path.name)))
    return next((x for x in (folder, *older) if x.exists() and any(x.policies.glob("*.npz"))), None)
