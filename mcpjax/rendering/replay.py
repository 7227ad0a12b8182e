"""An episode as brax's interactive HTML page. It needs no OpenGL here: the browser draws it."""

import contextlib
import io
import json
import warnings
from typing import Any

import mujoco
import numpy as np

from mcpjax.errors import warn
from mcpjax.evaluation.trajectories import Trajectory
from mcpjax.rendering.shapes import shapes_of
from mcpjax.storage.outputs import SIGNATURE
from mcpjax.tasks.task import Visible

_CONTAINER = '<div id="brax-viewer"></div>'
_START = "var viewer = new Viewer(domElement, system);"
_NOTICE = (
    f'<p id="notice">{SIGNATURE}. This replay loads its viewer from unpkg.com and '
    "cdn.jsdelivr.net, and needs WebGL. If this text stays, connect to the internet, or render "
    "a .gif or an .mp4.</p>"
)


def replay(task: Visible, trajectory: Trajectory) -> bytes:
    # brax and MJX print and warn about parts of themselves that are not used here.
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        from brax.io import html

    assert trajectory.view
    if trajectory.view.markers is not None:
        warn("A replay does not show the task's markers. A .gif or an .mp4 does.")
    physics, data, poses = trajectory.view.physics, mujoco.MjData(task.model), []
    for pose in zip(physics.qpos, physics.mocap_pos, physics.mocap_quat, strict=True):
        data.qpos, data.mocap_pos, data.mocap_quat = pose
        mujoco.mj_kinematics(task.model, data)
        poses.append({"pos": data.xpos[1:].round(4), "rot": data.xquat[1:].round(4)})
    scene: dict[str, Any] = {"opt": {"timestep": task.control_step}, "states": {"x": poses}}
    text = json.dumps(scene | {"geoms": shapes_of(task.model)}, default=np.ndarray.tolist)
    page: str = html.render_from_json(text, "100vh", colab=False, base_url=None)
    page = page.replace(_START, f'{_START} document.getElementById("notice").remove();')
    return page.replace(_CONTAINER, _NOTICE + _CONTAINER).encode()
