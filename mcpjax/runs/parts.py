"""The other runs that a run starts from. It keeps a copy of each, so that it can outlive them."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mcpjax.config.schema import Config
from mcpjax.config.settings import Settings, apply, settings_of
from mcpjax.config.values import read_value
from mcpjax.errors import UsageError
from mcpjax.runs.atomic import write_atomically
from mcpjax.runs.folder import RunFolder

_NETWORK = ("kind", "hidden", "primitives", "head_size", "value_hidden", "activation")
_TAKEN_FROM_INIT = (
    *(f"policy.{name}" for name in (*_NETWORK, "single_log_std")),
    *(f"normalize.{name}" for name in ("observations", "frames")),
)


class Part(NamedTuple):
    name: str
    """As the user gave it."""
    folder: RunFolder


class Parts(NamedTuple):
    init: Part | None
    primitives: tuple[Part, ...]

    @classmethod
    def open(cls, config: Config, inside: Path | None = None) -> "Parts":
        """The runs that `config` names; for a stored config, its copies `inside` the folder."""

        def part(name: str) -> Part:
            return Part(name, RunFolder.open(inside / name if inside else name))

        return cls(part(config.init) if config.init else None, tuple(map(part, config.primitives)))

    def fitted(self, config: Config, explicit: Settings) -> Config:
        """`config` with the sizes that the parts dictate, unless the user asked for others."""
        if self.init:
            config = _fit_init(config, explicit, self.init, bool(self.primitives))
        if self.primitives:
            config = _fit_primitives(config, explicit, self.primitives)
        elif config.policy.explore == "weights":
            raise UsageError("policy.explore weights needs frozen primitives: give --primitives.")
        return config

    def as_copies(self, config: Config) -> Config:
        """`config` as it is stored: it names the copies, relative to the run folder."""
        paths = [path for path, _ in self.by_path()]
        init = paths.pop(0) if self.init else ""
        return dataclasses.replace(config, init=init, primitives=tuple(paths))

    def by_path(self) -> Iterator[tuple[str, Part]]:
        if self.init:
            yield "parts/init", self.init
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
    if "init" in explicit:
        renamed["init"] = as_saved(read_value("init", explicit["init"], str), saved.init)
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


def _fit_init(config: Config, explicit: Settings, part: Part, has_primitives: bool) -> Config:
    source = part.folder.config()
    if source.policy.kind != config.policy.kind:
        kind = source.policy.kind
        raise UsageError(
            f"--init {part.name} holds an {kind} policy, and this run trains an "
            f"{config.policy.kind}. Give --policy.kind {kind}, or start from an {kind} recipe."
        )
    if source.primitives and not has_primitives:
        raise UsageError(
            f"--init {part.name} is a gate over frozen primitives. To train that gate further, "
            f"add --primitives {part.name}. To fine-tune primitives, give the run they came from."
        )
    theirs = settings_of(source)
    return _take(config, explicit, {key: theirs[key] for key in _TAKEN_FROM_INIT}, part)


def _fit_primitives(config: Config, explicit: Settings, parts: tuple[Part, ...]) -> Config:
    sources = [part.folder.config() for part in parts]
    count = sum(s.policy.primitives if s.policy.kind == "mcp" else 1 for s in sources)
    if count == 1:
        raise UsageError(
            f"--primitives {parts[0].name} gives one primitive, so a gate has nothing to mix. "
            "Give an MCP run, or two or more MLP runs. To fine-tune it, use --init."
        )
    frames = {source.normalize.frames for source in sources}
    if len(frames) > 1:
        raise UsageError(
            f"The runs given as --primitives stack {' and '.join(map(str, sorted(frames)))} "
            "frames. Give runs that have the same normalize.frames."
        )
    if "policy.single_log_std" not in explicit and not config.init:
        # Variances that never set the exploration are not fit to set it now.
        single = any(source.policy.single_log_std for source in sources)
        config = apply(config, {"policy.single_log_std": single})
    needed = {"policy.primitives": count, "normalize.frames": frames.pop()}
    return _take(config, explicit, needed, parts[0])


def _take(config: Config, explicit: Settings, needed: Settings, part: Part) -> Config:
    asked = settings_of(config)
    for key, value in needed.items():
        if key in explicit and asked[key] != value:
            raise UsageError(
                f"{key} is {asked[key]}, and starting from {part.name} needs {value}. "
                f"Leave {key} out."
            )
    return apply(config, needed)
