"""Shapes that a task adds to its videos, written as MJCF writes a geom."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import mujoco
from jaxtyping import Array, Float

from mcpjax.physics.engine import Physics, initial_physics

MOST = 256
_PLACED_BY = {"sphere": "pos", "box": "pos"}
_PLACED_BY |= dict.fromkeys(("arrow", "capsule", "cylinder"), "fromto")
_DEFAULTS = {"size": 0.02, "rgba": (0.95, 0.25, 0.15, 1.0)}


def as_rows(markers: Any) -> Float[Array, "markers 14"]:
    """For `View.markers`. A ValueError says what is wrong, as the end of a sentence."""
    if not (isinstance(markers, list | tuple) and all(isinstance(x, Mapping) for x in markers)):
        raise ValueError('must give a list, such as [{"type": "sphere", "pos": state.qpos[:3]}]')
    if len(markers) > MOST:
        raise ValueError(f"gives {len(markers):,} markers, and at most {MOST} are drawn")
    return jnp.array([_row(dict(marker)) for marker in markers], jnp.float32).reshape(-1, 14)


def with_markers(
    model: mujoco.MjModel, physics: Physics, places: Float[Array, "markers 3"]
) -> Physics:
    """The state of a `model` that is only drawn, and has mocap bodies at these places."""
    return initial_physics(model)._replace(qpos=physics.qpos, mocap_pos=jnp.asarray(places))


def _row(marker: dict[str, Any]) -> Float[Array, " 14"]:
    if not (place := _PLACED_BY.get(kind := str(marker.pop("type", None)))):
        raise ValueError(f"gives a marker of the type {kind}. Choose from: {', '.join(_PLACED_BY)}")
    counts = {place: (3,) if place == "pos" else (6,), "rgba": (4,)}
    counts["size"] = (1, 3) if kind == "box" else (1,)  # type: ignore[assignment]
    if place not in marker or marker.keys() - counts.keys():
        raise ValueError(
            f"gives {kind} with {', '.join(map(str, marker)) or 'nothing'}. It needs {place}, "
            "and may have size and rgba"
        )
    values = {}
    for name, x in (_DEFAULTS | marker).items():
        try:
            values[name] = jnp.asarray(x, jnp.float32).ravel()
        except (TypeError, ValueError):
            raise ValueError(f"gives the {name} of {kind} as no array of numbers") from None
        if len(values[name]) not in counts[name]:
            needed = " or ".join(map(str, counts[name]))
            raise ValueError(f"gives {len(values[name])} numbers as {name}, which has {needed}")
    code = int(getattr(mujoco.mjtGeom, f"mjGEOM_{kind.upper()}"))
    sized = jnp.resize(values["size"], (3,)), jnp.resize(values[place], (6,))
    return jnp.concatenate([jnp.array([code], jnp.float32), *sized, values["rgba"]])
