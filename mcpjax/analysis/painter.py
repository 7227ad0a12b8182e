"""The program that draws a video. It reads `model.mjb` and `episode.npz` beside the file to write.

It imports nothing of mcpjax, so it starts quickly and loads no JAX.
"""

import contextlib
import math
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import imageio_ffmpeg
import mujoco
import numpy as np
from PIL import Image, ImageDraw, ImageFont

GOAL_COLOUR = (0.95, 0.25, 0.15, 1.0)
BAR_COLOUR = (253, 231, 37)
Episode = Mapping[str, Any]


def frames(model: mujoco.MjModel, episode: Episode) -> Iterator[Image.Image]:
    width, height = map(int, episode["size"])
    _prepare(model, width, height)
    data, camera = mujoco.MjData(model), mujoco.MjvCamera()
    camera.distance, camera.azimuth, camera.elevation = 5.0, 90, -35
    with contextlib.closing(mujoco.Renderer(model, height, width)) as renderer:
        print("OpenGL works", flush=True)
        for step, position in enumerate(episode["position"]):
            for name in ("qpos", "mocap_pos", "mocap_quat"):
                setattr(data, name, episode[name][step])
            camera.lookat = (*position, 0.4)
            model.light_pos[:, :2] = position
            mujoco.mj_forward(model, data)
            renderer.update_scene(data, camera)
            _add_goal(renderer.scene, episode, step)
            image = Image.fromarray(renderer.render())
            _add_figures(image, episode, step)
            yield image


def _prepare(model: mujoco.MjModel, width: int, height: int) -> None:
    """A floor without an edge, and none of the effects that are slow without a GPU."""
    model.vis.global_.offwidth, model.vis.global_.offheight = width, height
    model.vis.quality.shadowsize, model.vis.quality.offsamples = 1024, 4
    model.mat_reflectance[:] = 0
    # A floor of full contrast flickers under a fast robot.
    model.tex_data[:] = 70 + model.tex_data // 6
    model.light_pos[:, 2] = 4
    for floor in np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE):
        model.geom_size[floor] = 0, 0, 5
        if (material := model.geom_matid[floor]) >= 0:
            model.mat_texuniform[material], model.mat_texrepeat[material] = True, (1, 1)


def _add_goal(scene: mujoco.MjvScene, episode: Episode, step: int) -> None:
    def connect(kind: mujoco.mjtGeom, width: float, start: Any, end: Any) -> None:
        geom = scene.geoms[scene.ngeom]
        scene.ngeom += 1
        blank = np.zeros(3), np.zeros(3), np.zeros(9)
        mujoco.mjv_initGeom(geom, kind, *blank, np.array(GOAL_COLOUR, np.float32))
        mujoco.mjv_connector(geom, kind, width, np.float64(start), np.float64(end))

    if "heading" in episode:
        above = np.append(episode["position"][step], 1.2)
        tip = above + 2 * np.append(episode["heading"][step], 0)
        connect(mujoco.mjtGeom.mjGEOM_ARROW, 0.05, above, tip)
    if "target" in episode:
        x, y = episode["target"][step]
        connect(mujoco.mjtGeom.mjGEOM_CYLINDER, 0.15, (x, y, 0), (x, y, 0.8))


def _add_figures(image: Image.Image, episode: Episode, step: int) -> None:
    draw, unit = ImageDraw.Draw(image, "RGBA"), max(image.height // 24, 8)
    font = ImageFont.load_default(unit)
    text = f"{step * episode['control_step']:4.1f} s"
    if "heading" in episode:
        x, y = episode["heading"][step]
        text += f"   heading {round(math.degrees(math.atan2(y, x))) % 360}°"
    draw.rectangle((0, 0, image.width, 1.8 * unit), fill=(0, 0, 0, 170))
    draw.text((unit / 2, 0.3 * unit), text, font=font)
    if "gate_weights" in episode:
        weights = episode["gate_weights"][step]
        pitch = min(unit, image.width / 2 / len(weights))
        floor = image.height - unit / 2
        right = max((len(weights) + 1) * pitch, 7 * unit)
        draw.rectangle((0, floor - 4.6 * unit, right, image.height), fill=(0, 0, 0, 170))
        draw.text((unit / 2, floor - 4.4 * unit), "gate weights", font=font)
        for index, weight in enumerate(weights):
            left = unit / 2 + index * pitch
            bar = (left, floor - 3 * unit * weight, left + 0.8 * pitch, floor)
            draw.rectangle(bar, fill=BAR_COLOUR)


def save_gif(images: Iterable[Image.Image], path: Path, seconds_each: float) -> None:
    first, *rest = (image.quantize(64, Image.Quantize.FASTOCTREE) for image in images)
    first.save(path, save_all=True, append_images=rest, duration=1000 * seconds_each, loop=0)


def save_mp4(images: Iterable[Image.Image], path: Path, seconds_each: float) -> None:
    with contextlib.ExitStack() as stack:
        writer = None
        for image in images:
            if writer is None:
                writer = imageio_ffmpeg.write_frames(
                    path, image.size, fps=1 / seconds_each, macro_block_size=2
                )
                stack.enter_context(contextlib.closing(writer)).send(None)
            writer.send(image.tobytes())


def main(video: Path) -> None:
    model = mujoco.MjModel.from_binary_path(str(video.with_name("model.mjb")))
    episode = dict(np.load(video.with_name("episode.npz")))
    save = save_gif if video.suffix == ".gif" else save_mp4
    save(frames(model, episode), video, float(episode["control_step"]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
