"""A new CUDA kernel is tried in a child process. Here that process computes on the CPU."""

import jax
import numpy as np
import pytest

from benchmarks.robots import ROBOTS
from mcpjax.physics import check, isolated
from mcpjax.physics.engine import Inputs, initial_physics
from mcpjax.physics.vector.engine import VectorEngine

STARTED = "import sys; open(sys.argv[2], 'w').close()"


@pytest.fixture
def fault(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    model, substeps, *_ = ROBOTS["point"]()
    trial = check.Check(VectorEngine(model, substeps))
    starts = jax.tree.map(lambda x: np.stack([x] * 64), initial_physics(model))
    sample = trial.sample(Inputs(starts, None, {}))
    monkeypatch.setattr("mcpjax.hardware.has_accelerator", lambda: True)
    return lambda: trial.fault_in_child(sample)


def test_a_kernel_that_has_passed_is_not_tried_again(fault, monkeypatch):
    assert fault() == ""
    monkeypatch.setattr(isolated, "_CHILD", f"{STARTED}; sys.exit(1)")
    assert fault() == ""


@pytest.mark.parametrize(
    ("child", "reason"),
    [
        ("raise RuntimeError('CUDA_ERROR_ILLEGAL_ADDRESS')", "CUDA_ERROR_ILLEGAL_ADDRESS."),
        ("import os; os._exit(9)", "it ended with status 9."),
        ("import time; time.sleep(60)", "it did not finish in 1 s."),
    ],
)
def test_a_crash_or_a_hang_costs_one_message(child, reason, fault, monkeypatch):
    monkeypatch.setattr(isolated, "_CHILD", f"{STARTED}; {child}")
    monkeypatch.setattr(isolated, "MOST_SECONDS", 1 if "sleep" in child else 60)
    said = fault()
    assert said.startswith("The vector engine's kernel failed its trial") and said.endswith(reason)


def test_the_childs_results_are_compared_with_mujoco(fault, monkeypatch):
    def wrong(engine, inputs):
        return jax.device_get(jax.vmap(engine.step)(inputs.physics, -inputs.ctrl))

    monkeypatch.setattr(isolated, "step_in_child", wrong)
    assert "does not agree with MuJoCo C" in fault()


def test_a_card_that_takes_only_one_process_is_no_fault_of_the_kernel(fault, monkeypatch):
    monkeypatch.setattr(isolated, "_CHILD", "raise RuntimeError('CUDA_ERROR_DEVICE_UNAVAILABLE')")
    assert fault() == ""
