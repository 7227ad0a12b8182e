"""What the entries of run.json look like, so that a damaged file is refused as it is read."""

from typing import Any

_NUMBER = int | float
_SHAPE = {
    "recipe?": str | None,
    "engine?": str,
    "device?": str,
    "seeds?": [int],
    "parts?": [{"path": str, "from": str, "place?": str, "steps": _NUMBER}],
    "weights?": ({"from": str, "steps": _NUMBER}, type(None)),
    "untrained?": {"*": _NUMBER},
    "settings?": dict,
    "extended_at?": int | None,
    "task?": {
        "observation": [list],
        "actuators": [{"name": str}],
        "joints?": [{"name": str}],
        "control_step": _NUMBER | None,
        "settings": dict,
        "defaults?": dict,
        "code?": {"*": str},
        "model?": dict,
        "jax": str,
        "mujoco": str,
    },
}
"""A key that ends in ? may be missing, * is every key, and a tuple lists alternatives."""


def damaged_entry(manifest: dict[str, Any]) -> str | None:
    """Return the name of the first entry that does not have its shape, if there is one."""
    return next((k.rstrip("?") for k, x in _SHAPE.items() if not _fits(manifest, {k: x})), None)


def _fits(value: Any, shape: Any) -> bool:
    match shape:
        case tuple():
            return any(_fits(value, each) for each in shape)
        case [entry]:
            return isinstance(value, list) and all(_fits(x, entry) for x in value)
        case {"*": entry}:
            return isinstance(value, dict) and all(_fits(x, entry) for x in value.values())
        case dict():
            return isinstance(value, dict) and all(
                _fits(value[name], x) if (name := key.rstrip("?")) in value else key != name
                for key, x in shape.items()
            )
    return isinstance(value, shape)
