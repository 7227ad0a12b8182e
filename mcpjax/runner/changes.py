"""A run's fingerprint, and what follows when the user has edited what it was trained with."""

from collections.abc import Mapping

from mcpjax.agents.agent import Agent
from mcpjax.errors import UsageError
from mcpjax.evaluation.fit import (
    changes,
    check_fit,
    other_robot,
    refuse_edited_network,
    reordered_actuators,
)
from mcpjax.extensions import NETWORKS, OBJECTIVES, TEACHERS
from mcpjax.networks.custom import CustomNetwork
from mcpjax.objectives.custom import CustomObjective
from mcpjax.objectives.objective import Setting
from mcpjax.runner.plan import Plan
from mcpjax.storage.policies import load_agent
from mcpjax.tasks.fingerprint import Fingerprint, fingerprint
from mcpjax.tasks.source_code import of_sources
from mcpjax.tasks.task import Task
from mcpjax.teachers.advice import from_script

_AFRESH = "--restart to start afresh"
_KEPT = "The old run is then kept in the folder's earlier/."


def with_own_methods(found: Fingerprint, plan: Plan, task: Task, agent: Agent) -> Fingerprint:
    """The task's fingerprint, with the code of the user's objective, network and teacher."""
    config, code, classes = plan.config, dict[str, str](), list[type]()
    if config.objective:
        code |= CustomObjective(Setting(config, task, agent.top)).digests()
        classes += OBJECTIVES[config.objective].__mro__
    if isinstance(network := agent.top.network, CustomNetwork):
        code["the network"] = network.digest()
        classes += NETWORKS[config.policy.kind].__mro__
        found = found | {"network_source": of_sources(NETWORKS[config.policy.kind].__mro__)}
    if config.imitation.script in TEACHERS and (advice := from_script(config, task.spaces)):
        code |= advice.digests or {}
        classes += TEACHERS[config.imitation.script].__mro__
    if not code:
        return found
    classes += getattr(task, "definition", object).__mro__
    sources = {"task_source": found.get("source"), "source": of_sources(classes)}
    return found | {"code": found.get("code", {}) | code} | sources


def checked_fingerprint(plan: Plan, task: Task) -> Fingerprint:
    """The task's. It refuses to resume a run of another task, or to keep weights that misfit."""
    now, folder = fingerprint(plan.config.task, task), plan.weights or plan.folder
    if not (plan.resumes or plan.weights):
        return now
    agent, before, misfit = load_agent(folder), folder.fingerprint(), ""
    try:
        check_fit(agent.spaces, task.spaces)
    except UsageError as error:
        misfit = str(error)
    found = [misfit] if misfit else []
    if before:
        found = changes(before, with_own_methods(now, plan, task, agent), plan.given) or found
    fits = not (misfit or (before and reordered_actuators(before, now)) or plan.config.evolves)
    if not found or (plan.weights and fits):
        return now
    remedy = f"The old weights do not fit it. Give {_AFRESH}."
    if fits:
        remedy = f"Give --keep-weights to go on from the old weights, or {_AFRESH}."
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
