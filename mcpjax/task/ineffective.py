"""Draws of `randomize_model` that would not act as the user means them to."""

import collections
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from mcpjax.physics.model_info import name_of
from mcpjax.physics.vector.collision.pairs import Pair, geom_pairs, mix_friction, terrain_geoms
from mcpjax.physics.vector.model import Model

Tables = Mapping[str, tuple[tuple[int, ...], Any]]
"""By field: the flat places that vary, and a row of their values for each variant."""
_LIMITED_BY = {
    "actuator_forcerange": "actuator_forcelimited",
    "jnt_actfrcrange": "jnt_actfrclimited",
}
_SPARED = 0.05
"""The share of the draws, at each end of their range, that may be overruled."""


def ineffective_draws(model: mujoco.MjModel, tables: Tables) -> Iterator[str]:
    """Yield what is wrong and what to do, as text that follows "randomize_model changes"."""

    def drawn(name: str) -> list[int]:
        """Return the objects that have a drawn entry in that field."""
        shape = getattr(model, name).shape
        return sorted({np.unravel_index(x, shape)[0].item() for x in tables.get(name, [()])[0]})

    for name, flag in _LIMITED_BY.items():
        if not getattr(model, flag)[drawn(name)].all():
            yield f"{name}, which has no effect where there is no limit. Set a range in the MJCF"
    scalar = np.isin(model.jnt_type, [mujoco.mjtJoint.mjJNT_HINGE, mujoco.mjtJoint.mjJNT_SLIDE])
    if not np.isin(drawn("qpos0"), model.jnt_qposadr[scalar]).all():
        yield "qpos0 of a free or a ball joint. Only hinges and slides can have an offset"
    for name in tables.keys() & {"geom_solref", "pair_solref"}:
        if min(tables[name][1].min(), getattr(model, name)[drawn(name)].min()) <= 0:
            yield (
                f"{name}, which can be randomised only as a positive time constant and damping "
                "ratio. Use positive values in the MJCF and in every sample"
            )
    if soft := set(drawn("geom_solref")):
        if any(soft.intersection(geoms) for geoms in terrain_geoms(model).values()):
            yield (
                "geom_solref of a terrain's geoms, which is not supported. Randomise the "
                "geom_solref of the robot's feet instead"
            )
        elif not any(soft.intersection(x.frictions) for x in geom_pairs(Model(model, {}))):
            yield (
                "geom_solref, but no contact uses the new values. A contact takes its solref from "
                "its explicit pair, or else from the geom of higher priority. Randomise "
                "pair_solref, or that geom's solref"
            )
    places, rows = tables.get("geom_friction", ((), None))
    sliding = {x // 3: rows[:, column] for column, x in enumerate(places) if x % 3 == 0}
    is_checked = sliding and not model.nflex
    if problem := is_checked and overruled_friction(model, sliding, drawn("pair_friction")):
        yield f"geom_friction {problem}"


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
        return "only for geoms that collide with nothing, so the change has no effect"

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
            f"of geom {own}, but the change has no effect, because the contact with geom {theirs} "
            "is an explicit pair. Change pair_friction instead"
        )
    return (
        f"of geom {own}, but geom {theirs} overrides some or all of the sampled values with its "
        f"own friction of {model.geom_friction[other, 0]:g}. A contact uses the friction of the "
        "geom of higher priority, or else by default the larger of the two. Give geom "
        f"{own} a higher priority in the MJCF, or randomise the friction of both"
    )
