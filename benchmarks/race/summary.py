"""The race's results as a table and a plot."""

import math
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks import tables
from benchmarks.race.referee import TARGET


def write(hardware: str, runs: list[dict], out: Path) -> str:
    file, race = out / "race.json", dict[str, list[dict]]()
    for run in runs:
        race.setdefault(run["entry"]["name"], []).append(run)
        metrics = {
            f"seconds to a return of {TARGET:,}": run["seconds_to_target"] or math.inf,
            "start-up, s": run["start_up_seconds"],
            "steps/s": run["steps_per_second"],
        }
        tables.record(file, "benchmarks.race", run["entry"]["name"], metrics, run["entry"]["seed"])
    _plot(hardware, race).savefig(out / "race.png", dpi=110)
    return tables.markdown(file)


def _plot(hardware: str, race: dict[str, list[dict]]) -> Figure:
    figure = Figure((8, 4), layout="constrained")
    plot = figure.subplots()
    for index, (name, seeds) in enumerate(race.items()):
        for run in seeds:
            seconds, _, scores = zip(*run["scores"], strict=True)
            plot.plot(seconds, scores, color=f"C{index}", label=name if run is seeds[0] else None)
    plot.axhline(TARGET, color="grey", linestyle=":")
    plot.set(xlabel="seconds from launch", ylabel="deterministic return in Ant-v5", xlim=(0, None))
    plot.set_title(hardware, fontsize=9)
    if race:
        plot.legend(frameon=False)
    return figure
