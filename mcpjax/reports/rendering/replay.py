"""An episode as brax's interactive HTML page. It needs no OpenGL here: the browser draws it."""

import contextlib
import io
import json
import warnings
from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np

from mcpjax.agents.player import Trajectory
from mcpjax.errors import warn
from mcpjax.reports.rendering import GHOST_COLOUR
from mcpjax.runs.outputs import SIGNATURE
from mcpjax.task.environment import Environment

_CONTAINER = '<div id="brax-viewer"></div>'
_START = "var viewer = new Viewer(domElement, system);"
_NOTICE = (
    f'<p id="notice">{SIGNATURE}. This replay loads its viewer from unpkg.com and '
    "cdn.jsdelivr.net, and needs WebGL. If this text stays, connect to the internet, or render "
    "a .gif or an .mp4.</p>"
)


def replay(task: Environment, trajectory: Trajectory) -> bytes:
    # brax and MJX print and warn about parts of themselves that are not used here.
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        from brax.io import html

    assert trajectory.view
    physics, data, poses = trajectory.view.physics, mujoco.MjData(task.model), []
    drawn = trajectory.view.markers
    markers = np.zeros((len(physics.qpos), 0, 14)) if drawn is None else drawn
    shapes, places, turns = _marker_links(np.asarray(markers, float), task.model.nbody - 1)
    if (ghost := trajectory.view.ghost) is not None:
        more, *poses_of_ghost = _ghost_links(
            task.model, ghost, task.model.nbody - 1 + places.shape[1]
        )
        places, turns = (np.hstack(x) for x in zip((places, turns), poses_of_ghost, strict=True))
        shapes |= more
    for *pose, place, turn in zip(
        physics.qpos, physics.mocap_pos, physics.mocap_quat, places, turns, strict=True
    ):
        data.qpos, data.mocap_pos, data.mocap_quat = pose
        mujoco.mj_kinematics(task.model, data)
        pos, rot = np.vstack([data.xpos[1:], place]), np.vstack([data.xquat[1:], turn])
        poses.append({"pos": pos.round(4), "rot": rot.round(4)})
    scene: dict[str, Any] = {"opt": {"timestep": task.control_step}, "states": {"x": poses}}
    scene["geoms"] = viewer_shapes(task.model) | shapes
    text = json.dumps(scene, default=np.ndarray.tolist)
    page: str = html.render_from_json(text, "100vh", colab=False, base_url=None)
    page = page.replace(_START, f'{_START} document.getElementById("notice").remove();')
    return page.replace(_CONTAINER, _NOTICE + _CONTAINER).encode()


_G = mujoco.mjtGeom
_PRIMITIVES = {
    int(_G.mjGEOM_PLANE): "Plane",
    int(_G.mjGEOM_SPHERE): "Sphere",
    int(_G.mjGEOM_CAPSULE): "Capsule",
    int(_G.mjGEOM_CYLINDER): "Cylinder",
    int(_G.mjGEOM_BOX): "Box",
}
_DEFAULT_COLOUR = (0.5, 0.5, 0.5, 1.0)
_OUT_OF_SIGHT = (0.0, 0.0, -1e4)
_FACES = 2**16 // 3
"""In one mesh, since the viewer numbers its vertices in 16 bits."""


def viewer_shapes(model: mujoco.MjModel) -> dict[str, list[dict[str, Any]]]:
    """By body. As in MuJoCo's viewer, transparent geoms and the groups from 3 on are hidden."""
    if model.nflex:
        warn("A replay does not show flexes. A .gif or an .mp4 does.")
    colours = model.geom_rgba.copy()
    painted = (model.geom_matid >= 0) & (colours == _DEFAULT_COLOUR).all(axis=1)
    colours[painted] = model.mat_rgba[model.geom_matid[painted]]
    shown = (colours[:, 3] > 0) & (model.geom_group < 3)
    found: dict[str, list[dict[str, Any]]] = {}
    # A robot that has only geoms for collisions shows those.
    for geom in np.flatnonzero(shown | ~shown[model.geom_bodyid > 0].any()):
        body = int(model.geom_bodyid[geom])
        place = {"link_idx": body - 1, "pos": model.geom_pos[geom], "rot": model.geom_quat[geom]}
        common = place | {"rgba": colours[geom], "size": model.geom_size[geom]}
        # The viewer would take some characters of a body's own name for a path.
        each = found.setdefault(f"body{body}" if body else "world", [])
        each += [common | shape for shape in _shapes(model, int(geom))]
    return found


