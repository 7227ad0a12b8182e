"""Gymnasium's `max_episode_steps`, as the task's own setting `episode_steps`."""

import inspect
from typing import Any

import gymnasium

from mcpjax.config.limits import read_size
from mcpjax.errors import UsageError

_ENDLESS = 10**8
"""The most that `episode_steps` may be. It stands for Gymnasium's -1."""


def limit_given_to_make() -> int | None:
    """Return the `max_episode_steps` of the `gymnasium.make` that is calling our caller, if one is.

    Gymnasium gives it only to a wrapper, which cannot lengthen an episode that the task ends. Nor
    can that wrapper hold the task's own limit, since `episode_steps` may be given as a keyword.
    """
    frame = inspect.stack(context=0)[2].frame
    if frame.f_code is not gymnasium.make.__code__:
        return None
    given: dict[str, Any] = frame.f_locals
    return given["max_episode_steps"] or getattr(given.get("env_spec"), "max_episode_steps", None)


def with_time_limit(settings: dict[str, Any], limit: int | None) -> dict[str, Any]:
    """Return the task's settings with that limit."""
    if limit is None:
        return settings
    if "episode_steps" not in settings:
        return settings | {"episode_steps": _ENDLESS if limit == -1 else limit}
    if limit > read_size("task.episode_steps", settings["episode_steps"]):
        raise UsageError(
            f"max_episode_steps is {limit}, and episode_steps would end each episode after "
            f"{settings['episode_steps']} steps. Give only one of them."
        )
    return settings if limit == -1 else settings | {"episode_steps": limit}
