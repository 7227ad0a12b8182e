"""The program that draws. It reads `model.mjb` and the episodes beside the file to write.

It imports nothing of mcpjax, so it starts quickly and loads no JAX.
"""

import contextlib
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import imageio_ffmpeg
import mujoco
import numpy as np
from PIL import Image, ImageDraw, ImageFont

GOAL_COLOUR = (0.95, 0.25, 0.15, 1.0)
BAR_COLOUR = (253, 231, 37)
CAMERA = "scene"
"""A model that has a camera of this name is filmed by it, and shows its own goal."""
Episode = Mapping[str, Any]
Moment = Mapping[str, Any]
"""One step of an episode."""


def frames(
    model: mujoco.MjModel, episodes: Sequence[Episode], size: tuple[int, int], seconds_each: float
) -> Iterator[Image.Image]:
    """A tile for each episode. One that is over keeps its last picture."""
    columns = math.ceil(math.sqrt(len(episodes)))
    width = max(size[0] // columns, 1)
    height = max(size[1] // math.ceil(len(episodes) / columns), 1)
    picture = Image.new("RGB", size)
    reach = max(np.abs(episode["position"]).max() for episode in episodes)
    with _filming(model, width, height) as film:
        for step in range(max(len(episode["position"]) for episode in episodes)):
            for index, episode in enumerate(episodes):
                if step < len(episode["position"]):
                    moment = {name: x[step] for name, x in episode.items()}
                    tile = Image.fromarray(film(moment))
                    _add_figures(tile, moment, step * seconds_each)
                    if len(episodes) > 1 and reach and not _has_camera(model):
                        _add_map(tile, episode["position"][: step + 1] / max(reach, 1))
                    picture.paste(tile, (index % columns * width, index // columns * height))
            yield picture.copy()


@contextlib.contextmanager
def _filming(
    model: mujoco.MjModel, width: int, height: int
) -> Iterator[Callable[[Moment], np.ndarray]]:
    data, camera = mujoco.MjData(model), _following_camera(model)
    _prepare(model, width, height)
    level, lamps = camera.lookat[2], model.light_bodyid == 0

    def film(moment: Moment) -> np.ndarray:
        for name in ("qpos", "mocap_pos", "mocap_quat"):
            setattr(data, name, moment[name])
        mujoco.mj_forward(model, data)
        x, y, z = _centre(model, data)
        # It does not bob with a gait, and follows a robot that climbs or falls further.
        slack = camera.distance / 5
        camera.lookat = x, y, np.clip(level, z - slack, z + slack)
        model.light_pos[lamps] = x, y, camera.lookat[2] - level + max(4, 0.8 * camera.distance)
        mujoco.mj_camlight(model, data)
        renderer.update_scene(data, CAMERA if _has_camera(model) else camera)
        if not _has_camera(model):
            _add_goal(renderer.scene, moment)
        return np.asarray(renderer.render())

    with contextlib.closing(mujoco.Renderer(model, height, width)) as renderer:
        print("OpenGL works", flush=True)
        yield film


def _following_camera(model: mujoco.MjModel) -> mujoco.MjvCamera:
    """As far away as suits the size of what moves."""
    data, camera = mujoco.MjData(model), mujoco.MjvCamera()
    mujoco.mj_forward(model, data)
    centre, moves = _centre(model, data), model.body_weldid[model.geom_bodyid] > 0
    reach = np.linalg.norm(data.geom_xpos - centre, axis=1) + model.geom_rbound
    camera.distance = 4 * reach[moves].max(initial=0.05)
    camera.azimuth, camera.elevation, camera.lookat = 90, -35, centre
    camera.lookat[2] -= np.clip(0.4 * centre[2], 0, camera.distance / 10)
    return camera


def _centre(model: mujoco.MjModel, data: mujoco.MjData) -> np.ndarray:
    mass = model.body_mass * (model.body_weldid > 0) + 1e-12
    return np.asarray(mass @ data.xipos / mass.sum())


def _has_camera(model: mujoco.MjModel) -> bool:
    return bool(mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_CAMERA, CAMERA) >= 0)


def _add_map(image: Image.Image, path: np.ndarray) -> None:
    """The way so far, within -1 and 1: a camera that follows the robot hides where it goes."""
    draw, half = ImageDraw.Draw(image, "RGBA"), image.height / 6
    centre = np.array(image.size) - half
    draw.rectangle((*(centre - half), *image.size), fill=(0, 0, 0, 170))
    draw.line((centre + 0.9 * half * path * (1, -1)).ravel().tolist(), fill=BAR_COLOUR, width=2)


def _prepare(model: mujoco.MjModel, width: int, height: int) -> None:
    """A floor without an edge, and none of the effects that are slow without a GPU."""
    model.vis.global_.offwidth, model.vis.global_.offheight = width, height
    model.vis.quality.shadowsize, model.vis.quality.offsamples = 1024, 4
    model.mat_reflectance[:] = 0
    # A floor of full contrast flickers under a fast robot.
    model.tex_data[:] = 70 + model.tex_data // 6
    for floor in np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE):
        model.geom_size[floor] = 0, 0, 5
        if (material := model.geom_matid[floor]) >= 0:
            model.mat_texuniform[material], model.mat_texrepeat[material] = True, (1, 1)


def _add_goal(scene: mujoco.MjvScene, moment: Moment) -> None:
    def connect(kind: mujoco.mjtGeom, width: float, start: Any, end: Any) -> None:
        geom = scene.geoms[scene.ngeom]
        scene.ngeom += 1
        blank = np.zeros(3), np.zeros(3), np.zeros(9)
        mujoco.mjv_initGeom(geom, kind, *blank, np.array(GOAL_COLOUR, np.float32))
        mujoco.mjv_connector(geom, kind, width, np.float64(start), np.float64(end))

    if "heading" in moment:
        above = np.append(moment["position"], 1.2)
        tip = above + 2 * np.append(moment["heading"], 0)
        connect(mujoco.mjtGeom.mjGEOM_ARROW, 0.05, above, tip)
    if "target" in moment:
        x, y = moment["target"]
        connect(mujoco.mjtGeom.mjGEOM_CYLINDER, 0.15, (x, y, 0), (x, y, 0.8))


def _add_figures(image: Image.Image, moment: Moment, seconds: float) -> None:
    draw, unit = ImageDraw.Draw(image, "RGBA"), max(image.height // 24, 12)
    font = ImageFont.load_default(unit)
    text = f"{seconds:4.1f} s"
    if "heading" in moment:
        x, y = moment["heading"]
        text += f"   heading {round(math.degrees(math.atan2(y, x))) % 360}°"
    if "skill" in moment:
        text += f"   skill {moment['skill']}"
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


def save_gif(images: Iterable[Image.Image], path: Path, seconds_each: float) -> None:
    """A GIF counts in hundredths of a second, and browsers slow down a frame of less than two.

    So each begins at the hundredth nearest to its time, and one that comes too soon is left out.
    """
    kept, times, end = list[Image.Image](), list[int](), 0
    for step, image in enumerate(images):
        start, end = end, round(100 * (step + 1) * seconds_each)
        if not times or start >= times[-1] + 2:
            kept.append(image.quantize(64, Image.Quantize.FASTOCTREE))
            times.append(start)
    if end < times[-1] + 2 and kept[1:]:
        del kept[-1], times[-1]
    durations = (10 * np.diff([*times, end]).clip(2)).tolist()
    kept[0].save(path, save_all=True, append_images=kept[1:], duration=durations, loop=0)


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


def serve(model: mujoco.MjModel, view: Path, size: tuple[int, int]) -> None:
    """For each line that comes in, the pixels of what `view` then holds go out."""
    with _filming(model, *size) as film:
        for _ in sys.stdin:
            with np.load(view) as moment:
                sys.stdout.buffer.write(film(moment).tobytes())
            sys.stdout.flush()


def main(out: Path, size: tuple[int, int], seconds_each: float) -> None:
    model = mujoco.MjModel.from_binary_path(str(out.with_name("model.mjb")))
    if not out.suffix:
        return serve(model, out.with_name("view.npz"), size)
    episodes = [dict(np.load(path)) for path in sorted(out.parent.glob("*.npz"))]
    save = save_gif if out.suffix == ".gif" else save_mp4
    save(frames(model, episodes, size, seconds_each), out, seconds_each)


if __name__ == "__main__":
    main(Path(sys.argv[1]), (int(sys.argv[2]), int(sys.argv[3])), float(sys.argv[4]))
