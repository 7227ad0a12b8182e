"""Turning what earlier releases stored into the present format, as it is read.

No other file knows an earlier format, an old key or an old default. Nothing here writes a file: a
run that is resumed saves each of its files in the present format when it next changes that file.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from mcpjax.config.catalogue import GYMNASIUM_IDS, LIBRARIES, shipped_tasks
from mcpjax.config.settings import Settings
from mcpjax.errors import UsageError

FORMAT = 3
"""Raise this, and add a step here and a test fixture, when a stored run changes shape."""
Json = dict[str, Any]
Arrays = dict[str, Any]

_RENAMED_KEYS = {
    "discovery.critic": "discovery.discriminator",
    "safety.wanderers": "safety.random_action_fraction",
}
_RENAMED_IN_TASKS = {"place-cradle": {"head_starts": "curriculum_start_fraction"}}
_RENAMED_RECIPES = {"shielded": "guarded"}
_OLD_DEFAULTS = {"discovery.fall_penalty": 0.0, "evolution.fixed_std": False}
"""What a run that lacks the key was trained with."""
_OLD_LIBRARY_DEFAULTS = {"task.privileged_critic": False, "task.domain_randomization": False}
_IN_EVERY_RUN = {
    "name",
    "preset",
    "task.name",
    "ppo.value_weight",
    "eval.episodes",
    "log.checkpoint_seconds",
}
_SOURCE_OF_OURS = "e3b0c44298fc"
"""Format 2 stored this as the hash of the Go1's source, which has no file of the user's."""

_RENAMED_ARRAYS = (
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


def settings(stored: Settings) -> Settings:
    """Upgrade the keys of a run's config.toml. Present ones pass unchanged."""
    task = str(stored.get("task.name"))
    renamed = _RENAMED_KEYS | {
        f"task.{k}": f"task.{x}" for k, x in _RENAMED_IN_TASKS.get(task, {}).items()
    }
    found: Settings = _OLD_DEFAULTS | (
        _OLD_LIBRARY_DEFAULTS if task.partition(":")[0] in LIBRARIES else {}
    )
    found |= {renamed.get(key, key): value for key, value in stored.items()}
    trains, of_skills = found.pop("safety.trains", "policy"), found.pop("discovery.learner", "ppo")
    if trains != "policy" and not found.get("trains"):
        found["trains"] = ["policy", "instinct"] if trains == "both" else [trains]
    if found.get("learner", "auto") == "auto":
        discovers = found.get("discovery.objective", "none") != "none" and not found.get("skills")
        found["learner"] = of_skills if discovers else "ppo"
    if found.get("trains") == ["instinct"] and "safety.trains" in stored:
        found["learner"] = "ppo"
    return found


def config_file(given: Settings) -> Settings:
    """Upgrade a file to train from, if it is an earlier format's config.toml or a copy of one."""
    is_old = is_whole_config(given) and "discovery.discriminator" not in given
    return settings(given) if is_old else given


def is_whole_config(given: Settings) -> bool:
    """Return whether these are all of a run's settings, but for any that were added since."""
    return given.keys() >= _IN_EVERY_RUN


def manifest(stored: Json) -> Json:
    """Upgrade run.json. An earlier fingerprint keeps its format, for `comparable`."""
    if stored["format"] == FORMAT:
        return stored
    found = stored | ({"settings": settings(stored["settings"])} if "settings" in stored else {})
    if stored.get("recipe") in _RENAMED_RECIPES:
        found["recipe"] = _RENAMED_RECIPES[stored["recipe"]]
    if task := stored.get("task"):
        renamed = _RENAMED_IN_TASKS.get(task["settings"].get("name"), {})
        own = {renamed.get(key, key): value for key, value in task["settings"].items()}
        found["task"] = task = task | {"format": stored["format"], "settings": own}
        if _is_our_go1(task):
            code = {name: x for name, x in task["code"].items() if name.startswith("the ")}
            found["task"] = {k: x for k, x in task.items() if k not in ("model", "defaults")} | {
                "code": code
            }
        elif "model" in task and not describes_robot(task):
            # It recorded the first keyframe, which a user's task need not be built around.
            task["joints"] = [
                {k: x for k, x in joint.items() if k != "home"} for joint in task.get("joints", ())
            ]
    return found


