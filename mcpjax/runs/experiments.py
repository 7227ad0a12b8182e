"""Runs that differ only in their seed are one experiment, whose results have intervals."""

import dataclasses
import functools
import math
import os
import re
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mcpjax.config.schema import LogConfig
from mcpjax.runs import upgrade
from mcpjax.runs.folder import RunFolder

INCIDENTAL = ("seed", "name", "devices", "log.")
"""The settings that do not make two runs different experiments."""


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
    patterns = () if RunFolder(path).exists() else ("*/run.json", "*=*/seed-*/run.json")
    inside = sorted(found for pattern in patterns for found in path.glob(pattern))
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
    settings = source.settings().items()
    return {k: x for k, x in settings if not k.startswith(INCIDENTAL)}


def _trained_alike(one: RunFolder, other: RunFolder) -> bool:
    """Return whether two runs had the same code and model, and both or neither kept weights."""
    if bool(one.manifest().get("weights")) != bool(other.manifest().get("weights")):
        return False
    first, second = one.fingerprint(), other.fingerprint()
    if not (first and second):
        return True
    first, second = upgrade.comparable(first, second), upgrade.comparable(second, first)
    same = {key: first.get(key) == second.get(key) for key in ("source", "model", "jax", "code")}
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


def interval(values: Sequence[float]) -> tuple[float, float]:
    """Student's 95% interval for the mean of two or more: mean +- t(0.975, n - 1) std / sqrt(n)"""
    from scipy.special import stdtrit

    if not all(map(math.isfinite, values)):
        return math.nan, math.nan
    count, mean = len(values), statistics.fmean(values)
    half = float(stdtrit(count - 1, 0.975)) * statistics.stdev(values) / math.sqrt(count)
    return mean - half, mean + half


def over_seeds(seeds: Sequence[int], scores: Sequence[dict[str, float]]) -> dict[str, Any]:
    """The means of the seeds' scores, with `intervals` for them and each one's own in `seeds`."""
    columns = {name: [each[name] for each in scores] for name in scores[0]}
    counts = {name: sum(columns.pop(name)) for name in ("episodes", "diverged", "overflowed")}
    return {
        **{name: sum(values) / len(values) for name, values in columns.items()},
        **counts,
        "intervals": {name: interval(values) for name, values in columns.items()},
        "seeds": dict(zip(map(str, seeds), scores, strict=True)),
    }
