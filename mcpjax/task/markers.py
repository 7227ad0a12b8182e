"""Shapes that a task adds to its videos, written as MJCF writes a geom."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import mujoco
from jaxtyping import Array, Float

MOST = 4096
_PLACED_BY = {"sphere": "pos", "box": "pos"}
_PLACED_BY |= dict.fromkeys(("arrow", "capsule", "cylinder"), "fromto")
_DEFAULTS = {"size": 0.02, "rgba": (0.95, 0.25, 0.15, 1.0)}


def as_rows(markers: Any) -> Float[Array, "markers 14"]:
    """For `View.markers`. A ValueError says what is wrong, as the end of a sentence."""
    if not (isinstance(markers, list | tuple) and all(isinstance(x, Mapping) for x in markers)):
        raise ValueError('must return a list, such as [{"type": "sphere", "pos": state.qpos[:3]}]')
    rows = [_rows(dict(marker)) for marker in markers[: MOST + 1]]
    if (count := sum(map(len, rows)) + len(markers[MOST + 1 :])) > MOST:
        raise ValueError(f"gives {count:,} markers, and at most {MOST:,} are drawn")
    return jnp.concatenate([jnp.zeros((0, 14)), *rows])


def _rows(marker: dict[str, Any]) -> Float[Array, "markers 14"]:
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
            values[name] = jnp.asarray(x, jnp.float32)
        except (TypeError, ValueError):
            raise ValueError(
                f"gives the {name} of {kind} as something that is not an array of numbers"
            ) from None
        shape, (size, *_) = values[name].shape, counts[name]
        if name == place and shape[1:] in ((size,), (size // 3, 3)):
            values[name] = values[name].reshape(shape[0], size)
        elif values[name].size in counts[name]:
            values[name] = values[name].reshape(1, -1)
        else:
            needed = " or ".join(map(str, counts[name]))
            raise ValueError(
                f"returns {values[name].size} numbers for {name}, which needs {needed}"
            )
    code, count = int(getattr(mujoco.mjtGeom, f"mjGEOM_{kind.upper()}")), len(values[place])
    ends = jnp.tile(values[place], (1, 6 // counts[place][0]))
    columns = [(jnp.float32(code), 1), (values["size"], 3), (ends, 6), (values["rgba"], 4)]
    return jnp.concatenate([jnp.broadcast_to(x, (count, width)) for x, width in columns], axis=1)
