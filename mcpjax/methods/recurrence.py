"""A recurrent policy: a GRU in front of the network, which PPO trains through whole rollouts."""

from mcpjax.agents.agent import Agent
from mcpjax.config.schema import Config
from mcpjax.errors import UsageError
from mcpjax.methods.scheme import Method, Need, first_given

KEPT_PER_UNIT = 12
"""The numbers that a gradient keeps for each unit and step: its gates and their inputs."""


class Recurrence(Method):
    @classmethod
    def is_used(cls, config: Config) -> bool:
        return bool(config.policy.gru_size)

    def check(self) -> None:
        config, ppo = self.config, self.config.ppo
        rivals = {
            "SAC": config.learner == "sac",
            "evolution.algorithm": not self.scheme.is_reusable,
        }
        if rival := first_given(rivals):
            raise UsageError(
                f"Only PPO can train a GRU, but this run has {rival}. Give --policy.gru-size 0."
            )
        if ppo.envs % ppo.minibatches:
            raise UsageError(
                "A GRU learns from each environment's whole rollout, so ppo.minibatches "
                f"({ppo.minibatches}) must divide ppo.envs ({ppo.envs})."
            )

    def divides_among(self, devices: int) -> str:
        uneven = self.config.ppo.envs % (devices * self.config.ppo.minibatches)
        return "a GRU needs whole environments in each device's minibatch" if uneven else ""

    def memory(self, agent: Agent, needs: dict[str, Need]) -> None:
        ppo, size = self.config.ppo, self.config.policy.gru_size
        numbers = ppo.batch_size * size * (1 + KEPT_PER_UNIT / ppo.minibatches)
        needs["gru"] = Need(f"policy.gru_size ({size})", numbers, "policy.gru_size", size)
