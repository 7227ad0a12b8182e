"""A model's geoms as brax's viewer takes them. Those that it has no shape for become meshes."""

from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np

from mcpjax.errors import warn

_G = mujoco.mjtGeom
_PRIMITIVES = {
    int(_G.mjGEOM_PLANE): "Plane",
    int(_G.mjGEOM_SPHERE): "Sphere",
    int(_G.mjGEOM_CAPSULE): "Capsule",
    int(_G.mjGEOM_CYLINDER): "Cylinder",
    int(_G.mjGEOM_BOX): "Box",
}
_DEFAULT_COLOUR = (0.5, 0.5, 0.5, 1.0)
_FACES = 2**16 // 3
"""In one mesh, since the viewer numbers its vertices in 16 bits."""


def shapes_of(model: mujoco.MjModel) -> dict[str, list[dict[str, Any]]]:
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
