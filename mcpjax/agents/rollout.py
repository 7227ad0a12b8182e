"""The figures that an update reports."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from mcpjax.networks.distributions import Distribution
from mcpjax.tasks.episodes import EnvState, Step


class Mean(NamedTuple):
    """A mean that may be over nothing, as of the returns in an update where no episode ended."""

    total: Float[Array, ""]
    items: Int[Array, ""]


Metrics = dict[str, Array | Mean]
TOTAL_COST = "total_cost"
"""The cost of all of an update's steps. The host adds these up, where they cannot overflow."""
_SUMS = ("episodes", "diverged", "overflowed", TOTAL_COST)


def mean_where(values: Float[Array, "*shape"], counted: Bool[Array, "*shape"]) -> Mean:
    return Mean(jnp.where(counted, values, 0.0).sum(), counted.sum())


def over_devices(metrics: Metrics, axis_name: str) -> Metrics:
    """The figures of the whole batch, from those of each device's equal share."""
    sums = {k: x for k, x in metrics.items() if k in _SUMS or isinstance(x, Mean)}
    means = {k: x for k, x in metrics.items() if k not in sums}
    return dict(jax.lax.psum(sums, axis_name) | jax.lax.pmean(means, axis_name))


def as_numbers(metrics: Metrics) -> dict[str, float]:
    """Fetched metrics as Python numbers, without the means over nothing."""
    return {
        name: float(value.total) / int(value.items) if isinstance(value, Mean) else value.item()
        for name, value in metrics.items()
        if not isinstance(value, Mean) or value.items
    }


Behaviour = Callable[[Float[Array, "envs obs"]], Distribution]
"""From raw observations to the distribution of actions."""
Dynamics = Callable[[EnvState, Float[Array, "envs action"], PRNGKeyArray], tuple[EnvState, Step]]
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
    episodes: EnvState,
    steps: int,
    gamma: float,
    key: PRNGKeyArray,
) -> tuple[EnvState, Transitions]:
    def step(episodes: EnvState, keys: PRNGKeyArray) -> tuple[EnvState, Transitions]:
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
