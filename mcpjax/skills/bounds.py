"""Lower bounds on the mutual information of state and skill (Poole et al. 2019, arXiv 1905.06922).

F[i, k] scores state i for skill k, and z is its true skill. Skills are drawn uniformly, so the
expectation over them is exact: M_i = mean_k exp(F[i, k]). The mean of the terms is the bound.
"""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Scores = Float[Array, "rows skills"]
PerRow = Float[Array, " rows"]
MAX_LOG_RATIO = 20.0
"""Beyond it, exp(log M - log b) goes on as its tangent, so that a wild score stays finite."""


def barber_agakov(scores: Scores, skill: Scores) -> PerRow:
    """log softmax(F[i])[z] + log K"""
    return (scores * skill).sum(axis=1) - _log_mean_exp(scores)


def interpolated(scores: Scores, skill: Scores, log_baseline: PerRow, alpha: float) -> PerRow:
    """1 + F[i, z] - log b - M_i / b, with b = alpha M_i + (1 - alpha) q_i"""
    log_mean = _log_mean_exp(scores)
    if alpha in (0, 1):
        log_b = log_mean if alpha else log_baseline
    else:
        log_b = jnp.logaddexp(math.log(alpha) + log_mean, math.log1p(-alpha) + log_baseline)
    log_ratio = log_mean - log_b
    capped = jnp.minimum(log_ratio, MAX_LOG_RATIO)
    return 1 + (scores * skill).sum(axis=1) - log_b - jnp.exp(capped) * (1 + log_ratio - capped)


def bound(name: str, scores: Scores, skill: Scores, log_baseline: PerRow, alpha: float) -> PerRow:
    """`nce` is alpha = 1, `tuba` is alpha = 0, and `nwj` is that with q = e."""
    if name == "ba":
        return barber_agakov(scores, skill)
    if name == "nwj":
        log_baseline = jnp.ones_like(log_baseline)
    alpha = {"interpolated": alpha, "nce": 1, "tuba": 0, "nwj": 0}[name]
    return interpolated(scores, skill, log_baseline, alpha)


def _log_mean_exp(scores: Scores) -> PerRow:
    return jax.nn.logsumexp(scores, axis=1) - math.log(scores.shape[1])
