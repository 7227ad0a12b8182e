"""Members of a user's task that nothing uses, and whose names show that mcpjax was meant to."""

import difflib
import inspect
import re
from types import CodeType
from typing import Any

from mcpjax.errors import UsageError
from mcpjax.task.definition import Task

_OTHER_NAMES = {
    "start": "reset reset_model initial_state",
    "update": "step post_step",
    "terminated": "done terminal",
    "truncated": "truncation timeout",
    "actuate": "apply_action control",
    "noise_scales": "noise observation_noise",
    "randomize_model": "randomize randomise domain_randomize",
    "log_metrics": "metrics info",
    "draw_markers": "markers",
    "episode_steps": "episode_length max_episode_steps max_episode_length max_steps time_limit",
    "substeps": "frame_skip n_frames n_substeps decimation action_repeat",
}
"""What other libraries call the members of `Task`."""
_NO_SUCH_MEMBER = {
    "action_space": "Set action_size, action_low and action_high",
    "obs_size observation_size observation_space": "The observation's size follows from observe",
}
_OF_PHYSICS = {"substeps", "solver_iterations", "line_search_iterations", "max_contacts"}
_COMPUTED = ("model", "dt", "has_cost", "has_mirror", "longest_episode")
_AFFIXES = re.compile(r"^(is|get|compute|check|on)_|_(fn|function)$")


def check_spelling(task: type[Task]) -> None:
    """Refuse a member such as `terminate`, unless the task's own code uses it."""
    own = [cls for cls in reversed(task.__mro__) if cls not in Task.__mro__]
    members = {name: x for cls in own for name, x in vars(cls).items()}
    used = _names_in([x for cls in own for x in vars(cls).values()])
    for name in sorted(_OF_PHYSICS - used) if task._defines("simulate") else ():
        if getattr(task, name) != getattr(Task, name):
            raise UsageError(
                f"{task.__name__}.{name} has no effect, since simulate replaces the physics."
            )
    for name in sorted(members.keys() - used - vars(Task).keys()):
        if not name.startswith("_") and (advice := _advice(task, name, members)):
            raise UsageError(
                f"{task.__name__}.{name} is never used, since mcpjax.Task has no such member. "
                f"{advice}. If your own code uses it, begin its name with an underscore."
            )


def _advice(task: type[Task], name: str, members: dict[str, Any]) -> str | None:
    word, is_method = _AFFIXES.sub("", name.lower()), callable(getattr(task, name))
    for names, advice in _NO_SUCH_MEMBER.items():
        if word in names.split():
            return advice
    for meant, usual in vars(Task).items():
        missing = members.get(meant, usual) is usual and meant not in _COMPUTED
        if missing and callable(usual) == is_method and not meant.startswith("_"):
            alike = word[:1] == meant[0] and difflib.get_close_matches(word, [meant], cutoff=0.75)
            if alike or word in _OTHER_NAMES.get(meant, "").split():
                return f"Rename it to {meant}"
    return None


def _names_in(members: list[Any]) -> set[str]:
    """Return every name that the methods mention, and that the functions which they call do."""
    names: set[str] = set()
    waiting, seen = list(members), set()
    while waiting:
        if id(member := waiting.pop()) in seen:
            continue
        seen.add(id(member))
        # A property, a static method or a decorator holds the function under one of these names.
        inner = ("fget", "func", "__func__", "__wrapped__")
        if callable(member) or hasattr(type(member), "__get__"):
            waiting += [x for name in inner if inspect.isfunction(x := getattr(member, name, None))]
        if inspect.isfunction(member):
            names |= (mentioned := _mentioned(member.__code__))
            enclosed = inspect.getclosurevars(member).nonlocals.values()
            reached = [*enclosed, *map(member.__globals__.get, mentioned)]
            waiting += filter(inspect.isfunction, reached)
    return names


def _mentioned(code: CodeType) -> set[str]:
    inner = (_mentioned(x) for x in code.co_consts if isinstance(x, CodeType))
    return set(code.co_names).union(*inner)
