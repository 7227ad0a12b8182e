"""Whether a task is still the one that a policy was trained on, and if not, what has changed."""

from collections.abc import Collection, Iterator
from typing import Any

import jax

from mcpjax.config.catalogue import CustomConfig, ExternalConfig
from mcpjax.errors import UsageError, warn
from mcpjax.hardware import cpu
from mcpjax.spaces import Spaces
from mcpjax.storage.folder import RunFolder
from mcpjax.tasks.fingerprint import Fingerprint, driven_parts, edited_fields, fingerprint
from mcpjax.tasks.registry import make_task


def check_fit(policy: Spaces, task: Spaces) -> None:
    """A group may have another name, but not another place."""
    if policy.action_size != task.action_size:
        raise UsageError(
            f"The policy gives actions of size {policy.action_size}, "
            f"and the task takes {task.action_size}."
        )
    places = {group.name: task.columns(group) for group in task.groups}
    moved = (places.get(x.name) not in (None, policy.columns(x)) for x in policy.groups)
    if policy.obs_size != task.obs_size or any(moved):
        raise UsageError(
            f"The policy takes observations of size {policy.describe()}, "
            f"and the task gives {task.describe()}."
        )


def changes(before: Fingerprint, now: Fingerprint, given: Collection[str] = ()) -> list[str]:
    """In words. A default does not count if its setting is among those `given`."""
    found = [*_of_interface(before, now), *_of_settings(before, now, given)]
    if fields := edited_fields(before, now):
        more = f" and {len(fields) - 8} more" if len(fields) > 8 else ""
        found.append(f"the model differs in {', '.join(fields[:8])}{more}")
    # Another JAX may trace the same code to other operations, so there the files decide.
    retraced = before["jax"] != now["jax"]
    if not (retraced and before.get("source") and before["source"] == now.get("source")):
        doubt = f", or JAX {now['jax']} traces it another way" if retraced else ""
        old, new = before.get("code", {}), now.get("code", {})
        for name in _differing(old, new):
            state = f"differs{doubt}" if name in old else "is new"
            found.append(f"the code of {name} {state if name in new else 'is gone'}")
    return found


def reordered_actuators(before: Fingerprint, now: Fingerprint) -> bool:
    """Return whether an entry of the action now drives what another entry used to."""
    parts = driven_parts(before), driven_parts(now)
    if parts[0] and parts[0] == parts[1] and len(set(parts[0])) == len(parts[0]):
        return False
    names = ([x["name"] for x in each["actuators"]] for each in (before, now))
    return any(
        x in new and new[index : index + 1] != [x]
        for old, new in (names, parts)
        for index, x in enumerate(old)
    )


def other_robot(before: Fingerprint, now: Fingerprint) -> Iterator[str]:
    """What would give a policy's actions another effect, whatever the task."""
    old, new = before["control_step"], now["control_step"]
    if old and new and abs(old - new) > 1e-6 * old:
        yield f"the control step was {old:g} s, and is {new:g} s"
    were, are = _actuators(before), _actuators(now)
    if len(were) == len(are):
        changed = [i for i in range(len(were)) if not _same_actuator(before, now, i)]
        were, are = [were[i] for i in changed], [are[i] for i in changed]
    if were or are:
        yield f"the actuators were {', '.join(were)}, and are {', '.join(are)}"


def warn_if_changed(folder: RunFolder) -> None:
    """Before a stored policy plays. It refuses actions that would go to the wrong actuators."""
    before, config = folder.fingerprint(), folder.config().task
    if not (before.get("model") and isinstance(config, CustomConfig | ExternalConfig)):
        return
    with jax.default_device(cpu()):
        now = fingerprint(config, make_task(config, "native"))
    # Those of the networks and objectives are no part of the task.
    own = {k: x for k, x in before["code"].items() if not k.startswith("the ")}
    if not (found := changes(before | {"code": own}, now)):
        return
    message = f"The task has changed since {folder.path} was trained:\n  " + "\n  ".join(found)
    if reordered_actuators(before, now):
        raise UsageError(f"{message}\nPut the actuators back in their order, or train again.")
    warn(f"{message}\nThe run's own scores, and its choice of best, are of the task as it was.")


def _of_interface(before: Fingerprint, now: Fingerprint) -> Iterator[str]:
    old, new = (", ".join(f"{k} {n}" for k, n in each["observation"]) for each in (before, now))
    if old != new:
        yield f"the observation was ({old}), and is ({new})"
    yield from other_robot(before, now)


def _of_settings(before: Fingerprint, now: Fingerprint, given: Collection[str]) -> Iterator[str]:
    defaults = now.get("defaults", {})
    for name, value in before["settings"].items():
        key, old = f"task.{name}", before.get("defaults", {}).get(name)
        if name not in now["settings"]:
            yield f"the setting {key} is gone"
        elif value != now["settings"][name]:
            yield f"{key} was {value}, and is {now['settings'][name]}"
        elif value == old != defaults.get(name, old) and key not in given:
            yield f"the default of {key} is now {defaults[name]}, and the run has {value}"


def _actuators(task: Fingerprint) -> list[str]:
    """Describe each actuator. One without a name goes by its joint too."""
    described = []
    for x in task["actuators"]:
        joint = f" on {x['joint']}" if "joint" in x and x["name"].startswith("number ") else ""
        described.append(f"{x['name']} {x.get('ctrlrange', '')}".strip() + joint)
    return described


def _same_actuator(before: Fingerprint, now: Fingerprint, index: int) -> bool:
    """Return whether an entry of the action has its old effect, under whatever names."""
    old, new = before["actuators"][index], now["actuators"][index]
    parts = driven_parts(before), driven_parts(now)
    # A run that recorded no joints also recorded no range for an action that is delayed.
    if old.get("ctrlrange") != new.get("ctrlrange") and (all(parts) or "ctrlrange" in old):
        return False
    if reordered_actuators(before, now):
        return old == new
    if all(parts) and parts[0][index] == parts[1][index]:
        return True
    if before.get("model") and now.get("model") and not edited_fields(before, now):
        return True
    moved = old.get("joint") in [joint["name"] for joint in now.get("joints", ())]
    return old["name"] == new["name"] and not moved


def _differing(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    return [name for name in before | now if before.get(name) != now.get(name)]
