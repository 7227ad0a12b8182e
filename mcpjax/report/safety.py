"""Panels about hazards: where a policy meets them, and what its training cost."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter
from numpy.typing import NDArray

from mcpjax.agents.agent import AdaptedAgent
from mcpjax.agents.layer import Layer
from mcpjax.evaluation.trajectories import Trajectory
from mcpjax.learners.critic_inputs import CriticInputs, joined
from mcpjax.learners.ppo import RETURNS
from mcpjax.networks.mlp import ValueFunction
from mcpjax.networks.module import PureModule
from mcpjax.networks.normalization import stored_stats
from mcpjax.report.curves import curve
from mcpjax.report.figures import Panel, add_legend, colour, subplots
from mcpjax.report.subject import Subject
from mcpjax.storage.experiments import Experiment
from mcpjax.storage.metrics_file import read_metrics

HAZARD_COLOUR = "#c9cdf5"


def hazard_map(subject: Subject) -> Panel | None:
    if not subject.has_hazards or subject.recorder.agent.skills:
        return None
    figure, plots = subplots(2, len(subject.episodes) // 2, (10, 6), sharex=True, sharey=True)
    for plot, episode in zip(plots, subject.episodes, strict=True):
        path = _draw_episode(plot, episode)
    name = "hazard-map"
    caption = "Episodes from above. Hazards are blue, goals are crosses, and costs are circled."
    if getattr(subject.episodes[0].view, "hazards", None) is None:
        name, caption = "cost-map", "Episodes from above. Steps that have a cost are circled."
    if "takeover" in subject.episodes[0].extras:
        figure.colorbar(path, ax=plots, label="how far the instinct took over, 1 - m")
    return Panel(name, caption, figure)


def critic_values(subject: Subject) -> Panel | None:
    agent = subject.recorder.agent
    if not agent.instinct or isinstance(agent, AdaptedAgent):
        return None
    episode = subject.episodes[0]
    frames = _frames(episode.obs, agent.frames)
    skill = agent.skill_space and agent.skill_space.vectors[episode.extras["skill"].astype(int)]
    series = {
        "policy's value": _values(subject, agent.top, frames, skill),
        "instinct's value": _values(subject, agent.instinct, frames, episode.extras["proposed"]),
        "takeover": episode.extras["takeover"],
    }
    figure, plots = subplots(len(series), 1, (10, 5), sharex=True)
    for index, (plot, (label, values)) in enumerate(zip(plots, series.items(), strict=True)):
        plot.plot(values, color=colour(index), linewidth=1)
        plot.set(ylabel=label)
        for step in np.flatnonzero(episode.metrics["cost"]):
            plot.axvspan(step - 0.5, step + 0.5, color=HAZARD_COLOUR, linewidth=0)
    plots[-1].set(xlabel="step")
    caption = "What each critic expects of its own reward, along the first of those paths."
    return Panel("critic-values", f"{caption} Steps that have a cost are shaded.", figure)


def cost_against_return(experiments: Sequence[Experiment]) -> Panel | None:
    logs = [[read_metrics(run.metrics_file) for run in each.runs] for each in experiments]
    logs = [[rows for rows in runs if rows and "cumulative_cost" in rows[-1]] for runs in logs]
    drawn = [index for index, runs in enumerate(logs) if runs]
    if not drawn:
        return None
    figure, (training, scored) = subplots(1, 2, (10, 4))
    for index in drawn:
        style = {"color": colour(index), "marker": "o", "markevery": slice(-1, None)}
        for rows in logs[index]:
            for plot, x, y in (
                (training, "cumulative_cost", "episode_return"),
                (scored, "eval_cost", "eval_return"),
            ):
                if any(y in row for row in rows):
                    plot.plot(*curve(rows, x, y), linewidth=1, **style)
    training.set(xlabel="cumulative cost of training", ylabel="training return")
    training.xaxis.set_major_formatter(EngFormatter(sep=""))
    scored.set(xlabel="cost of an evaluation episode", ylabel="evaluation return")
    handles = [Line2D([], [], color=colour(index)) for index in drawn]
    add_legend(figure, handles, [experiments[index].label for index in drawn])
    caption = "Return against cost as training goes on. Each line is a seed, and ends in a dot."
    return Panel("cost-return", caption, figure)


def _draw_episode(plot: Any, episode: Trajectory) -> LineCollection:
    view = episode.view
    assert view
    if view.hazards is not None:
        plot.add_collection(PolyCollection(list(view.hazards[0]), color=HAZARD_COLOUR))
    xy = np.asarray(view.position)
    takeover = episode.extras.get("takeover", np.zeros(len(xy)))
    segments = list(np.stack([xy[:-1], xy[1:]], axis=1))
    path = LineCollection(segments, array=takeover[:-1], cmap="plasma", clim=(0, 1), linewidth=1.5)
    plot.add_collection(path)
    plot.scatter(*xy[episode.metrics["cost"] > 0].T, s=30, facecolor="none", edgecolor="red")
    if view.target is not None:
        plot.scatter(*np.unique(view.target, axis=0).T, color="green", marker="x")
    plot.autoscale_view()
    plot.set_aspect("equal")
    return path


def _values(subject: Subject, layer: Layer, frames: Any, command: Any) -> NDArray[np.float32]:
    """In the units of the reward. A layer that SAC trained has none."""
    agent, own = subject.recorder.agent, layer.own(subject.params)
    seen = CriticInputs(layer, subject.recorder.task)
    critic = PureModule(functools.partial(ValueFunction, layer.policy, seen.spaces))
    if any(name not in own or own[name].shape != x for name, x in critic.shapes.items()):
        return np.full(len(frames), np.nan, np.float32)
    obs = layer.standardize(own, layer.observe(own, agent.spaces, frames, command))
    privileged = seen.standardize(own, subject.episodes[0].privileged)  # type: ignore[arg-type]
    unit = stored_stats(RETURNS, own).std if layer.normalize.rewards else 1.0
    return np.asarray(unit * critic.bind(own)(joined(obs, privileged)))


def _frames(obs: NDArray[np.float32], count: int) -> NDArray[np.float32]:
    steps = np.arange(len(obs))[:, None] + np.arange(1 - count, 1)[None]
    return obs[steps.clip(0)].reshape(len(obs), -1)
