"""Rangefinders: the nearest visible geom along the z axis of a site.

Planes and primitive shapes are intersected in lanes, and meshes and height fields by MuJoCo C.
Many static geoms are found through a tree of boxes, which each lane walks for itself.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

from mcpjax.lanes import foreign
from mcpjax.lanes.control import break_unless_any, if_any, loop
from mcpjax.lanes.foreign import Address
from mcpjax.lanes.memory import Records, Shared, Table, Variable
from mcpjax.lanes.values import Condition, Scalars, scalars, where
from mcpjax.physics.vector import ray
from mcpjax.physics.vector.algebra import IDENTITY, Frame, Z, normalize, zeros
from mcpjax.physics.vector.collision import native
from mcpjax.physics.vector.collision.pairs import HFIELD, MESH, PLANE
from mcpjax.physics.vector.collision.terrain import extents
from mcpjax.physics.vector.model import Model
from mcpjax.physics.vector.smooth import UNTURNED, Data

IN_MUJOCO = {MESH: "mj_rayMesh", HFIELD: "mj_rayHfield"}
"""The shapes that need MuJoCo C, with the function for each."""
MIN_TREE = 32
"""So many static geoms of one shape are worth a tree."""
_FIELDS = "dist", "dir", "origin", "point", "normal", "depth"
_SLACK = 1e-3
"""In metres. It covers the rounding errors of positions in the world."""


class _Ray(NamedTuple):
    origin: Scalars
    """That of the site's body."""
    start: Scalars
    """From that origin."""
    direction: Scalars
    body: Any
    """The site's body, whose geoms the ray passes through."""


class _Geom(NamedTuple):
    frame: Frame
    """In the frame of the body that it is welded to."""
    size: Scalars
    radius: Any
    number: Any
    body: Any


def visible_geoms(m: Model) -> dict[int, list[int]]:
    """Return the geoms that a ray can hit, by their shape."""
    model, geoms = m.source, dict[int, list[int]]()
    for geom, material in enumerate(m.geom_matid):
        if (model.mat_rgba[material] if material >= 0 else model.geom_rgba[geom])[3]:
            geoms.setdefault(m.geom_type[geom], []).append(geom)
    return geoms


def rangefinders(d: Data) -> dict[int, Scalars]:
    """Return the readings of all rangefinders, by sensor."""
    m = d.m
    sensors = np.flatnonzero(m.source.sensor_type == mujoco.mjtSensor.mjSENS_RANGEFINDER.value)
    rays = [
        _Ray(d.origin(body), d.site(site).pos, d.site(site).mat[:, 2], float(body))
        for site in m.sensor_objid[sensors]
        for body in [m.site_bodyid[site]]
    ]
    table, hits, scene = Table(rays), Records(len(rays), dist=(), normal=(3,)), _Scene(d)
    for index in loop(len(rays)):
        hits[index].dist, hits[index].normal = scene.cast(table[index])
    return {
        sensor: _reading(m, sensor, rays[index], hits[index].dist, hits[index].normal)
        for index, sensor in enumerate(sensors.tolist())
    }


def _reading(m: Model, sensor: int, cast: _Ray, dist: Any, normal: Scalars) -> Scalars:
    hit, origin = dist < math.inf, cast.origin + cast.start
    values = {
        "dist": [where(hit, dist, -1.0)],
        "dir": where(hit, cast.direction, 0.0),
        "origin": origin,
        "point": where(hit, origin + cast.direction * dist, 0.0),
        "normal": normalize(normal),
        "depth": [where(hit, dist, -1.0)],
    }
    wanted = [name for bit, name in enumerate(_FIELDS) if m.sensor_intprm[sensor, 0] >> bit & 1]
    return scalars(*(x for name in wanted for x in values[name]))


