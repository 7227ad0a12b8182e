"""Every shipped model on every engine, beside MuJoCo C, with actions that saturate."""

import pytest

from benchmarks.engines import compare
from benchmarks.robots import SHIPPED

pytestmark = pytest.mark.slow

# MJX and Warp are slow to compile. test_engines.py has the Ant on both.
CASES = [(name, "vector") for name in SHIPPED]
CASES += [("ant", "native"), ("reassemble-3-bricks", "native")]
CASES += [("point", "mjx"), ("stack-2-bricks", "mjx"), ("reassemble-3-bricks", "warp")]


@pytest.mark.parametrize(("name", "engine"), CASES)
def test_a_control_step_is_mujocos(name, engine):
    found = compare(name, engine, states=64)
    print("FOUND", name, engine, found)
    assert found["faults"] == 0
