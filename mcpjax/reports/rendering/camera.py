"""Pictures of a task, one at a time, from a painter that stays running."""

import json
import os
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from mcpjax.agents.player import Trajectory
from mcpjax.errors import UsageError
from mcpjax.reports.rendering import GRID_SIZE, PAINTER_IS_READY, VIDEO_SIZE, Shot
from mcpjax.reports.rendering.stage import choose_camera
from mcpjax.task.environment import Environment, View
from mcpjax.waits import waiting

_BACKENDS = {"linux": ("egl", "osmesa", "glfw"), "darwin": ("cgl", "glfw")}
_PAINTER = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from mcpjax.reports.rendering.painter import main; main(sys.argv[2])"
)


class Camera:
    def __init__(self, task: Environment) -> None:
        self._task = task
        self._painter: subprocess.Popen[bytes] | None = None

    def picture(self, view: View) -> NDArray[np.uint8]:
        if self._painter is None:
            self._job = tempfile.TemporaryDirectory()
            shot = Shot(VIDEO_SIZE, choose_camera(self._task.model, None))
            self._painter = start_painter(self._task, Path(self._job.name, "pictures"), shot)
            self._stop = weakref.finalize(self, self._painter.communicate)
        assert self._painter.stdin and self._painter.stdout
        np.savez(Path(self._job.name, "view.npz"), **arrays_of(view))
        self._painter.stdin.write(b"\n")
        self._painter.stdin.flush()
        width, height = VIDEO_SIZE
        pixels = bytearray(self._painter.stdout.read(3 * width * height))
        if len(pixels) < 3 * width * height:
            finish(self._painter, Path(self._job.name))
        return np.frombuffer(pixels, np.uint8).reshape(height, width, 3)

    def close(self) -> None:
        if self._painter:
            self._stop()
            self._job.cleanup()
            self._painter = None


def arrays_of(view: View) -> dict[str, Any]:
    fields = view._asdict() | view.physics._asdict()
    return {name: x for name, x in fields.items() if isinstance(x, np.ndarray)}


def start_painter(task: Environment, out: Path, shot: Shot) -> subprocess.Popen[bytes]:
    """It has OpenGL, and is at work on the files beside `out`.

    It is a process of its own, since MuJoCo fixes its back end when it is imported, and a bad
    driver can crash the process.
    """
    mujoco.mj_saveModel(task.model, str(out.with_name("model.mjb")))
    job = json.dumps([str(out), task.control_step, shot])
    for environment in _environments():
        with out.with_name("errors.txt").open("wb") as errors:
            painter = subprocess.Popen(
                [sys.executable, "-P", "-c", _PAINTER, Path(__file__).parents[3], job],
                env=environment,
                cwd=out.parent,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                # Ctrl-C is for the trainer, which saves once this video is done.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        assert painter.stdout
        if any(line.strip() == PAINTER_IS_READY.encode() for line in painter.stdout):
            return painter
        painter.communicate()
    remedy = "Run the command on a desktop with a graphics driver"
    if sys.platform == "linux":
        remedy = "Install EGL or OSMesa, with `apt-get install libosmesa6` on Debian or Ubuntu"
    raise UsageError(
        f"A video needs OpenGL, which does not start on this machine. {remedy}, or use "
        "`mcpjax render --out FILE.html`, which needs no OpenGL."
    )


def finish(painter: subprocess.Popen[bytes], job: Path) -> None:
    painter.communicate()
    if painter.returncode:
        reason = (job / "errors.txt").read_text(errors="replace").strip().rpartition("\n")[2]
        raise UsageError(f"The scene could not be drawn: {reason or painter.returncode}")


def _environments() -> Iterator[dict[str, str]]:
    chosen = [os.environ["MUJOCO_GL"]] if os.environ.get("MUJOCO_GL") else []
    kept = {name: x for name, x in os.environ.items() if name != "PYOPENGL_PLATFORM"}
    for backend in dict.fromkeys([*chosen, *_BACKENDS.get(sys.platform, ("glfw",))]):
        yield kept | {"MUJOCO_GL": backend}


@waiting("Drawing the video")
def film(
    task: Environment,
    episodes: Sequence[Trajectory],
    suffix: str,
    size: tuple[int, int] | None = None,
    camera: str | None = None,
    overlay: bool = True,
) -> bytes:
    """Several episodes are shown side by side."""
    size = size or (VIDEO_SIZE if len(episodes) == 1 else GRID_SIZE)
    shot = Shot(size, choose_camera(task.model, camera), overlay)
    with tempfile.TemporaryDirectory() as scratch:
        job, drawn = Path(scratch), Path(scratch, f"video{suffix}")
        for index, (view, extras, *_) in enumerate(episodes):
            assert view
            arrays: dict[str, Any] = arrays_of(view) | extras
            np.savez(job / f"{index:05}.npz", **arrays)
        finish(start_painter(task, drawn, shot), job)
        return drawn.read_bytes()
