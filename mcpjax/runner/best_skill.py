"""The skill that earns most on a task, as a policy of its own to fine-tune."""

import numpy as np

from mcpjax.agents.agent import OBSERVATIONS, Agent
from mcpjax.config.schema import Config
from mcpjax.evaluation.evaluators import Evaluator
from mcpjax.networks.mlp import FIRST_LAYER
from mcpjax.networks.module import Weights

EPISODES_PER_SKILL = 4


def best_skill(config: Config, agent: Agent, params: Weights) -> tuple[int, float]:
    """Its number, and its deterministic return on the reference model."""
    skills = np.arange(agent.skills, dtype=np.int32).repeat(EPISODES_PER_SKILL)
    evaluator = Evaluator(agent, config.task.reference(), "native", len(skills), skills)
    returns = (
        evaluator.play(params, config.seed)[0].total_reward.reshape(agent.skills, -1).mean(axis=1)
    )
    return int(returns.argmax()), float(returns.max())


def with_skill_fixed(agent: Agent, params: Weights, skill: int) -> Weights:
    """A plain policy that acts alike: a constant one-hot only adds a row to the first bias."""
    seen = agent.inputs.obs_size - agent.skills
    kernel, bias = (f"{FIRST_LAYER}/{name}" for name in ("kernel", "bias"))
    shortened = (kernel, f"{OBSERVATIONS}/mean", f"{OBSERVATIONS}/var")
    fixed = {name: params[name][:seen] for name in shortened}
    return params | fixed | {bias: params[bias] + params[kernel][seen + skill]}
