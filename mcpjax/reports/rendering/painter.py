"""The program that draws. It reads `model.mjb` and the episodes beside the file to write.

It loads no JAX, so it starts quickly.
"""

import contextlib
import json
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import mujoco
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mcpjax.reports.rendering import PAINTER_IS_READY, Shot
from mcpjax.reports.rendering.encoding import save_gif, save_mp4
from mcpjax.reports.rendering.stage import Moment, Stage

BAR_COLOUR = (253, 231, 37)
SPARE_GEOMS = 15_000
"""The scene's room for a task's markers, and for tendons and the like."""


def frames(
    stage: Stage, episodes: Sequence[Moment], shot: Shot, seconds_each: float
) -> Iterator[Image.Image]:
    """A tile for each episode. One that is over keeps its last picture."""
    columns = math.ceil(math.sqrt(len(episodes)))
    width = max(shot.size[0] // columns, 1)
    height = max(shot.size[1] // math.ceil(len(episodes) / columns), 1)
    picture = Image.new("RGB", shot.size)
    reach = max(np.abs(episode["position"]).max() for episode in episodes)
    with _filming(stage, width, height) as film:
        for step in range(max(len(episode["position"]) for episode in episodes)):
            for index, episode in enumerate(episodes):
                if step < len(episode["position"]):
                    moment = {name: x[step] for name, x in episode.items()}
                    tile = Image.fromarray(film(moment))
                    if shot.overlay:
                        add_figures(tile, moment, step * seconds_each)
                    if shot.overlay and len(episodes) > 1 and reach and stage.follows:
                        add_map(tile, episode["position"][: step + 1] / max(reach, 1))
                    picture.paste(tile, (index % columns * width, index // columns * height))
            yield picture.copy()


@contextlib.contextmanager
def _filming(stage: Stage, width: int, height: int) -> Iterator[Callable[[Moment], np.ndarray]]:
    stage.model.vis.global_.offwidth, stage.model.vis.global_.offheight = width, height

    def film(moment: Moment) -> np.ndarray:
        stage.pose(moment)
        renderer.update_scene(stage.data, stage.camera)
        stage.add_markers(renderer.scene, moment)
        return np.asarray(renderer.render())

    room = 2 * stage.model.ngeom + stage.model.nsite + SPARE_GEOMS
    with contextlib.closing(mujoco.Renderer(stage.model, height, width, room)) as renderer:
        renderer.scene.flags[mujoco.mjtRndFlag.mjRND_FOG] = True
        print(PAINTER_IS_READY, flush=True)
        yield film


def serve(stage: Stage, view: Path, size: tuple[int, int]) -> None:
    """For each line that comes in, the pixels of what `view` then holds go out."""
    with _filming(stage, *size) as film:
        for _ in sys.stdin:
            with np.load(view) as moment:
                sys.stdout.buffer.write(film(moment).tobytes())
            sys.stdout.flush()


def main(job: str) -> None:
    file, seconds_each, (size, *choices) = json.loads(job)
    out, shot = Path(file), Shot(tuple(size), *choices)
    stage = Stage(mujoco.MjModel.from_binary_path(str(out.with_name("model.mjb"))), shot.camera)
    if not out.suffix:
        return serve(stage, out.with_name("view.npz"), shot.size)
    episodes = [dict(np.load(path)) for path in sorted(out.parent.glob("*.npz"))]
    save = save_gif if out.suffix == ".gif" else save_mp4
    save(frames(stage, episodes, shot, seconds_each), out, seconds_each)


def add_figures(image: Image.Image, moment: Moment, seconds: float) -> None:
    draw, unit = ImageDraw.Draw(image, "RGBA"), max(image.height // 24, 12)
    font = ImageFont.load_default(unit)
    text = f"{seconds:4.1f} s"
    if "heading" in moment:
        x, y = moment["heading"]
        text += f"   heading {round(math.degrees(math.atan2(y, x))) % 360}°"
    if "skill" in moment:
        text += f"   skill {np.round(moment['skill'].tolist(), 2)}"
    draw.rectangle((0, 0, image.width, 1.8 * unit), fill=(0, 0, 0, 170))
    draw.text((unit / 2, 0.3 * unit), text, font=font)
    if "takeover" in moment:
        left, right = image.width - 6.5 * unit, image.width - unit / 2
        draw.text((left - unit / 2, 0.3 * unit), "instinct", font=font, anchor="ra")
        draw.rectangle((left, 0.5 * unit, right, 1.3 * unit), outline=BAR_COLOUR)
        filled = left + (right - left) * moment["takeover"]
        draw.rectangle((left, 0.5 * unit, filled, 1.3 * unit), fill=BAR_COLOUR)
    if "gate_weights" in moment:
        weights = moment["gate_weights"]
        pitch = min(unit, image.width / 2 / len(weights))
        floor = image.height - unit / 2
        right = max((len(weights) + 1) * pitch, 7 * unit)
        draw.rectangle((0, floor - 4.6 * unit, right, image.height), fill=(0, 0, 0, 170))
        draw.text((unit / 2, floor - 4.4 * unit), "gate weights", font=font)
        for index, weight in enumerate(weights):
            left = unit / 2 + index * pitch
            bar = (left, floor - 3 * unit * weight, left + 0.8 * pitch, floor)
            draw.rectangle(bar, fill=BAR_COLOUR)


def add_map(image: Image.Image, path: np.ndarray) -> None:
    """The way so far, within -1 and 1: a camera that follows the robot hides where it goes."""
    draw, half = ImageDraw.Draw(image, "RGBA"), image.height / 6
    centre = np.array(image.size) - half
    draw.rectangle((*(centre - half), *image.size), fill=(0, 0, 0, 170))
    draw.line((centre + 0.9 * half * path * (1, -1)).ravel().tolist(), fill=BAR_COLOUR, width=2)
