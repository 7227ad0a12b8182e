"""Making an agent again from its stored spec, of any format."""

import dataclasses
from collections.abc import Callable
from typing import Any

from mcpjax.agents.agent import AdaptedAgent, Agent
from mcpjax.agents.instinct import Instinct
from mcpjax.agents.layer import LAYERS, Layer
from mcpjax.agents.policy import Policy, Transfer
from mcpjax.agents.selector import Selector
from mcpjax.config.schema import NormalizeConfig, PolicyConfig
from mcpjax.config.settings import flatten, replace
from mcpjax.spaces import Skills, Spaces

Spec = dict[str, Any]


def agent_from_spec(spec: Spec) -> Agent:
    """The inverse of `Agent.spec`."""
    spaces = Spaces.from_dict(spec["spaces"])
    if "evolved" in spec:
        return AdaptedAgent(spaces, agent_from_spec(spec["evolved"]))
    if "layers" not in spec:
        return Agent(spaces, _layers_of_format_1(spec))
    return Agent(spaces, [_layer(LAYERS[each["kind"]], each) for each in spec["layers"]])


def frozen(layer: Policy, index: int, follows_goal: bool = False) -> Policy:
    """Another run's policy, as the skills under a selector or as a source of primitives."""
    return dataclasses.replace(
        layer, name="skills", prefix=f"frozen/{index}", follows_goal=follows_goal
    )


def _layer(kind: Any, spec: Spec) -> Any:
    fields = (field.name for field in dataclasses.fields(kind) if field.name in spec)
    return kind(**{name: _READERS.get(name, lambda x: x)(spec[name]) for name in fields})


def _policy(stored: Spec) -> PolicyConfig:
    config = replace(PolicyConfig(), flatten(stored), prefix="")
    config.check()
    return config


_READERS: dict[str, Callable[[Any], Any]] = {
    "policy": _policy,
    "normalize": lambda stored: replace(NormalizeConfig(), flatten(stored), prefix=""),
    "spaces": Spaces.from_dict,
    "skills": lambda stored: stored and Skills(**stored),
    "sources": lambda stored: tuple(_layer(Policy, each) for each in stored),
}
"""For the fields of layers that are not plain JSON."""


def _layers_of_format_1(spec: Spec) -> list[Layer]:
    """It described the first layer, and nested the others in it."""

    def common(spec: Spec) -> Spec:
        return {name: _READERS[name](spec[name]) for name in ("policy", "normalize", "spaces")}

    def policy(spec: Spec) -> Policy:
        return Policy(**common(spec), skills=Skills(n) if (n := spec.get("skills")) else None)

    stored = enumerate(spec.get("sources", ()))
    sources = tuple(frozen(policy(x["agent"]), i, x["follows_goal"]) for i, x in stored)
    if "skill_steps" in spec:
        assert sources[0].skills
        selector = Selector(**common(spec), skills=sources[0].skills, hold=spec["skill_steps"])
        return [selector, sources[0]]
    top = Transfer(**common(spec), sources=sources) if sources else policy(spec)
    if "instinct" not in spec:
        return [top]
    # An instinct's spaces were its network's, with the proposed action as the last group.
    fields = common(spec["instinct"])
    groups = fields["spaces"].groups
    evolved = (groups[-1].name, groups[-1].normalize) != ("proposal", False)
    fields["spaces"] = dataclasses.replace(top.spaces, groups=groups if evolved else groups[:-1])
    return [top, Instinct(**fields, evolved=evolved)]
