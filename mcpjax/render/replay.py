"""An episode as brax's interactive HTML page. It needs no OpenGL here: the browser draws it."""

import contextlib
import io
import types
import warnings
from pathlib import Path

import mujoco

from mcpjax.evaluation.trajectories import Trajectory
from mcpjax.storage.atomic import write_atomically
from mcpjax.tasks.task import Visible


def write_replay(task: Visible, trajectory: Trajectory, out: Path) -> None:
    # brax and MJX print and warn about parts of themselves that are not used here.
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        from brax.base import Transform
        from brax.io import html, mjcf

        system = mjcf.load_model(task.model).tree_replace({"opt.timestep": task.control_step})
    assert trajectory.view
    physics, data, states = trajectory.view.physics, mujoco.MjData(task.model), []
    for pose in zip(physics.qpos, physics.mocap_pos, physics.mocap_quat, strict=True):
        data.qpos, data.mocap_pos, data.mocap_quat = pose
        mujoco.mj_kinematics(task.model, data)
        bodies = Transform(pos=data.xpos[1:].round(4), rot=data.xquat[1:].round(4))
        states.append(types.SimpleNamespace(x=bodies))
    write_atomically(out, html.render(system, states, height="100vh", colab=False))
