"""A rollout of skills, for either learner."""

from jaxtyping import Array, PRNGKeyArray

from mcpjax.config.schema import PPOConfig
from mcpjax.config.skills import SACConfig
from mcpjax.policies.agent import Agent
from mcpjax.ppo.rollout import Behaviour, Transitions, rollout
from mcpjax.skills.task import WithSkills
from mcpjax.tasks.episodes import Episode, Step, advance_all


def practise(
    task: WithSkills,
    agent: Agent,
    behaviour: Behaviour,
    learner: PPOConfig | SACConfig,
    episodes: Episode,
    key: PRNGKeyArray,
) -> tuple[Episode, Transitions]:
    """`behaviour` sees the policy's inputs alone, and the transitions keep whole observations."""

    def dynamics(episodes: Episode, sample: Array, key: PRNGKeyArray) -> tuple[Episode, Step]:
        return advance_all(task, episodes, agent.motor(None, sample), key)

    steps, gamma = learner.rollout_steps, learner.gamma
    return rollout(lambda x: behaviour(task.split(x).inputs), dynamics, episodes, steps, gamma, key)
