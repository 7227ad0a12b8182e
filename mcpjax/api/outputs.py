"""`render`, `report` and `export`, and the viewer."""

from __future__ import annotations

import base64
import html
import importlib.util
import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Annotated, Any, Literal

from numpy.typing import ArrayLike

from mcpjax.api.arguments import (
    ChosenPolicy,
    Place,
    Source,
    TaskChoice,
    computing,
    grouped,
    task_settings,
    writing,
)
from mcpjax.config.values import Bounds, Seed, read_size, read_value
from mcpjax.errors import UsageError, say, warn
from mcpjax.reports.rendering import STEPS
from mcpjax.runs.files import write_atomically
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.outputs import write_report
from mcpjax.waits import waiting

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from mcpjax.reports.page import Page

Format = Literal["png", "pdf", "svg"]
Pixels = Annotated[int, Bounds(64, 4096)]
VIEWED_STEPS = 10_000
_TAGS = {
    ".mp4": '<video src="data:video/mp4;base64,{}" autoplay loop muted controls></video>',
    ".gif": '<img src="data:image/gif;base64,{}" alt="The policy at work">',
}


class Video:
    """A video that `render` returns. A notebook displays it inline."""

    data: bytes
    """The contents of the video file."""
    path: Path | None
    """The path of the saved file, or None if the video was not saved."""

    def __init__(self, data: bytes, path: Path | None, about: str) -> None:
        self.data, self.path, self._about = data, path, about

    def __str__(self) -> str:
        return f"{self.path or 'not saved'}: {self._about}"

    def __repr__(self) -> str:
        return f"<Video, {self}>"

    def _repr_html_(self) -> str:
        if tag := _TAGS.get(_kind(self.path)):
            return tag.format(base64.b64encode(self.data).decode())
        page = html.escape(self.data.decode())
        return f'<iframe srcdoc="{page}" width="100%" height="480"></iframe>'


def render(
    run: Source,
    out: Place | None = None,
    *,
    which: str | int = "best",
    steps: int = STEPS,
    seed: int = 0,
    size: tuple[int, int] | None = None,
    camera: str | None = None,
    overlay: bool = True,
    skill: ArrayLike | None = None,
    task: TaskChoice = None,
) -> Video:
    """Record a video of one episode with deterministic actions, and return it as a `Video`.

    Args:
        run: A `Run`, a `Policy`, a run's folder, or `pretrained:NAME`.
        out: The file to write: a `.gif`, an `.mp4`, or an `.html` for an interactive replay.
            Without `out`, an MP4 is kept in memory and nothing is written.
        which: The policy to use: "best", "latest", or the step at which a policy was saved.
        steps: The largest number of control steps to record.
        seed: The random seed of the start state and the goal.
        size: The video's width and height, in pixels.
        camera: "follow", "side", "front", "top", or the name of a camera in the model. The default
            is the model's camera "scene" if it has one, and otherwise "follow".
        overlay: Whether to draw the time, the skill and the gate's weights on the video.
        skill: For a skill policy, the skill to play. By default all skills are shown side by side,
            but an HTML replay needs one skill.
        task: Task settings that override the run's, or another task, as in `evaluate`.
    """
    steps, seed = read_size("steps", steps), read_value("seed", seed, Seed)
    overlay = read_value("overlay", overlay, bool)
    if size is not None and len(size := read_value("size", size, tuple[Pixels, ...])) != 2:
        raise UsageError("size must be a width and a height in pixels, such as (640, 480).")
    given, chosen = task_settings(task), ChosenPolicy.of(run, which)
    chosen.config(given)
    path = None if out is None else Path(os.fspath(out)).expanduser()
    if (kind := _kind(path)) not in (*_TAGS, ".html"):
        raise UsageError(
            f"Cannot write a video to {out}. Its name must end in .gif, .mp4 or .html."
        )
    if kind == ".html" and (size or camera):
        warn("An HTML replay ignores the size and the camera, because the browser chooses them.")
    with writing(path), computing("render"):
        from mcpjax.reports.rendering.camera import film
        from mcpjax.reports.rendering.replay import replay
        from mcpjax.reports.rendering.stage import choose_camera

        player, params = chosen.player(given)
        if kind == ".html" and player.agent.skills and skill is None:
            raise UsageError(
                "An HTML replay can show only one skill. Give --skill N, or write a .gif or an "
                ".mp4 to show all skills."
            )
        choose_camera((scene := player.scene()).model, camera)
        episodes = player.showcase(params, seed, steps, skill)
        if kind == ".html":
            data = replay(scene, episodes[0])
        else:
            data = film(scene, episodes, kind, size, camera, overlay)
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, data)
    shown = f"{len(episodes)} skills" if episodes[1:] else f"return {episodes[0].reward.sum():,.0f}"
    return Video(data, path, f"{max(len(episode.reward) for episode in episodes)} steps, {shown}")


def view(
    run: Source, which: str, seed: object, camera: str | None, skill: int | None, task: TaskChoice
) -> None:
    """Episodes follow one another. A skill policy that is not told a skill takes them in turn."""
    first, given = read_value("seed", seed, Seed), task_settings(task)
    policy = ChosenPolicy.of(run, which)
    with computing("view"):
        from mcpjax.reports.rendering.steering import HELP, Steering, live_views
        from mcpjax.reports.rendering.viewer import require_display, show, views_of

        require_display()
        player, params = policy.player(given)
        if player.env.steering_limits and not player.agent.skills:
            player.skills(skill, 1)
            say(HELP)
            keys = Steering(player.env.steering_limits)
            return show(player.scene(), live_views(player, params, first, keys), camera, keys.press)

        def play(number: int) -> Any:
            skills = player.agent.skills
            chosen = number % skills if skill is None and skills else skill
            (episode,) = player.record(
                params, (first + number) % 2**32, 1, VIEWED_STEPS, skill=chosen
            )
            what = "" if chosen is None else f", skill {chosen}"
            say(f"{len(episode.reward)} steps, return {episode.reward.sum():,.1f}{what}")
            return views_of(episode)

        show(player.scene(), itertools.chain.from_iterable(map(play, itertools.count())), camera)


