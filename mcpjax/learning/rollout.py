"""The experience of one update, and the metrics that it reports."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float, Int

from mcpjax.extensions import Steps
from mcpjax.loops import recurrence
from mcpjax.spaces import Observation
from mcpjax.task.episodes import Transition
from mcpjax.task.faults import FAULT


class Mean(NamedTuple):
    """A mean that may be over nothing, as of the returns in an update where no episode ended."""

    total: Float[Array, ""]
    items: Int[Array, ""]


Metrics = dict[str, Array | Mean]
TOTAL_COST = "total_cost"
"""The cost of all of an update's steps. The host adds these up, where they cannot overflow."""
_SUMS = ("episodes", "diverged", "overflowed", "unconverged", TOTAL_COST)


class Rollout(NamedTuple):
    """The decisions of one layer, by time and environment."""

    steps: Steps
    """They have all that an objective needs, so a reward can be worked out again at each replay."""
    sample: Array
    """From the layer's distribution, before any clipping."""
    log_prob: Float[Array, "time envs"]
    transitions: Transition
    """As the task gave them."""
    finished: Bool[Array, "time envs"]
    """An episode ended here that had not been cut short at the start of the run."""
    seen: tuple[Observation, Any]
    """For a teacher: the task's own observation, and any skill."""
    extra: Any = None
    """Rows that a subclass of PPO wants beside the samples, such as a teacher's actions."""
    recurrence: tuple[Array, Array] | None = None
    """For a GRU: its state before each step, and whether that step began an episode."""

    @property
    def rows(self) -> Steps:
        return Steps(*as_rows(self.steps))

    def with_reward(self, reward: Array) -> "Rollout":
        return self._replace(steps=self.steps._replace(reward=reward.reshape(self.log_prob.shape)))


def sound_steps(diverged: Bool[Array, "time envs"], done: Bool[Array, "time envs"]) -> Array:
    """Return for each step whether its episode did not go on to blow up within this rollout."""

    def backward(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        diverged, done = step
        doomed = diverged | (later & ~done)
        return doomed, doomed

    return ~recurrence(backward, jnp.zeros_like(done[0]), (diverged, done), reverse=True)[1]


def as_rows(tree: Any) -> Any:
    return jax.tree.map(lambda x: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]), tree)


def mean_where(values: Float[Array, "*shape"], counted: Bool[Array, "*shape"]) -> Mean:
    return Mean(jnp.where(counted, values, 0.0).sum(), counted.sum())


def blow_up_value(
    diverged: Bool[Array, "*shape"], value: Float[Array, "*shape"]
) -> Float[Array, "*shape"]:
    """Return what follows a blow-up, min(V(s), 0), and 0 for every other step.

    A blow-up forfeits the rewards that were still to come, but does not escape the penalties.
    """
    return jnp.where(diverged, jnp.minimum(value, 0.0), 0.0)


def running_returns(
    so_far: Float[Array, " envs"],
    reward: Float[Array, "time envs"],
    done: Bool[Array, "time envs"],
    gamma: float,
) -> tuple[Float[Array, " envs"], Float[Array, "time envs"]]:
    """R_t = gamma R_(t-1) + r_t within each episode: what to carry on, and every R_t."""

    def forward(earlier: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        reward, done = step
        running = gamma * earlier + reward
        return jnp.where(done, 0.0, running), running

    return recurrence(forward, so_far, (reward, done))


def rollout_metrics(rollout: Rollout, reductions: Mapping[str, str]) -> Metrics:
    """Raw returns of the episodes that finished, the task's own metrics, and the faults."""
    steps, outcome = rollout.transitions, rollout.transitions.outcome
    metrics: Metrics = {
        "episode_return": mean_where(steps.total_reward, rollout.finished),
        "episode_length": mean_where(steps.length, rollout.finished),
        "episodes": rollout.finished.sum(),
        "diverged": jnp.sum(outcome.diverged),
        "overflowed": jnp.sum(outcome.overflowed),
        "unconverged": jnp.sum(outcome.unconverged),
        "reward": outcome.reward.mean(),
        **{name: values.mean() for name, values in outcome.metrics.items()},
        **{FAULT + method: x.sum() for method, x in outcome.faults.items()},
    }
    for name in (name for name, reduction in reductions.items() if reduction == "final"):
        metrics[name] = mean_where(outcome.metrics[name] * steps.duration, rollout.finished)
    if (cost := rollout.steps.cost) is not None:
        metrics[TOTAL_COST] = cost.sum()
    if (cost := rollout.steps.episode_cost) is not None:
        metrics["episode_cost"] = mean_where(cost, rollout.finished)
    return metrics


def over_devices(metrics: Metrics, axis_name: str) -> Metrics:
    """The metrics of the whole batch, from those of each device's equal share."""
    sums = {k: x for k, x in metrics.items() if k in _SUMS or isinstance(x, Mean)}
    sums |= {k: x for k, x in metrics.items() if k.startswith(FAULT)}
    means = {k: x for k, x in metrics.items() if k not in sums}
    # As one vector, since the devices would otherwise meet once for each metric.
    own, unravel = ravel_pytree(jax.tree.map(jnp.float32, (sums, means)))
    totals, averages = unravel(jax.lax.psum(own, axis_name))
    totals = jax.tree.map(lambda total, x: total.astype(x.dtype), totals, sums)
    return dict(totals) | {name: x / jax.lax.axis_size(axis_name) for name, x in averages.items()}


def as_numbers(metrics: Metrics) -> dict[str, float]:
    """Fetched metrics as Python numbers, without the means over nothing."""
    return {
        name: float(value.total) / int(value.items) if isinstance(value, Mean) else value.item()
        for name, value in metrics.items()
        if not isinstance(value, Mean) or value.items
    }
