"""The lengths and Jacobians of fixed and spatial tendons."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import mujoco

from mcpjax.lanes.values import Condition, Scalars, where
from mcpjax.physics.vector import algebra, wrap
from mcpjax.physics.vector.jacobian import Jacobian, Load, add_rows, jacobian_of
from mcpjax.physics.vector.smooth import Data

_WRAP = mujoco.mjtWrap


class Tendon(NamedTuple):
    length: Any
    jacobian: Jacobian
    loads: Sequence[Load] = ()
    """What a unit force that lengthens a spatial tendon does to the bodies along it."""


def tendon(d: Data, index: int) -> Tendon:
    """Return the tendon's length and Jacobian in this state."""
    m = d.m
    path = range(m.tendon_adr[index], m.tendon_adr[index] + m.tendon_num[index])
    is_fixed = m.tendon_type[index] == mujoco.mjtTendon.mjTENDON_FIXED
    parts = list(_joints(d, path) if is_fixed else _spans(d, path))
    return Tendon(
        sum((part.length for part in parts), 0.0),
        add_rows(*(part.jacobian for part in parts)),
        [load for part in parts for load in part.loads],
    )


def _joints(d: Data, path: range) -> Iterator[Tendon]:
    m = d.m
    for joint, coefficient in zip(m.wrap_objid[path], m.wrap_prm[path], strict=True):
        yield Tendon(d.qpos[m.jnt_qposadr[joint]] * coefficient, {m.jnt_dofadr[joint]: coefficient})


def _spans(d: Data, path: range) -> Iterator[Tendon]:
    """Yield the part between each site and the next one of the same branch."""
    m, share = d.m, 1.0
    for here in path[:-1]:
        kind, following = m.wrap_type[here : here + 2]
        if kind == _WRAP.mjWRAP_PULLEY:
            share = 1 / m.wrap_prm[here]
        elif kind == _WRAP.mjWRAP_SITE and following == _WRAP.mjWRAP_SITE:
            yield _straight(d, m.wrap_objid[here], m.wrap_objid[here + 1], share)
        elif kind == _WRAP.mjWRAP_SITE and following != _WRAP.mjWRAP_PULLEY:
            yield _wrapped(d, here + 1, share)


def _straight(d: Data, start: int, end: int, share: float) -> Tendon:
    body = d.m.site_bodyid[start]
    line = d.site_from(end, body) - d.site(start).pos
    length = algebra.norm(line)
    direction = where(length < wrap.SHORTEST, algebra.X, line * (1 / length))
    load = _pull(d, end, body, direction * share)
    return Tendon(length * share, jacobian_of(d, load), [load])


def _wrapped(d: Data, obstacle: int, share: float) -> Tendon:
    """Return the span around a geom. Where it misses the geom, its two pulls on it cancel."""
    m, (start, geom, end) = d.m, d.m.wrap_objid[obstacle - 1 : obstacle + 2]
    body, radius, side = m.geom_bodyid[geom], m.geom_size[geom, 0], round(m.wrap_prm[obstacle])
    (pos, mat), is_sphere = d.geom(geom), m.wrap_type[obstacle] == _WRAP.mjWRAP_SPHERE

    def seen_from_geom(site: int) -> Scalars:
        owner = m.site_bodyid[site]
        if m.body_weldid[owner] != m.body_weldid[body]:
            return (d.site_from(site, body) - pos) @ mat
        # These are constants, so that what depends on them alone is settled while tracing.
        own = m.in_weld(body, m.geom_pos[geom], m.geom_quat[geom])
        return (m.in_weld(owner, m.site_pos[site], m.site_quat[site]).pos - own.pos) @ own.mat

    guide = seen_from_geom(side) if side >= 0 else None
    inside: Condition = guide is not None and guide @ guide < radius**2
    around = wrap.sphere if is_sphere else wrap.cylinder
    route = around(seen_from_geom(start), seen_from_geom(end), radius, guide, inside)
    loads = [
        _pull(d, start, body, mat @ route.leaving * -share),
        _pull(d, end, body, mat @ route.arriving * share),
    ]
    return Tendon(route.length * share, add_rows(*(jacobian_of(d, x) for x in loads)), loads)


def _pull(d: Data, site: int, other: int, force: Scalars) -> Load:
    """Return a force through a site, with its reaction on another body along the same line."""
    m, own = d.m, algebra.wrench(force, d.site(site).pos)
    body = m.site_bodyid[site]
    shift = algebra.cross(d.origin(body) - d.origin(other), force)
    return Load((body, other), (own, own + algebra.spatial(shift, algebra.zeros(3))))
