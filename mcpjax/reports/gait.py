"""The figure of a legged robot's gait, from what its task's `draw_gait` gives."""

from typing import Any

import numpy as np

from mcpjax.physics.model_info import control_names
from mcpjax.reports.figures import Block, Panel, add_key_of, cells, colour, subplots
from mcpjax.reports.subject import Subject

SPEEDS = ("forward, m/s", "sideways, m/s", "turning, rad/s")
_LINES: dict[str, dict[str, Any]] = {
    "command": {"color": "black", "linestyle": "--", "label": "commanded"},
    "velocity": {"color": colour(0), "label": "actual"},
}


def gait(subject: Subject) -> Panel | None:
    """It shows the episode with the largest commands, since a robot that stands has no gait."""
    if not subject.env.has_gait:
        return None
    episodes = [episode.view.gait for episode in subject.episodes if episode.view]
    shown: Any = max(filter(None, episodes), key=lambda x: np.abs(x.get("command", 0)).sum())
    lines = [name for name in _LINES if name in shown]
    heights = [1.0] * 3 * bool(lines) + [0.7] * ("footfalls" in shown)
    heights += [max(1.0, shown["torque"].shape[1] / 9)] if "torque" in shown else []
    size, options = (10, 0.8 + 1.2 * sum(heights)), {"sharex": True, "height_ratios": heights}
    figure, plots = subplots(len(heights), 1, size, **options)
    step, remaining = subject.env.control_step or 1.0, iter(plots)
    times = step * np.arange(len(next(iter(shown.values()))))
    for axis, (label, plot) in enumerate(zip(SPEEDS if lines else (), remaining, strict=False)):
        for name in lines:
            plot.plot(times, shown[name][:, axis], **_LINES[name])
        plot.set(ylabel=label)
    if lines:
        add_key_of(figure, plots[0])

    def image(name: str, **colours: Any) -> tuple[Any, Any]:
        plot, extent = next(remaining), (0, step * len(times), shown[name].shape[1] - 0.5, -0.5)
        options = {"aspect": "auto", "interpolation": "nearest", "extent": extent}
        return plot, plot.imshow(shown[name].T, **options, **colours)

    if "footfalls" in shown:
        plot, _ = image("footfalls", cmap="Greys", vmin=0, vmax=1.3)
        plot.set(ylabel="foot down", yticks=range(shown["footfalls"].shape[1]))
    if "torque" in shown:
        most = np.abs(shown["torque"]).max()
        plot, drawn = image("torque", cmap="RdBu_r", vmin=-most, vmax=most)
        names = control_names(subject.env.model) if subject.env.model else []
        if len(names) == shown["torque"].shape[1]:
            plot.set_yticks(range(len(names)), names, fontsize=7, parse_math=False)
        figure.colorbar(drawn, ax=plot, label="torque, N m")
    plots[-1].set(xlabel="time, s")
    data: list[Block] = [cells(x, name, "step", "entry") for name, x in shown.items()]
    caption = "The gait in one episode: the commanded and actual velocity, footfalls and torques."
    return Panel("gait", caption, figure, data)
