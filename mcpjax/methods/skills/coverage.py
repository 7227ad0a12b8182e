"""How much of a task's plane some states cover."""

import math

import numpy as np
from numpy.typing import NDArray

from mcpjax.task.environment import Plane

NEIGHBOURS = 30
MIN_DISTANCE = 1e-3
"""A robot that stands still would otherwise give an entropy of minus infinity."""
Points = NDArray[np.floating]


def coverage(plane: Plane, points: Points) -> dict[str, float]:
    """Lengths are in cells, so points spread evenly over n cells have an entropy of log n."""
    scaled = (points - np.array(plane.origin)) / np.array(plane.cell)
    cells = (
        np.floor(scaled).clip(0, np.subtract(plane.cells, 1)) if plane.cells else np.floor(scaled)
    )
    count = len(np.unique(cells.astype(int), axis=0))
    share = {"coverage_share": count / math.prod(plane.cells)} if plane.cells else {}
    return {"coverage_cells": count, **share, "state_entropy": knn_entropy(scaled)}


def knn_entropy(points: Points) -> float:
    """psi(n) - psi(k) + log(volume of the unit ball) + d mean(log r_k), in nats.

    The Kozachenko-Leonenko estimate, with r_k the distance to a point's k-th nearest neighbour.
    """
    # SciPy takes time to import, and only skills need it.
    from scipy.spatial import KDTree
    from scipy.special import digamma, gammaln

    count, dimensions = points.shape
    k = min(NEIGHBOURS, count - 1)
    # The nearest point is the point itself.
    distances = KDTree(points).query(points, [k + 1])[0].clip(MIN_DISTANCE)
    log_ball = dimensions / 2 * math.log(math.pi) - gammaln(dimensions / 2 + 1)
    spread = dimensions * np.log(distances).mean()
    return float(digamma(count) - digamma(max(k, 1)) + log_ball + spread)
