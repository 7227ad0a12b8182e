"""Compile each kind of method's update, and each model's kernel, for cards that are not here.

Nothing is run, so this shows that the programs exist, and not that they are right or fast. It needs
JAX's CUDA plugin and ptxas: pip install jax-cuda12-plugin nvidia-cuda-nvcc-cu12.
"""

import argparse
import contextlib
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import jax
from jax.experimental import topologies

from benchmarks.robots import ROBOTS, SHIPPED
from mcpjax.lanes import cuda
from mcpjax.physics.engine import initial_physics
from mcpjax.physics.vector import engine as vector
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.plan import make_plan
from mcpjax.runs.program import trace_update
from mcpjax.runs.request import Request
from mcpjax.task.engines import make_environment

KINDS = {
    "flat": ("ant-mcp", {}),
    "transfer": ("ant-transfer", {"primitives": "pretrained:ant-mcp-270"}),
    "discovery": ("car-skills", {}),
    "sac": ("car-skills-sac", {}),
    "hierarchy": ("ant-hierarchy", {"skills": "pretrained:ant-skills"}),
    "instinct": ("point-buttons", {"instinct": "pretrained:point-instinct"}),
    "evolution": ("nav-evolution", {}),
}
CARDS = {75: ("Tesla T4", 40, 1024, 65536), 90: ("NVIDIA H100", 132, 2048, 232448)}
"""By compute capability: a name, the multiprocessors, and the threads and shared memory of each."""


def lowered(
    kind: str, engine: str, platform: str, sharding: jax.sharding.Sharding | None = None, **settings
) -> jax.stages.Lowered:
    """The update that training compiles with the accelerator preset, for `cuda` or `tpu`."""
    recipe, parts = KINDS[kind]
    request = Request.read(recipe, parts | settings | {"preset": "accelerator"})
    scheme = make_plan(request, RunFolder(Path(os.devnull))).scheme

    def shapes(tree, *rows):
        return jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((*rows, *x.shape), x.dtype, sharding=sharding), tree
        )

    with as_if_on(platform):
        env = make_environment(scheme.config.task, engine)
        stack = scheme.stack(env.spaces)
        updater = scheme.updater(scheme.course(env, stack.agent))
        arrays = updater.course.arrays()
        state = jax.eval_shape(updater.init, jax.random.PRNGKey(0), stack.given, arrays)
        traced = trace_update(updater, shapes(state, 1), shapes(arrays), scheme.config.precision)
        return traced.lower(lowering_platforms=(platform,))


@contextlib.contextmanager
def as_if_on(platform: str) -> Iterator[None]:
    """For what asks while it is traced: our layers, and MJX, whose matrices are sparse on a TPU."""
    with mock.patch("jax.default_backend", return_value={"cuda": "gpu"}.get(platform, platform)):
        yield


def faults(text: str) -> list[str]:
    """Of a lowered program, in StableHLO."""
    targets = set(re.findall(r'custom_call @"?([^\s"(]+)', text))
    products = [line for line in text.splitlines() if "dot_general" in line and "f32>" in line]
    found = {
        "calls the host": any("callback" in name for name in targets)
        or re.search(r"stablehlo\.(send|recv|infeed|outfeed)", text),
        "calls code for a CPU": any(name.startswith(("lapack", "lanes")) for name in targets),
        "has float64": re.search(r"[<x]f64>", text),
        "has products below the highest precision": any("HIGHEST" not in x for x in products),
        "copies the state": not re.search(r"tf\.aliasing_output|jax\.buffer_donor", text),
    }
    return [fault for fault, present in found.items() if present]


def absent_card(capability: int) -> jax.sharding.Sharding:
    name, cores, threads, shared = CARDS[capability]
    description = f"""
        platform_name: "CUDA" device_description_str: "{name}" dnn_version_info {{ major: 9 }}
        gpu_device_info {{
          cuda_compute_capability {{ major: {capability // 10} minor: {capability % 10} }}
          core_count: {cores} fpus_per_core: 64 clock_rate_ghz: 1.5
          threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: {threads}
          block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
          registers_per_core_limit: 65536 registers_per_block_limit: 65536
          shared_memory_per_block: 49152 shared_memory_per_block_optin: {shared}
          shared_memory_per_core: {shared} l2_cache_size: 4000000
          device_memory_size: 16000000000 memory_bandwidth: 320000000000
        }}"""
    cards = topologies.get_topology_desc(name, "cuda", target_config=description, topology="1x1x1")
    return jax.sharding.SingleDeviceSharding(cards.devices[0])


def assembled(robot, capability: int) -> str:
    """What ptxas reports of the robot's kernel."""
    with mock.patch.object(vector, "_KERNELS", {}):
        step = vector.VectorEngine(robot.model, robot.substeps).step
        jax.eval_shape(step, initial_physics(robot.model), jax.numpy.zeros(robot.model.nu))
        (kernel,) = vector.kernels()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "step.ptx").write_text(cuda.ptx(kernel.program(1)))
        command = [_ptxas(), "-v", f"-arch=sm_{capability}", "step.ptx", "-o", "step.cubin"]
        report = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return ", ".join(re.findall(r"\d+ (?:bytes (?:stack|spill) \w+|registers)", report.stderr))


def _ptxas() -> str:
    if found := shutil.which("ptxas"):
        return found
    wheels = importlib.util.find_spec("nvidia").submodule_search_locations
    return str(next(path for root in wheels for path in Path(root).glob("*/bin/ptxas")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cards", type=int, nargs="+", choices=CARDS, default=list(CARDS))
    failed = False
    for capability in parser.parse_args().cards:
        for name, robot in (SHIPPED | ROBOTS).items():
            print(f"sm_{capability}, {name}: {assembled(robot(), capability)}", flush=True)
        for kind, engine in [*((kind, "vector") for kind in KINDS), ("flat", "mjx")]:
            program = lowered(kind, engine, "cuda", absent_card(capability))
            memory, wrong = program.compile().memory_analysis(), faults(program.as_text())
            megabytes = (memory.argument_size_in_bytes + memory.temp_size_in_bytes) / 1e6
            print(f"sm_{capability}, {kind} on {engine}: {megabytes:.0f} MB", *wrong, flush=True)
            failed |= bool(wrong)
    sys.exit(failed)


if __name__ == "__main__":
    main()
