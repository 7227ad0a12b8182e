"""Elementary functions from arithmetic alone, since a call to libm would work lane by lane."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mcpjax.lanes.values import Scalar, clip, sqrt, where

_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(6)]
_COSINE = [(-1) ** k / math.factorial(2 * k) for k in range(7)]
_ARCTANGENT = [(-1) ** k / (2 * k + 1) for k in range(9)]
_TANH_DEPTH = 12
_ROUNDER = 1.5 * 2**23
"""A float32 of this size has no fraction, so adding it and taking it away rounds to a whole."""
_PI_HEAD = 3.140625
"""So few bits of pi that its multiples are exact."""


def polynomial(x: Scalar, coefficients: Sequence[float]) -> Any:
    """The constant term comes first."""
    total: Any = 0.0
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def sin_cos(x: Scalar) -> tuple[Any, Any]:
    """By Taylor series, once whole half turns are taken off."""
    if isinstance(x, int | float):
        return math.sin(x), math.cos(x)
    halves = nearest_whole(x / math.pi)
    rest = x - halves * _PI_HEAD - halves * (math.pi - _PI_HEAD)
    sign = 1 - 2 * abs(halves - 2 * nearest_whole(halves / 2))
    return sign * rest * polynomial(rest * rest, _SINE), sign * polynomial(rest * rest, _COSINE)


def acute_angle(sine: Scalar, cosine: Scalar) -> Any:
    """The arctangent of sine / cosine, where neither is negative and their squares sum to 1."""
    half = sine / (1 + cosine)
    quarter = half / (1 + sqrt(1 + half * half))
    return 4 * quarter * polynomial(quarter * quarter, _ARCTANGENT)


def tanh(x: Scalar) -> Any:
    """Lambert's continued fraction, as a ratio of polynomials. Beyond 9, tanh rounds to 1."""
    above, below = (
        np.polynomial.Polynomial([1.0]),
        np.polynomial.Polynomial([2.0 * _TANH_DEPTH + 1]),
    )
    for k in reversed(range(_TANH_DEPTH)):
        above, below = below, (2 * k + 1) * below + above * np.polynomial.Polynomial([0, 1])
    x = clip(x, -9.0, 9.0)
    ratio = [polynomial(x * x, (p.coef / below.coef[0]).tolist()) for p in (above, below)]
    return x * ratio[0] / ratio[1]


def sigmoid(x: Scalar) -> Any:
    return 0.5 + 0.5 * tanh(x * 0.5)


def elu(x: Scalar) -> Any:
    """With t = tanh(x / 2), exp(x) - 1 = 2 t / (1 - t)."""
    t = tanh(x * 0.5)
    return where(x > 0, x, 2 * t / (1 - t))


def power(x: Scalar, exponent: float) -> Any:
    """For x >= 0, by the exponent's binary digits: squares for its whole part, then roots."""
    result: Any = 1.0
    (whole, fraction), square, root = divmod(exponent, 1), x, x
    while whole:
        whole, digit = divmod(whole, 2)
        result, square = result * (square if digit else 1), square * square
    fraction = round(fraction * 2**20) / 2**20
    while fraction:
        (digit, fraction), root = divmod(2 * fraction, 1), sqrt(root)
        result = result * (root if digit else 1)
    return result


def sign(x: Scalar) -> Any:
    """1 for 0."""
    return where(x < 0, -1.0, 1.0)


def nearest_whole(x: Any) -> Any:
    return (x + _ROUNDER) - _ROUNDER
