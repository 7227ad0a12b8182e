"""The figures that an update reports."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int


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
