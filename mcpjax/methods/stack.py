"""The layers of a new agent while its methods build it, and the arrays that other runs lend it."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from mcpjax.agents.agent import Agent, StoredPolicy
from mcpjax.agents.dense import Weights
from mcpjax.agents.layer import Layer
from mcpjax.agents.normalization import OBSERVATIONS, stored_stats
from mcpjax.agents.policy import PolicyLayer, Transfer
from mcpjax.config.schema import Config
from mcpjax.errors import UsageError
from mcpjax.spaces import Spaces

FIXED_GOAL_VARIANCE = 1e-6


class OtherRun(Protocol):
    """A run that this one starts from. It may be an earlier stage that has yet to train."""

    @property
    def name(self) -> str: ...

    def config(self) -> Config: ...

    def policy(self) -> StoredPolicy: ...


OtherRuns = Mapping[str, Sequence[OtherRun]]
"""By the setting that names them."""


@dataclass
class Stack:
    task: Spaces
    order: list[str]
    """The names of the layers, in the order of data flow."""
    earlier: Agent | None = None
    """The agent that this one goes on from, if there is one."""
    announce: Callable[[str], None] | None = None
    """It is None if the arrays will not be used, so that no method need work them out."""
    layers: dict[str, Layer] = dataclasses.field(default_factory=dict)
    given: Weights = dataclasses.field(default_factory=dict)
    notes: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    """For run.json, by the setting that names a run: how that run was used."""
    finish: Callable[[Spaces, list[Layer]], Agent] = Agent

    @property
    def agent(self) -> Agent:
        return self.finish(self.task, [self.layers[name] for name in self.order])

    def borrow(self, sources: Sequence[OtherRun]) -> list[PolicyLayer]:
        """Return those runs' policies as frozen layers. A run over others' policies lends those."""
        borrowed = list[PolicyLayer]()
        for source in sources:
            stored = source.policy()
            driver = stored.agent.driver
            layers = driver.sources if isinstance(driver, Transfer) else (driver,)
            if not layers[0].prefix:
                layers = (
                    dataclasses.replace(driver, follows_goal=_needs_goal(driver, stored.params)),
                )
            for layer in layers:
                sees = layer.spaces if layer.follows_goal else layer.spaces.without_goal()
                check_source(
                    source.name, "skills" if layer.skills else "primitives", sees, self.task
                )
                borrowed.append(
                    dataclasses.replace(layer, name="skills", prefix=f"frozen/{len(borrowed)}")
                )
                own = layer.own(stored.params)
                self.given |= borrowed[-1].stored({name: own[name] for name in layer.shapes})
        return borrowed

    def borrow_commanded(self, source: OtherRun) -> PolicyLayer:
        """Return that run's policy as a frozen layer, which takes its goal from the layer above."""
        stored = source.policy()
        driver, own = stored.agent.driver, stored.agent.driver.own(stored.params)
        # The arrays of a stage that has yet to train are zeros.
        if not driver.spaces.is_goal.any() or (stored.step and not _goal_varied(driver, own)):
            raise UsageError(
                f"--skills {source.name} has no skills, and its goal never varied in training. "
                "Give a run of skill discovery, such as pretrained:ant-skills, or a policy that "
                "takes commands, such as pretrained:go1-joystick."
            )
        check_source(source.name, "networks", driver.spaces.without_goal(), self.task)
        layer = dataclasses.replace(driver, name="skills", prefix="frozen/0", is_commanded=True)
        self.given |= layer.stored({name: own[name] for name in layer.shapes})
        return layer


def check_source(name: str, what: str, theirs: Spaces, task: Spaces) -> None:
    if theirs.action_size != task.action_size:
        raise UsageError(
            f"The {what} of {name} output actions of size {theirs.action_size}, but the task "
            f"expects size {task.action_size}. Give a run that was trained on the same robot."
        )
    for group in theirs.groups:
        if not task.columns(group):
            raise UsageError(
                f"The {what} of {name} need '{group.name}' from observations of size "
                f"{theirs.describe()}, but the task's observations have size {task.describe()}. "
                "Give the task the settings that they were trained with."
            )


def _needs_goal(layer: PolicyLayer, params: Weights) -> bool:
    """An MLP that had one goal in training is a primitive for that goal.

    MCP's primitives never see a goal, and skills have no use for one.
    """
    return _goal_varied(layer, params) and layer.policy.kind != "mcp" and not layer.skills


def _goal_varied(layer: PolicyLayer, own: Weights) -> bool:
    variance = stored_stats(OBSERVATIONS, own).var[layer.inputs.is_goal]
    return bool(np.any(variance > FIXED_GOAL_VARIANCE))
