"""Which engine `auto` would take for each model on an NVIDIA GPU, checked here against MuJoCo C.

    python -m benchmarks.models.on_gpu FILE_OR_FOLDER...

It needs no GPU. The vector engine runs the code of one CUDA thread, and Warp its own kernels, on
the CPU. The sensors are left out, as they are for a task that reads none.
"""

import argparse
import copy

import mujoco

from benchmarks.models import episodes, sources
from mcpjax.errors import EngineFailure
from mcpjax.lanes.cpu import Processor
from mcpjax.physics.check import STEPS, Check
from mcpjax.physics.choice import is_installed, make_engine
from mcpjax.physics.convergence import solve_to_convergence
from mcpjax.physics.engine import Engine
from mcpjax.physics.vector.engine import VectorEngine
from mcpjax.physics.vector.support import refusal
from mcpjax.task.definition import Task

ONE_THREAD = Processor("generic", "")


def gpu_engine(name: str, model: mujoco.MjModel, substeps: int) -> Engine:
    model = solve_to_convergence(copy.copy(model), name)
    if name != "vector":
        return make_engine(name, model, substeps, Task.max_contacts)
    if words := refusal(model, on_cuda=True):
        raise EngineFailure(words)
    return VectorEngine(model, substeps, ONE_THREAD)


def verdict(source: str) -> str:
    spec = mujoco.MjSpec.from_file(source)
    for sensor in spec.sensors:
        spec.delete(sensor)
    published, reasons = sources.load(source)._replace(model=spec.compile()), []
    starts = episodes.visited(published, STEPS)
    for name in filter(is_installed, ("vector", "warp", "mjx")):
        try:
            check = Check(gpu_engine(name, published.model, published.substeps))
            if not (fault := check.fault(check.sample(starts))):
                return f"{name} | {' '.join(reasons)}"
            reasons.append(fault)
        except EngineFailure as error:
            reasons.append(str(error))
    return f"none | {' '.join(reasons)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("places", nargs="+", metavar="FILE_OR_FOLDER")
    print("| model | engine | why not the engines before it |\n|---|---|---|")
    for name, source in sources.find(parser.parse_args().places):
        print(f"| {name} | {verdict(source)} |", flush=True)


if __name__ == "__main__":
    main()
