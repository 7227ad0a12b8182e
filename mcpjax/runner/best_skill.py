"""The skill that earns most on a task, as a policy of its own to fine-tune."""

from typing import Any

import numpy as np
from jaxtyping import Array

from mcpjax.agents.agent import Agent
from mcpjax.agents.layer import Layer
from mcpjax.agents.policy import MODULES
from mcpjax.config.schema import Config
from mcpjax.errors import UsageError
from mcpjax.evaluation.evaluators import Evaluator
from mcpjax.networks.mlp import FIRST_LAYER
from mcpjax.networks.module import Weights
from mcpjax.networks.normalization import OBSERVATIONS
from mcpjax.tasks.pools import Pool

EPISODES_PER_SKILL = 4


def best_skill(config: Config, agent: Agent, params: Weights) -> tuple[int, float]:
    """Its number, and its deterministic return on the reference model."""
    skills = np.arange(agent.skills, dtype=np.int32).repeat(EPISODES_PER_SKILL)
    evaluator = Evaluator(
        agent, config.task.reference(), "native", len(skills), skills, Pool.VALIDATION
    )
    returns = (
        evaluator.play(params, config.seed)[0].total_reward.reshape(agent.skills, -1).mean(axis=1)
    )
    return int(returns.argmax()), float(returns.max())


def check_can_be_fixed(name: str, agent: Agent) -> None:
    if agent.top.policy.kind not in MODULES:
        raise UsageError(
            f"One skill of {name} cannot be made into a policy of its own, since its network is "
            f"{agent.top.policy.kind}. Give it as --skills or --primitives."
        )


def with_skill_fixed(agent: Agent, params: Weights, skill: int, policy: Layer) -> Weights:
    """Arrays with which `policy` acts as that skill does. It starts with no weight on the goal.

    A constant input only adds to the bias of the layer that it enters.
    """
    assert agent.skill_space
    theirs, command, fixed = agent.top, agent.skill_space.vectors[skill], dict(params)
    seen = theirs.inputs.obs_size - len(command)
    has_goal = seen == policy.inputs.obs_size
    rows = np.arange(seen) if has_goal else np.flatnonzero(~policy.inputs.is_goal)

    def widened(array: Array, blank: float) -> Any:
        wide = np.full((policy.inputs.obs_size, *array.shape[1:]), blank, np.float32)
        wide[rows] = array[:seen]
        return wide

    for name, blank in ((f"{OBSERVATIONS}/mean", 0), (f"{OBSERVATIONS}/var", 1)):
        fixed[name] = widened(params[name], blank)
    if theirs.policy.kind == "mlp":
        kernel, bias = (f"{FIRST_LAYER}/{name}" for name in ("kernel", "bias"))
        fixed[bias] = params[bias] + command @ params[kernel][seen:]
        return fixed | {kernel: widened(params[kernel], 0)}
    # The gate's encoder of the skill gives way to a new one of the goal.
    encoded = np.asarray(theirs.network.bind(params).gate.goal(command[None])[0])
    kernel, bias = "gate/hidden/0/kernel", "gate/hidden/0/bias"
    of_state, of_skill = np.split(params[kernel], 2)
    fixed[bias] = params[bias] + encoded @ of_skill
    fixed[kernel] = np.vstack([of_state, 0 * of_skill])[: policy.network.shapes[kernel][0]]  # type: ignore[assignment]
    return {name: x for name, x in fixed.items() if not name.startswith("gate/goal/")}
