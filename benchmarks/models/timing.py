"""Steps/s of an engine on one batch. As a script, it times the mcpjax that is on `PYTHONPATH`.

It uses only what earlier releases have too, so that another checkout can be timed on the same
batch.
"""

import pickle
import sys
import time
from collections.abc import Callable

import jax

from mcpjax.errors import EngineFailure
from mcpjax.physics.vector.engine import VectorEngine

SECONDS = 0.2


def steps_per_second(step: Callable[..., object], physics: object, ctrl: jax.Array) -> float:
    """The best of several calls, in CPU time, which other work on the machine disturbs least."""
    batch, times = jax.device_put((physics, ctrl)), []
    while sum(times) < SECONDS:
        began = time.process_time()
        jax.block_until_ready(step(*batch))
        times.append(time.process_time() - began)
    return len(ctrl) / min(times)


def main() -> None:
    """Read a model, its substeps and a batch. Answer each later line with steps/s, or 0."""
    model, substeps, physics, ctrl = pickle.load(sys.stdin.buffer)
    try:
        step = jax.jit(jax.vmap(VectorEngine(model, substeps).step))
    except EngineFailure:
        step = None
    for _ in sys.stdin.buffer:
        print(steps_per_second(step, physics, ctrl) if step else 0, flush=True)


if __name__ == "__main__":
    main()
