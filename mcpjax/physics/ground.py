"""The height of the ground, from the geoms that the robot collides with."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import Array, Float

from mcpjax.errors import UsageError
from mcpjax.physics.model_info import name_of

Surface = Callable[[Float[Array, "points 2"]], Float[Array, " points"]]
"""It gives the height of the top at each point, or minus infinity where it does not reach."""
_G = mujoco.mjtGeom
_LEVEL = 1e-6
_MOST_CELLS = 256
"""Along each side of the grid that finds the boxes near a point."""


class Ground:
    """All static geoms that can collide: planes, height fields and boxes."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self._model = model

    def height(self, xy: Float[Array, "... 2"]) -> Float[Array, "..."]:
        """Return the highest surface at each point. Where there is none, the lowest of all."""
        return jnp.reshape(self._highest(xy.reshape(-1, 2)), xy.shape[:-1])

    @functools.cached_property
    def _highest(self) -> Any:
        model, data = self._model, mujoco.MjData(self._model)
        mujoco.mj_kinematics(model, data)
        pos, mat = data.geom_xpos, data.geom_xmat.reshape(-1, 3, 3)
        geoms, surfaces = _static_geoms(model), list[Surface]()
        for geom in geoms:
            kind, name = _G(model.geom_type[geom]), name_of(model, "geom", geom) or geom
            if kind == _G.mjGEOM_PLANE:
                surfaces += [_plane(pos[geom], mat[geom])] if mat[geom, 2, 2] > _LEVEL else []
            elif kind == _G.mjGEOM_HFIELD and mat[geom, 2, 2] > 1 - _LEVEL:
                surfaces.append(_field(model.hfield(model.geom_dataid[geom]), pos[geom], mat[geom]))
            elif kind != _G.mjGEOM_BOX:
                shape = kind.name.removeprefix("mjGEOM_").lower().replace("hf", "tilted hf")
                raise UsageError(
                    "state.ground_height supports only planes, upright height fields and boxes, "
                    f"but the static geom {name!r} is a {shape}. Replace it with one of those."
                )
        if boxes := [x for x in geoms if model.geom_type[x] == _G.mjGEOM_BOX]:
            surfaces.append(_boxes(pos[boxes], mat[boxes], model.geom_size[boxes]))
        if not surfaces:
            raise UsageError("state.ground_height needs a floor, and the model has none.")
        lowest = float(pos[geoms, 2].min())

        def highest(xy: Array) -> Array:
            top = functools.reduce(jnp.maximum, (surface(xy) for surface in surfaces))
            return jnp.where(top == -np.inf, lowest, top)

        # With jit, a program holds a large height field once, however often it is read.
        return jax.jit(highest)


def _static_geoms(model: mujoco.MjModel) -> list[int]:
    bodies, collides = model.geom_bodyid, (model.geom_contype | model.geom_conaffinity) != 0
    collides[model.pair_geom1] = collides[model.pair_geom2] = True
    static = (model.body_weldid[bodies] == 0) & (model.body_mocapid[model.body_rootid[bodies]] < 0)
    return [int(geom) for geom in np.flatnonzero(collides & static)]


def _plane(pos: Any, mat: Any) -> Surface:
    slope = np.float32(-mat[:2, 2] / mat[2, 2])
    if not slope.any():
        return lambda xy: jnp.full(len(xy), float(pos[2]))
    return lambda xy: float(pos[2]) + (xy - np.float32(pos[None, :2])) @ slope


def _field(field: Any, pos: Any, mat: Any) -> Surface:
    """Each cell has two triangles, which share the diagonal that rises in both x and y."""
    (rows, columns), half = field.data.shape, field.size[None, :2]
    heights = np.float32(pos[2] + field.size[2] * field.data).ravel()
    last, turn = np.array([[columns - 1, rows - 1]], np.float32), np.float32(mat[:2, :2])

    def surface(xy: Array) -> Array:
        place = ((xy - np.float32(pos[None, :2])) @ turn / np.float32(half) + 1) / 2 * last
        cell = jnp.clip(jnp.floor(place), 0, last - 1)
        (u, v), (column, row) = (place - cell).T, cell.astype(jnp.int32).T
        first, table = row * columns + column, jnp.asarray(heights)
        near, middle, far = (
            table[first + x] for x in (0, jnp.where(u > v, 1, columns), columns + 1)
        )
        top = near + jnp.maximum(u, v) * (middle - near) + jnp.minimum(u, v) * (far - middle)
        return jnp.where(((place >= 0) & (place <= last)).all(axis=1), top, -np.inf)

    return surface


def _boxes(pos: Any, mat: Any, size: Any) -> Surface:
    """A vertical line is inside a box where it is between each of the three pairs of faces."""
    reach = np.einsum("bij,bj->bi", np.abs(mat), size)[:, :2]
    lows, highs = pos[:, :2] - reach, pos[:, :2] + reach
    origin, extent = lows.min(axis=0), highs.max(axis=0) - lows.min(axis=0)
    side = max(float(np.median(reach.min(axis=1))), extent.max() / _MOST_CELLS)
    counts = (extent // side).astype(int) + 1
    cells: list[list[int]] = [[] for _ in range(counts.prod())]
    for box, ends in enumerate(zip(lows, highs, strict=True)):
        (left, bottom), (right, top) = ((np.array(ends) - origin) // side).astype(int)
        for x, y in np.ndindex(right - left + 1, top - bottom + 1):
            cells[(left + x) * counts[1] + bottom + y].append(box)
    nearby = np.array([np.resize(x or [0], max(map(len, cells))) for x in cells], np.int32)
    # An upright face would divide by zero, so it leans by a nanometre in each metre.
    rise = np.where(np.abs(mat[:, 2]) < 1e-9, 1e-9, mat[:, 2])
    table = np.float32(np.hstack([pos, mat[:, 0], mat[:, 1], rise, size])).reshape(-1, 5, 3)

    def surface(xy: Array) -> Array:
        cell = jnp.floor((xy - np.float32(origin[None])) / side).astype(jnp.int32)
        x, y = jnp.clip(cell, 0, counts[None] - 1).T
        found = jnp.asarray(table)[jnp.asarray(nearby)[x * counts[1] + y]]
        centre, along_x, along_y, upward, half = jnp.moveaxis(found, 2, 0)
        offset = xy[:, None] - centre[..., :2]
        local = offset[..., :1] * along_x + offset[..., 1:] * along_y
        middle, width = -local / upward, half / jnp.abs(upward)
        top, bottom = (middle + width).min(axis=2), (middle - width).max(axis=2)
        return jnp.where(bottom <= top, centre[..., 2] + top, -np.inf).max(axis=1)

    return surface
