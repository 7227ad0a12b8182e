"""Learning curves of several experiments, with a band over each one's seeds."""

from collections.abc import Sequence

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter
from numpy.typing import NDArray

from mcpjax.report.figures import Panel, add_legend, colour, subplots
from mcpjax.storage.experiments import Experiment
from mcpjax.storage.metrics_file import Row, read_metrics

Curve = tuple[NDArray[np.float64], NDArray[np.float64]]
TRAINING_POINTS = 60

_RETURNS = {"eval_return": "evaluation return", "episode_return": "training return"}
_SKILLS = {"eval_coverage_cells": "cells covered", "skill_reward": "skill reward per step"}
_X = {"step": "simulator steps", "wall_time": "wall time, s"}


def learning_curves(experiments: Sequence[Experiment]) -> Panel | None:
    logs = [[read_metrics(run.metrics_file) for run in each.runs] for each in experiments]
    drawn = [i for i, runs in enumerate(logs) if any(runs)]
    if not drawn:
        return None
    discover = {experiments[index].runs[0].config().discovers for index in drawn}
    shown = (_RETURNS if False in discover else {}) | (_SKILLS if True in discover else {})
    figure, axes = subplots(len(shown), 2, (10, 0.5 + 3 * len(shown)), sharex="col", sharey="row")
    for plot, (y, x) in zip(axes, [(y, x) for y in shown for x in _X], strict=True):
        for index in drawn:
            curves = [curve(rows, x, y) for rows in logs[index] if any(y in row for row in rows)]
            if curves:
                grid, low, mean, high = band(curves)
                marker = "." if len(grid) < 25 else ""
                plot.plot(grid, mean, color=colour(index), marker=marker)
                plot.fill_between(grid, low, high, color=colour(index), alpha=0.2, linewidth=0)
        plot.set(xlabel=_X[x], ylabel=shown[y])
        plot.xaxis.set_major_formatter(EngFormatter(sep=""))
        plot.grid(alpha=0.25)
        plot.label_outer()
    handles = [Line2D([], [], color=colour(index)) for index in drawn]
    add_legend(figure, handles, [experiments[index].label for index in drawn])
    caption = (
        "Lines are means over seeds, and bands run from the lowest seed to the highest. "
        "Evaluation is deterministic, on the reference model. Training episodes explore."
    )
    return Panel("learning-curves", caption, figure)


def curve(rows: Sequence[Row], x: str, y: str) -> Curve:
    """Training returns are pooled over stretches of updates, each episode counting once."""
    xs, ys, episodes = np.array([(r[x], r[y], r.get("episodes", 1)) for r in rows if y in r]).T
    if y != "episode_return":
        return xs, ys
    stretches = np.array_split(np.arange(len(xs)), min(len(xs), TRAINING_POINTS))
    means = [np.average(ys[rows], weights=episodes[rows]) for rows in stretches]
    return xs[[rows[-1] for rows in stretches]], np.array(means)


def band(curves: Sequence[Curve]) -> tuple[NDArray[np.float64], ...]:
    """Positions, and the lowest, mean and highest of the curves that reach each one."""
    grid = np.unique(np.concatenate([xs for xs, _ in curves]))
    # Before the last seed's first point, a band would show only who happened to report first.
    grid = grid[grid >= max(xs[0] for xs, _ in curves)]
    values = np.array([np.interp(grid, xs, ys, right=np.nan) for xs, ys in curves])
    return grid, np.nanmin(values, axis=0), np.nanmean(values, axis=0), np.nanmax(values, axis=0)
