"""Which geoms can collide, and the parameters of their contacts."""

import collections
from typing import Any, NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

from mcpjax.lanes.values import Scalars, maximum, minimum, sqrt
from mcpjax.physics.vector.model import Model

PLANE, HFIELD, SPHERE, CAPSULE, ELLIPSOID, CYLINDER, BOX, MESH = (
    int(getattr(mujoco.mjtGeom, f"mjGEOM_{name}"))
    for name in ("PLANE", "HFIELD", "SPHERE", "CAPSULE", "ELLIPSOID", "CYLINDER", "BOX", "MESH")
)
MIN_TERRAIN = 8
"""So many static geoms that differ only in pose, size and friction are found through a grid."""
_ALIKE = "type contype conaffinity condim priority solref solimp margin gap"
_MIX_FRICTION = {
    int(mujoco.mjtFricMix.mjFRICMIX_MAX): maximum,
    int(mujoco.mjtFricMix.mjFRICMIX_MIN): minimum,
    int(mujoco.mjtFricMix.mjFRICMIX_GEOMETRIC): lambda a, b: sqrt(a * b),
}


class Parameters(NamedTuple):
    """What MuJoCo gives each contact of a pair, apart from its friction."""

    condim: int
    solref: tuple[float, ...]
    solreffriction: tuple[float, ...]
    solimp: tuple[float, ...]
    margin: float
    gap: float


class Pair(NamedTuple):
    """Two geoms that can collide, or one geom and a terrain."""

    geoms: tuple[int, int]
    """In the order of their types, as MuJoCo has them."""
    types: tuple[int, int]
    parameters: Parameters
    frictions: tuple[int, int]
    """The rows of `friction_rows` that are mixed into its friction."""
    sides: tuple[int, int]
    """The bodies that its geoms are welded to. If only one can move, that one is the second."""
    flipped: bool
    """Whether the first geom is on the second side."""
    terrain: tuple[int, ...] = ()
    """All the static geoms that the geom on the first side stands for, if there are many."""
    rank: tuple[int, ...] = ()
    """Its place in MuJoCo's order of contacts, if the result of NoSlip's sweeps depends on that."""

    @property
    def reach(self) -> float:
        """The distance below which MuJoCo lists a contact."""
        return self.parameters.margin + self.parameters.gap

    @property
    def group(self) -> tuple[tuple[int, ...], tuple[int, int], int]:
        """What the pairs whose contacts are listed together share: rank, sides and `condim`."""
        return self.rank, self.sides, self.parameters.condim

    @property
    def by_side(self) -> tuple[int, int]:
        """The geom on the first side, and the geom on the second."""
        return self.geoms[::-1] if self.flipped else self.geoms


def geom_pairs(m: Model) -> list[Pair]:
    """Return all the pairs that MuJoCo would test."""
    if not (m.has("contact") and m.has("constraint")):
        return []
    pairs = [_explicit(m, index) for index in range(m.npair)]
    explicit, terrains = {frozenset(pair.geoms) for pair in pairs}, terrain_geoms(m.source)
    alike = list(zip(_likenesses(m.source), map(tuple, m.geom_solref), strict=True))
    mixed = dict[tuple[Any, Any], Parameters]()
    for a, b in _candidates(m, terrains).tolist():
        if frozenset((a, b)) not in explicit:
            ruling = _ruling(m, a, b)
            if (alike[a], alike[b]) not in mixed:
                mixed[alike[a], alike[b]] = _mix(m, (a, b), ruling)
            terrain = terrains.get(a) or terrains.get(b, ())
            pairs.append(_pair(m, a, b, mixed[alike[a], alike[b]], ruling, terrain))
    return pairs


def count_pairs(m: Model) -> int:
    """Return about as many as `geom_pairs` would, in far less time."""
    collides = m.has("contact") and m.has("constraint")
    return int(m.npair + len(_candidates(m, terrain_geoms(m.source)))) if collides else 0


def friction_rows(m: Model) -> Scalars:
    """Return the five friction coefficients of each geom, and then of each explicit pair."""
    return np.concatenate([m.geom_friction[:, [0, 0, 1, 2, 2]], m.pair_friction])


def mix_friction(m: Model, a: Any, b: Any) -> Any:
    """Return a contact's friction coefficient from those of its geoms."""
    return _MIX_FRICTION[m.opt.fricmix](a, b)


