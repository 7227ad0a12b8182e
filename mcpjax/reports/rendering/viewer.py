"""Episodes in MuJoCo's own window."""

import copy
import operator
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator

import jax

from mcpjax.agents.player import Trajectory
from mcpjax.errors import UsageError
from mcpjax.reports.rendering.camera import arrays_of
from mcpjax.reports.rendering.stage import Stage, choose_camera
from mcpjax.task.environment import Environment, View
from mcpjax.waits import waiting

_LONGEST_FRAME = 0.1
_INSTEAD = "`mcpjax render` needs no display, and saves a video or an HTML replay."


def require_display() -> None:
    """MuJoCo itself would end the process."""
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY"))):
        raise UsageError(f"The viewer needs a display, and there is none here. {_INSTEAD}")
    import glfw
    import mujoco.viewer

    if sys.platform == "darwin":
        if not mujoco.viewer._MJPYTHON:
            raise UsageError(
                "On macOS, MuJoCo's viewer needs mjpython. Run: mjpython -m mcpjax view RUN"
            )
        return
    with warnings.catch_warnings(action="ignore"):
        if not glfw.init():
            raise UsageError(f"The viewer cannot open this display. {_INSTEAD}")


def views_of(episode: Trajectory) -> Iterator[View]:
    """Yield the view of each step of a recorded episode."""
    for step in range(len(episode.reward)):
        yield jax.tree.map(operator.itemgetter(step), episode.view)


def show(
    task: Environment,
    views: Iterator[View],
    camera: str | None,
    on_key: Callable[[int], None] = lambda key: None,
) -> None:
    """Show a view for each control step in real time, until the window is closed.

    The space bar pauses. If the views come too slowly, the picture slows down.
    """
    import mujoco.viewer

    stage, paused = Stage(copy.copy(task.model), choose_camera(task.model, camera)), False

    def pressed(key: int) -> None:
        nonlocal paused
        paused ^= key == ord(" ")
        on_key(key)

    with waiting("Playing episodes"):
        view = next(views)
    options = {"key_callback": pressed, "show_left_ui": False, "show_right_ui": False}
    with waiting(""), mujoco.viewer.launch_passive(stage.model, stage.data, **options) as window:
        for name in ("type", "fixedcamid", "distance", "azimuth", "elevation"):
            setattr(window.cam, name, getattr(stage.camera, name))
        owed, last = 0.0, time.monotonic()
        while window.is_running():
            moment = arrays_of(view)
            with window.lock():
                stage.pose(moment)
                window.cam.lookat, window.user_scn.ngeom = stage.camera.lookat, 0
                stage.add_markers(window.user_scn, moment)
            window.sync()
            time.sleep(1 / 120)
            now = time.monotonic()
            owed, last = owed + (not paused) * min(now - last, _LONGEST_FRAME), now
            while owed >= task.control_step:
                view, owed = next(views), owed - task.control_step
