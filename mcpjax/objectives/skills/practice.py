"""A rollout of skills, for either learner."""

from jaxtyping import Array, PRNGKeyArray

from mcpjax.agents.agent import Agent
from mcpjax.agents.rollout import Behaviour, Transitions, rollout
from mcpjax.config.schema import PPOConfig
from mcpjax.config.skills import SACConfig
from mcpjax.tasks.episodes import EnvState, Step, advance_all
from mcpjax.tasks.with_skills import WithSkills


def practise(
    task: WithSkills,
    agent: Agent,
    behaviour: Behaviour,
    learner: PPOConfig | SACConfig,
    episodes: EnvState,
    key: PRNGKeyArray,
) -> tuple[EnvState, Transitions]:
    """`behaviour` sees the policy's inputs alone, and the transitions keep whole observations."""

    def dynamics(episodes: EnvState, sample: Array, key: PRNGKeyArray) -> tuple[EnvState, Step]:
        return advance_all(task, episodes, agent.motor(None, sample), key)

    steps, gamma = learner.rollout_steps, learner.gamma
    return rollout(lambda x: behaviour(task.split(x).inputs), dynamics, episodes, steps, gamma, key)
