"""Whether a task is still the one that a policy was trained on, and if not, what has changed."""

from collections.abc import Collection, Iterator

import jax

from mcpjax.config.catalogue import CustomConfig, ExternalConfig
from mcpjax.digests import same_hash
from mcpjax.errors import EditedTask, NotImported, UsageError
from mcpjax.extensions import NETWORKS
from mcpjax.hardware import cpu
from mcpjax.networks.custom import CustomNetwork
from mcpjax.spaces import Spaces
from mcpjax.storage.folder import RunFolder
from mcpjax.storage.policies import load_agent
from mcpjax.tasks.fingerprint import Fingerprint, driven_parts, edited_fields, fingerprint
from mcpjax.tasks.registry import make_task
from mcpjax.tasks.source_code import of_sources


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
    if not (retraced and same_hash(before.get("source"), now.get("source"))):
        doubt = f", or JAX {now['jax']} traces it another way" if retraced else ""
        old, new = before.get("code", {}), now.get("code", {})
        for name in (x for x in old | new if not same_hash(old.get(x), new.get(x))):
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


def refuse_edited_task(folder: RunFolder, is_named: bool = False) -> None:
    """Raise if the task has been edited since the run trained on it, unless the caller named it.

    Actions that would go to the wrong actuators are refused in either case.
    """
    before, config = folder.fingerprint(), folder.config().task
    if not (before.get("model") and isinstance(config, CustomConfig | ExternalConfig)):
        return
    # A release may fix its own tasks, as it may those that have no code in their fingerprint.
    if isinstance(config, CustomConfig) and config.definition.__module__.startswith(
        "mcpjax.robots"
    ):
        return
    with jax.default_device(cpu()):
        now = fingerprint(config, make_task(config, "native"))
    # Those of the networks and objectives are no part of the task.
    own = {k: x for k, x in before.get("code", {}).items() if not k.startswith("the ")}
    # The run plays with its own settings, so an edited default changes nothing.
    stored = [f"task.{name}" for name in before["settings"]]
    source = before.get("task_source", before.get("source"))
    if not (found := changes(before | {"code": own, "source": source}, now, stored)):
        return
    message = f"The task has changed since {folder.path} was trained:\n  " + "\n  ".join(found)
    if reordered_actuators(before, now):
        raise UsageError(f"{message}\nPut the actuators back in their order, or train again.")
    if not is_named:
        raise EditedTask(
            f"{message}\nUndo the edit, or train again. To play the old policy on the task as it "
            f"is now, name the task: --task.name {config.name}, or task={config.name!r} in Python."
        )


def refuse_edited_network(folder: RunFolder) -> None:
    """Raise if a user's network in the run, or in one of its parts, is not the one that trained."""
    for run in (folder, *map(RunFolder, sorted(folder.path.glob("parts/*/")))):
        before = run.fingerprint() if run.exists() else {}
        if "the network" not in before.get("code", {}):
            continue
        try:
            top = load_agent(run).top
        except NotImported:
            # Either the policy does not use this part, or loading the policy will say so.
            continue
        if not isinstance(top.network, CustomNetwork):
            continue
        kind = NETWORKS[top.policy.kind]
        if top.network.digest() == before["code"]["the network"]:
            continue
        # Another JAX may trace the same code to other operations, so there the files decide.
        source = before.get("network_source")
        same_files = not source or same_hash(source, of_sources(kind.__mro__))
        if before["jax"] == jax.__version__ or not same_files:
            raise UsageError(
                f"The code of {kind.__name__} has changed since {run.path} was trained, so its "
                "weights would give other actions. Undo the edit, or train again with "
                "--keep-weights or --restart."
            )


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
