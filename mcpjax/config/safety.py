"""The settings of learning under a cost, and of evolution. As in `schema`, defaults stay."""

from dataclasses import dataclass
from typing import Annotated, Literal

from mcpjax.config.values import Bounds, Count, Fraction, Natural, NonNegative, Positive
from mcpjax.errors import UsageError


@dataclass(frozen=True)
class SafetyConfig:
    """Keeping out of a task's hazards. A step in one has a cost of 1."""

    method: Literal["penalty", "lagrangian", "instinct"] = "penalty"
    """A fixed penalty alone, PPO-Lagrangian, or an instinct that may overrule the policy."""
    penalty: NonNegative = 0.0
    """The reward that the policy loses for a cost of 1; for lagrangian, its first value."""
    cost_limit: NonNegative = 25.0
    """An episode's allowed cost. Lagrangian aims at it, and the best policy keeps to it."""
    penalty_rate: Positive = 1e-3
    """For lagrangian: how far an update moves the penalty, for each unit of cost over the limit."""
    trains: Literal["policy", "instinct", "both"] = "policy"
    """With an instinct: which of the two learns, while the other is frozen. Both take turns."""
    guards: Literal["action", "skill"] = "action"
    """What an instinct may replace: the action, or the continuous skill that a selector chose."""
    turn_updates: Count = 10
    """When several layers train: the updates in each one's turn."""
    instinct_penalty: NonNegative = 1.0
    """The reward that the instinct loses for a cost of 1."""
    takeover_penalty: NonNegative = 0.01
    """The reward that the instinct loses for a step in which it replaces the policy's action."""
    wanderers: Fraction = 0.0
    """While the instinct learns: the share of environments in which the policy acts at random."""
    hold_steps: Count = 1
    """While the instinct learns: for how many control steps each of its samples holds."""

    def check(self) -> None:
        if self.trains != "policy" and self.method != "instinct":
            raise UsageError(
                f"safety.trains {self.trains} needs an instinct, and safety.method is "
                f"{self.method}. Give --safety.method instinct, or --safety.trains policy."
            )


@dataclass(frozen=True)
class EvolutionConfig:
    """Evolving a policy, and its instinct, to adapt to any goal in one PPO update."""

    algorithm: Literal["none", "es", "ga"] = "none"
    """Mirrored evolution strategies, or a genetic algorithm."""
    population: Annotated[int, Bounds(2)] = 64
    """Members of a generation."""
    mutation_std: Positive = 0.02
    """Standard deviation of the noise on every weight."""
    learning_rate: Positive = 0.01
    """For es: Adam's step size for the population's mean."""
    half_life: Natural = 0
    """The generations in which mutation_std and learning_rate halve. 0 for never."""
    elite_share: Annotated[float, Bounds(0, 1, above=True)] = 0.1
    """For ga: the share of a generation that has offspring."""
    fixed_std: bool = False
    """Hold the noise at policy.initial_std, so that none evolves to be timid. New runs have it."""
    violation_penalty: NonNegative = 10.0
    """The fitness that a member loses for a cost of 1 while it explores."""

    def check(self) -> None:
        if self.algorithm == "es" and self.population % 2:
            raise UsageError(
                f"evolution.population ({self.population}) must be even, since es mirrors each "
                f"member. Give {self.population + 1}."
            )
