"""Earlier checkpoints, under the names of the present format.

In format 1 each method had a state of its own. An evolution's is unchanged.
"""

import re
from typing import Any

import numpy as np

Arrays = dict[str, Any]

_RENAMED = (
    (r"(learner|policy)\.(weights|frozen)\.", "params."),
    (r"(learner|policy)\.obs_moments\.", "params.observations."),
    (r"(learner|policy)\.return_moments\.", "params.returns."),
    (r"(learner|policy)\.", "learners.{top}."),
    (r"instinct\.weights\.", "params.instinct."),
    (r"instinct\.obs_moments\.", "params.instinct.observations."),
    (r"instinct\.return_moments\.", "params.instinct.returns."),
    (r"instinct\.", "learners.instinct."),
    (r"rewarder\.weights\.", "params."),
    (r"rewarder\.moments\.", "params.critic.features."),
    (r"rewarder\.adam\.", "learners.policy.objectives.skills."),
    (r"memory\.", "learners.policy.buffer."),
    (r"episodes\.", "envs.episodes."),
    (r"whims$", "envs.random_actions"),
)
_REPLAYED = "state.learners.policy.buffer.experience."


def is_added(name: str) -> bool:
    """Whether it is a field that a user's task has gained, and that starts as zeros if missing."""
    return bool(re.search(r"\.(state|inner)\.(ctrl|action|blame\.\w+|physics\.hidden)$", name))


def from_format_1(old: Arrays, blanks: Arrays, cost_limit: float) -> Arrays:
    """`blanks` are the arrays of the present state, as zeros."""
    top = "selector" if "state.learners.selector.learning_rate" in blanks else "policy"
    arrays = {_renamed(name, top): array for name, array in old.items()}
    if f"{_REPLAYED}obs" in arrays:
        # A replayed observation had the features and the last action at its end.
        size = blanks[f"{_REPLAYED}obs"].shape[-1]
        for when in ("", "next_"):
            obs, features = np.split(arrays[f"{_REPLAYED}{when}obs"], [size], axis=-1)
            arrays |= {f"{_REPLAYED}{when}obs": obs, f"{_REPLAYED}{when}features": features}
    added = (f"{_REPLAYED}{name}" for name in ("reward", "diverged", "totals.cost"))
    new = {
        name: blanks[name]
        for name in (*added, "state.envs.cost", "state.envs.memories.selector")
        if name in blanks
    }
    if "state.envs.whole" in blanks:
        # What the episodes under way have cost so far is not known, so they do not count.
        new["state.envs.whole"] = blanks["state.envs.whole"] | ("state.envs.cost" not in blanks)
    return arrays | new | {"state.params.penalty_estimate": np.float32(cost_limit)}


def _renamed(name: str, top: str) -> str:
    for old, new in _RENAMED:
        if match := re.match(rf"state\.{old}", name):
            return f"state.{new.format(top=top)}{name[match.end() :]}"
    return name
