import math

import numpy as np
import pytest

from mcpjax.methods.skills.coverage import coverage, knn_entropy
from mcpjax.task.environment import Plane
from tests import probes

RANDOM = np.random.default_rng(0)


@pytest.fixture(scope="module")
def car():
    return probes.environment("mountain-car").plane


def test_the_floor_has_cells_of_a_metre_and_no_share():
    metrics = coverage(Plane(), np.array([[0.1, 0.1], [0.9, 0.9], [-0.1, 0.1], [50, -50]]))
    assert metrics["coverage_cells"] == 3 and "coverage_share" not in metrics


def test_the_cars_bounds_are_inside_its_grid(car):
    corners = np.float32([[-1.2, -0.07], [-1.15, -0.065], [0.6, 0.07], [0.55, 0.065]])
    metrics = coverage(car, corners)
    assert (metrics["coverage_cells"], metrics["coverage_share"]) == (2, 2 / 400)


def test_even_points_cover_every_cell_with_an_entropy_of_log_cells(car):
    metrics = coverage(car, RANDOM.uniform((-1.2, -0.07), (0.6, 0.07), (20_000, 2)))
    assert metrics["coverage_share"] == 1
    assert metrics["state_entropy"] == pytest.approx(math.log(400), abs=0.04)


def test_the_entropy_of_a_gaussian():
    expected = 3 / 2 * math.log(2 * math.pi * math.e * 4)
    assert knn_entropy(RANDOM.normal(0, 2, (20_000, 3))) == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize("count", [1, 2, 100])
def test_standing_still_has_a_finite_entropy(count):
    assert -20 < knn_entropy(np.zeros((count, 2))) < 0
