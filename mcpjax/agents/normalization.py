"""A running mean and variance."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, UInt32

EPSILON = 1e-8
ROUNDING, RELATIVE_ROUNDING = 1e-5, 1e-6
"""An input is constant if its standard deviation is below the first plus that share of its mean."""
WILD_FACTOR, NEVER_WILD = 10.0, 100.0
"""A value is wild if it is that many times its usual size, and also larger than the second."""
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

    @property
    def varies(self) -> Bool[Array, "*shape"]:
        """Whether each entry has varied by more than rounding errors."""
        return jnp.sqrt(self.var) > ROUNDING + RELATIVE_ROUNDING * jnp.abs(self.mean)

    def standardize(self, raw: Float[Array, "rows *shape"]) -> Float[Array, "rows *shape"]:
        """Return (raw - mean) / std, and 0 for an entry that has always been constant.

        A network's weights on such an entry are untrained, so any change in it is only noise.
        """
        return jnp.where(self.varies[None], (raw - self.mean[None]) / self.std[None], 0.0)


def initial_stats(shape: tuple[int, ...] = ()) -> RunningStats:
    """The statistics of nothing yet, which leave what they standardise unchanged."""
    return RunningStats(jnp.zeros(shape), jnp.ones(shape), jnp.zeros(2, jnp.uint32))


def named_stats(name: str, stats: RunningStats) -> dict[str, Array]:
    return {f"{name}/{field}": array for field, array in stats._asdict().items()}


def stored_stats(name: str, params: dict[str, Array]) -> RunningStats:
    return RunningStats(*(params[f"{name}/{field}"] for field in RunningStats._fields))


def accumulate(
    stats: RunningStats,
    batch: Float[Array, "rows *shape"],
    axis_name: str | None = None,
    counted: Bool[Array, " rows"] | None = None,
) -> RunningStats:
    """Add the `counted` rows of `batch` to the statistics (Chan et al.'s parallel update).

    Wild values are clipped first. A rollout can end while a simulation is blowing up but has not
    yet been flagged, and one such value would hide an input for the rest of the run.
    """
    counted = jnp.ones(len(batch), bool) if counted is None else counted
    rows = jax.lax.psum(counted.sum(dtype=jnp.uint32), axis_name or ())

    def average(values: Array) -> Array:
        total = jnp.where(jnp.expand_dims(counted, range(1, batch.ndim)), values, 0.0).sum(axis=0)
        return jax.lax.psum(total, axis_name or ()) / jnp.maximum(rows, 1)

    # A few wild values hardly move a geometric mean. They do raise the std, so it counts for half:
    # clipped values then raise the limit only if they are over 4% of all.
    usual = jnp.exp(average(jnp.log1p(jnp.abs(batch)))) + jnp.abs(stats.mean) + stats.std / 2
    limit = jnp.maximum(WILD_FACTOR * usual, NEVER_WILD)[None]
    batch = jnp.clip(batch, -limit, limit)
    mean = average(batch)
    # The second pass removes the sum's rounding error, so that a constant gets no variance.
    mean += average(batch - mean[None])
    var = average((batch - mean[None]) ** 2)
    high, low = stats.samples
    share = rows / jnp.maximum(high * 2.0**32 + low + rows, 1)
    shift = mean - stats.mean
    new_low = low + rows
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
