"""Vectors, quaternions, spatial vectors and sparse symmetric matrices, of traced scalars."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from mcpjax.lanes.functions import acute_angle, sign, sin_cos
from mcpjax.lanes.values import Scalar, Scalars, is_constant, maximum, scalars, sqrt

Matrix = dict[tuple[int, int], Any]
"""The lower triangle of a symmetric matrix, by (row, column). What is missing is zero."""
TINY = 1e-30
"""Added under a root, so that a vector of no length gives zeros and not NaN."""
X, Y, Z = np.eye(3, dtype=object)


class Frame(NamedTuple):
    pos: Scalars
    mat: Scalars

    def then(self, local: "Frame") -> "Frame":
        return Frame(self.pos + self.mat @ local.pos, self.mat @ local.mat)


IDENTITY = Frame(np.zeros(3, object), np.eye(3, dtype=object))


def zeros(*shape: int) -> Scalars:
    return np.full(shape, 0.0, object)


def cross(a: Scalars, b: Scalars) -> Scalars:
    return scalars(a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0])


def skew(v: Scalars) -> Scalars:
    return scalars([0.0, -v[2], v[1]], [v[2], 0.0, -v[0]], [-v[1], v[0], 0.0])


def norm(v: Scalars) -> Any:
    return sqrt(v @ v + TINY)


def normalize(v: Scalars) -> Scalars:
    return v * (1 / norm(v))


def symmetric(square: Scalars) -> Scalars:
    """With the lower triangle mirrored, so that the upper one is never computed."""
    return np.where(np.tri(len(square), dtype=bool), square, square.T)


def quat_mul(a: Scalars, b: Scalars) -> Scalars:
    vector = a[1:] * b[0] + b[1:] * a[0] + cross(a[1:], b[1:])
    return scalars(a[0] * b[0] - a[1:] @ b[1:], *vector)


def quat_inv(quat: Scalars) -> Scalars:
    return scalars(quat[0], *-quat[1:])


def quat_to_mat(quat: Scalars) -> Scalars:
    (w, x, y, z), (x2, y2, z2) = quat, 2 * quat[1:]
    return scalars(
        [1 - y * y2 - z * z2, x * y2 - w * z2, x * z2 + w * y2],
        [x * y2 + w * z2, 1 - x * x2 - z * z2, y * z2 - w * x2],
        [x * z2 - w * y2, y * z2 + w * x2, 1 - x * x2 - y * y2],
    )


def axis_angle_to_quat(axis: Scalars, angle: Scalar) -> Scalars:
    sine, cosine = sin_cos(angle * 0.5)
    return scalars(cosine, *(axis * sine))


def axis_angle_to_mat(axis: Scalars, angle: Scalar) -> Scalars:
    (sine, cosine), along = sin_cos(angle), np.outer(axis, axis)
    return along + (np.eye(3) - along) * cosine + skew(axis) * sine


def quat_to_axis_angle(quat: Scalars) -> tuple[Scalars, Any]:
    """The shorter way round, so the angle is from 0 to pi."""
    sine = norm(quat[1:])
    return quat[1:] * (sign(quat[0]) / sine), 2 * acute_angle(sine, abs(quat[0]))


def quat_integrate(quat: Scalars, turn: Scalars) -> Scalars:
    """`turn` is a rotation vector in the quaternion's own frame."""
    angle = norm(turn)
    return quat_mul(normalize(quat), axis_angle_to_quat(turn * (1 / angle), angle))


def spatial(angular: Scalars, linear: Scalars) -> Scalars:
    return np.concatenate([angular, linear])


def at_point(motion: Scalars, point: Scalars) -> Scalars:
    """The linear part of a spatial motion, at that point."""
    return motion[3:] + cross(motion[:3], point)


def moved(motion: Scalars, point: Scalars) -> Scalars:
    """A spatial motion, taken about that point and not the origin."""
    return spatial(motion[:3], at_point(motion, point))


def wrench(force: Scalars, point: Scalars) -> Scalars:
    """The spatial force of a force through that point."""
    return spatial(cross(point, force), force)


def about(force: Scalars, point: Scalars) -> Scalars:
    """A spatial force, taken about that point and not the origin."""
    return spatial(force[:3] - cross(point, force[3:]), force[3:])


def motion_cross(v: Scalars, motion: Scalars) -> Scalars:
    return spatial(cross(v[:3], motion[:3]), cross(v[:3], motion[3:]) + cross(v[3:], motion[:3]))


def motion_cross_force(v: Scalars, force: Scalars) -> Scalars:
    return spatial(cross(v[:3], force[:3]) + cross(v[3:], force[3:]), cross(v[:3], force[3:]))


def add_outer(matrix: Matrix, row: dict[int, Any], weight: Scalar) -> None:
    """matrix += weight row' row"""
    for j, i in itertools.combinations_with_replacement(sorted(row), 2):
        matrix[i, j] = matrix.get((i, j), 0.0) + weight * row[i] * row[j]


class Solution(NamedTuple):
    x: Scalars
    loss: Any
    """The largest ratio of a diagonal entry to its pivot, by which rounding errors have grown."""


def solve_symmetric(matrix: Matrix, right: Scalars) -> Scalars:
    """Solve a positive definite system."""
    return factorise_and_solve(matrix, right).x


def factorise_and_solve(matrix: Matrix, right: Scalars) -> Solution:
    """Solve a positive definite system by LDL'.

    The unknown with the fewest neighbours is eliminated first. On a tree that fills in nothing, and
    where contacts join its branches it fills in little.
    """
    neighbours: dict[int, set[int]] = {i: set() for i in reversed(range(len(right)))}
    for (i, j), entry in matrix.items():
        if i != j and not is_constant(entry, 0):
            neighbours[i].add(j)
            neighbours[j].add(i)
    # For each unknown that has gone: its column as it was then, and that over the pivot.
    columns: dict[int, dict[int, Any]] = {}
    factors: dict[int, dict[int, Any]] = {}
    reduced, x, loss = {}, zeros(len(right)), 0.0
    while neighbours:
        k = min(neighbours, key=lambda i: len(neighbours[i]))
        near = neighbours.pop(k)
        for i in near:
            neighbours[i] = (neighbours[i] | near) - {i, k}
        column = {i: matrix.get((max(i, k), min(i, k)), 0.0) for i in [k, *sorted(near)]}
        earlier, reduced[k] = [gone for gone in factors if k in factors[gone]], right[k]
        for i in column:
            for gone in earlier:
                column[i] = column[i] - factors[gone][k] * columns[gone].get(i, 0.0)
        for gone in earlier:
            reduced[k] = reduced[k] - factors[gone][k] * reduced[gone]
        inverse = 1 / column.pop(k)
        loss = maximum(loss, abs(matrix[k, k] * inverse))
        columns[k], factors[k] = column, {i: entry * inverse for i, entry in column.items()}
        x[k] = reduced[k] * inverse
    for k in reversed(factors):
        for i, factor in factors[k].items():
            x[k] = x[k] - factor * x[i]
    return Solution(x, loss)
