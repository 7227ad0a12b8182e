"""Panels about one policy: where it goes, and how it uses its primitives."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize

from mcpjax.agents.player import Trajectory
from mcpjax.agents.selector import Selector
from mcpjax.reports.figures import Block, Panel, add_key_of, add_legend, cells, colour, subplots
from mcpjax.reports.gait import gait
from mcpjax.reports.safety import critic_values, hazard_map
from mcpjax.reports.subject import EPISODES, HEADINGS, Subject


def paths(subject: Subject) -> Panel | None:
    if not subject.has_paths or subject.has_hazards or subject.agent.skills:
        return None
    figure, (plot,) = subplots(1, 1, (6, 5))
    if subject.is_steerable:
        colours = matplotlib.colormaps["hsv"](HEADINGS / 360) * (0.85, 0.85, 0.85, 1)
        data = _draw_paths(subject, plot, subject.by_heading, list(colours), "heading", HEADINGS)
        scale = ScalarMappable(Normalize(-7.5, 352.5), ListedColormap(colours))
        figure.colorbar(scale, ax=plot, label="heading, degrees", ticks=HEADINGS[::6])
        caption = (
            "for each commanded heading, including any that training did not use. Dotted lines "
            "show the headings"
        )
    else:
        shades = [colour(index) for index in range(EPISODES)]
        data = _draw_paths(subject, plot, subject.episodes, shades, "episode", range(EPISODES))
        add_key_of(figure, plot)
        caption = f"in {EPISODES} episodes. A dot marks the end of each path"
    caption = f"Paths of the first {subject.steps} steps, {caption}."
    return Panel("paths", caption, figure, data)


def gate_weights(subject: Subject) -> Panel | None:
    if not subject.has_gate:
        return None
    figure, plots = subplots(1, 1 + subject.is_steerable, (10, 3), sharey=True)
    weights = subject.episodes[0].extras["gate_weights"]
    options = {"aspect": "auto", "vmin": 0, "vmax": 1, "interpolation": "nearest"}
    image = plots[0].imshow(weights.T, **options)
    plots[0].set(title="over an episode", xlabel="step", ylabel="primitive")
    plots[0].yaxis.get_major_locator().set_params(integer=True)
    data = [cells(weights, "weight", "step", "primitive")]
    if subject.is_steerable:
        means = np.array([each.extras["gate_weights"].mean(axis=0) for each in subject.by_heading])
        plots[1].imshow(means.T, **options)
        plots[1].set(title="mean, by heading", xlabel="heading, degrees")
        plots[1].set_xticks(np.arange(len(HEADINGS))[::3], HEADINGS[::3])
        data.append(
            {**cells(means, "weight", "heading", "primitive"), "heading": HEADINGS[:, None]}
        )
    figure.colorbar(image, ax=plots, label="gate weight")
    return Panel("gate-weights", "The weight that the gate gives each primitive.", figure, data)


def primitives_alone(subject: Subject) -> Panel | None:
    if not (subject.has_gate and subject.has_paths):
        return None
    alone = subject.each_primitive()
    figure, (plot, actions) = subplots(1, 2, (10, 4))
    shades = [colour(index) for index in range(len(alone))]
    data = _draw_paths(subject, plot, alone, shades, "primitive", range(len(alone)))
    add_key_of(figure, plot, columns=5)
    means = np.array([t.extras["primitive_means"][:, i].mean(axis=0) for i, t in enumerate(alone)])
    limit = np.abs(means).max()
    image = actions.imshow(means, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
    actions.set(xlabel="action dimension", ylabel="primitive")
    figure.colorbar(image, label="mean action")
    caption = "The path and the mean action of each primitive when it acts without the gate."
    data.append(cells(means, "mean_action", "primitive", "action_dimension"))
    return Panel("primitives", caption, figure, data)


def skill_timeline(subject: Subject) -> Panel | None:
    selector = subject.agent.top
    if not isinstance(selector, Selector) or selector.skills.are_commands:
        return None
    figure, (plot,) = subplots(1, 1, (10, 3))
    chosen, count = np.full((EPISODES, subject.steps), np.nan), selector.skills.count
    for row, episode in enumerate(subject.episodes):
        chosen[row, : len(episode.reward)] = episode.extras["skill"]
    shades: Any = ListedColormap([colour(skill) for skill in range(count)])
    if count > 20:
        shades = "twilight" if selector.skills.dimensions == 2 else "turbo"
    options = {"aspect": "auto", "vmin": -0.5, "vmax": count - 0.5, "interpolation": "nearest"}
    image = plot.imshow(chosen, cmap=shades, **options)
    for row, episode in enumerate(subject.episodes):
        if episode.view and episode.view.target is not None:
            (moved,) = np.nonzero(np.diff(episode.view.target, axis=0).any(axis=1))
            plot.scatter(moved, np.full(len(moved), row), color="black", marker="x")
    plot.set(xlabel="step", ylabel="episode")
    figure.colorbar(image, label="skill").locator.set_params(integer=True)
    if any(len(crosses.get_offsets()) for crosses in plot.collections):
        add_legend(figure, plot.collections[:1], ["target reached"])
    caption = "The skill that the selector holds at each step."
    return Panel("skill-timeline", caption, figure, [cells(chosen, "skill", "episode", "step")])


def command_timeline(subject: Subject) -> Panel | None:
    if (commands := subject.episodes[0].extras.get("command")) is None:
        return None
    figure, (plot,) = subplots(1, 1, (10, 3))
    for index, values in enumerate(commands.T):
        plot.plot(values, color=colour(index), label=f"goal[{index}]")
    plot.set(xlabel="step", ylabel="command")
    add_key_of(figure, plot)
    caption = "The goal that the frozen policy is given at each step of an episode."
    return Panel("commands", caption, figure, [cells(commands, "command", "step", "entry")])


PANELS: list[Callable[[Subject], Panel | None]] = [
    gate_weights,
    skill_timeline,
    command_timeline,
    gait,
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
    kind: str,
    names: Iterable[int],
) -> list[Block]:
    data, goals = list[Block](), kind != "primitive"
    for trajectory, shade, name in zip(trajectories, colours, names, strict=True):
        view = trajectory.view
        assert view
        (x, y), dot = view.position.T, {"marker": "o", "markersize": 4, "markevery": [-1]}
        plot.plot(x, y, color=shade, label=f"{kind} {name}", **dot)
        data.append({kind: name, "step": np.arange(len(x)), "x": x, "y": y})
        if goals and view.target is not None:
            plot.scatter(*np.unique(view.target, axis=0).T, color=shade, marker="x", s=15)
        elif goals and view.heading is not None:
            ends = np.outer([0, np.linalg.norm(view.position[-1])], view.heading[0])
            plot.plot(*ends.T, color=shade, linestyle=":", linewidth=0.8)
    assert subject.env.plane
    labels, (width, height) = subject.env.plane[:2]
    plot.set(xlabel=labels[0], ylabel=labels[1])
    if width == height:
        plot.set_aspect(1, adjustable="datalim")
    if goals and view and view.target is not None:
        plot.scatter([], [], color="black", marker="x", s=15, label="target")
    return data
