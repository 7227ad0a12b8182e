"""The other runs that a run starts from. It keeps a copy of each, so that it can outlive them."""

import dataclasses
import functools
import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mcpjax.agents.agent import StoredPolicy
from mcpjax.config.schema import SINGLE_SOURCES, Config
from mcpjax.config.settings import Settings
from mcpjax.config.values import read_value
from mcpjax.runs.files import write_atomically
from mcpjax.runs.folder import RunFolder, place_of
from mcpjax.runs.policies import load_policy


class Source(NamedTuple):
    name: str
    """As the user gave it."""
    folder: RunFolder
    planned: Config | None = None
    """For an earlier stage, which may have yet to train."""
    stand_in: Any = None
    """The policy of such a stage, with arrays of zeros, for checking the stages after it."""

    @classmethod
    def open(
        cls, name: str, inside: Path | None = None, planned: "Source | None" = None
    ) -> "Source":
        if planned and planned.name == name:
            return planned
        return cls(name, RunFolder.open(inside / name if inside else name))

    def config(self) -> Config:
        return self.planned or self.folder.config()

    def policy(self) -> StoredPolicy:
        return self.stand_in or load_policy(self.folder, "best")


class Sources(NamedTuple):
    init: Source | None
    primitives: tuple[Source, ...]
    skills: Source | None
    instinct: Source | None
    teacher: Source | None

    @classmethod
    def open(
        cls, config: Config, inside: Path | None = None, planned: Source | None = None
    ) -> "Sources":
        """The runs that `config` names; for a stored config, its copies `inside` the folder."""
        source = functools.partial(Source.open, inside=inside, planned=planned)
        names = {key: getattr(config, key) for key in SINGLE_SOURCES}
        single = {key: source(name) if name else None for key, name in names.items()}
        return cls(primitives=tuple(map(source, config.primitives)), **single)

    def by_key(self) -> dict[str, list[Source]]:
        single = {key: [source] for key in SINGLE_SOURCES if (source := getattr(self, key))}
        return single | {"primitives": list(self.primitives)}

    def as_copies(self, config: Config) -> Config:
        """`config` as it is stored: it names the copies, relative to the run folder."""
        copies: Settings = {key: f"parts/{key}" for key in SINGLE_SOURCES if getattr(self, key)}
        several = tuple(path for path, _ in self.by_path() if path not in copies.values())
        return dataclasses.replace(config, primitives=several, **copies)

    def by_path(self) -> Iterator[tuple[str, Source]]:
        for key in SINGLE_SOURCES:
            if source := getattr(self, key):
                yield f"parts/{key}", source
        for index, source in enumerate(self.primitives):
            yield f"parts/primitives-{index}", source

    def copy_into(self, folder: RunFolder) -> None:
        """Each copy is a run folder with the best policy and no checkpoints."""
        # All are read first: a source may be an earlier copy, in the same place.
        contents = {
            folder.path / path / name: content
            for path, source in self.by_path()
            for name, content in _files(source).items()
        }
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, content)


def naming_the_copies(explicit: Settings, saved: Config, folder: RunFolder) -> Settings:
    """For a resumed run: `explicit`, with each run that was copied in named as its copy.

    A run is known by where it was, since it may be gone or trained further, or by its policy.
    """
    places = {part["path"]: place_of(part) for part in folder.manifest().get("parts", [])}

    def as_saved(name: str, copy: str) -> str:
        if not (name and copy):
            return name
        if places.get(copy) in (location(name), place_of(origin_of(name))):
            return copy
        files = (RunFolder.open(run).best_policy() for run in (name, folder.path / copy))
        return copy if len({file.read_bytes() for file in files}) == 1 else name

    renamed = dict(explicit)
    for key in explicit.keys() & set(SINGLE_SOURCES):
        renamed[key] = as_saved(read_value(key, explicit[key], str), getattr(saved, key))
    given = read_value("primitives", explicit.get("primitives", ()), tuple[str, ...])
    if given and len(given) == len(saved.primitives):
        renamed["primitives"] = tuple(map(as_saved, given, saved.primitives))
    return renamed


def origins(sources: Sources, notes: Mapping[str, dict[str, Any]]) -> list[dict[str, Any]]:
    """For run.json: where each source came from, and the simulator steps that went into it."""
    return [
        {
            "path": path,
            **origin_of(source.name),
            "steps": source.folder.earlier_steps() + source.policy().step,
        }
        | notes.get(path.removeprefix("parts/"), {})
        for path, source in sources.by_path()
    ]


def location(run: str) -> str:
    return run if run.startswith("pretrained:") else str(Path(run).expanduser().resolve())


def origin_of(run: str) -> dict[str, str]:
    """Describe a source for run.json. Its path is hashed, so a shared run reveals no folders."""
    if run.startswith("pretrained:"):
        return {"from": run}
    path = Path(location(run))
    return {"from": path.name, "place": hashlib.sha256(bytes(path)).hexdigest()[:12]}


def _files(source: Source) -> dict[str, bytes]:
    root = source.folder.path
    names = ("run.json", "config.toml", "policies/spec.json")
    files = {name: root / name for name in names}
    files["policies/best.npz"] = source.folder.best_policy()
    return {name: path.read_bytes() for name, path in files.items()}
