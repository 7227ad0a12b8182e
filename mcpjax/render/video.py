"""A GIF or an MP4 of episodes, through whichever OpenGL this machine has."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mcpjax.evaluation.trajectories import Trajectory
from mcpjax.render.camera import arrays_of, finish, start_painter
from mcpjax.render.defaults import GRID_SIZE, VIDEO_SIZE
from mcpjax.storage.atomic import write_atomically
from mcpjax.tasks.task import Visible


def write_video(
    task: Visible, episodes: Sequence[Trajectory], out: Path, size: tuple[int, int] | None = None
) -> None:
    """Several episodes are shown side by side."""
    size = size or (VIDEO_SIZE if len(episodes) == 1 else GRID_SIZE)
    with tempfile.TemporaryDirectory() as scratch:
        job, drawn = Path(scratch), Path(scratch, f"video{out.suffix.lower()}")
        for index, (view, extras, *_) in enumerate(episodes):
            assert view
            np.savez(job / f"{index:05}.npz", allow_pickle=False, **arrays_of(view) | extras)
        finish(start_painter(task, drawn, size), job)
        write_atomically(out, drawn.read_bytes())
