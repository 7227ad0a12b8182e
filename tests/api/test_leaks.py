"""A sweep makes many calls in one process, and Linux allows that process 65,530 memory maps."""

import gc
import sys
from pathlib import Path

import jax.extend
import pytest

import mcpjax
from tests import probes


def held():
    gc.collect()
    programs = jax.extend.backend.get_backend().live_executables()
    return len(programs), len(Path("/proc/self/maps").read_text().splitlines())


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_thirty_calls_keep_no_compiled_programs_or_memory_maps():
    def trials(numbers):
        for number in numbers:
            run = probes.train(f"run-{number}", steps=64, seed=number, log={"tensorboard": False})
            mcpjax.evaluate(run, episodes=4)
        return held()

    (programs, maps), (later_programs, later_maps) = trials(range(2)), trials(range(2, 15))
    assert later_programs <= programs
    # The allocator and the thread pools add a few maps. A leaked evaluator adds dozens each time.
    assert later_maps < maps + 150
