"""Stretching the annealed schedules of a run over a larger budget."""

from typing import Any

import numpy as np

from mcpjax.config.schema import Config
from mcpjax.learners.ppo import PPOState
from mcpjax.runner.plan import Plan
from mcpjax.storage.checkpoints import Checkpoint


def extended_at(plan: Plan) -> int | None:
    """Return the step at which the run's budget was last raised, if it has been."""
    stored = plan.folder.manifest() if plan.step else {}
    budget = stored.get("settings", {}).get("steps", plan.config.steps)
    return plan.step if plan.config.steps != budget else stored.get("extended_at")


def stretched(checkpoint: Checkpoint, config: Config) -> Checkpoint:
    """Set the learning rate and entropy bonus to those of a run that always had this budget."""
    state: Any = checkpoint.state
    if config.evolves:
        return checkpoint
    done = (checkpoint.step - config.warm_up_steps) // config.steps_per_update
    # The schedules wait while a policy imitates its teacher.
    share = max(done - config.lessons, 0) / max(config.updates - config.lessons, 1)
    learners = {
        name: _at_share(learner, config, share) if isinstance(learner, PPOState) else learner
        for name, learner in state.learners.items()
    }
    return checkpoint._replace(state=state._replace(learners=learners))


def _at_share(state: Any, config: Config, share: float) -> Any:
    ppo = config.ppo
    rates = {
        "anneal": 1 - share * (1 - ppo.final_rate_fraction),
        "exponential": ppo.final_rate_fraction**share,
    }
    if ppo.schedule in rates:
        rate = ppo.learning_rate * rates[ppo.schedule]
        state = state._replace(learning_rate=np.full_like(state.learning_rate, rate))
    if state.entropy_bonus is not None:
        bonus = ppo.entropy_bonus * (1 - share * (1 - ppo.final_entropy_fraction))
        state = state._replace(entropy_bonus=np.full_like(state.entropy_bonus, bonus))
    return state
