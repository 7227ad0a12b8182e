"""Runs that differ only in their seed are one experiment."""

import dataclasses
import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mcpjax.config.files import read_settings
from mcpjax.config.schema import LogConfig
from mcpjax.storage.folder import RunFolder


class Experiment(NamedTuple):
    label: str
    runs: list[RunFolder]


def experiments(runs: Sequence[str]) -> list[Experiment]:
    """Each of `runs` is a run, or a folder of runs."""
    folders = dict.fromkeys(folder for run in runs for folder in _expand(run))
    groups: list[list[RunFolder]] = []
    for folder in folders:
        group = next((g for g in groups if all(_other_seed(folder, other) for other in g)), None)
        if group is None:
            groups.append([folder])
        else:
            group.append(folder)
    root = Path(os.path.commonpath([folder.path.parent for folder in folders]))
    names = [_name(group) for group in groups]
    return [
        Experiment(name if names.count(name) == 1 else str(group[0].path.relative_to(root)), group)
        for name, group in zip(names, groups, strict=True)
    ]


def _expand(run: str) -> list[RunFolder]:
    path = Path(run).expanduser()
    inside = [] if RunFolder(path).exists() else sorted(path.glob("*/run.json"))
    return [RunFolder.open(found.parent) for found in inside] or [RunFolder.open(run)]


def _other_seed(one: RunFolder, other: RunFolder) -> bool:
    """Two runs with the same seed are a comparison, of machines perhaps, and not a spread."""
    first, second = one.config(), other.config()
    blank = functools.partial(dataclasses.replace, seed=0, name="", devices=0, log=LogConfig())
    if first.seed == second.seed or blank(first) != blank(second):
        return False
    parts = [part["path"] for part in one.manifest().get("parts", [])]
    copies = [(RunFolder(one.path / part), RunFolder(other.path / part)) for part in parts]
    return _trained_alike(one, other) and all(
        _method(x) == _method(y) and _trained_alike(x, y)
        for x, y in copies
        if x.exists() and y.exists()
    )


def _method(source: RunFolder) -> dict[str, object]:
    """Return a source's settings but for its seed, since each seed may have a source of its own."""
    settings = read_settings(source.config_file).items()
    return {k: x for k, x in settings if not k.startswith(("seed", "name", "devices", "log."))}


def _trained_alike(one: RunFolder, other: RunFolder) -> bool:
    """Return whether two runs had the same code and model, and both or neither kept weights."""
    if bool(one.manifest().get("weights")) != bool(other.manifest().get("weights")):
        return False
    first, second = one.fingerprint(), other.fingerprint()
    if not (first and second):
        return True
    same = {key: first.get(key) == second.get(key) for key in ("source", "model", "jax")}
    old, new = first.get("code", {}), second.get("code", {})
    # A later release may have appended to a hash.
    same["code"] = old.keys() == new.keys() and all(
        old[name].startswith(new[name]) or new[name].startswith(old[name]) for name in old
    )
    # Another JAX may trace the same files to other operations.
    retraced = not same["jax"] and same["source"] and first.get("source") is not None
    return same["model"] and (same["code"] or retraced)


def _name(group: list[RunFolder]) -> str:
    """The folders' name without the seed: `a-0` and `a-1` give `a`, and so does `a/seed-0`."""
    first = group[0].path
    if len(group) == 1 and not first.name.startswith("seed"):
        return first.name
    names = {re.sub(r"[-_ ]*(seed)?[-_ ]*\d+$", "", folder.path.name) for folder in group}
    return (names.pop() or first.parent.name) if len(names) == 1 else group[0].config().name
