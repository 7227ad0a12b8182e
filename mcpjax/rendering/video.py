"""A GIF or an MP4 of episodes, through whichever OpenGL this machine has."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mcpjax.evaluation.trajectories import Trajectory
from mcpjax.rendering.camera import arrays_of, finish, start_painter
from mcpjax.rendering.defaults import GRID_SIZE, VIDEO_SIZE, Shot
from mcpjax.rendering.stage import choose_camera
from mcpjax.tasks.task import Visible


def film(
    task: Visible,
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
            np.savez(job / f"{index:05}.npz", allow_pickle=False, **arrays_of(view) | extras)
        finish(start_painter(task, drawn, shot), job)
        return drawn.read_bytes()
