"""The other runs that a run starts from. It keeps a copy of each, so that it can outlive them."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mcpjax.config.schema import SINGLE_PARTS, Config
from mcpjax.config.settings import Settings
from mcpjax.config.values import read_value
from mcpjax.storage.atomic import write_atomically
from mcpjax.storage.folder import RunFolder


class Part(NamedTuple):
    name: str
    """As the user gave it."""
    folder: RunFolder


class Parts(NamedTuple):
    init: Part | None
    primitives: tuple[Part, ...]
    skills: Part | None
    instinct: Part | None

    @classmethod
    def open(cls, config: Config, inside: Path | None = None) -> "Parts":
        """The runs that `config` names; for a stored config, its copies `inside` the folder."""

        def part(name: str) -> Part:
            return Part(name, RunFolder.open(inside / name if inside else name))

        names = {key: getattr(config, key) for key in SINGLE_PARTS}
        single = {key: part(name) if name else None for key, name in names.items()}
        return cls(primitives=tuple(map(part, config.primitives)), **single)

    def as_copies(self, config: Config) -> Config:
        """`config` as it is stored: it names the copies, relative to the run folder."""
        copies: Settings = {key: f"parts/{key}" for key in SINGLE_PARTS if getattr(self, key)}
        several = tuple(path for path, _ in self.by_path() if path not in copies.values())
        return dataclasses.replace(config, primitives=several, **copies)

    def by_path(self) -> Iterator[tuple[str, Part]]:
        for key in SINGLE_PARTS:
            if part := getattr(self, key):
                yield f"parts/{key}", part
        for index, part in enumerate(self.primitives):
            yield f"parts/primitives-{index}", part

    def copy_into(self, folder: RunFolder) -> None:
        """Each copy is a run folder with the best policy and no checkpoints."""
        # All are read first: a source may be an earlier copy, in the same place.
        contents = {
            folder.path / path / name: content
            for path, part in self.by_path()
            for name, content in _files(part).items()
        }
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, content)


def naming_the_copies(explicit: Settings, saved: Config, folder: RunFolder) -> Settings:
    """For a resumed run: `explicit`, with each run that was copied in named as its copy.

    A run is known by where it was, since it may be gone or trained further, or by its policy.
    """
    origins = {part["path"]: part["from"] for part in folder.manifest().get("parts", [])}

    def as_saved(name: str, copy: str) -> str:
        if not (name and copy):
            return name
        if location(name) == origins.get(copy):
            return copy
        files = (RunFolder.open(run).best_policy() for run in (name, folder.path / copy))
        return copy if len({file.read_bytes() for file in files}) == 1 else name

    renamed = dict(explicit)
    for key in explicit.keys() & set(SINGLE_PARTS):
        renamed[key] = as_saved(read_value(key, explicit[key], str), getattr(saved, key))
    given = read_value("primitives", explicit.get("primitives", ()), tuple[str, ...])
    if given and len(given) == len(saved.primitives):
        renamed["primitives"] = tuple(map(as_saved, given, saved.primitives))
    return renamed


def location(run: str) -> str:
    return run if run.startswith("pretrained:") else str(Path(run).expanduser().resolve())


def _files(part: Part) -> dict[str, bytes]:
    root = part.folder.path
    names = ("run.json", "config.toml", "policies/spec.json")
    files = {name: root / name for name in names}
    files["policies/best.npz"] = part.folder.best_policy()
    return {name: path.read_bytes() for name, path in files.items()}
