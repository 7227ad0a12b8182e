"""Episodes in MuJoCo's own window."""

import copy
import os
import sys
import time
import warnings
from collections.abc import Iterable

from mcpjax.agents.player import Trajectory
from mcpjax.errors import UsageError
from mcpjax.reports.rendering.camera import arrays_of
from mcpjax.reports.rendering.stage import Stage, choose_camera
from mcpjax.task.environment import Environment

_INSTEAD = "`mcpjax render` needs none, and saves a video or an HTML replay."


def require_display() -> None:
    """MuJoCo itself would end the process."""
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY"))):
        raise UsageError(f"The viewer needs a display, and there is none here. {_INSTEAD}")
    import glfw
    import mujoco.viewer

    if sys.platform == "darwin":
        if not mujoco.viewer._MJPYTHON:
            raise UsageError("On macOS, MuJoCo's viewer needs: mjpython -m mcpjax view RUN")
        return
    with warnings.catch_warnings(action="ignore"):
        if not glfw.init():
            raise UsageError(f"The viewer cannot open this display. {_INSTEAD}")


def show(task: Environment, episodes: Iterable[Trajectory], camera: str | None) -> None:
    """In real time, until the window is closed. The space bar pauses."""
    import mujoco.viewer

    stage, paused = Stage(copy.copy(task.model), choose_camera(task.model, camera)), False

    def pressed(key: int) -> None:
        nonlocal paused
        paused ^= key == ord(" ")

    options = {"key_callback": pressed, "show_left_ui": False, "show_right_ui": False}
    with mujoco.viewer.launch_passive(stage.model, stage.data, **options) as window:
        for name in ("type", "fixedcamid", "distance", "azimuth", "elevation"):
            setattr(window.cam, name, getattr(stage.camera, name))
        for episode in episodes:
            assert episode.view
            arrays, clock, last = arrays_of(episode.view), 0.0, time.monotonic()
            while (step := int(clock / task.control_step)) < len(episode.reward):
                if not window.is_running():
                    return
                moment = {name: x[step] for name, x in arrays.items()}
                with window.lock():
                    stage.pose(moment)
                    window.cam.lookat, window.user_scn.ngeom = stage.camera.lookat, 0
                    stage.add_markers(window.user_scn, moment)
                window.sync()
                time.sleep(1 / 120)
                now = time.monotonic()
                clock, last = clock + (not paused) * (now - last), now
