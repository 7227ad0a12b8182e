"""Gathering experience."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from mcpjax.policies.distributions import Distribution
from mcpjax.ppo.metrics import TOTAL_COST, Metrics, mean_where
from mcpjax.tasks.episodes import Episode, Step

Behaviour = Callable[[Float[Array, "envs obs"]], Distribution]
"""From raw observations to the distribution of actions."""
Dynamics = Callable[[Episode, Float[Array, "envs action"], PRNGKeyArray], tuple[Episode, Step]]
"""Advances every environment by one of the learner's actions."""


class Transitions(NamedTuple):
    """Observations and rewards are raw, and actions are as sampled, before any clipping."""

    obs: Float[Array, "time envs obs"]
    action: Float[Array, "time envs action"]
    log_prob: Float[Array, "time envs"]
    reward: Float[Array, "time envs"]
    discount: Float[Array, "time envs"]
    """What the value of `next_obs` counts for: 0 after a termination, but not at a time limit."""
    done: Bool[Array, "time envs"]
    next_obs: Float[Array, "time envs obs"]
    """Where an episode ended, its final observation and not the next one's first."""
    extras: Step


def rollout(
    behaviour: Behaviour,
    dynamics: Dynamics,
    episodes: Episode,
    steps: int,
    gamma: float,
    key: PRNGKeyArray,
) -> tuple[Episode, Transitions]:
    def step(episodes: Episode, keys: PRNGKeyArray) -> tuple[Episode, Transitions]:
        distribution = behaviour(episodes.obs)
        action = distribution.sample(seed=keys[0])
        following, taken = dynamics(episodes, action, keys[1])
        return following, Transitions(
            obs=episodes.obs,
            action=action,
            log_prob=distribution.log_prob(action),
            reward=taken.outcome.reward,
            discount=gamma**taken.duration * (1.0 - taken.outcome.terminated),
            done=taken.done,
            next_obs=taken.outcome.obs,
            extras=taken,
        )

    return jax.lax.scan(step, episodes, jax.random.split(key, (steps, 2)))


def as_rows(x: Float[Array, "time envs *shape"]) -> Float[Array, "rows *shape"]:
    return x.reshape(-1, *x.shape[2:])


def penalised(transitions: Transitions, **penalties: float) -> Transitions:
    """The reward less so much for each of these figures. What is logged stays the task's own."""
    steps = transitions.extras
    loss = sum(weight * steps.outcome.metrics[name] for name, weight in penalties.items())
    return transitions._replace(reward=transitions.reward - loss * steps.duration)


def rollout_metrics(steps: Step) -> Metrics:
    """Raw returns of the episodes that ended, the task's own figures, and the faults."""
    outcome = steps.outcome
    metrics: Metrics = {
        "episode_return": mean_where(steps.total_reward, steps.done),
        "episode_length": mean_where(steps.length, steps.done),
        "episodes": steps.done.sum(),
        "diverged": jnp.sum(outcome.diverged),
        "overflowed": jnp.sum(outcome.overflowed),
        "reward": outcome.reward.mean(),
        **{name: values.mean() for name, values in outcome.metrics.items()},
    }
    if "cost" in outcome.metrics:
        metrics[TOTAL_COST] = jnp.sum(outcome.metrics["cost"] * steps.duration)
    return metrics