class _Scene:
    """The visible geoms of one state."""

    def __init__(self, d: Data) -> None:
        m, self._m = d.m, d.m
        self._nearest, self._normal = Variable(math.inf), Variable(zeros(3))
        self._listed, self._trees = visible_geoms(m), dict[int, list[int]]()
        self._welds = m.body_weldid[m.source.geom_bodyid]
        for shape, geoms in self._listed.items():
            static = [geom for geom in geoms if not self._welds[geom] and shape != PLANE]
            if len(static) >= MIN_TREE:
                self._trees[shape] = static
                self._listed[shape] = [geom for geom in geoms if self._welds[geom]]
        self._rows = {weld: row for row, weld in enumerate(sorted({0, *self._welds}))}
        self._bodies = Table([(d.origin(x), d.frame(x, zeros(3), UNTURNED)) for x in self._rows])

    def cast(self, cast: _Ray) -> tuple[Any, Scalars]:
        """Return the distance to the nearest hit, or infinity, and the outward direction there."""
        self._nearest.set(math.inf)
        self._normal.set(zeros(3))
        for shape, geoms in self._listed.items():
            if geoms:
                table, rows = self._table(geoms), Table([self._rows[x] for x in self._welds[geoms]])
                for k in loop(len(geoms)):
                    self._try(cast, shape, table[k], *self._bodies[rows[k]], True)
        for shape, geoms in self._trees.items():
            table = self._table(geoms)
            for k, lanes in self._walk(cast, _tree(extents(self._m.source)[geoms])):
                self._try(cast, shape, table[k], zeros(3), IDENTITY, lanes)
        return self._nearest.get(), self._normal.get()

    def _table(self, geoms: list[int]) -> Table[_Geom]:
        m = self._m
        return Table(
            [
                _Geom(
                    m.in_weld(m.geom_bodyid[x], m.geom_pos[x], m.geom_quat[x]),
                    m.geom_size[x],
                    m.geom_rbound[x] + _SLACK if m.geom_rbound[x] else math.inf,
                    float(x),
                    float(m.geom_bodyid[x]),
                )
                for x in geoms
            ]
        )

    def _walk(self, cast: _Ray, tree: NDArray[np.float64]) -> Iterator[tuple[Any, Condition]]:
        """Loop over the leaves whose boxes the ray enters before its nearest hit so far."""
        nodes, position, start = Shared(tree), Variable(0.0), cast.origin + cast.start
        for _ in loop(len(tree)):
            here = position.get()
            break_unless_any(going := here < len(tree))
            centre, half, (leaf, after) = np.split(nodes[here], [3, 6])
            spans = map(ray.slab, half + _SLACK, start - centre, cast.direction)
            enters, leaves = ray.common((0.0, self._nearest.get()), *spans)
            crosses = going & (enters <= leaves)
            position.set(where(crosses, here + 1, where(going, after, here)))
            with if_any(lanes := crosses & (leaf >= 0)):
                yield leaf, lanes

    def _try(
        self, cast: _Ray, shape: int, geom: _Geom, origin: Scalars, weld: Frame, lanes: Condition
    ) -> None:
        """Keep the hit on this geom in the lanes in which it is the nearest so far."""
        pos, mat = weld.then(geom.frame)
        start = (cast.origin - origin) + (cast.start - pos)
        ahead = -(start @ cast.direction)
        aside = start + cast.direction * ahead
        lanes &= (aside @ aside < geom.radius * geom.radius) & (ahead > -geom.radius)
        with if_any(lanes := lanes & (abs(geom.body - cast.body) > 0.5)):
            dist, normal = self._intersect(shape, geom, start @ mat, cast.direction @ mat, lanes)
            nearer = lanes & (dist >= 0) & (dist < self._nearest.get())
            self._nearest.set(where(nearer, dist, self._nearest.get()))
            self._normal.set(where(nearer, mat @ normal, self._normal.get()))

    def _intersect(
        self, shape: int, geom: _Geom, start: Scalars, direction: Scalars, lanes: Condition
    ) -> tuple[Any, Scalars]:
        """Return the distance, or -1, and the outward direction, in the geom's own frame."""
        if shape == PLANE:
            return ray.plane_distance(geom.size, start, direction), Z
        if solid := ray.SOLIDS.get(shape):
            dist = solid.distance(geom.size, start, direction)
            return dist, solid.normal(geom.size, start + direction * dist)
        found, words = Variable(zeros(4)), Address.local(9)
        for lane in foreign.each_lane(lanes):
            own = native.workspace(self._m)
            own.place(lane, geom.number, IDENTITY)
            words.store([lane.double(x) for x in (*start, *direction, 0.0, 0.0, 0.0)])
            dist = native.symbol(IN_MUJOCO[shape]).call_for_double(
                own.model, own.data, lane.integer(geom.number), words, words + 3, words + 6
            )
            normal = [(words + i).load() for i in range(6, 9)]
            found.set(where(lane.only, scalars(dist, *normal), found.get()))
        result = found.get()
        return result[0], result[1:]


def _tree(boxes: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return a binary tree over boxes that are given by their centres and half sizes.

    The nodes are in depth-first order. Each has a centre, half sizes, the number of its box or -1
    if it is no leaf, and the position of the first node after its subtree.
    """
    lows, highs, nodes = boxes[:, 0] - boxes[:, 1], boxes[:, 0] + boxes[:, 1], list[list[float]]()

    def add(members: NDArray[np.intp]) -> None:
        low, high, count = lows[members].min(axis=0), highs[members].max(axis=0), len(members)
        leaf, after = members[0] if count == 1 else -1, len(nodes) + 2 * count - 1
        nodes.append([*(low + high) / 2, *(high - low) / 2, leaf, after])
        if count > 1:
            centres = boxes[members, 0]
            order = members[np.argsort(centres[:, np.ptp(centres, axis=0).argmax()])]
            add(order[: count // 2])
            add(order[count // 2 :])

    add(np.arange(len(boxes)))
    return np.array(nodes)
