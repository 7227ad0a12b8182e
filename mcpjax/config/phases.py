"""Which layers a run's settings train, each with what and for what."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mcpjax.errors import UsageError, unknown

if TYPE_CHECKING:
    from mcpjax.config.schema import Config

PARTS = ("gate", "primitives")


@dataclass(frozen=True)
class Phase:
    layer: str
    trains: bool = True
    """If not, the layer rests. It still has a critic, so that a later run can train it."""
    parts: tuple[str, ...] = ()
    """Those of an MCP that train. With none, its whole network does."""
    learner: str = "ppo"
    objectives: tuple[str, ...] = ()
    """They change the task's reward, in turn."""
    hold: int = 0
    """The control steps for which a sample stands while it learns. 0 if it is drawn at each."""
    random_share: float | None = None
    """For an instinct: the share of environments in which it meets random actions."""


def layer_names(config: Config) -> list[str]:
    """In the order of data flow."""
    names = ["selector", "skills"] if config.skills else ["policy"]
    if config.has_instinct:
        names.insert(1 if config.safety.guards == "skill" else len(names), "instinct")
    return names


def trained_layers(config: Config) -> dict[str, tuple[str, ...]]:
    """Each with the parts of it that train, if those were named."""
    names = layer_names(config)
    driver = "skills" if config.skills else "policy"
    meanings = {name: name for name in names} | {"policy": names[0]}
    meanings |= {"skills": driver} if config.discovers else {}
    meanings |= dict.fromkeys(PARTS, driver) if config.skills or config.policy.kind == "mcp" else {}
    usual = config.safety.trains
    words = config.trains or (("policy", "instinct") if usual == "both" else (usual,))
    for word in words:
        if word not in meanings:
            if word not in ("selector", "skills", "instinct", *PARTS):
                raise unknown("layer in trains", word, meanings)
            raise UsageError(
                f"trains names the {word}, and this run has none. It has: {', '.join(meanings)}."
            )
    parts = tuple(word for word in PARTS if word in words)
    if any(meanings[word] == driver and word not in PARTS for word in words):
        # The primitives of other runs are no part of a new gate, so they train only if named.
        parts = PARTS if config.primitives and "primitives" in parts else ()
    chosen = {meanings[word] for word in words}
    return {name: parts if name == driver else () for name in names if name in chosen}


def phases(config: Config) -> list[Phase]:
    """In the order of the layers. Skills that stay frozen under a selector have none."""
    safety, trained, found = config.safety, trained_layers(config), []
    objectives = {
        "skills": config.discovers,
        "custom": config.objective,
        "visits": config.visit_bonus,
        "penalty": safety.penalty and safety.method != "lagrangian",
        "lagrangian": safety.method == "lagrangian",
    }
    for name in layer_names(config):
        trains = name in trained
        if name == "instinct":
            hold, share = safety.hold_steps, safety.wanderers
            found.append(Phase(name, trains, (), "ppo", ("instinct",), hold, share))
        elif trains or name != "skills":
            found.append(
                Phase(
                    name,
                    trains,
                    trained.get(name, ()),
                    "imitation" if config.imitation.steps else config.learner_name,
                    tuple(objective for objective, used in objectives.items() if used),
                    hold=config.skill_steps if name == "selector" else 0,
                )
            )
    return found
