"""The settings of learning from a teacher. As in `schema`, defaults stay."""

from dataclasses import dataclass

from mcpjax.config.values import Fraction, Natural, Positive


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
