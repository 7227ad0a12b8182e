"""Panels about where skills go. Seeds are pooled: a mean over them is a state that none visited."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.lines import Line2D

from mcpjax.agents.player import Player
from mcpjax.methods import scheme_of
from mcpjax.methods.evaluator import UNSEEN
from mcpjax.methods.skills import Visited, visited
from mcpjax.methods.skills.coverage import coverage
from mcpjax.methods.skills.features import Features
from mcpjax.reports.figures import Panel, add_legend, colour, subplots
from mcpjax.reports.subject import PolicyOf
from mcpjax.runs.experiments import Experiment
from mcpjax.task.environment import Plane

COLUMNS = 4


class Spread(NamedTuple):
    """The states that an experiment's skills visit, by seed."""

    label: str
    plane: Plane
    skills: int
    by_seed: dict[int, Visited]

    @property
    def pooled(self) -> Visited:
        return Visited(*map(np.concatenate, zip(*self.by_seed.values(), strict=True)))


def measure_spread(experiment: Experiment, policy_of: PolicyOf) -> Spread | None:
    """Each seed's policy, as `mcpjax eval` plays it. None without skills on a plane."""
    scheme = scheme_of(config := experiment.runs[0].config())
    runs = [run for run in experiment.runs if any(run.policies.glob("*.npz"))]
    if not (scheme.skills and runs):
        return None
    policies = {run.config().seed: policy_of(run) for run in runs}
    player = Player.on(next(iter(policies.values())).agent, config.task.reference())
    if not player.env.plane:
        return None
    skills = player.skills(None, scheme.eval_episodes)
    keep = Features(player.env, config.discovery.features).keep
    by_seed = {
        seed: visited(skills, *player.play(policy.params, UNSEEN, len(skills), keep=keep))
        for seed, policy in policies.items()
    }
    return Spread(experiment.label, player.env.plane, scheme.skills.count, by_seed)


def states_by_run(spreads: Sequence[Spread]) -> Panel | None:
    if not spreads:
        return None
    figure, plots = _grid(len(spreads), shared=len({spread.plane for spread in spreads}) == 1)
    for index, (plot, spread) in enumerate(zip(plots, spreads, strict=True)):
        _scatter(plot, spread.plane, spread.pooled, [colour(index)], spread.label)
    caption = "The states that all of a run's skills visit, pooled over its seeds."
    data = [{"run": each.label, **_columns(each.pooled)} for each in spreads]
    return Panel("coverage", caption, figure, data)


def states_by_skill(spread: Spread | None) -> Panel | None:
    if not spread:
        return None
    shown = {f"seed {seed}": visits for seed, visits in spread.by_seed.items()}
    if len(shown) > 1:
        shown = {"all seeds": spread.pooled} | shown
    figure, plots = _grid(len(shown), shared=True)
    colours = np.array([colour(skill) for skill in range(spread.skills)])
    for plot, (title, visits) in zip(plots, shown.items(), strict=True):
        _scatter(plot, spread.plane, visits, colours[visits.skill], title)
    handles = [Line2D([], [], color=each, marker="o", linestyle="") for each in colours]
    columns = 5 if len(shown) == 1 else 10
    add_legend(figure, handles, [str(skill) for skill in range(spread.skills)], columns)
    figure.legends[0].set_title("skill")
    caption = "The states that each skill visits."
    caption += " Skills with the same number in different seeds are unrelated." * (len(shown) > 1)
    data = [{"seed": seed, **_columns(visits)} for seed, visits in spread.by_seed.items()]
    return Panel("skills", caption, figure, data)


def _columns(visits: Visited) -> dict[str, Any]:
    return {"skill": visits.skill, "x": visits.points[:, 0], "y": visits.points[:, 1]}


def _grid(count: int, shared: bool) -> tuple[Any, list[Any]]:
    columns, rows = min(count, COLUMNS), -(-count // COLUMNS)
    side = min(10 / columns, 5)
    size = (side * columns, (side + 0.4) * rows + 0.6)
    figure, plots = subplots(rows, columns, size, sharex=shared, sharey=shared)
    for unused in plots[count:]:
        unused.remove()
    return figure, plots[:count]


def _scatter(plot: Any, plane: Plane, visits: Visited, colours: Any, title: str) -> None:
    plot.scatter(*visits.points.T, c=colours, s=2, linewidths=0, rasterized=True)
    figures = coverage(plane, visits.points)
    share = f" ({figures['coverage_share']:.0%})" if plane.cells else ""
    measures = f"{figures['coverage_cells']} cells{share}, entropy {figures['state_entropy']:.2f}"
    plot.set_title(f"{title}\n{measures}", fontsize=10, parse_math=False)
    plot.set(xlabel=plane.labels[0], ylabel=plane.labels[1])
    plot.set_aspect(plane.cell[0] / plane.cell[1])
    if plane.cells:
        (x, y), (width, height) = plane.origin, np.multiply(plane.cell, plane.cells)
        plot.set(xlim=(x, x + width), ylim=(y, y + height))
