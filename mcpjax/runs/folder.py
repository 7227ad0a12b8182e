"""Where a run keeps what, and who may write there."""

import contextlib
import importlib.metadata
import json
import os
import platform
import shutil
import tempfile
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import filelock

from mcpjax.config.catalogue import task_class
from mcpjax.config.files import read_settings, to_toml
from mcpjax.config.inputs import InputPath, inputs_of
from mcpjax.config.schema import Config
from mcpjax.config.settings import MAY_CHANGE_ON_RESUME, Settings, apply, field_types, flatten
from mcpjax.errors import UsageError, unknown
from mcpjax.extensions import NETWORKS, SHIPPED_NETWORKS, require_imported
from mcpjax.runs import upgrade
from mcpjax.runs.files import PARTIAL, write_atomically
from mcpjax.runs.upgrade import FORMAT

PRETRAINED = Path(__file__).parent.parent / "pretrained"

_LIBRARIES = ("mcpjax", "jax", "flax", "optax", "mujoco-mjx", "orbax-checkpoint", "numpy")
_LOCK = ".lock"
_NOT_CONTENT = {_LOCK, ".DS_Store", "run.json" + PARTIAL, "stages", "earlier"}


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> Self:
        """Whether or not there is a run."""
        try:
            return cls(Path(path).expanduser().resolve())
        except (ValueError, RuntimeError, OSError) as error:
            raise UsageError(f"{os.fspath(path)!r} cannot be a folder's path: {error}") from None

    @classmethod
    def open(cls, run: str | os.PathLike[str]) -> Self:
        """The existing run at a path, or `pretrained:NAME`."""
        run = os.fspath(run)
        if run.startswith("pretrained:"):
            if run not in pretrained_names():
                raise unknown("pretrained policy", run, pretrained_names())
            return cls(PRETRAINED / run.removeprefix("pretrained:"))
        folder = cls.at(run)
        if not folder.exists():
            if seeds := folder.seeds():
                one = Path(run, seeds[0].path.name)
                raise UsageError(f"{run} holds several seeds. Give one of them, such as {one}.")
            problem = "has no run.json" if folder.path.is_dir() else "is not a folder"
            raise UsageError(
                f"{run} {problem}. Give a folder that `mcpjax train` wrote, "
                f"or one of: {', '.join(pretrained_names())}."
            )
        folder.manifest()
        return folder

    @property
    def config_file(self) -> Path:
        return self.path / "config.toml"

    @property
    def metrics_file(self) -> Path:
        return self.path / "metrics.csv"

    @property
    def policies(self) -> Path:
        return self.path / "policies"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def tensorboard(self) -> Path:
        return self.path / "tensorboard"

    @property
    def media(self) -> Path:
        return self.path / "media"

    @property
    def stages(self) -> Path:
        """The runs that were trained first, for this one to start from."""
        return self.path / "stages"

    @property
    def earlier(self) -> Path:
        """The runs that were here before a restart, numbered from 1."""
        return self.path / "earlier"

    def best_policy(self) -> Path:
        """For a run that was never evaluated, it is the latest."""
        for name in ("best", "latest"):
            if (path := self.policies / f"{name}.npz").exists():
                return path
        raise UsageError(f"{self.path} has no policy yet: training saves one after an update.")

    def exists(self) -> bool:
        # Unlike Path.is_file, this does not raise where a parent folder is closed to the user.
        return os.path.isfile(self.path / "run.json")  # noqa: PTH113

    def seeds(self) -> list[Self]:
        """The runs that `--seeds` made in this folder, in order."""
        found = sorted(self.path.glob("seed-*/run.json"), key=lambda p: (len(str(p)), p))
        return [type(self)(manifest.parent) for manifest in found]

    def has_results(self) -> bool:
        """Whether training saved anything here. If not, nothing is lost by starting again."""
        return self.exists() and bool(self.checkpoint_steps() or any(self.policies.glob("*.npz")))

    def checkpoint_steps(self) -> list[int]:
        """In order. A checkpoint gets its number as its name only once it is whole."""
        return sorted(int(p.name) for p in self.checkpoints.glob("*") if p.name.isdecimal())

    def manifest(self) -> dict[str, Any]:
        manifest = read_versioned(path := self.path / "run.json")
        if entry := damaged_entry(manifest):
            raise UsageError(
                f"{path} is damaged: its entry '{entry}' is not in the form that mcpjax writes. "
                "Restore the file from a copy, or train again in another folder."
            )
        return upgrade.manifest(manifest)

    def fingerprint(self) -> dict[str, Any]:
        """Return the fingerprint of the task that it was trained on, which may be empty."""
        return dict(self.manifest().get("task", {}))

    def earlier_steps(self) -> int:
        """The simulator steps that went into the runs that this one started from."""
        manifest = self.manifest()
        # One run may be several parts, as the instinct and as the skills under it.
        parts = {place_of(part): part["steps"] for part in manifest.get("parts", [])}
        return int(sum(parts.values()) + (manifest.get("weights") or {}).get("steps", 0))

    def config(self) -> Config:
        settings = self.settings()
        if "task.name" not in settings:
            raise UsageError(f"{self.config_file} is empty or truncated: it names no task.")
        self._refuse_hand_edits(settings)
        try:
            upgrade.refuse_taken_name(self.manifest(), settings)
            # A setting that the user has since taken out of their task is a change to that task.
            known = field_types(task_class(str(settings["task.name"])))
            for name in self.fingerprint().get("defaults", {}).keys() - known.keys():
                settings.pop(f"task.{name}", None)
            config = apply(Config(), settings)
            copies = {key: str(self.path / x) for key, x in inputs_of(config.task).items()}
            config = apply(config, copies)
            config.task.check()
            require_imported("policy.kind", config.policy.kind, {*SHIPPED_NETWORKS, *NETWORKS})
        except UsageError as error:
            raise UsageError(f"{self.config_file}: {error}") from None
        return config

    def settings(self) -> Settings:
        """Return the keys in config.toml. Unlike `config`, this imports no task."""
        return upgrade.settings(read_settings(self.config_file))

    def describe(self, config: Config, **about: Any) -> None:
        """Record the settings, and what the run is now being trained with."""
        versions = {"python": platform.python_version()} | dict(_versions())
        inputs = inputs_of(config.task)
        copies = {key: self._place_for(key, given) for key, given in inputs.items()}
        settings = flatten(tomllib.loads(text := to_toml(apply(config, copies))))
        manifest = {"format": FORMAT, "versions": versions} | about | {"settings": settings}
        write_atomically(self.path / "run.json", json.dumps(manifest, indent=2) + "\n")
        write_atomically(self.config_file, text)
        for key, given in inputs.items():
            if InputPath.of(self.path / copies[key], given.kind) != given:
                contents = {file.name: file.read_bytes() for file in given.kind.at(given)}
                shutil.rmtree(folder := self.path / "parts" / key, ignore_errors=True)
                folder.mkdir(parents=True)
                for name, content in contents.items():
                    write_atomically(folder / name, content)

    def note(self, **about: Any) -> None:
        """Add to what `describe` has recorded."""
        path = self.path / "run.json"
        write_atomically(path, json.dumps(json.loads(path.read_bytes()) | about, indent=2) + "\n")

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Be the only process that writes here. A folder that is left empty is removed again."""
        missing = [p for p in (self.path, *self.path.parents) if not os.path.lexists(p)]
        lock = filelock.FileLock(self.path / _LOCK, blocking=False)
        try:
            self._refuse_other_files()
            self.path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.path).close()
            lock.acquire()
        except filelock.Timeout:
            raise UsageError(
                f"Another process is training in {self.path}. Stop it, or give another --out."
            ) from None
        except OSError as error:
            raise UsageError(
                f"Cannot write to {self.path}: {error.strerror}. Give another --out."
            ) from None
        try:
            yield
        finally:
            lock.release()
            if not self.exists():
                with contextlib.suppress(OSError):
                    (self.path / _LOCK).unlink(missing_ok=True)
                    for path in missing:
                        path.rmdir()

    def _place_for(self, key: str, given: InputPath) -> str:
        """Return where the run keeps its copy of the files that a task's setting names."""
        kept = self.manifest().get("settings", {}).get(key) if self.exists() else None
        if kept and InputPath.of(self.path / kept, given.kind) == given:
            return str(kept)
        source = Path(given).expanduser()
        return f"parts/{key}" + ("" if source.is_dir() else f"/{source.name}")

    def _refuse_hand_edits(self, settings: dict[str, Any]) -> None:
        """Raise if config.toml no longer has the settings that the run was trained with."""
        edits = [
            f"  {key}: trained with {value}, and the file has {settings.get(key, 'none')}"
            for key, value in self.manifest().get("settings", {}).items()
            if settings.get(key) != value
            and not key.startswith((*MAY_CHANGE_ON_RESUME, "steps", "name"))
        ]
        if edits:
            raise UsageError(
                "\n".join([f"{self.config_file} has been edited:", *edits, "Undo the edit. "])
                + (
                    "To continue from this run's weights with other settings, give them as flags "
                    "with --keep-weights. To start afresh, give --restart."
                )
            )

    def _refuse_other_files(self) -> None:
        if self.exists():
            self.manifest()
        elif seeds := self.seeds():
            raise UsageError(
                f"{self.path} holds several seeds. Give --seeds {len(seeds)} to resume them, "
                "or another --out."
            )
        elif self.path.exists():
            others = sorted({entry.name for entry in self.path.iterdir()} - _NOT_CONTENT)
            if others:
                raise UsageError(
                    f"{self.path} holds files that are not a run's, such as {others[0]}. "
                    "Give a new or empty folder as --out."
                )


