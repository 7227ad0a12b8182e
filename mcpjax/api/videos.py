"""`render`, and the viewer."""

import base64
import html
import itertools
import os
from pathlib import Path
from typing import Annotated, Any

from numpy.typing import ArrayLike

from mcpjax.api.arguments import Player, Source, TaskChoice, computing, task_settings, writing
from mcpjax.config.limits import read_size
from mcpjax.config.values import Bounds, Seed, read_value
from mcpjax.errors import UsageError, say, warn
from mcpjax.launch import Place
from mcpjax.rendering.defaults import STEPS
from mcpjax.storage.atomic import write_atomically

Pixels = Annotated[int, Bounds(64, 4096)]
VIEWED_STEPS = 10_000
_TAGS = {
    ".mp4": '<video src="data:video/mp4;base64,{}" autoplay loop muted controls></video>',
    ".gif": '<img src="data:image/gif;base64,{}" alt="The policy at work">',
}


class Video:
    """What `render` gives. A notebook shows it."""

    data: bytes
    """The file's content."""
    path: Path | None
    """Where it was saved, if it was."""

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
    """Film a deterministic episode. A skill policy's skills are shown side by side.

    Args:
        out: A .gif, an .mp4, or an interactive .html. Without one, an MP4 is kept in memory.
        steps: The most to film.
        size: The width and the height, in pixels.
        camera: "follow", "side", "front", "top", or one of the model's. By default it is the
            model's "scene", or without one "follow".
        overlay: Whether to write the time, the skill and the gate's weights over the picture.

    The others are as in `evaluate`, for one run.
    """
    steps, seed = read_size("steps", steps), read_value("seed", seed, Seed)
    overlay = read_value("overlay", overlay, bool)
    if size is not None and len(size := read_value("size", size, tuple[Pixels, ...])) != 2:
        raise UsageError("size is a width and a height, such as (640, 480).")
    given, player = task_settings(task), Player.of(run, which)
    config, path = player.config(given), None if out is None else Path(os.fspath(out)).expanduser()
    if (kind := _kind(path)) not in (*_TAGS, ".html"):
        raise UsageError(f"A video's name must end in .gif, .mp4 or .html, and {out} does not.")
    if kind == ".html" and config.discovers and skill is None:
        raise UsageError(
            "A replay shows one skill. Give --skill N, or a .gif or .mp4 for them all."
        )
    if kind == ".html" and (size or camera):
        warn("The size and the camera have no effect on a replay: the browser chooses them.")
    with writing(path), computing("render"):
        from mcpjax.rendering.replay import replay
        from mcpjax.rendering.stage import choose_camera
        from mcpjax.rendering.video import film

        recorder, params = player.recorder(given, steps)
        choose_camera((scene := recorder.visible_task()).model, camera)
        episodes = recorder.showcase(params, seed, skill)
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
    first, given, player = (
        read_value("seed", seed, Seed),
        task_settings(task),
        Player.of(run, which),
    )
    with computing("view"):
        from mcpjax.rendering.viewer import require_display, show

        require_display()
        recorder, params = player.recorder(given, VIEWED_STEPS)

        def play(number: int) -> Any:
            skills = recorder.agent.skills
            chosen = number % skills if skill is None and skills else skill
            (episode,) = recorder.episodes(params, (first + number) % 2**32, 1, chosen)
            what = "" if chosen is None else f", skill {chosen}"
            say(f"{len(episode.reward)} steps, return {episode.reward.sum():,.1f}{what}")
            return episode

        episodes = map(play, itertools.count())
        show(recorder.visible_task(), itertools.chain([next(episodes)], episodes), camera)


def _kind(path: Path | None) -> str:
    return path.suffix.lower() if path else ".mp4"
