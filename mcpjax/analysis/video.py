"""A GIF or an MP4 of episodes, through whichever OpenGL this machine has."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from mcpjax.analysis.defaults import GRID_SIZE, VIDEO_SIZE
from mcpjax.analysis.player import Trajectory
from mcpjax.errors import UsageError
from mcpjax.runs.atomic import write_atomically
from mcpjax.tasks.task import Visible

_BACKENDS = {"linux": ("egl", "osmesa", "glfw"), "darwin": ("cgl", "glfw")}


def write_video(
    task: Visible, episodes: Sequence[Trajectory], out: Path, size: tuple[int, int] | None = None
) -> None:
    """Several episodes are shown side by side. Another process draws them.

    MuJoCo fixes its OpenGL back end when it is imported, and a bad driver can crash the process.
    """
    size = size or (VIDEO_SIZE if len(episodes) == 1 else GRID_SIZE)
    with tempfile.TemporaryDirectory() as scratch:
        job, drawn = Path(scratch), Path(scratch, f"video{out.suffix.lower()}")
        mujoco.mj_saveModel(task.model, str(job / "model.mjb"))
        for index, (view, extras, *_) in enumerate(episodes):
            assert view
            arrays: dict[str, Any] = view._asdict() | view.physics._asdict() | extras
            arrays = {name: x for name, x in arrays.items() if isinstance(x, np.ndarray)}
            np.savez(job / f"{index:05}.npz", size=size, control_step=task.control_step, **arrays)
        _paint(drawn)
        write_atomically(out, drawn.read_bytes())


def _paint(video: Path) -> None:
    chosen = [os.environ["MUJOCO_GL"]] if os.environ.get("MUJOCO_GL") else []
    for backend in dict.fromkeys([*chosen, *_BACKENDS.get(sys.platform, ("glfw",))]):
        env = {k: v for k, v in os.environ.items() if k != "PYOPENGL_PLATFORM"}
        painter = subprocess.run(
            [sys.executable, "-P", Path(__file__).with_name("painter.py"), video],
            env=env | {"MUJOCO_GL": backend},
            cwd=video.parent,
            capture_output=True,
            text=True,
            check=False,
            # Ctrl-C is for the trainer, which saves once this video is done.
            start_new_session=True,
        )
        if not painter.returncode:
            return
        if "OpenGL works" in painter.stdout:
            reason = painter.stderr.strip().rpartition("\n")[2] or f"status {painter.returncode}"
            raise UsageError(f"The video could not be drawn with {backend}: {reason}")
    raise UsageError(
        "A video needs OpenGL, and this machine has no EGL, OSMesa or display. Install one, with "
        "`apt-get install libosmesa6` on Debian or Ubuntu, or use `mcpjax render --out FILE.html`, "
        "which needs none."
    )
