"""What several experiments logged as they trained, with a band over each one's seeds."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator
from numpy.typing import NDArray

from mcpjax.reports.figures import Block, Panel, Plot, add_legend, colour, subplots
from mcpjax.runs.experiments import Experiment
from mcpjax.runs.files import Row, read_metrics
from mcpjax.runs.folder import RunFolder

Curve = tuple[NDArray[np.float64], NDArray[np.float64]]
TRAINING_POINTS = 60
COLUMNS = 4

_RETURNS = {"eval_return": "evaluation return", "episode_return": "training return"}
_SKILLS = {"eval_coverage_cells": "cells covered", "skill_reward": "skill reward per step"}
_X = {"step": "simulator steps", "wall_time": "wall time, s"}
_OF_LEARNER = (
    *("kl", "entropy", "value_loss", "policy_loss", "clip_fraction", "learning_rate"),
    *("entropy_bonus", "temperature", "imitation_loss", "steps_per_second"),
)
_BOOKKEEPING = (*_X, "episodes", "eval_return_std")
_MISHAPS = ("diverged", "overflowed", "unconverged")
"""They are drawn only if there were any."""
_BANDS = "Lines are means over seeds, and bands run from the lowest seed to the highest."


class History(NamedTuple):
    """An experiment's rows, for each seed that has any."""

    label: str
    colour: Any
    seeds: list[list[Row]]


def histories(experiments: Sequence[Experiment]) -> list[History]:
    found = (
        History(label, colour(i), list(filter(None, map(_rows, runs))))
        for i, (label, runs) in enumerate(experiments)
    )
    return [history for history in found if history.seeds]


def logged(runs: Sequence[History]) -> Iterator[Panel]:
    """The returns, and then every other column."""
    names = dict.fromkeys(x for run in runs for rows in run.seeds for row in rows for x in row)
    kinds = {"skill_reward" in run.seeds[0][-1] for run in runs}
    chief = (_RETURNS if False in kinds else {}) | (_SKILLS if True in kinds else {})
    if chief := {name: label for name, label in chief.items() if name in names}:
        yield _learning_curves(runs, chief)
    every_row = [row for run in runs for rows in run.seeds for row in rows]
    unseen = [name for name in _MISHAPS if not any(row.get(name) for row in every_row)]
    rest = [x for x in names if x not in (*chief, *_BOOKKEEPING, *unseen)]
    terms = [x for x in rest if x.startswith("reward_")]
    learner = [x for x in _OF_LEARNER if x in rest]
    others = [x for x in rest if x not in (*terms, *learner)]
    others.sort(key=lambda x: (not x.endswith("length"), x.removeprefix("eval_")))
    for name, caption, shown in (
        ("reward-terms", "The mean of each reward term per step, during training.", terms),
        ("metrics", "The other metrics. Names that begin with eval come from evaluations.", others),
        ("learner", "The learner's diagnostics for each update.", learner),
    ):
        if shown:
            yield Panel(name, caption, *_grid(runs, shown))


def curve(rows: Sequence[Row], x: str, y: str) -> Curve:
    """Training figures are pooled over stretches of updates. Each episode counts once."""
    found = [(r[x], r[y], r.get("episodes", 1)) for r in rows if x in r and y in r]
    xs, ys, episodes = np.array(found).T
    if y.startswith("eval_"):
        return xs, ys
    weights = episodes if y.startswith("episode_") and episodes.all() else np.ones_like(xs)
    stretches = np.array_split(np.arange(len(xs)), min(len(xs), TRAINING_POINTS))
    if y == "cumulative_cost":
        return xs[ends := [rows[-1] for rows in stretches]], ys[ends]
    means = [np.average(ys[rows], weights=weights[rows]) for rows in stretches]
    return xs[[rows[-1] for rows in stretches]], np.array(means)


def band(curves: Sequence[Curve]) -> tuple[NDArray[np.float64], ...]:
    """Positions, and the lowest, mean and highest of the curves that reach each one."""
    grid = np.unique(np.concatenate([xs for xs, _ in curves]))
    # Before the last seed's first point, a band would show only who happened to report first.
    grid = grid[grid >= max(xs[0] for xs, _ in curves)]
    values = np.array([np.interp(grid, xs, ys, right=np.nan) for xs, ys in curves])
    known = np.ma.masked_invalid(values)
    return grid, *(x.filled(np.nan) for x in (known.min(0), known.mean(0), known.max(0)))


