"""The settings of skill discovery, and of SAC, its other learner. As in `schema`, defaults stay."""

from dataclasses import dataclass
from typing import Annotated, Literal

from mcpjax.config.values import Bounds, Count, Fraction, Natural, NonNegative, Positive
from mcpjax.errors import UsageError


@dataclass(frozen=True)
class DiscoveryConfig:
    """Learning skills with no task reward."""

    objective: Literal["none", "mi", "metra", "masks", "teacher"] = "none"
    """Mutual information (DIAYN), METRA, feature masks or a script's. none: the task's reward."""
    skills: Annotated[int, Bounds(2)] = 10
    """How many skills to learn. Of continuous ones, how many get a number, for scores and plots."""
    dimensions: Natural = 0
    """For metra: make the skills continuous, as the directions in so many dimensions. 0: off."""
    learner: Literal["ppo", "sac"] = "ppo"
    """What trains the skills. Each has its own section of settings."""
    features: tuple[str, ...] = ()
    """What skills should differ in, such as xy or velocity[0:2]. By default the whole state."""
    unit: NonNegative = 0.0
    """Measure the features in this fixed unit. 0: standardise them by their running statistics."""
    fall_penalty: NonNegative = 0.0
    """The reward that a skill loses when a failure ends its episode. New runs get 10."""
    novelty: NonNegative = 0.0
    """Weight of an extra reward for states that few others are near. It spreads the skills out."""
    redraw_steps: Natural = 0
    """Not for mi: the mean steps until an episode draws another skill. 0 for never."""
    critic: Literal["mlp", "linear", "separable", "concat", "lipschitz"] = "mlp"
    """For mi: the network that scores a state for each skill."""
    bound: Literal["ba", "interpolated", "nce", "tuba", "nwj"] = "ba"
    """For mi: the lower bound on the mutual information."""
    alpha: Fraction = 0.5
    """For the interpolated bound: 1 is nce, and 0 is tuba."""
    hidden: tuple[Count, ...] = (64, 64)
    """Layer widths of the critic, or of METRA's encoder."""
    learning_rate: Positive = 1e-3
    """Adam's step size for the critic or the encoder."""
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

    def check(self) -> None:
        if not self.hidden:
            raise UsageError("discovery.hidden needs at least one layer width, such as 64 64.")
        if self.named_masks and (self.objective, self.masks) != ("masks", "named"):
            raise UsageError(
                "discovery.named_masks needs --discovery.objective masks --discovery.masks named."
            )
        named = (self.objective, self.masks) == ("masks", "named")
        if named and len(self.named_masks) != self.skills:
            raise UsageError(
                f"discovery.named_masks has {len(self.named_masks)} entries, and "
                f"discovery.skills is {self.skills}. Give one mask for each skill."
            )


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

    def check(self) -> None:
        if self.buffer_size < self.batch_size:
            raise UsageError(
                f"sac.buffer_size ({self.buffer_size}) must hold one update of sac.envs x "
                f"sac.rollout_steps ({self.envs} x {self.rollout_steps} = {self.batch_size})."
            )
        if self.buffer_size < self.replay_batch:
            raise UsageError(
                f"sac.replay_batch ({self.replay_batch}) must not be more than "
                f"sac.buffer_size ({self.buffer_size})."
            )
