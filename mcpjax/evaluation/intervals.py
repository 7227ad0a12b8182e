"""How sure a mean over seeds is."""

import math
import statistics
from collections.abc import Sequence
from typing import Any


def interval(values: Sequence[float]) -> tuple[float, float]:
    """Student's 95% interval for the mean of two or more: mean +- t(0.975, n - 1) std / sqrt(n)"""
    from scipy.special import stdtrit

    if not all(map(math.isfinite, values)):
        return math.nan, math.nan
    count, mean = len(values), statistics.fmean(values)
    half = float(stdtrit(count - 1, 0.975)) * statistics.stdev(values) / math.sqrt(count)
    return mean - half, mean + half


def over_seeds(seeds: Sequence[int], scores: Sequence[dict[str, float]]) -> dict[str, Any]:
    """The means of the seeds' scores, with `intervals` for them and each one's own in `seeds`."""
    columns = {name: [each[name] for each in scores] for name in scores[0]}
    counts = {name: sum(columns.pop(name)) for name in ("episodes", "diverged", "overflowed")}
    return {
        **{name: sum(values) / len(values) for name, values in columns.items()},
        **counts,
        "intervals": {name: interval(values) for name, values in columns.items()},
        "seeds": dict(zip(map(str, seeds), scores, strict=True)),
    }
