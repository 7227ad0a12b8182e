"""The sections of settings that belong to a method. The method's file in `methods/` reads them."""

from dataclasses import dataclass
from typing import Annotated, Literal

from mcpjax.config.values import Bounds, Count, Fraction, Natural, NonNegative, Positive


@dataclass(frozen=True)
class DiscoveryConfig:
    """Settings of skill discovery, which learns skills without the task's reward."""

    objective: Literal["none", "mi", "metra", "masks", "teacher"] = "none"
    """How skills are learnt: mi by mutual information (DIAYN), metra by METRA, masks by feature
    masks, and teacher by imitating a script. none trains on the task's reward instead."""
    skills: Annotated[int, Bounds(2)] = 10
    """The number of skills to learn. For continuous skills, it is the number of fixed directions
    that evaluations and plots use."""
    dimensions: Natural = 0
    """For metra: make the skills continuous, so that a skill is any direction in this many
    dimensions. 0 keeps them discrete."""
    features: tuple[str, ...] = ()
    """The features in which the skills should differ, such as xy or velocity[0:2]. An empty list
    means the whole state."""
    unit: NonNegative = 0.0
    """Divide the features by this fixed number. With 0, they are standardised by their running
    statistics instead."""
    fall_penalty: NonNegative = 10.0
    """The penalty that is subtracted from a skill's reward when its episode ends in a failure."""
    novelty: NonNegative = 0.0
    """The weight of a bonus for states that are far from the other states in the batch. The bonus
    spreads the skills out."""
    redraw_steps: Natural = 0
    """The mean number of steps after which a new skill is drawn within an episode. 0 keeps one
    skill for the whole episode. This does not apply to the objective mi."""
    discriminator: Literal["mlp", "linear", "separable", "concat", "lipschitz"] = "mlp"
    """For mi: the architecture of the discriminator, which predicts the skill from a state."""
    bound: Literal["ba", "interpolated", "nce", "tuba", "nwj"] = "ba"
    """For mi: the lower bound on the mutual information that the skills maximise."""
    alpha: Fraction = 0.5
    """For the interpolated bound: the mixing weight. 1 gives the bound nce, and 0 gives tuba."""
    hidden: tuple[Count, ...] = (64, 64)
    """The widths of the hidden layers of the discriminator, or of METRA's encoder."""
    learning_rate: Positive = 1e-3
    """The learning rate of the discriminator, or of METRA's encoder."""
    directions: Literal["axes", "circle"] = "axes"
    """For metra: axes gives each skill its own axis of the latent space, and circle spreads the
    skills' directions evenly round a plane."""
    masks: Literal["sliding_window", "random_window", "named"] = "sliding_window"
    """For masks: how features are assigned to skills. Each skill gets an evenly spaced window, a
    random window, or its entry of discovery.named_masks."""
    window: Count = 10
    """For masks: the number of consecutive features in a window."""
    named_masks: tuple[str, ...] = ()
    """For named masks: one entry for each skill, which joins that skill's features with +, such as
    xy+velocity[2]."""
    action_change_weight: float = 0.0
    """For masks: the weight of a reward for how much the action changes in a step. A positive
    weight rewards jerky motion, and a negative weight penalises it."""


