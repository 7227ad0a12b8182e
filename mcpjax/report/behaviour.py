"""Panels about one policy: where it goes, and how it uses its primitives."""

from collections.abc import Callable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.colors import ListedColormap

from mcpjax.agents.selector import Selector
from mcpjax.evaluation.trajectories import Trajectory
from mcpjax.report.figures import Panel, colour, subplots
from mcpjax.report.safety import critic_values, hazard_map
from mcpjax.report.subject import EPISODES, HEADINGS, Subject
from mcpjax.tasks.task import Located


def paths(subject: Subject) -> Panel | None:
    if not subject.has_paths or subject.has_hazards or subject.recorder.agent.skills:
        return None
    figure, (plot,) = subplots(1, 1, (5.5, 5))
    if subject.is_steerable:
        colours = matplotlib.colormaps["hsv"](HEADINGS / 360) * (0.85, 0.85, 0.85, 1)
        _draw_paths(subject, plot, subject.by_heading, list(colours))
        caption = "told each heading in turn, trained on or not. Dotted lines are the headings"
    else:
        _draw_paths(subject, plot, subject.episodes, [colour(i) for i in range(EPISODES)])
        caption = f"in {EPISODES} episodes"
    return Panel("paths", f"Paths of the first {subject.recorder.steps} steps, {caption}.", figure)


def gate_weights(subject: Subject) -> Panel | None:
    if not subject.has_gate:
        return None
    figure, plots = subplots(1, 1 + subject.is_steerable, (10, 3), sharey=True)
    weights = subject.episodes[0].extras["gate_weights"]
    options = {"aspect": "auto", "vmin": 0, "vmax": 1, "interpolation": "nearest"}
    image = plots[0].imshow(weights.T, **options)
    plots[0].set(title="over an episode", xlabel="step", ylabel="primitive")
    plots[0].yaxis.get_major_locator().set_params(integer=True)
    if subject.is_steerable:
        means = np.array([each.extras["gate_weights"].mean(axis=0) for each in subject.by_heading])
        plots[1].imshow(means.T, **options)
        plots[1].set(title="mean, by heading", xlabel="heading, degrees")
        plots[1].set_xticks(np.arange(len(HEADINGS))[::3], HEADINGS[::3])
    figure.colorbar(image, ax=plots, label="gate weight")
    return Panel("gate-weights", "The weight that the gate gives each primitive.", figure)


def primitives_alone(subject: Subject) -> Panel | None:
    if not (subject.has_gate and subject.has_paths):
        return None
    alone = subject.recorder.each_primitive(subject.params, 0)
    figure, (plot, actions) = subplots(1, 2, (10, 4))
    _draw_paths(subject, plot, alone, [colour(i) for i in range(len(alone))], goals=False)
    for index, trajectory in enumerate(alone):
        assert trajectory.view
        plot.annotate(
            index, trajectory.view.position[-1], xytext=(4, 4), textcoords="offset points"
        )
    means = np.array([t.extras["primitive_means"][:, i].mean(axis=0) for i, t in enumerate(alone)])
    limit = np.abs(means).max()
    image = actions.imshow(means, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
    actions.set(xlabel="action dimension", ylabel="primitive")
    figure.colorbar(image, label="mean action")
    caption = "Each primitive acting alone, without the gate: its path, and its mean action."
    return Panel("primitives", caption, figure)


def skill_timeline(subject: Subject) -> Panel | None:
    selector = subject.recorder.agent.top
    if not isinstance(selector, Selector):
        return None
    figure, (plot,) = subplots(1, 1, (10, 3))
    chosen, count = np.full((EPISODES, subject.recorder.steps), np.nan), selector.skills.count
    for row, episode in enumerate(subject.episodes):
        chosen[row, : len(episode.reward)] = episode.extras["skill"]
    shades = ListedColormap([colour(skill) for skill in range(count)])
    options = {"aspect": "auto", "vmin": -0.5, "vmax": count - 0.5, "interpolation": "nearest"}
    image = plot.imshow(chosen, cmap=shades, **options)
    for row, episode in enumerate(subject.episodes):
        if episode.view and episode.view.target is not None:
            (moved,) = np.nonzero(np.diff(episode.view.target, axis=0).any(axis=1))
            plot.scatter(moved, np.full(len(moved), row), color="black", marker="x")
    plot.set(xlabel="step", ylabel="episode")
    figure.colorbar(image, label="skill").locator.set_params(integer=True)
    caption = "The skill that the selector holds at each step. A cross is a target reached."
    return Panel("skill-timeline", caption, figure)


PANELS: list[Callable[[Subject], Panel | None]] = [
    gate_weights,
    skill_timeline,
    paths,
    hazard_map,
    critic_values,
    primitives_alone,
]
"""Each gives None where it does not apply. A method adds its own here."""


def _draw_paths(
    subject: Subject,
    plot: Any,
    trajectories: Sequence[Trajectory],
    colours: Sequence[Any],
    goals: bool = True,
) -> None:
    for trajectory, shade in zip(trajectories, colours, strict=True):
        view = trajectory.view
        assert view
        plot.plot(*view.position.T, color=shade, marker="o", markersize=4, markevery=[-1])
        if goals and view.target is not None:
            plot.scatter(*np.unique(view.target, axis=0).T, color=shade, marker="x", s=15)
        elif goals and view.heading is not None:
            ends = np.outer([0, np.linalg.norm(view.position[-1])], view.heading[0])
            plot.plot(*ends.T, color=shade, linestyle=":", linewidth=0.8)
    task = subject.recorder.task
    assert isinstance(task, Located)
    labels, (width, height) = task.plane[:2]
    plot.set(xlabel=labels[0], ylabel=labels[1])
    plot.set_aspect(width / height, adjustable="datalim")