def refuse_taken_name(stored: Json, keys: Settings) -> None:
    """Raise for a run of a user's task whose name a shipped task now has. `stored` is run.json."""
    name = str(keys["task.name"])
    if stored["format"] == FORMAT or name not in shipped_tasks():
        return
    # Without a fingerprint, the settings tell: ours had no substeps, or always had contact_forces.
    is_own = name in GYMNASIUM_IDS.values() and "task.substeps" in keys
    is_own |= name in ("ant-gather", "ant-maze") and "task.contact_forces" not in keys
    if is_own or "defaults" in stored.get("task", {}):
        raise UsageError(
            f"This run was trained on your own task called {name}, but mcpjax now ships a task of "
            f'that name. Give your class another name, such as name="my-{name}", and write that '
            "name as the task's name in this file."
        )


def describes_robot(fingerprint: Json) -> bool:
    """Return whether the fingerprint has each actuator's joint, and the home pose of its task."""
    parts = {"joint", "tendon", "site", "body"}
    is_old = "format" in fingerprint and not any(parts & x.keys() for x in fingerprint["actuators"])
    return bool(fingerprint) and not is_old


def comparable(before: Json, now: Json) -> Json:
    """Return a stored fingerprint, with what its format did not record taken from another."""
    if "format" not in before:
        return before

    def extended(old: Any, new: Any) -> Any:
        """More has since been appended to some hashes."""
        return new if old and new and new.startswith(old) else old

    code = {k: extended(x, now.get("code", {}).get(k)) for k, x in before.get("code", {}).items()}
    found = before | ({"code": code} if "code" in before else {})
    found["source"] = extended(before.get("source"), now.get("source"))
    # The user may have had to rename the task.
    found["settings"] = before["settings"] | {"name": now["settings"]["name"]}
    if not before["actuators"]:
        return found | {"actuators": now["actuators"]}
    if not describes_robot(before):
        # No range was recorded for an action that is delayed.
        ranges = (
            {k: x[k] for k in x.keys() & {"ctrlrange"}}
            for x in [*now["actuators"], *before["actuators"]]
        )
        found["actuators"] = [
            new | old for old, new in zip(before["actuators"], ranges, strict=False)
        ]
    return found


def spec(stored: Json) -> Json:
    """Upgrade policies/spec.json. Format 1 nested the other layers in the first one."""
    if "evolved" in stored:
        return stored | {"evolved": spec(stored["evolved"])}
    if "layers" in stored:
        return stored

    def layer(kind: str, old: Json, **fields: Any) -> Json:
        common = {name: old[name] for name in ("policy", "normalize", "spaces")}
        skills = {"count": old["skills"]} if old.get("skills") else None
        return {"kind": kind, **common, "skills": skills} | fields

    sources = [
        layer(
            "policy",
            x["agent"],
            name="skills",
            prefix=f"frozen/{index}",
            follows_goal=x["follows_goal"],
        )
        for index, x in enumerate(stored.get("sources", ()))
    ]
    if "skill_steps" in stored:
        layers = [
            layer("selector", stored, skills=sources[0]["skills"], hold=stored["skill_steps"]),
            sources[0],
        ]
    else:
        layers = [
            layer("transfer", stored, sources=sources) if sources else layer("policy", stored)
        ]
    if instinct := stored.get("instinct"):
        # An instinct's spaces were its network's, with the proposed action as the last group.
        groups = instinct["spaces"]["groups"]
        evolved = (groups[-1]["name"], groups[-1]["normalize"]) != ("proposal", False)
        spaces = stored["spaces"] | {"groups": groups if evolved else groups[:-1]}
        layers.append(layer("instinct", instinct, spaces=spaces, evolved=evolved))
    return {"spaces": stored["spaces"], "layers": layers}


