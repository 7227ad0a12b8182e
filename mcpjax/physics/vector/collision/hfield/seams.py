"""What becomes of a hit on an edge or a wall that a prism shares with its neighbours.

With a margin, the geom and the prism each grow by half of it.
"""

from typing import Any

from mcpjax.lanes.values import Scalar, Scalars, maximum, minimum, negate, where
from mcpjax.physics.vector.algebra import cross, norm, normalize, zeros
from mcpjax.physics.vector.collision.hfield.grid import Field, Prism
from mcpjax.physics.vector.collision.hfield.hits import Core, Hit, choose
from mcpjax.physics.vector.collision.primitive import NEVER

_KEEP, _PROJECT, _HIDE = 0.0, 1.0, 2.0
"""The fates of a hit. A hidden one is dropped unless the geom's deepest point is over the top."""
_SLACK = 1e-5
"""MuJoCo's tolerance, both for lengths and for the sines of angles."""


def settle(field: Field, prism: Prism, core: Core, hit: Hit, reach: Scalar) -> Hit:
    """Keep a hit, move it onto the prism's top, or drop it."""
    fate = _fate(field, prism, hit)
    return choose(fate > _KEEP, _projected(prism, core, hit, fate > _PROJECT, reach), hit)


def _fate(field: Field, prism: Prism, hit: Hit) -> Any:
    """Decide what becomes of a hit, by the neighbours beyond the edges that it is on."""
    fate, all_rim, off_rim = _KEEP, True, False
    for k, outward in enumerate(prism.outwards):
        beyond, is_rim = field.beyond(prism, k), field.is_rim(prism, k)
        # Over a ridge, any normal between those of the two tops is one of the whole surface.
        passes = hit.normal @ normalize(cross(prism.edges[k], beyond)) > _SLACK
        ridge = where(passes, _PROJECT, _KEEP)
        valley = where(_parallel(beyond, prism.normal), _HIDE, _PROJECT)
        touched = hit.edges[k] > 0
        leans = touched & negate(is_rim) & (hit.normal @ outward > _SLACK)
        fate = maximum(fate, where(leans, where(beyond @ outward > _SLACK, ridge, valley), _KEEP))
        all_rim &= is_rim | negate(touched)
        off_rim |= touched & is_rim & (hit.normal @ prism.walls[k] > 1e-3)
    sideways = (hit.on_wall > 0) | (hit.normal @ prism.normal <= 1e-3)
    fate = where(sideways, _PROJECT, where(_parallel(hit.normal, prism.normal), _KEEP, fate))
    return where(all_rim, _KEEP, where(off_rim & (fate > _KEEP), _HIDE, fate))


def _projected(prism: Prism, core: Core, hit: Hit, is_hidden: Any, reach: Scalar) -> Hit:
    """Move a hit onto the prism's top, under a point of the geom that is sunk in it.

    That is the geom's deepest point, or else its point of the hit, or else its point under the
    middle of the top. The last two must not make the hit much deeper than it was.
    """
    up, slack, middle = prism.normal, reach + _SLACK, prism.corners.sum(axis=0) / 3

    def furthest(way: Scalars) -> Scalars:
        return core.corner(way) + way * (core.radius + reach / 2)

    def sunk(point: Scalars) -> Any:
        return reach / 2 - prism.height(point)

    deepest, witness = furthest(-up), hit.point + hit.normal * (hit.dist - reach / 2)
    is_deepest = prism.covers(deepest) & ((deepest - hit.point) @ hit.normal <= slack + reach / 2)

    limit, inward = 7 * (reach - hit.dist) + slack, middle - deepest
    inward = inward - up * (inward @ up)
    slope = furthest(normalize(normalize(inward) * 0.25 - up)) - deepest
    run = slope @ normalize(inward)
    beneath = deepest + slope * minimum(norm(inward) / maximum(run, 1e-15), 1.0)
    spans = (run > 1e-15) & (norm(inward) <= run + _SLACK) & (sunk(beneath) <= limit)
    other = where(prism.covers(witness), witness, beneath)
    is_other = negate(is_hidden | is_deepest) & (sunk(deepest) <= limit)
    is_other &= (prism.covers(witness) | spans) & (other @ up <= slack) & (sunk(other) > 0)
    other = where(prism.covers(witness), witness, middle + up * prism.height(beneath))

    emerges = prism.height(furthest(up)) >= -_SLACK
    is_buried = negate(emerges) | negate(is_hidden) & (prism.height(zeros(3)) <= slack)
    is_buried &= prism.covers(zeros(3))
    exists = (hit.dist < reach) & (emerges & (is_deepest | is_other) | is_buried)
    point = where(emerges & is_other, other, deepest)
    dist = where(exists, reach - sunk(point), NEVER)
    return Hit(dist, up, point - up * prism.height(point), zeros(3))


def _parallel(a: Scalars, b: Scalars) -> Any:
    """Return whether the cosine between two unit vectors exceeds 0.99999."""
    return (a - b) @ (a - b) < 2e-5
