"""A step of the vector engine in a child process.

A kernel that faults on a GPU leaves that GPU unusable to its process, even for another engine.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import jax

from mcpjax.errors import EngineFailure
from mcpjax.physics.engine import Engine, Inputs, Physics, SensorData
from mcpjax.physics.vector.engine import VectorEngine

MOST_SECONDS = 300
"""Most of the child's time goes into the driver's compiler, whose result the parent then reuses."""
_CHILD = "from mcpjax.physics.isolated import main; main()"


def step_in_child(engine: Engine, inputs: Inputs) -> tuple[Physics, SensorData] | None:
    """Return the results of a batch of steps, or None if no second process can use the device."""
    paths = [str(Path(__file__).parents[2]), *filter(None, sys.path)]
    settings = {"PYTHONPATH": os.pathsep.join(paths), "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    with tempfile.TemporaryDirectory() as scratch:
        job, results = Path(scratch, "job"), Path(scratch, "results")
        given = engine.model, engine.substeps, engine.derived, jax.device_get(inputs)
        job.write_bytes(pickle.dumps((jax.default_backend(), *given)))
        command = [sys.executable, "-P", "-c", _CHILD, str(job), str(results)]
        try:
            child = subprocess.run(
                command, env=os.environ | settings, capture_output=True, timeout=MOST_SECONDS
            )
        except subprocess.TimeoutExpired:
            reason = f"it did not finish in {MOST_SECONDS} s"
        else:
            if not results.exists():
                return None
            if answer := results.read_bytes():
                return pickle.loads(answer)
            last_words = child.stderr.decode(errors="replace").strip().splitlines()[-1:]
            reason = "".join(last_words).rstrip(".") or f"it ended with status {child.returncode}"
    raise EngineFailure(f"The vector engine's kernel failed its trial on this GPU: {reason}.")


def main() -> None:
    """The file of results is created once the device works, and filled once the step has."""
    job, results = map(Path, sys.argv[1:])
    backend, model, substeps, derived, inputs = pickle.loads(job.read_bytes())
    jax.config.update("jax_traceback_filtering", "off")
    with jax.default_device(jax.local_devices(backend=backend)[0]):
        inputs = jax.block_until_ready(jax.device_put(inputs))
        results.touch()
        step = jax.jit(jax.vmap(VectorEngine(model, substeps, derived=derived).step))
        results.write_bytes(pickle.dumps(jax.device_get(step(*inputs))))
