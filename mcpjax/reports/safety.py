"""Panels about hazards: where a policy meets them, and what its training cost."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter
from numpy.typing import NDArray

from mcpjax.agents.agent import AdaptedAgent
from mcpjax.agents.dense import shapes_of
from mcpjax.agents.layer import Layer
from mcpjax.agents.normalization import stored_stats
from mcpjax.agents.player import Trajectory
from mcpjax.learning.learner import CriticInputs, joined
from mcpjax.learning.ppo import RETURNS, Critic
from mcpjax.reports.curves import History, add_key, curve
from mcpjax.reports.figures import Block, Panel, add_key_of, add_legend, colour, subplots
from mcpjax.reports.subject import Subject
from mcpjax.spaces import PRIVILEGED

HAZARD_COLOUR = "#c9cdf5"
_COSTS = {
    ("cumulative_cost", "episode_return"): ("cumulative cost of training", "training return"),
    ("eval_cost", "eval_return"): ("cost of an evaluation episode", "evaluation return"),
}


def hazard_map(subject: Subject) -> Panel | None:
    if not subject.has_hazards or subject.agent.skills:
        return None
    figure, plots = subplots(2, len(subject.episodes) // 2, (10, 6), sharex=True, sharey=True)
    data, plane = list[Block](), subject.env.plane
    assert plane
    for index, (plot, episode) in enumerate(zip(plots, subject.episodes, strict=True)):
        path, shown = _draw_episode(plot, episode)
        plot.set(xlabel=plane.labels[0], ylabel=plane.labels[1])
        plot.label_outer()
        data.append({"episode": index, **shown})
    add_key_of(figure, plot)
    name = "cost-map" if getattr(episode.view, "hazards", None) is None else "hazard-map"
    if "takeover" in subject.episodes[0].extras:
        figure.colorbar(path, ax=plots, label="strength of the instinct's intervention, 1 - m")
    return Panel(name, f"The paths of {len(plots)} episodes, seen from above.", figure, data)


def critic_values(subject: Subject) -> Panel | None:
    agent = subject.agent
    if not agent.instinct or isinstance(agent, AdaptedAgent):
        return None
    episode = subject.episodes[0]
    series = {
        "policy's value": _values(subject, agent.top),
        "instinct's value": _values(subject, agent.instinct),
        "takeover": episode.extras["takeover"],
    }
    series = {name: x for name, x in series.items() if not np.isnan(x).all()}
    figure, plots = subplots(len(series), 1, (10, 5), sharex=True)
    for index, (plot, (label, values)) in enumerate(zip(plots, series.items(), strict=True)):
        plot.plot(values, color=colour(index), linewidth=1)
        plot.set(ylabel=label)
        for step in np.flatnonzero(episode.metrics["cost"]):
            plot.axvspan(step - 0.5, step + 0.5, color=HAZARD_COLOUR, linewidth=0)
    plots[-1].set(xlabel="step")
    caption = "Each critic's value estimate for its own reward, during the first of those episodes."
    if (cost := episode.metrics["cost"]).any():
        add_legend(figure, [Patch(color=HAZARD_COLOUR)], ["a step with a cost"])
    data = {"step": np.arange(len(cost)), **series, "cost": cost}
    return Panel("critic-values", caption, figure, [data])


def cost_against_return(runs: Sequence[History]) -> Panel | None:
    runs = [run for run in runs if "cumulative_cost" in run.seeds[0][-1]]
    names = {name for run in runs for rows in run.seeds for row in rows for name in row}
    if not (pairs := [(x, y) for x, y in _COSTS if {x, y} <= names]):
        return None
    (figure, plots), data = subplots(1, len(pairs), (5 * len(pairs), 4)), list[Block]()
    for plot, (x, y) in zip(plots, pairs, strict=True):
        for run in runs:
            for number, rows in enumerate(run.seeds):
                if any(x in row and y in row for row in rows):
                    xs, ys = curve(rows, x, y)
                    plot.plot(xs, ys, color=run.colour, linewidth=1, marker="o", markevery=[-1])
                    data.append({"run": run.label, "line": number, x: xs, y: ys})
        plot.set(xlabel=_COSTS[x, y][0], ylabel=_COSTS[x, y][1])
    plots[0].xaxis.set_major_formatter(EngFormatter(sep=""))
    add_key(figure, runs)
    caption = "Return against cost during training. Each line is one seed, and a dot marks its end."
    return Panel("cost-return", caption, figure, data)


def _draw_episode(plot: Any, episode: Trajectory) -> tuple[LineCollection, Block]:
    view = episode.view
    assert view
    if view.hazards is not None:
        plot.add_collection(PolyCollection(list(view.hazards[0]), color=HAZARD_COLOUR))
        plot.fill([], [], color=HAZARD_COLOUR, label="hazard")
    xy = np.asarray(view.position)
    takeover = episode.extras.get("takeover", np.zeros(len(xy)))
    segments = list(np.stack([xy[:-1], xy[1:]], axis=1))
    path = LineCollection(segments, array=takeover[:-1], cmap="plasma", clim=(0, 1), linewidth=1.5)
    plot.add_collection(path)
    cost, ring = episode.metrics["cost"], {"s": 30, "facecolor": "none", "edgecolor": "red"}
    plot.scatter(*xy[cost > 0].T, label="a step with a cost", **ring)
    plot.scatter(*xy[0], color="black", s=12, label="start", zorder=3)
    if view.target is not None:
        plot.scatter(*np.unique(view.target, axis=0).T, color="green", marker="x", label="goal")
    plot.autoscale_view()
    plot.set_aspect("equal")
    shown = {"step": np.arange(len(xy)), "x": xy[:, 0], "y": xy[:, 1], "cost": cost}
    return path, shown | ({"takeover": takeover} if "takeover" in episode.extras else {})


def _values(subject: Subject, layer: Layer) -> NDArray[np.float32]:
    """Return the values along the first episode, in the reward's units. SAC's layers have none."""
    own, episode = layer.own(subject.params), subject.episodes[0]
    seen = CriticInputs(layer, privileged := episode.obs.get(PRIVILEGED))
    critic = Critic(layer, seen.size)
    if any(name not in own or own[name].shape != x for name, x in shapes_of(critic.init).items()):
        return np.full(len(episode.reward), np.nan, np.float32)
    obs = layer.standardize(own, jnp.asarray(episode.extras[f"{layer.name}_inputs"]))
    unit = stored_stats(RETURNS, own).std if layer.normalize.rewards else 1.0
    return np.asarray(unit * critic(own, joined(obs, seen.standardize(own, privileged))))
