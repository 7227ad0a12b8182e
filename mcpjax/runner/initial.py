"""The agent that a run trains, and the arrays that it takes from other runs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mcpjax.agents.adapted import AdaptedAgent
from mcpjax.agents.agent import OBSERVATIONS, Agent, stored_stats
from mcpjax.agents.instinct import INSTINCT, GuardedAgent, Instinct
from mcpjax.agents.selector import HierarchyAgent
from mcpjax.agents.source import Source, frozen_name
from mcpjax.agents.transfer import TransferAgent
from mcpjax.config.schema import Config
from mcpjax.errors import UsageError
from mcpjax.evaluation.evaluators import check_fit
from mcpjax.networks.module import Weights, under, within
from mcpjax.runner.best_skill import best_skill, with_skill_fixed
from mcpjax.spaces import Spaces
from mcpjax.storage.policies import StoredPolicy, load_policy
from mcpjax.storage.sources import Part, Parts, location

FIXED_GOAL_VARIANCE = 1e-6


class StartingPoint(NamedTuple):
    agent: Agent
    given: Weights
    origins: list[dict[str, Any]]
    """For run.json: where each part came from, and the simulator steps that went into it."""


def starting_point(
    config: Config, spaces: Spaces, parts: Parts, say: Callable[[str], None]
) -> StartingPoint:
    stored = {part: load_policy(part.folder, "best") for _, part in parts.by_path()}
    frozen = [parts.skills] if parts.skills else parts.primitives
    sources = [source for part in frozen for source in _sources(part, stored[part], spaces)]
    given = {
        frozen_name(index, name): params[name]
        for index, (source, params) in enumerate(sources)
        for name in source.agent.shapes
    }
    instinct = None
    if parts.instinct:
        instinct = _instinct(parts.instinct, stored[parts.instinct], spaces)
        given |= under(INSTINCT, within(INSTINCT, stored[parts.instinct].params))
    agent = _agent(config, spaces, [source for source, _ in sources], instinct)
    origins: list[dict[str, Any]] = [
        {
            "path": path,
            "from": location(part.name),
            "steps": part.folder.earlier_steps() + stored[part].step,
        }
        for path, part in parts.by_path()
    ]
    if parts.init:
        theirs, params = _initial(parts.init, stored[parts.init], agent)
        if theirs.skills and not agent.skills:
            skill, score = best_skill(config, theirs, params)
            say(
                f"Fine-tuning skill {skill}, the best for this task, with a return of {score:,.1f}."
            )
            params, origins[0]["skill"] = with_skill_fixed(theirs, params, skill), skill
        _check_shapes(parts.init, params, agent)
        given = params | given
    return StartingPoint(agent, given, origins)


def _agent(
    config: Config, spaces: Spaces, sources: list[Source], instinct: Instinct | None
) -> Agent:
    common = (config.policy, config.normalize, spaces)
    if config.evolves:
        return AdaptedAgent.new(*common, config.has_instinct)
    if config.has_instinct:
        return GuardedAgent(*common, instinct or Instinct.new(*common))
    if config.skills:
        return HierarchyAgent(*common, sources[0], config.skill_steps)
    if sources:
        return TransferAgent(*common, sources)
    return Agent(*common, skills=config.discovery.skills if config.discovers else 0)


def _instinct(part: Part, stored: StoredPolicy, task: Spaces) -> Instinct:
    assert isinstance(stored.agent, GuardedAgent)
    _check_source(part.name, "networks", stored.agent.spaces.without_goal(), task)
    return stored.agent.instinct


def _initial(part: Part, stored: StoredPolicy, agent: Agent) -> tuple[Agent, Weights]:
    try:
        check_fit(stored.agent.spaces, agent.spaces)
    except UsageError as error:
        instead = "--skills" if stored.agent.skills else "--primitives"
        raise UsageError(
            f"--init {part.name} does not fit this task. {error} "
            f"Where only the goal differs, use {instead}."
        ) from None
    # The values that skills learnt are those of another reward.
    names = stored.agent.shapes if stored.agent.skills else stored.params
    kept = [name for name in names if not name.startswith(f"{INSTINCT}/")]
    return stored.agent, {name: stored.params[name] for name in kept}


def _check_shapes(part: Part, params: Weights, agent: Agent) -> None:
    for name, shape in agent.network.shapes.items():
        if name in params and params[name].shape != shape:
            raise UsageError(
                f"--init {part.name} has {name} of shape {params[name].shape}, and this "
                f"run needs {shape}. It must choose among as many primitives or skills."
            )


def _sources(part: Part, stored: StoredPolicy, spaces: Spaces) -> list[tuple[Source, Weights]]:
    """A run that was itself over frozen parts hands those on."""
    agent = stored.agent
    if isinstance(agent, TransferAgent | HierarchyAgent):
        found = [(s, s.params(stored.params, i)) for i, s in enumerate(agent.sources)]
    else:
        found = [(Source(agent, _needs_goal(stored)), stored.params)]
    for source, _ in found:
        theirs, what = source.agent.spaces, "skills" if source.agent.skills else "primitives"
        _check_source(
            part.name, what, theirs if source.follows_goal else theirs.without_goal(), spaces
        )
    return found


def _needs_goal(stored: StoredPolicy) -> bool:
    """An MLP that had one goal in training is a primitive for that goal.

    MCP's primitives never see a goal, and skills have no use for one.
    """
    variance = stored_stats(OBSERVATIONS, stored.params).var[stored.agent.inputs.is_goal]
    return (
        stored.agent.policy.kind != "mcp"
        and not stored.agent.skills
        and bool(np.any(variance > FIXED_GOAL_VARIANCE))
    )


def _check_source(name: str, what: str, theirs: Spaces, task: Spaces) -> None:
    if theirs.action_size != task.action_size:
        raise UsageError(
            f"The {what} of {name} give actions of size {theirs.action_size}, and the task "
            f"takes {task.action_size}. Give a run that was trained on the same robot."
        )
    for group in theirs.groups:
        if not task.columns(group):
            raise UsageError(
                f"The {what} of {name} need '{group.name}' from observations of size "
                f"{theirs.describe()}, and the task gives {task.describe()}. "
                "Give the task the settings that they were trained with."
            )
