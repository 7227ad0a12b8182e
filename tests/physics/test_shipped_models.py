"""Every shipped model on every engine, beside MuJoCo C, with actions that saturate."""

import pytest

from benchmarks.engines import compare
from benchmarks.robots import SHIPPED

pytestmark = pytest.mark.slow

CASES = [(name, "vector") for name in SHIPPED if name != "stack-2-bricks"]
CASES += [("ant", "native"), ("reassemble-3-bricks", "native")]
# These engines are slow to compile. test_engines.py has the Ant on both.
CASES += [("point", "mjx"), ("reassemble-3-bricks", "warp")]


@pytest.mark.parametrize(("name", "engine"), CASES)
def test_a_control_step_is_mujocos(name, engine):
    found = compare(name, engine, states=64)
    # Warp finds the contacts between boxes in another way, and the bricks are very light.
    most_error, least_velocities = (5e-5, 55 / 64) if engine == "warp" else (5e-7, 63 / 64)
    assert found["median_error"] < most_error
    # On another processor, rounding can move the start of one contact to the next substep.
    assert found["close_positions"] >= 63 / 64
    assert found["close_velocities"] >= least_velocities
    assert found["faults"] == 0
