"""Friction that is drawn for a geom, and that MuJoCo takes from elsewhere in all its contacts."""

import collections
from collections.abc import Collection, Mapping

import mujoco
import numpy as np
from numpy.typing import NDArray

from mcpjax.physics.names import name_of
from mcpjax.physics.vector.collision.pairs import Pair, geom_pairs, mix_friction
from mcpjax.physics.vector.model import Model

_SPARED = 0.05
"""The share of the draws, at each end of their range, that may be overruled."""


def overruled_friction(
    model: mujoco.MjModel, draws: Mapping[int, NDArray[np.float32]], pairs: Collection[int]
) -> str | None:
    """Say which geom's draws of sliding friction do not act, and what to do about it.

    `pairs` are the explicit contact pairs whose friction is drawn too.
    """
    m, contacts = Model(model, {}), collections.defaultdict(list)
    for pair in geom_pairs(m):
        for first in pair.terrain or pair.by_side[:1]:
            for geom, other in ((first, pair.by_side[1]), (pair.by_side[1], first)):
                if geom in draws:
                    contacts[geom].append((other, pair))
    if not contacts:
        return "to no effect, since those geoms collide with nothing"

    def acts(geom: int, ends: list[float], other: int, pair: Pair) -> bool:
        if pair.frictions[0] >= model.ngeom:
            return pair.frictions[0] - model.ngeom in pairs
        if other in draws:
            return True
        if lead := model.geom_priority[geom] - model.geom_priority[other]:
            return bool(lead > 0)
        theirs = float(model.geom_friction[other, 0])
        return all(np.isclose(x, theirs) or mix_friction(m, x, theirs) != theirs for x in ends)

    trees = model.body_rootid[model.geom_bodyid]
    for geom, all_contacts in contacts.items():
        # That a foot can touch the robot's other foot says nothing of its grip on the floor.
        found = [x for x in all_contacts if trees[x[0]] != trees[geom]] or all_contacts
        ends = np.quantile(draws[geom], [_SPARED, 1 - _SPARED]).tolist()
        if not any(acts(geom, ends, *contact) for contact in found):
            return _explanation(model, geom, *found[0])
    return None


def _explanation(model: mujoco.MjModel, geom: int, other: int, pair: Pair) -> str:
    own, theirs = (repr(name_of(model, "geom", x) or int(x)) for x in (geom, other))
    if pair.frictions[0] >= model.ngeom:
        return (
            f"to no effect on geom {own}, whose contact with geom {theirs} is an explicit pair. "
            "Change pair_friction instead"
        )
    return (
        f"to no effect in some or all draws for geom {own}, since geom {theirs} overrules them "
        f"with {model.geom_friction[other, 0]:g}. A contact takes its friction from the geom of "
        "higher priority, or else by default the larger of the two. Give the first geom a higher "
        "priority in the MJCF, or draw the friction of both"
    )
