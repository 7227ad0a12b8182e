"""The agent that a run trains, and the arrays that it takes from other runs."""

from typing import Any, NamedTuple

import numpy as np

from mcpjax.config.schema import Config
from mcpjax.errors import UsageError
from mcpjax.policies.agent import OBSERVATIONS, Agent, stored_moments
from mcpjax.policies.network import Weights
from mcpjax.policies.transfer import Source, TransferAgent, frozen_name
from mcpjax.runs.parts import Part, Parts, location
from mcpjax.runs.scoring import check_fit
from mcpjax.runs.stored_policy import StoredPolicy, load_policy
from mcpjax.spaces import Spaces

FIXED_GOAL_VARIANCE = 1e-6


class StartingPoint(NamedTuple):
    agent: Agent
    given: Weights


def starting_point(config: Config, spaces: Spaces, parts: Parts) -> StartingPoint:
    sources = [source for part in parts.primitives for source in _sources(part, spaces)]
    agent = (
        TransferAgent(config.policy, config.normalize, spaces, [s for s, _ in sources])
        if sources
        else Agent(config.policy, config.normalize, spaces)
    )
    frozen = {
        frozen_name(index, name): params[name]
        for index, (source, params) in enumerate(sources)
        for name in source.agent.shapes
    }
    return StartingPoint(agent, (_initial(parts.init, agent) if parts.init else {}) | frozen)


def provenance(parts: Parts) -> list[dict[str, Any]]:
    """For run.json: where each part came from, and the simulator steps that went into it."""

    def steps(part: Part) -> int:
        return part.folder.earlier_steps() + load_policy(part.folder, "best").step

    return [
        {"path": path, "from": location(part.name), "steps": steps(part)}
        for path, part in parts.by_path()
    ]


def _initial(part: Part, agent: Agent) -> Weights:
    stored = load_policy(part.folder, "best")
    try:
        check_fit(stored.agent.spaces, agent.spaces)
    except UsageError as error:
        raise UsageError(
            f"--init {part.name} does not fit this task. {error} "
            "Where only the goal differs, use --primitives."
        ) from None
    for name, shape in agent.network.shapes.items():
        if name in stored.params and stored.params[name].shape != shape:
            raise UsageError(
                f"--init {part.name} has {name} of shape {stored.params[name].shape}, and this "
                f"run needs {shape}. Its gate must be over as many primitives."
            )
    return stored.params


def _sources(part: Part, spaces: Spaces) -> list[tuple[Source, Weights]]:
    """A run that was itself a transfer hands on its own sources."""
    stored = load_policy(part.folder, "best")
    agent = stored.agent
    if isinstance(agent, TransferAgent):
        found = [(s, agent.source_params(stored.params, i)) for i, s in enumerate(agent.sources)]
    else:
        found = [(Source(agent, _needs_goal(stored)), stored.params)]
    for source, _ in found:
        _check_source(part.name, source, spaces)
    return found


def _needs_goal(stored: StoredPolicy) -> bool:
    """An MLP that had one goal in training is a primitive for that goal. MCP's never see one."""
    variance = stored_moments(OBSERVATIONS, stored.params).var[stored.agent.inputs.is_goal]
    return stored.agent.policy.kind != "mcp" and bool(np.any(variance > FIXED_GOAL_VARIANCE))


def _check_source(name: str, source: Source, task: Spaces) -> None:
    theirs = source.agent.spaces
    if theirs.action_size != task.action_size:
        raise UsageError(
            f"The primitives of {name} give actions of size {theirs.action_size}, and the task "
            f"takes {task.action_size}. Give a run that was trained on the same robot."
        )
    for group in theirs.groups:
        if (source.follows_goal or not group.goal) and not task.columns(group):
            raise UsageError(
                f"The primitives of {name} need '{group.name}' from observations of size "
                f"{theirs.describe()}, and the task gives {task.describe()}. "
                "Give the task the settings that they were trained with."
            )