def pretrained_names() -> list[str]:
    return sorted(f"pretrained:{path.parent.name}" for path in PRETRAINED.glob("*/run.json"))


def place_of(part: dict[str, Any]) -> str:
    """Return what identifies the run that one of the `parts` in run.json was copied from."""
    return str(part.get("place", part["from"]))


def read_versioned(path: Path) -> dict[str, Any]:
    """A JSON file of ours, unless it is damaged or from a later release."""
    try:
        content = json.loads(path.read_bytes())
        version = int(content["format"])
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        raise UsageError(f"{path} is damaged, or was not written by mcpjax.") from None
    if version > FORMAT:
        raise UsageError(
            f"{path} has format {version}, from a newer mcpjax; this one reads formats up to "
            f"{FORMAT}. Upgrade mcpjax."
        )
    return dict(content)


def _versions() -> Iterator[tuple[str, str]]:
    for name in _LIBRARIES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            yield name, importlib.metadata.version(name)


_NUMBER = int | float
_SHAPE = {
    "recipe?": str | None,
    "engine?": str,
    "device?": str,
    "seeds?": [int],
    "parts?": [{"path": str, "from": str, "place?": str, "steps": _NUMBER}],
    "weights?": ({"from": str, "steps": _NUMBER}, type(None)),
    "untrained?": {"*": _NUMBER},
    "settings?": dict,
    "extended_at?": int | None,
    "task?": {
        "observation": [list],
        "actuators": [{"name": str}],
        "joints?": [{"name": str}],
        "control_step": _NUMBER | None,
        "settings": dict,
        "defaults?": dict,
        "code?": {"*": str},
        "model?": dict,
        "jax": str,
        "mujoco": str,
    },
}
"""A key that ends in ? may be missing, * is every key, and a tuple lists alternatives."""


def damaged_entry(manifest: dict[str, Any]) -> str | None:
    """Return the name of the first entry that does not have its shape, if there is one."""
    return next((k.rstrip("?") for k, x in _SHAPE.items() if not _fits(manifest, {k: x})), None)


def _fits(value: Any, shape: Any) -> bool:
    match shape:
        case tuple():
            return any(_fits(value, each) for each in shape)
        case [entry]:
            return isinstance(value, list) and all(_fits(x, entry) for x in value)
        case {"*": entry}:
            return isinstance(value, dict) and all(_fits(x, entry) for x in value.values())
        case dict():
            return isinstance(value, dict) and all(
                _fits(value[name], x) if (name := key.rstrip("?")) in value else key != name
                for key, x in shape.items()
            )
    return isinstance(value, shape)
