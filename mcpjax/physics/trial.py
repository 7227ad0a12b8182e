"""An engine's steps beside MuJoCo C's, and how many of them it takes in a second."""

import time
from typing import NamedTuple

import jax
import numpy as np

from mcpjax.errors import EngineFailure
from mcpjax.physics.agreement import errors
from mcpjax.physics.check import STEPS, Check
from mcpjax.physics.engine import Engine, Inputs


class Findings(NamedTuple):
    fault: str
    """Where the engine disagrees with MuJoCo C. It is empty if the engine agrees."""
    median_error: float
    """Of the positions after one control step."""
    steps_per_second: float


def examine(engine: Engine, starts: Inputs, envs: int, seconds: float = 0.5) -> Findings:
    """Check and time the engine in a batch of `envs`, which must be at least `STEPS`."""
    check = Check(engine)
    sample, rows = check.sample(starts), np.arange(envs) % STEPS
    if fault := check.fault_in_child(sample):
        raise EngineFailure(fault)
    batch = jax.device_put(jax.tree.map(lambda x: x[rows], sample.inputs))
    step = jax.jit(jax.vmap(engine.step))
    after, readings = jax.tree.map(lambda x: np.asarray(x)[:STEPS], step(*batch))
    began, calls = time.perf_counter(), 0
    while not calls or time.perf_counter() < began + seconds:
        jax.block_until_ready(step(*batch))
        calls += 1
    rate = calls * envs / (time.perf_counter() - began)
    error = float(np.median(errors(after.qpos, sample.expected["qpos"])))
    return Findings(check.fault_of(sample, after, readings), error, rate)
