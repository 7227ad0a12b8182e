"""Making an agent again from its stored spec."""

from typing import Any

from mcpjax.agents.adapted import AdaptedAgent
from mcpjax.agents.agent import Agent
from mcpjax.agents.instinct import GuardedAgent, Instinct
from mcpjax.agents.selector import HierarchyAgent
from mcpjax.agents.source import Source
from mcpjax.agents.transfer import TransferAgent
from mcpjax.config.schema import NormalizeConfig, PolicyConfig
from mcpjax.config.settings import flatten, replace
from mcpjax.spaces import Spaces


def agent_from_spec(spec: dict[str, Any]) -> Agent:
    """The inverse of `Agent.spec`."""
    policy, normalize, spaces = _common(spec)
    if "evolved" in spec:
        return AdaptedAgent(spaces, agent_from_spec(spec["evolved"]))
    if "instinct" in spec:
        return GuardedAgent(policy, normalize, spaces, Instinct(*_common(spec["instinct"])))
    if "sources" not in spec:
        return Agent(policy, normalize, spaces, spec.get("skills", 0))
    sources = [Source(agent_from_spec(s["agent"]), s["follows_goal"]) for s in spec["sources"]]
    if "skill_steps" in spec:
        return HierarchyAgent(policy, normalize, spaces, sources[0], spec["skill_steps"])
    return TransferAgent(policy, normalize, spaces, sources)


def _common(spec: dict[str, Any]) -> tuple[PolicyConfig, NormalizeConfig, Spaces]:
    policy = replace(PolicyConfig(), flatten(spec["policy"]), prefix="")
    normalize = replace(NormalizeConfig(), flatten(spec["normalize"]), prefix="")
    return policy, normalize, Spaces.from_dict(spec["spaces"])