def _kind(path: Path | None) -> str:
    return path.suffix.lower() if path else ".mp4"


class Report:
    """The plots that `report` returns. A notebook displays the whole report, or a single figure."""

    figures: Mapping[str, Figure]
    """The Matplotlib figures, by name. If you edit a figure, the report displays and saves the
    edited version."""
    ranking: list[dict[str, Any]]
    """A ranking of the runs, best first, if the report covers several runs of one task.

    Each row has the `rank`, the `run`, its `score` on held-out episodes, and the settings in which
    the runs differ.
    """
    path: Path | None
    """The path of the HTML page, or None if the report has not been saved."""

    def __init__(self, page: Page) -> None:
        self._page, self.path, self.ranking = page, None, page.ranking
        self.figures = MappingProxyType({name: x.figure for name, x in page.panels.items()})

    def save(self, out: Place, formats: Format | Sequence[Format] = "png") -> Path:
        """Save the report in a folder, and return the path of its `index.html`.

        Each figure is also saved as a PNG, with its data as a CSV file.

        Args:
            out: The folder to write to.
            formats: Further formats for the figures: "pdf", "svg" or both.
        """
        kinds, folder = _read(formats), Path(out).expanduser()
        with writing(folder, folder=True), waiting("Saving the report"):
            write_report(folder, self._page.files(kinds))
        self.path = folder / "index.html"
        return self.path

    def __repr__(self) -> str:
        return f"<Report on {self._page.title}: {', '.join(self.figures) or 'no figures'}>"

    def _repr_html_(self) -> str:
        return self._page.body()


def report(
    *runs: Source | Sequence[Source],
    out: Place | None = None,
    formats: Format | Sequence[Format] = "png",
    which: str | int = "best",
) -> Report:
    """Plot the runs' learning curves and their policies' behaviour, and return a `Report`.

    Args:
        *runs: The runs to plot, each in any form that `evaluate` accepts. Runs that differ only in
            their random seed are plotted as one line with a band.
        out: A folder to save the report in, as `Report.save` does. Without `out`, nothing is
            written.
        formats: Further formats for the saved figures, besides PNG: "pdf", "svg" or both.
        which: The policy to use: "best", "latest", or the step at which a policy was saved.
    """
    (found, players), kinds = grouped(runs, which), _read(formats)
    if out is None and set(kinds) - {"png"}:
        raise UsageError("formats applies only to a report that is saved. Give a folder as out.")
    with writing(None if out is None else Path(out).expanduser(), folder=True), computing("report"):
        from mcpjax.reports.page import Page

        with waiting("Drawing the report"):
            made = Report(Page(found, lambda run: players[run].load()))
    if out is not None:
        made.save(out, kinds)
    return made


def _read(formats: object) -> tuple[Format, ...]:
    return tuple(read_value("format", formats, tuple[Format, ...]))


def export(run: Source, out: Place, *, which: str | int = "best") -> Path:
    """Export a policy as an ONNX model, and return the path of the file.

    This needs mcpjax's optional extra `onnx`.

    Args:
        run: A `Run`, a `Policy`, a run's folder, or `pretrained:NAME`.
        out: The file to write.
        which: The policy to use: "best", "latest", or the step at which a policy was saved.
    """
    player, path = ChosenPolicy.of(run, which), Path(out).expanduser()
    if not importlib.util.find_spec("onnx"):
        raise UsageError(
            "Exporting needs mcpjax's extra 'onnx'. Install it with: pip install onnx onnxruntime"
        )
    with writing(path), computing("export"):
        from mcpjax.agents.onnx import to_onnx

        policy = player.load()
        model = to_onnx(policy.agent, policy.params, _robot(player.folder))
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, model)
    return path


def _robot(folder: RunFolder) -> dict[str, Any]:
    """Describe the robot as the policy was trained with it. If the run does not, its task must."""
    from mcpjax.runs.edits import task_changes

    if "driver" not in (found := folder.fingerprint()):
        try:
            edits, now = task_changes(folder)
            if edits:
                raise UsageError("The task has been edited since the run was trained.")
            found = now
        except UsageError as error:
            warn(
                "The ONNX metadata lacks some details of the robot, because the run did not record "
                f"them and they cannot be read from the task. {error}"
            )
    if driver := found.get("driver"):
        servos = zip(found["actuators"], driver["actuators"], strict=True)
        found = found | {"actuators": [x | y for x, y in servos], "task": driver["task"]}
        found |= {"arrays": _arrays(folder)} if "arrays" in driver else {}
    keys = ("actuators", "joints", "control_step", "task", "arrays")
    return {key: found[key] for key in keys if found.get(key)}


def _arrays(folder: RunFolder) -> dict[str, Any]:
    import numpy as np

    from mcpjax.runs.edits import refuse_edited_task
    from mcpjax.task.engines import make_environment

    refuse_edited_task(folder)
    arrays = make_environment(folder.config().task, "native").export_arrays()
    return {
        k: np.asarray(x, float if x.dtype.kind == "f" else int).round(6).tolist()
        for k, x in arrays.items()
    }