def checkpoint(stored: Arrays, new: Callable[[], Arrays], keys: Settings) -> Arrays:
    """Upgrade a checkpoint's arrays. `new` gives those of a new run, and `keys` are its settings.

    A checkpoint has its own format, since a resumed run keeps the old one until it saves the next.
    """
    version = int(stored.get("format", 1))
    if version == FORMAT or "state.search.generation_counter" in stored:
        # The state of an evolution has not changed.
        return stored
    fresh = new()
    return _from_format_2(stored if version == 2 else _from_format_1(stored, fresh, keys), fresh)


def _from_format_1(old: Arrays, fresh: Arrays, keys: Settings) -> Arrays:
    """In format 1, each method had a state of its own."""
    top = "selector" if "state.learners.selector.learning_rate" in fresh else "policy"
    arrays = {_renamed(name, top): array for name, array in old.items()}
    if f"{_REPLAYED}obs" in arrays:
        # A replayed observation had the features and the last action at its end.
        size = fresh[f"{_REPLAYED}obs"].shape[-1]
        for when in ("", "next_"):
            obs, features = np.split(arrays[f"{_REPLAYED}{when}obs"], [size], axis=-1)
            arrays |= {f"{_REPLAYED}{when}obs": obs, f"{_REPLAYED}{when}features": features}
    added = (f"{_REPLAYED}{name}" for name in ("reward", "diverged", "cost"))
    arrays |= {name: fresh[name] for name in added if name in fresh}
    return arrays | {"state.params.penalty_estimate": np.float32(keys.get("safety.cost_limit", 0))}


def _from_format_2(old: Arrays, fresh: Arrays) -> Arrays:
    """The state of an environment has changed, so the episodes under way start anew."""
    arrays = {name.replace(".totals.", "."): x for name, x in old.items()}
    if f"{_REPLAYED}action_change" in fresh:
        # The features had the last action at their end.
        size, actions = fresh[f"{_REPLAYED}features"].shape[-1], []
        for name in (f"{_REPLAYED}features", f"{_REPLAYED}next_features"):
            arrays[name], action = np.split(arrays[name], [size], axis=-1)
            actions.append(action)
        arrays[f"{_REPLAYED}action_change"] = actions[1] - actions[0]
    anew = ("state.envs.", "state.shared.", "state.progress")
    arrays |= {
        k: x for k, x in fresh.items() if k.startswith(anew) or k.endswith(".running_return")
    }
    # A curriculum is kept. It takes effect at a reset, so the new episodes last for one step.
    for name, x in old.items():
        if kept := re.fullmatch(
            r"state\.envs\.episodes\.state\.(inner\.)*(progress|persistent\..+)", name
        ):
            if kept[2] == "progress":
                arrays["state.progress"] = x.max()
            else:
                arrays[f"state.envs.episodes.state.{kept[2]}"] = x
            arrays["state.envs.episodes.limit"] = np.ones_like(fresh["state.envs.episodes.limit"])
    return arrays


def _renamed(name: str, top: str) -> str:
    for old, new in _RENAMED_ARRAYS:
        if match := re.match(rf"state\.{old}", name):
            return f"state.{new.format(top=top)}{name[match.end() :]}"
    return name


def _is_our_go1(task: Json) -> bool:
    """Format 2 recorded the Go1's code. The user's objective or network added to its source."""
    is_ours = str(task.get("source")).startswith(_SOURCE_OF_OURS)
    has_others = any(name.startswith("the ") for name in task.get("code", ()))
    return task["settings"].get("name") == "go1-joystick" and (is_ours or has_others)
