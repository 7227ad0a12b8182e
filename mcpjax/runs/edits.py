"""Whether a task, network, objective or teacher has been edited since a run trained with it."""

from collections.abc import Collection, Iterator, Mapping

import jax

from mcpjax.errors import EditedTask, NotImported, UsageError
from mcpjax.extensions import NETWORKS, SHIPPED_NETWORKS
from mcpjax.hardware import cpu
from mcpjax.learning.trainer import Course, assignment
from mcpjax.runs import upgrade
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.plan import Plan
from mcpjax.runs.policies import load_agent
from mcpjax.task.engines import make_environment
from mcpjax.task.environment import Environment
from mcpjax.task.fingerprint import (
    Fingerprint,
    driven_parts,
    edited_fields,
    fingerprint,
    of_sources,
)


def changes(before: Fingerprint, now: Fingerprint, given: Collection[str] = ()) -> list[str]:
    """In words. A default does not count if its setting is among those `given`."""
    before = upgrade.comparable(before, now)
    found = [*_of_interface(before, now), *_of_settings(before, now, given)]
    if fields := edited_fields(before, now):
        more = f" and {len(fields) - 8} more" if len(fields) > 8 else ""
        found.append(f"the model differs in {', '.join(fields[:8])}{more}")
    # Another JAX may trace the same code to other operations, so there the files decide.
    retraced = before["jax"] != now["jax"]
    if not (retraced and before.get("source") and before["source"] == now.get("source")):
        doubt = f", or JAX {now['jax']} traces it differently" if retraced else ""
        old, new = before.get("code", {}), now.get("code", {})
        for name in (x for x in old | new if old.get(x) != new.get(x)):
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
    before = upgrade.comparable(before, now)
    old, new = before["control_step"], now["control_step"]
    if old and new and abs(old - new) > 1e-6 * old:
        yield f"the control step was {old:g} s, and is {new:g} s"
    were, are = _actuators(before), _actuators(now)
    if len(were) == len(are):
        changed = [i for i in range(len(were)) if not _same_actuator(before, now, i)]
        were, are = [were[i] for i in changed], [are[i] for i in changed]
    if were or are:
        yield f"the actuators were {', '.join(were)}, and are {', '.join(are)}"


def task_changes(folder: RunFolder) -> tuple[list[str], Fingerprint]:
    """Return how the run's task has been edited, if it has, and the fingerprint that it has now."""
    before, config = folder.fingerprint(), folder.config().task
    with jax.default_device(cpu()):
        now = fingerprint(make_environment(config, "native"))
    if not before:
        return [], now
    # Those of the networks and objectives are no part of the task.
    own = {k: x for k, x in before.get("code", {}).items() if not k.startswith("the ")}
    # The run plays with its own settings, so an edited default changes nothing.
    stored = [f"task.{name}" for name in before["settings"]]
    source = before.get("task_source", before.get("source"))
    return changes(before | {"code": own, "source": source}, now, stored), now


def refuse_edited_task(folder: RunFolder, is_named: bool = False) -> None:
    """Raise if the task has been edited since the run trained on it, unless the caller named it.

    Actions that would go to the wrong actuators are refused in either case.
    """
    if "model" not in (before := folder.fingerprint()):
        return
    found, now = task_changes(folder)
    if not found:
        return
    name, message = (
        now["settings"]["name"],
        f"The task has changed since {folder.path} was trained:\n  " + "\n  ".join(found),
    )
    if reordered_actuators(before, now):
        raise UsageError(f"{message}\nPut the actuators back in their order, or train again.")
    if not is_named:
        raise EditedTask(
            f"{message}\nUndo the edit, or train again. To run the old policy on the edited task, "
            f"name the task: --task.name {name}, or task={name!r} in Python."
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
        if top.policy.kind in SHIPPED_NETWORKS:
            continue
        kind = NETWORKS[top.policy.kind]
        if top.network.digest() == before["code"]["the network"]:
            continue
        # Another JAX may trace the same code to other operations, so there the files decide.
        source = before.get("network_source")
        same_files = not source or source == of_sources(kind.__mro__)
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
    if old.get("ctrlrange") != new.get("ctrlrange"):
        return False
    if reordered_actuators(before, now):
        return old == new
    if all(parts) and parts[0][index] == parts[1][index]:
        return True
    if before.get("model") and now.get("model") and not edited_fields(before, now):
        return True
    moved = old.get("joint") in [joint["name"] for joint in now.get("joints", ())]
    return old["name"] == new["name"] and not moved


_AFRESH = "--restart to start afresh"
_KEPT = "The old run is then kept in the folder's subfolder earlier/."


def with_own_methods(found: Fingerprint, course: Course) -> Fingerprint:
    """Return the task's fingerprint, with the code of the user's objective, network and teacher."""
    top, classes = course.agent.top, course.classes
    job = assignment(course, top.name)
    code = course.digests | job.objectives.digests(job.example)
    if top.policy.kind not in SHIPPED_NETWORKS:
        code["the network"] = top.network.digest()
        classes += NETWORKS[top.policy.kind].__mro__
        found = found | {"network_source": of_sources(NETWORKS[top.policy.kind].__mro__)}
    if not code:
        return found
    sources = {
        "task_source": found.get("source"),
        "source": of_sources(classes + course.env.definition.__mro__),
    }
    return found | {"code": found.get("code", {}) | code} | sources


def checked_fingerprint(plan: Plan, env: Environment) -> Fingerprint:
    """The task's. It refuses to resume a run of another task, or to keep weights that misfit."""
    now, folder = fingerprint(env), plan.weights or plan.folder
    if not (plan.resumes or plan.weights):
        return now
    agent, before, misfit = load_agent(folder), folder.fingerprint(), ""
    try:
        agent.spaces.check_fits(env.spaces_with(agent.spaces.is_privileged))
    except UsageError as error:
        misfit = str(error)
    found = [misfit] if misfit else []
    if before:
        whole = (
            now | {"code": before.get("code", {})}
            if misfit
            else with_own_methods(now, plan.scheme.course(env, agent))
        )
        found = changes(before, whole, plan.request.explicit if plan.resumes else ()) or found
    fits = not (
        misfit or (before and reordered_actuators(before, now)) or not plan.scheme.is_reusable
    )
    if not found or (plan.weights and fits):
        return now
    remedy = f"The old weights do not fit it. Give {_AFRESH}."
    if fits:
        remedy = f"Give --keep-weights to continue from the old weights, or {_AFRESH}."
    raise UsageError(
        "\n  ".join([f"The task has changed since {folder.path} was trained:", *found])
        + f"\n{remedy} {_KEPT}"
    )


def refuse_unlike_sources(plan: Plan, now: Fingerprint, planned: Mapping[str, Fingerprint]) -> None:
    """Raise if the actions of a run that this one starts from would have other effects here.

    `planned` has the fingerprints of the earlier stages, which may have yet to train.
    """
    for path, source in () if plan.resumes or plan.weights else plan.sources.by_path():
        if source.name not in planned:
            refuse_edited_network(source.folder)
        before = planned.get(source.name) or source.folder.fingerprint()
        if before and (found := "; ".join(other_robot(before, now))):
            flag = path.removeprefix("parts/").partition("-")[0]
            raise UsageError(
                f"--{flag} {source.name} was trained on a robot that differs: {found}. Give a run "
                "of this robot, or give this task the actuators and the control step of that run. "
                "To adapt a run to an edit of its own task, train it with --keep-weights."
            )
