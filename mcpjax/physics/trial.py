"""An engine's steps beside MuJoCo C's, and how many of them it takes in a second."""

import time
from typing import NamedTuple

import jax
import numpy as np

from mcpjax.physics import agreement
from mcpjax.physics.engine import Engine


class Findings(NamedTuple):
    differences: str
    """What is wrong in most of the steps. Nothing, if the engine agrees."""
    median_error: float
    """Of the positions after one control step."""
    steps_per_second: float


def examine(engine: Engine, cases: agreement.Cases, envs: int, seconds: float = 0.5) -> Findings:
    """In a batch of `envs` that repeats the cases, of which there are no more than that."""
    count = len(cases.ctrl)
    rows = np.arange(envs) % count
    batch = jax.device_put(jax.tree.map(lambda x: x[rows], (cases.before, cases.ctrl)))
    step = jax.jit(jax.vmap(engine.step))
    after, readings = jax.tree.map(lambda x: np.asarray(x)[:count], step(*batch))
    began, calls = time.perf_counter(), 0
    while not calls or time.perf_counter() < began + seconds:
        jax.block_until_ready(step(*batch))
        calls += 1
    rate = calls * envs / (time.perf_counter() - began)
    error = float(np.median(agreement.errors(after.qpos, cases.after.qpos)))
    return Findings(agreement.differences(cases, after, readings.sensordata), error, rate)