def add_key(figure: Plot, runs: Sequence[History]) -> None:
    add_legend(figure, [Line2D([], [], color=x.colour) for x in runs], [x.label for x in runs])


def _rows(run: RunFolder) -> list[Row]:
    """Return the run's rows, after those of the runs whose weights it kept."""
    rows, kept = _own_rows(run), run.manifest().get("weights")
    if not (kept and (before := _kept_run(run, kept["from"]))):
        return rows
    earlier = [row for row in _rows(before) if row["step"] <= kept["steps"]]
    last = earlier[-1] if earlier else {}
    totals = {name: last.get(name, 0) for name in ("wall_time", "cumulative_cost")}
    totals["step"] = kept["steps"]
    return earlier + [row | {k: row[k] + x for k, x in totals.items() if k in row} for row in rows]


def _kept_run(run: RunFolder, place: str) -> RunFolder | None:
    """A run that has itself been set aside names a place from the folder that it was in."""
    home = run.path.parents[1] if run.path.parent.name == "earlier" else run.path
    found = RunFolder(home / place)
    return found if found.exists() and found.path != run.path else None


def _own_rows(run: RunFolder) -> list[Row]:
    rows, untrained = read_metrics(run.metrics_file), run.manifest().get("untrained")
    start: Row = {"step": 0, "wall_time": 0, "cumulative_cost": 0}
    if rows and untrained:
        return [{k: x for k, x in start.items() if k in rows[0]} | untrained, *rows]
    return rows


def _learning_curves(runs: Sequence[History], shown: dict[str, str]) -> Panel:
    figure, axes = subplots(len(shown), 2, (10, 0.5 + 3 * len(shown)), sharex="col", sharey="row")
    data: list[Block] = []
    for plot, (y, x) in zip(axes, [(y, x) for y in shown for x in _X], strict=True):
        data += _draw(plot, runs, x, y)
        plot.set(ylabel=shown[y])
        plot.label_outer()
    add_key(figure, runs)
    caption = [_BANDS] * any(run.seeds[1:] for run in runs)
    if any(name.startswith("eval_") for name in shown):
        caption.append("Evaluations use deterministic actions and the task's evaluation settings.")
    return Panel(
        "learning-curves", " ".join([*caption, "Training uses exploration noise."]), figure, data
    )


def _grid(runs: Sequence[History], names: Sequence[str]) -> tuple[Plot, list[Block]]:
    columns, rows = min(len(names), COLUMNS), -(-len(names) // COLUMNS)
    figure, axes = subplots(rows, columns, (max(2.5 * columns, 4), 0.5 + 2 * rows), sharex=True)
    data: list[Block] = []
    for index, (plot, name) in enumerate(zip(axes, names, strict=False)):
        data += _draw(plot, runs, "step", name)
        plot.set_ylabel(name.removeprefix("reward_").replace("_", " "), parse_math=False)
        plot.xaxis.set_major_locator(MaxNLocator(4))
        plot.tick_params(labelsize=8, labelbottom=index + columns >= len(names))
        plot.yaxis.offsetText.set_fontsize(8)
        plot.xaxis.label.set_visible(index + columns >= len(names))
    for unused in axes[len(names) :]:
        unused.remove()
    add_key(figure, runs)
    return figure, data


def _draw(plot: Any, runs: Sequence[History], x: str, y: str) -> Iterator[Block]:
    for run in runs:
        if curves := [curve(rows, x, y) for rows in run.seeds if any(y in row for row in rows)]:
            grid, low, mean, high = band(curves)
            plot.plot(grid, mean, color=run.colour, marker="." if len(grid) < 25 else "")
            plot.fill_between(grid, low, high, color=run.colour, alpha=0.2, linewidth=0)
            yield {"run": run.label, "metric": y, x: grid, "mean": mean, "low": low, "high": high}
    plot.set(xlabel=_X[x])
    plot.xaxis.set_major_formatter(EngFormatter(sep=""))
    plot.grid(alpha=0.25)