def _pair(
    m: Model,
    a: int,
    b: int,
    parameters: Parameters,
    frictions: tuple[int, int],
    terrain: tuple[int, ...] = (),
) -> Pair:
    a, b = (a, b) if m.geom_type[a] <= m.geom_type[b] else (b, a)
    first, second = (m.body_weldid[m.geom_bodyid[geom]] for geom in (a, b))
    flipped = (bool(m.link(first)), first) > (bool(m.link(second)), second)
    sides = (second, first) if flipped else (first, second)
    types = m.geom_type[a], m.geom_type[b]
    rank = tuple(sorted(m.geom_bodyid[[a, b]])) if m.opt.noslip_iterations else ()
    return Pair((a, b), types, parameters, frictions, sides, flipped, terrain, rank)


def _explicit(m: Model, index: int) -> Pair:
    solref, solimp = tuple(m.pair_solref[index]), tuple(m.pair_solimp[index])
    of_friction = tuple(m.pair_solreffriction[index])
    parameters = Parameters(
        m.pair_dim[index],
        solref,
        of_friction if any(of_friction) else solref,
        solimp,
        m.pair_margin[index],
        m.pair_gap[index],
    )
    row = m.ngeom + index
    return _pair(m, m.pair_geom1[index], m.pair_geom2[index], parameters, (row, row))


def _ruling(m: Model, a: int, b: int) -> tuple[int, int]:
    """Return the geoms whose parameters are mixed: both, or twice the one of higher priority."""
    if m.geom_priority[a] == m.geom_priority[b]:
        return a, b
    return (a, a) if m.geom_priority[a] > m.geom_priority[b] else (b, b)


def _mix(m: Model, geoms: tuple[int, int], ruling: tuple[int, int]) -> Parameters:
    """Margins and gaps add, whatever the priorities."""
    solrefs, solimps = m.geom_solref[list(ruling)], m.geom_solimp[list(ruling)]
    are_times = m.source.geom_solref[list(ruling), 0].min() > 0
    solref = tuple(solrefs.sum(axis=0) / 2 if are_times else map(minimum, *solrefs))
    margin, gap = (x[list(geoms)].sum() for x in (m.geom_margin, m.geom_gap))
    condim = max(m.geom_condim[list(ruling)])
    return Parameters(condim, solref, solref, tuple(solimps.sum(axis=0) / 2), margin, gap)


def _likenesses(model: mujoco.MjModel) -> list[bytes]:
    """Return a key for each geom. Geoms with equal keys have contacts with equal parameters."""
    fields = [getattr(model, f"geom_{name}") for name in _ALIKE.split()]
    return [row.tobytes() for row in np.column_stack(fields)]


def terrain_geoms(model: mujoco.MjModel) -> dict[int, tuple[int, ...]]:
    """Return each large set of like static geoms, by the first of them."""
    excluded = {body for x in model.exclude_signature.tolist() for body in divmod(x, 1 << 16)}
    static = (model.body_weldid[model.geom_bodyid] == 0) & (model.geom_type != PLANE)
    static[model.pair_geom1] = static[model.pair_geom2] = False
    alike, sets = _likenesses(model), collections.defaultdict(list)
    for geom in np.flatnonzero(static).tolist():
        body = model.geom_bodyid[geom]
        sets[alike[geom], body if body in excluded else -1].append(geom)
    return {geoms[0]: tuple(geoms) for geoms in sets.values() if len(geoms) >= MIN_TERRAIN}


def _candidates(m: Model, terrains: dict[int, tuple[int, ...]]) -> NDArray[np.intp]:
    """Return a row for every two geoms that pass MuJoCo's filters. A terrain counts as one."""
    model = m.source
    kept = (model.geom_contype | model.geom_conaffinity) != 0
    for geoms in terrains.values():
        kept[list(geoms[1:])] = False
    welds = model.body_weldid[model.geom_bodyid]
    moves = model.body_dofnum[welds] > 0
    grids = np.meshgrid(np.flatnonzero(kept), np.flatnonzero(kept & moves), indexing="ij")
    a, b = (grid.ravel() for grid in grids)
    contype, conaffinity, bodies = model.geom_contype, model.geom_conaffinity, model.geom_bodyid
    passes = ((contype[a] & conaffinity[b]) | (contype[b] & conaffinity[a])) != 0
    passes &= (welds[a] != welds[b]) & ((a < b) | ~moves[a])
    # MuJoCo has no collider for two planes or height fields.
    passes &= np.maximum(model.geom_type[a], model.geom_type[b]) > HFIELD
    if m.has("filterparent"):
        parents = model.body_weldid[model.body_parentid[welds]]
        passes &= (welds[a] == 0) | ((welds[a] != parents[b]) & (welds[b] != parents[a]))
    a, b = np.sort([a[passes], b[passes]], axis=0)
    signatures = (bodies[a].astype(np.int64) << 16) + bodies[b]
    return np.column_stack([a, b])[~np.isin(signatures, model.exclude_signature)]
