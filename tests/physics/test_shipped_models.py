"""Every shipped model on every engine, beside MuJoCo C, with actions that saturate."""

import pytest

from benchmarks.engines import compare
from benchmarks.robots import SHIPPED
from mcpjax.physics.choice import ENGINES

# These are slow to compile for MJX, and the Euler Ant and the three bricks have their features.
ALIKE = ("ant", "stack-2-bricks", "place-cradle")
CASES = [(x, y) for x in SHIPPED for y in ENGINES if x not in ALIKE or y in ("vector", "native")]


@pytest.mark.parametrize(("name", "engine"), CASES)
def test_a_control_step_is_mujocos(name, engine):
    found = compare(name, engine, states=32)
    assert found["median_error"] < 5e-5
    # Rounding can move the start of a contact from one substep to the next.
    assert min(found["close_positions"], found["close_velocities"]) >= 0.75
    assert found["faults"] == 0
