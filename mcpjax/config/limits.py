"""The most that each size may be: far above real use, and below what would hang or overflow.

They bind what is asked for now. A stored run opens whatever it holds.
"""

from collections.abc import Mapping
from typing import Any

from mcpjax.config.values import Count, read_value
from mcpjax.errors import UsageError

FILE_BYTES = 256_000
LIST_ENTRIES = 4096
"""Of any setting that is a list, unless `ENTRIES` has it."""

LIMITS = {
    10**13: "steps eval.every log.policy_every log.video_every log.gates_every imitation.steps",
    10**8: "task.episode_steps sac.buffer_size normalize.warmup_steps safety.turn_updates "
    "discovery.redraw_steps evolution.half_life imitation.horizon task.training_episode_steps",
    2**20: "ppo.envs ppo.rollout_steps ppo.minibatches sac.envs sac.rollout_steps "
    "sac.gradient_steps sac.replay_batch num_envs max_contacts",
    100_000: "eval.episodes --episodes --steps evolution.population skill_steps safety.hold_steps "
    "discovery.window task.solver_iterations task.line_search_iterations devices "
    "--processes --process",
    2**14: "policy.hidden policy.value_hidden policy.head_size discovery.hidden",
    10_000: "ppo.epochs task.substeps",
    4096: "discovery.skills",
    1024: "policy.primitives discovery.dimensions normalize.frames --seeds",
}
"""For a list, of each entry."""
ENTRIES = {
    "policy.hidden": 64,
    "policy.value_hidden": 64,
    "discovery.hidden": 64,
    "task.hazard_columns": 100,
    "task.hazard_rows": 100,
}
_BY_KEY = {key: limit for limit, keys in LIMITS.items() for key in keys.split()}


def check_limits(settings: Mapping[str, Any]) -> None:
    """Of values that have been read."""
    for key, value in settings.items():
        entries = value if isinstance(value, tuple) else (value,)
        if len(entries) > (most := ENTRIES.get(key, LIST_ENTRIES)):
            raise UsageError(f"{key} may have at most {most:,} entries, not {len(entries):,}.")
        for entry in entries:
            _check(key, entry, _BY_KEY.get(key))


def read_size(key: str, value: object, kind: Any = Count, of: str = "") -> int:
    """An argument that is no setting. `of` is its limit's key, if that is another."""
    size = int(read_value(key, value, kind))
    _check(key, size, _BY_KEY.get(f"--{key}") or _BY_KEY[of or key])
    return size


def _check(key: str, value: object, limit: int | None) -> None:
    if limit and isinstance(value, int) and value > limit:
        shown = f"{value:,}" if value < 1e15 else f"{value:.3g}"
        raise UsageError(f"{key} must be at most {limit:,}, not {shown}.")
