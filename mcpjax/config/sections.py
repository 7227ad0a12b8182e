"""The sections of settings that belong to a method. The method's file in `methods/` reads them."""

from dataclasses import dataclass
from typing import Annotated, Literal

from mcpjax.config.values import Bounds, Count, Fraction, Natural, NonNegative, Positive


@dataclass(frozen=True)
class DiscoveryConfig:
    """Learning skills with no task reward."""

    objective: Literal["none", "mi", "metra", "masks", "teacher"] = "none"
    """Mutual information (DIAYN), METRA, feature masks or a script's. none: the task's reward."""
    skills: Annotated[int, Bounds(2)] = 10
    """How many skills to learn. Of continuous ones, how many get a number, for scores and plots."""
    dimensions: Natural = 0
    """For metra: make the skills continuous, as the directions in so many dimensions. 0: off."""
    features: tuple[str, ...] = ()
    """What skills should differ in, such as xy or velocity[0:2]. By default the whole state."""
    unit: NonNegative = 0.0
    """Measure the features in this fixed unit. 0: standardise them by their running statistics."""
    fall_penalty: NonNegative = 10.0
    """The reward that a skill loses when a failure ends its episode."""
    novelty: NonNegative = 0.0
    """Weight of an extra reward for states that few others are near. It spreads the skills out."""
    redraw_steps: Natural = 0
    """Not for mi: the mean steps until an episode draws another skill. 0 for never."""
    discriminator: Literal["mlp", "linear", "separable", "concat", "lipschitz"] = "mlp"
    """For mi: the network that scores a state for each skill."""
    bound: Literal["ba", "interpolated", "nce", "tuba", "nwj"] = "ba"
    """For mi: the lower bound on the mutual information."""
    alpha: Fraction = 0.5
    """For the interpolated bound: 1 is nce, and 0 is tuba."""
    hidden: tuple[Count, ...] = (64, 64)
    """Layer widths of the discriminator, or of METRA's encoder."""
    learning_rate: Positive = 1e-3
    """Adam's step size for the discriminator or the encoder."""
    directions: Literal["axes", "circle"] = "axes"
    """For metra: give each skill an axis of the encoding, or a direction in a plane of two."""
    masks: Literal["sliding_window", "random_window", "named"] = "sliding_window"
    """For masks: how each skill gets its features."""
    window: Count = 10
    """For masks: how many features a window holds."""
    named_masks: tuple[str, ...] = ()
    """For named masks: the features of each skill, joined by +, such as xy+velocity[2]."""
    action_change_weight: float = 0.0
    """For masks: the reward for each unit that the action changes by. Above 0 it rewards jerk."""


@dataclass(frozen=True)
class SACConfig:
    """Soft actor-critic, for learner sac."""

    envs: Count = 16
    """Environments stepped together."""
    rollout_steps: Count = 64
    """Steps of each environment in one update."""
    gradient_steps: Count = 64
    """Gradient steps in one update."""
    replay_batch: Count = 256
    """Transitions replayed in each gradient step."""
    buffer_size: Count = 200_000
    """The most transitions that are kept. Checkpoints hold them all."""
    learning_rate: Positive = 1e-3
    """Adam's step size for the policy, the Q-functions and the temperature."""
    gamma: Fraction = 0.99
    """The discount per control step."""
    tau: Fraction = 0.005
    """How far the target Q-functions move to the trained ones in each gradient step."""
    temperature: Positive = 0.1
    """Weight of the policy's entropy; with tune_temperature, its first value."""
    tune_temperature: bool = False
    """Steer the temperature to an entropy of -1 for each action dimension."""

    @property
    def batch_size(self) -> int:
        """The new transitions in one update."""
        return self.envs * self.rollout_steps

    @property
    def tunables(self) -> dict[str, float]:
        """The floats that are arguments of the compiled update."""
        return {name: x for name, x in vars(self).items() if isinstance(x, float)}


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
    guards: Literal["action", "skill"] = "action"
    """What an instinct may replace: the action, or a selector's command or continuous skill."""
    turn_updates: Count = 10
    """When several layers train: the updates in each one's turn."""
    instinct_penalty: NonNegative = 1.0
    """The reward that the instinct loses for a cost of 1."""
    takeover_penalty: NonNegative = 0.01
    """The reward that the instinct loses for a step in which it replaces the policy's action."""
    random_action_fraction: Fraction = 0.0
    """While the instinct learns: the share of environments in which the policy acts at random."""
    hold_steps: Count = 1
    """While the instinct learns: for how many control steps each of its samples holds."""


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
    fixed_std: bool = True
    """Hold the noise at policy.initial_std, so that none evolves to be timid."""
    violation_penalty: NonNegative = 10.0
    """The fitness that a member loses for a cost of 1 while it explores."""


@dataclass(frozen=True)
class ImitationConfig:
    """Learning from a script, or from the run that teacher names."""

    script: str = ""
    """A mcpjax.Teacher: your own, or arm."""
    steps: Natural = 0
    """For so many of the run's first steps the policy imitates the teacher. Then PPO goes on."""
    learning_rate: Positive = 2e-3
    """Adam's step size while it imitates. It falls linearly to 0."""
    starts: Fraction = 0.0
    """The share of training episodes that start somewhere along one of the teacher's."""
    horizon: Natural = 0
    """Those starts are among the teacher's first so many steps. 0 for all of an episode."""
