"""A run's fingerprint, and what follows when the user has edited what it was trained with."""

from collections.abc import Iterator

from mcpjax.agents.agent import Agent
from mcpjax.errors import UsageError
from mcpjax.evaluation.fit import changes, check_fit, other_robot, reordered_actuators
from mcpjax.extensions import NETWORKS, OBJECTIVES, TEACHERS
from mcpjax.networks.custom import CustomNetwork
from mcpjax.objectives.custom import CustomObjective
from mcpjax.objectives.objective import Setting
from mcpjax.runner.plan import Plan
from mcpjax.storage.policies import load_agent
from mcpjax.tasks.fingerprint import Fingerprint, fingerprint, of_sources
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
    if config.imitation.script in TEACHERS and (advice := from_script(config, task.spaces)):
        code |= advice.digests or {}
        classes += TEACHERS[config.imitation.script].__mro__
    if not code:
        return found
    classes += getattr(task, "definition", object).__mro__
    return found | {"code": found.get("code", {}) | code, "source": of_sources(classes)}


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


def unlike_sources(plan: Plan, now: Fingerprint) -> Iterator[str]:
    """A warning for each run that this one starts from, if its actions had other effects."""
    for path, source in () if plan.resumes else plan.sources.by_path():
        before = source.folder.fingerprint() if source.folder.exists() else {}
        if before and (found := "; ".join(other_robot(before, now))):
            flag = path.removeprefix("parts/").partition("-")[0]
            yield f"--{flag} {source.name} was trained on a robot that differs: {found}."
