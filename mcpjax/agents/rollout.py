"""The experience of one update, and the metrics that it reports."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from mcpjax.tasks.episodes import Step
from mcpjax.tasks.faults import FAULT


class Mean(NamedTuple):
    """A mean that may be over nothing, as of the returns in an update where no episode ended."""

    total: Float[Array, ""]
    items: Int[Array, ""]


Metrics = dict[str, Array | Mean]
TOTAL_COST = "total_cost"
"""The cost of all of an update's steps. The host adds these up, where they cannot overflow."""
_SUMS = ("episodes", "diverged", "overflowed", "unconverged", TOTAL_COST)


class Batch(NamedTuple):
    """Decisions of one layer: by time and environment in a rollout, and otherwise in rows.

    It has all that an objective needs, so a reward can be worked out again at each replay.
    """

    obs: Float[Array, "... inputs"]
    """The layer's raw inputs."""
    action: Float[Array, "... size"]
    """The command that it gave."""
    reward: Float[Array, "..."]
    discount: Float[Array, "..."]
    """What the value of `next_obs` counts for: 0 after a termination, but not at a time limit."""
    next_obs: Float[Array, "... inputs"]
    """Where an episode ended, its final observation and not the next one's first."""
    diverged: Bool[Array, "..."]
    totals: dict[str, Float[Array, "..."]]
    """The cost and the takeover, where there are any, summed over the steps of the decision."""
    features: Float[Array, "... features"] | None = None
    next_features: Float[Array, "... features"] | None = None
    """In skill discovery: what skills are told apart by, and then the last action."""
    privileged: Float[Array, "... privileged"] | None = None
    next_privileged: Float[Array, "... privileged"] | None = None
    cell: Int[Array, "..."] | None = None
    """Where on the task's plane the decision was made, if visits are counted."""
    seen: tuple[Float[Array, "... obs"], Any] | None = None
    """For a teacher: the task's own observation, and any skill."""


class Lesson(NamedTuple):
    action: Float[Array, "rows action"]
    """The teacher's."""
    counts: Bool[Array, " rows"]


class Rollout(NamedTuple):
    batch: Batch
    sample: Array
    """Of the layer's distribution, before any clipping."""
    log_prob: Float[Array, "time envs"]
    steps: Step
    """As the task gave them."""
    finished: Bool[Array, "time envs"]
    """An episode ended here that had not been cut short at the start of the run."""
    episode_cost: Mean | None
    lesson: Lesson | None = None

    @property
    def sound(self) -> Bool[Array, " rows"]:
        """For each row, whether its episode did not go on to blow up within this rollout."""

        def backward(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
            diverged, done = step
            doomed = diverged | (later & ~done)
            return doomed, doomed

        steps, none = (self.batch.diverged, self.steps.done), jnp.zeros_like(self.steps.done[0])
        return ~jax.lax.scan(backward, none, steps, reverse=True)[1].ravel()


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

    return jax.lax.scan(forward, so_far, (reward, done))


def rollout_metrics(rollout: Rollout) -> Metrics:
    """Raw returns of the episodes that finished, the task's own metrics, and the faults."""
    steps, outcome = rollout.steps, rollout.steps.outcome
    metrics: Metrics = {
        "episode_return": mean_where(steps.total_reward, rollout.finished),
        "episode_length": mean_where(steps.length, rollout.finished),
        "episodes": rollout.finished.sum(),
        "diverged": jnp.sum(outcome.diverged),
        "overflowed": jnp.sum(outcome.overflowed),
        "unconverged": jnp.sum(outcome.unconverged),
        "reward": outcome.reward.mean(),
        **{name: values.mean() for name, values in outcome.metrics.items()},
        **{FAULT + method: x.sum() for method, x in (outcome.faults or {}).items()},
    }
    if "cost" in rollout.batch.totals:
        metrics[TOTAL_COST] = rollout.batch.totals["cost"].sum()
    if rollout.episode_cost is not None:
        metrics["episode_cost"] = rollout.episode_cost
    return metrics


def over_devices(metrics: Metrics, axis_name: str) -> Metrics:
    """The metrics of the whole batch, from those of each device's equal share."""
    sums = {k: x for k, x in metrics.items() if k in _SUMS or isinstance(x, Mean)}
    sums |= {k: x for k, x in metrics.items() if k.startswith(FAULT)}
    means = {k: x for k, x in metrics.items() if k not in sums}
    return dict(jax.lax.psum(sums, axis_name) | jax.lax.pmean(means, axis_name))


def as_numbers(metrics: Metrics) -> dict[str, float]:
    """Fetched metrics as Python numbers, without the means over nothing."""
    return {
        name: float(value.total) / int(value.items) if isinstance(value, Mean) else value.item()
        for name, value in metrics.items()
        if not isinstance(value, Mean) or value.items
    }