@dataclass(frozen=True)
class SACConfig:
    """Settings of soft actor-critic (SAC), which apply if the learner is sac."""

    envs: Count = 16
    """The number of parallel environments."""
    rollout_steps: Count = 64
    """The number of steps that each environment takes for one update."""
    gradient_steps: Count = 64
    """The number of gradient steps in one update."""
    replay_batch: Count = 256
    """The batch size: how many transitions each gradient step samples from the replay buffer."""
    buffer_size: Count = 200_000
    """The capacity of the replay buffer, in transitions. Checkpoints include the whole buffer."""
    learning_rate: Positive = 1e-3
    """The learning rate of the policy, the Q-functions and the temperature."""
    gamma: Fraction = 0.99
    """The discount factor per control step."""
    tau: Fraction = 0.005
    """The Polyak coefficient: how far the target Q-functions move towards the trained ones in each
    gradient step."""
    temperature: Positive = 0.1
    """The weight of the policy's entropy. With sac.tune_temperature, this is its initial value."""
    tune_temperature: bool = False
    """Tune the temperature automatically, towards an entropy of -1 for each action dimension."""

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
    """Settings for safe learning on a task with hazards. A step in a hazard has a cost of 1."""

    method: Literal["penalty", "lagrangian", "instinct"] = "penalty"
    """How the cost is kept low: penalty subtracts a fixed penalty, lagrangian uses PPO-Lagrangian,
    and instinct adds a second network that can override the policy."""
    penalty: NonNegative = 0.0
    """The reward that the policy loses for each unit of cost. For lagrangian, this is the initial
    value of the Lagrange multiplier."""
    cost_limit: NonNegative = 25.0
    """The allowed cost of an episode. The Lagrangian aims at this limit, and the best policy is
    selected among those that stay within it."""
    penalty_rate: Positive = 1e-3
    """For lagrangian: the learning rate of the multiplier. An update changes the multiplier by this
    much for each unit of episode cost above the limit."""
    guards: Literal["action", "skill"] = "action"
    """What an instinct may override: action is the robot's action, and skill is the command or the
    continuous skill that a selector outputs."""
    turn_updates: Count = 10
    """The number of updates in each layer's turn, when several layers take turns to train."""
    instinct_penalty: NonNegative = 1.0
    """The reward that the instinct loses for each unit of cost."""
    takeover_penalty: NonNegative = 0.01
    """The penalty on interventions: the reward that the instinct loses for a step in which it fully
    replaces the policy's action."""
    random_action_fraction: Fraction = 0.0
    """The fraction of environments in which the policy acts at random while the instinct trains."""
    hold_steps: Count = 1
    """The number of control steps for which each of the instinct's samples is held while it
    trains."""


@dataclass(frozen=True)
class EvolutionConfig:
    """Settings for evolving a policy and its instinct to adapt to any goal in one PPO update."""

    algorithm: Literal["none", "es", "ga"] = "none"
    """The evolutionary algorithm: es is an evolution strategy with mirrored sampling, ga is a
    genetic algorithm, and none turns evolution off."""
    population: Annotated[int, Bounds(2)] = 64
    """The number of individuals in each generation."""
    mutation_std: Positive = 0.02
    """The standard deviation of the noise that a mutation adds to every weight."""
    learning_rate: Positive = 0.01
    """For es: the learning rate with which Adam updates the population's mean."""
    half_life: Natural = 0
    """The number of generations in which evolution.mutation_std and evolution.learning_rate fall by
    half. 0 keeps them constant."""
    elite_share: Annotated[float, Bounds(0, 1, above=True)] = 0.1
    """For ga: the fraction of each generation that has offspring."""
    fixed_std: bool = True
    """Keep the exploration noise at policy.initial_std. Otherwise individuals can avoid costs by
    evolving to explore very little."""
    violation_penalty: NonNegative = 10.0
    """The fitness that an individual loses for each unit of cost while it explores."""


@dataclass(frozen=True)
class ImitationConfig:
    """Settings for learning from a teacher, which is a script or a trained run."""

    script: str = ""
    """The name of a scripted teacher: your own mcpjax.Teacher, or arm for the arm's tasks."""
    steps: Natural = 0
    """The number of steps at the start of the run in which the policy imitates the teacher. PPO
    trains the policy for the remaining steps."""
    learning_rate: Positive = 2e-3
    """The initial learning rate during imitation. It decays linearly to 0."""
    starts: Fraction = 0.0
    """The fraction of training episodes that start from a state in one of the teacher's
    episodes."""
    horizon: Natural = 0
    """Draw the start states of imitation.starts from only this many steps at the beginning of the
    teacher's episodes. 0 uses the whole episodes."""
