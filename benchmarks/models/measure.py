"""One model's measurements. It runs in a process of its own, and prints them as JSON."""

import contextlib
import functools
import json
import os
import pickle
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import mujoco
import numpy as np

from benchmarks.models import episodes, sources, timing
from mcpjax.physics.check import Check, Sample
from mcpjax.physics.convergence import solve_to_convergence
from mcpjax.physics.engine import Inputs
from mcpjax.physics.native import NativeEngine
from mcpjax.physics.replay import Mask, Replay, Results
from mcpjax.physics.vector.engine import VectorEngine
from mcpjax.physics.vector.support import unsupported

TOLERANCE = 1e-4
ROUNDS = 4


def measure(source: str, states: int, baseline: str) -> dict[str, Any]:
    """`baseline` is another checkout to time, or is empty."""
    published = sources.load(source)
    model, substeps = solve_to_convergence(published.model), published.substeps
    found = {"dofs": model.nv, "substeps": substeps, "refused": unsupported(model)}
    if found["refused"]:
        return found
    inputs = episodes.visited(published, states)
    batch = inputs.physics, inputs.ctrl
    began = time.process_time()
    engine = VectorEngine(model, substeps)
    step = jax.jit(jax.vmap(engine.step)).lower(*batch).compile()
    found["compile_seconds"] = time.process_time() - began
    after, readings = jax.device_get(step(*batch))
    found["peak_gb"] = _peak_gb()
    found |= {name: int(flags.sum()) for name, flags in readings.flags.items()}
    replay = Replay(model, substeps)
    expected = replay.step(inputs)
    found |= _agreement(replay, inputs, {"qpos": after.qpos}, expected)
    found["check"] = Check(engine).fault_of(Sample(inputs, expected, 0), after, readings)
    native = jax.jit(jax.vmap(NativeEngine(model, substeps).step))
    timers = {
        name: functools.partial(timing.steps_per_second, stepper, *batch)
        for name, stepper in (("native", native), ("vector", step))
    }
    with contextlib.ExitStack() as stack:
        if baseline:
            timers["baseline"] = stack.enter_context(_timer(baseline, model, substeps, *batch))
        # They take turns, so that a machine whose speed drifts is the same for all of them.
        rounds = [{name: timer() for name, timer in timers.items()} for _ in range(ROUNDS)]
    return found | {name: max(rates[name] for rates in rounds) for name in timers}


def _agreement(
    replay: Replay, inputs: Inputs, found: Results, expected: Results
) -> dict[str, float]:
    def differs(found: Results, expected: Results) -> dict[str, Mask]:
        return {"qpos": ~(np.abs(found["qpos"] - expected["qpos"]).max(axis=1) <= TOLERANCE)}

    close = int(np.sum(~differs(found, expected)["qpos"]))
    wrong = int(replay.unexcused(inputs, found, expected, differs)["qpos"].sum())
    return {"close": close / len(inputs.ctrl), "close_if_stable": close / max(close + wrong, 1)}


@contextlib.contextmanager
def _timer(checkout: str, *arguments: object) -> Iterator[Callable[[], float]]:
    """Give a function that times another checkout's vector engine, in a process of its own."""
    command, env = [sys.executable, "-P", timing.__file__], os.environ | {"PYTHONPATH": checkout}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=env, **pipes) as process:
        pickle.dump(arguments, process.stdin)

        def timed() -> float:
            process.stdin.write(b"\n")
            process.stdin.flush()
            return float(process.stdout.readline())

        yield timed


def _peak_gb() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


if __name__ == "__main__":
    source, states, baseline = sys.argv[1:]
    mujoco.mj_setCacheCapacity(mujoco.mj_getCache(), 0)
    print(json.dumps(measure(source, int(states), baseline)))
