"""A running mean and variance."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt32

EPSILON = 1e-8
OBSERVATIONS = "observations"
"""The name that the statistics of a layer's inputs are stored under."""


class RunningStats(NamedTuple):
    mean: Float[Array, "*shape"]
    var: Float[Array, "*shape"]
    samples: UInt32[Array, " 2"]
    """The high and the low word of the count: one int32 would wrap, and a float32 would stall."""

    @property
    def std(self) -> Float[Array, "*shape"]:
        return jnp.sqrt(self.var + EPSILON)


def initial_stats(shape: tuple[int, ...] = ()) -> RunningStats:
    """The statistics of nothing yet, which leave what they standardise unchanged."""
    return RunningStats(jnp.zeros(shape), jnp.ones(shape), jnp.zeros(2, jnp.uint32))


def named_stats(name: str, stats: RunningStats) -> dict[str, Array]:
    return {f"{name}/{field}": array for field, array in stats._asdict().items()}


def stored_stats(name: str, params: dict[str, Array]) -> RunningStats:
    return RunningStats(*(params[f"{name}/{field}"] for field in RunningStats._fields))


def accumulate(
    stats: RunningStats, batch: Float[Array, "rows *shape"], axis_name: str | None = None
) -> RunningStats:
    """The statistics of all that was seen and `batch` (Chan et al.'s parallel update)."""
    rows = len(batch) * (jax.lax.axis_size(axis_name) if axis_name else 1)
    mean, var = mean_and_var(batch, axis_name)
    high, low = stats.samples
    share = rows / (high * 2.0**32 + low + rows)
    shift = mean - stats.mean
    new_low = low + jnp.uint32(rows)
    return RunningStats(
        mean=stats.mean + share * shift,
        var=(1 - share) * (stats.var + share * shift**2) + share * var,
        samples=jnp.stack([high + (new_low < low), new_low]),
    )


def mean_and_var(
    batch: Float[Array, "rows *shape"], axis_name: str | None = None
) -> tuple[Float[Array, "*shape"], Float[Array, "*shape"]]:
    """Over the rows of every device on the named axis."""
    mean = jax.lax.pmean(batch.mean(axis=0), axis_name or ())
    return mean, jax.lax.pmean(((batch - mean[None]) ** 2).mean(axis=0), axis_name or ())