def _shapes(model: mujoco.MjModel, geom: int) -> Iterator[dict[str, Any]]:
    kind, size, index = model.geom_type[geom], model.geom_size[geom], model.geom_dataid[geom]
    if kind in _PRIMITIVES:
        # It takes a plane's whole width, and has a floor without an edge for a width of 0.
        yield {"name": _PRIMITIVES[kind]} | ({"size": 2 * size} if kind == _G.mjGEOM_PLANE else {})
        return
    if kind == _G.mjGEOM_ELLIPSOID:
        up, around = np.meshgrid(np.linspace(0, np.pi, 17), np.linspace(0, 2 * np.pi, 33))
        unit = np.dstack([np.sin(up) * np.cos(around), np.sin(up) * np.sin(around), np.cos(up)])
        vertices, faces = _sheet(unit * size)
    elif kind == _G.mjGEOM_HFIELD:
        field = model.hfield(index)
        x, y = np.meshgrid(*(np.linspace(-1, 1, count) for count in field.data.shape[::-1]))
        vertices, faces = _sheet(np.dstack([x, y, field.data]) * field.size[:3])
    else:
        vertices = model.mesh_vert[model.mesh_vertadr[index] :]
        faces = model.mesh_face[model.mesh_faceadr[index] :][: model.mesh_facenum[index]]
    for start in range(0, len(faces), _FACES):
        used, renumbered = np.unique(faces[start : start + _FACES], return_inverse=True)
        corners = vertices[used].astype(np.float64).round(5)
        yield {"name": "Mesh", "vert": corners, "face": renumbered.reshape(-1, 3)}


def _sheet(grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The vertices and triangles of a grid of points."""
    number = np.arange(grid.size // 3).reshape(grid.shape[:2])
    a, b, c, d = number[:-1, :-1], number[:-1, 1:], number[1:, 1:], number[1:, :-1]
    return grid.reshape(-1, 3), np.dstack([a, b, c, a, c, d]).reshape(-1, 3)


def _ghost_links(model: mujoco.MjModel, qpos: Any, first: int) -> tuple[dict[str, Any], Any, Any]:
    """Return a translucent link for each body, and the links' positions and quaternions by step."""
    data, poses = mujoco.MjData(model), []
    for data.qpos in qpos:
        mujoco.mj_kinematics(model, data)
        poses.append(np.hstack([data.xpos[1:], data.xquat[1:]]))
    shapes = {
        f"ghost_{name}": [
            x | {"link_idx": first + x["link_idx"], "rgba": GHOST_COLOUR} for x in own
        ]
        for name, own in viewer_shapes(model).items()
        if name != "world"
    }
    return shapes, np.array(poses)[..., :3], np.array(poses)[..., 3:]


def _marker_links(rows: Any, first: int) -> tuple[dict[str, Any], Any, Any]:
    """Return a link for each marker, and the links' positions and quaternions by step.

    The viewer cannot resize or hide a shape. So each has its mean size and colour, and waits far
    below the floor while a video would leave it out. An arrow becomes a capsule.
    """
    is_finite = np.isfinite(rows).all(axis=-1)
    rows = np.where(np.isfinite(rows), rows, 0)
    start, way = rows[..., 4:7], rows[..., 7:10] - rows[..., 4:7]
    length = np.linalg.norm(way, axis=-1)
    is_solid = np.isin(rows[..., 0], (int(_G.mjGEOM_SPHERE), int(_G.mjGEOM_BOX)))
    shown = is_finite & (is_solid | (length > 1e-8)) & (rows[..., 13] > 0)
    # The shortest turn from z to the marker's direction.
    turns = np.stack([length + way[..., 2] + 1e-9, -way[..., 1], way[..., 0], 0 * length], axis=-1)
    shapes = {}
    for index in np.flatnonzero(shown.any(axis=0)).tolist():
        steps = shown[:, index]
        name, usual = _PRIMITIVES.get(int(rows[0, index, 0]), "Capsule"), rows[steps, index].mean(0)
        size = usual[1:4] if is_solid[0, index] else [usual[1], length[steps, index].mean() / 2, 0]
        place = {"link_idx": first + index, "pos": [0, 0, 0], "rot": [1, 0, 0, 0]}
        shapes[f"marker{index}"] = [place | {"name": name, "rgba": usual[10:], "size": size}]
    places = np.where(shown[..., None], start + way / 2, _OUT_OF_SIGHT)
    return shapes, places, turns / np.linalg.norm(turns, axis=-1, keepdims=True)
