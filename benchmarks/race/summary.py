"""The race's results as tables and a plot."""

import math
import statistics
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.race.referee import TARGET

Groups = dict[tuple[str, ...], list[dict]]


def write(hardware: str, runs: list[dict], out: Path) -> str:
    race, mjx = _grouped(runs, "race", "name"), _grouped(runs, "mjx", "name", "envs")
    versions = sorted({f"{k} {v}" for run in runs for k, v in run["versions"].items()})
    lines = [hardware, "", ", ".join(versions), ""]
    lines += _table(
        ["trainer", f"seconds to {TARGET:,}", "each seed", "best return", "start-up, s", "steps/s"],
        [[*key, *_race_cells(seeds)] for key, seeds in race.items()],
    )
    lines += _table(
        ["trainer", "environments", "start-up, s", "steps/s", "each seed"],
        [[*key, *_speed_cells(seeds), _each_rate(seeds)] for key, seeds in mjx.items()],
    )
    (out / "results.md").write_text(text := "\n".join(lines))
    _plot(hardware, race).savefig(out / "race.png", dpi=110)
    return text


def _grouped(runs: list[dict], table: str, *keys: str) -> Groups:
    grouped: Groups = {}
    for run in runs:
        if run["entry"]["table"] == table:
            grouped.setdefault(tuple(str(run["entry"][key]) for key in keys), []).append(run)
    return grouped


def _race_cells(seeds: list[dict]) -> list[str]:
    """A run that was stopped short of the target counts as slower than any that reached it."""
    times = [run["seconds_to_target"] or math.inf for run in seeds]
    stopped = (
        f"over {min(run['seconds'] for run in seeds if not run['seconds_to_target']):.0f}"
        if math.inf in times
        else ""
    )
    median, *each = (
        f"{x:.0f}" if x < math.inf else stopped for x in (statistics.median(times), *times)
    )
    best = " / ".join(f"{max(score for *_, score in run['scores']):,.0f}" for run in seeds)
    return [median, " / ".join(each), best, *_speed_cells(seeds)]


def _speed_cells(runs: list[dict]) -> list[str]:
    names = ("start_up_seconds", "steps_per_second")
    return [f"{statistics.median(run[name] for run in runs):,.0f}" for name in names]


def _each_rate(runs: list[dict]) -> str:
    return " / ".join(f"{run['steps_per_second']:,.0f}" for run in runs)


def _table(header: list[str], rows: list[list[str]]) -> list[str]:
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    return [*lines, ""] if rows else []


def _plot(hardware: str, race: Groups) -> Figure:
    figure = Figure((8, 4), layout="constrained")
    plot = figure.subplots()
    for index, ((name,), seeds) in enumerate(race.items()):
        for run in seeds:
            seconds, _, scores = zip(*run["scores"], strict=True)
            plot.plot(seconds, scores, color=f"C{index}", label=name if run is seeds[0] else None)
    plot.axhline(TARGET, color="grey", linestyle=":")
    plot.set(xlabel="seconds from launch", ylabel="deterministic return in Ant-v5", xlim=(0, None))
    plot.set_title(hardware, fontsize=9)
    if race:
        plot.legend(frameon=False)
    return figure
