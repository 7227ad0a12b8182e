"""What this machine has, and how each engine fares on it."""

import importlib.metadata
import os
import platform
import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator, Sequence

import jax
import numpy as np

from mcpjax import hardware
from mcpjax.caches import use_compile_cache
from mcpjax.config.settings import task_config
from mcpjax.lanes import selftest
from mcpjax.physics.choice import candidates, device_for
from mcpjax.physics.engine import Inputs, initial_physics
from mcpjax.physics.trial import examine
from mcpjax.task.engines import make_environment

_PACKAGES = re.compile(r"mcpjax|jax(lib|-cuda.*)?|libtpu|mujoco(-mjx)?|warp-lang|llvmlite|numpy")
_PLUGIN = re.compile(r"jax-cuda\d+-pjrt")
_VARIABLES = ("JAX_", "XLA_", "MCPJAX_", "CUDA_VISIBLE_DEVICES")


def diagnosis(engines: Sequence[str]) -> Iterator[str]:
    """Line by line, so that what came before is not lost with a library that crashes."""
    found = {(x.name or "").replace("_", "-"): x for x in importlib.metadata.distributions()}
    installed = {name: x.version for name, x in found.items() if _PACKAGES.fullmatch(name)}
    yield f"system    {platform.platform()}, Python {platform.python_version()}"
    yield f"packages  {', '.join(sorted(map(' '.join, installed.items())))}"
    if len(plugins := sorted(filter(_PLUGIN.fullmatch, installed))) > 1:
        yield f"warning   JAX loads both {' and '.join(plugins)}. Uninstall one, with its plugin."
    settings = (f"{k}={x}" for k, x in sorted(os.environ.items()) if k.startswith(_VARIABLES))
    yield f"settings  {' '.join(settings)}"
    if shutil.which("nvidia-smi"):
        yield f"nvidia    {_cards()}"
    try:
        kinds = Counter(device.device_kind for device in jax.devices())
    except (RuntimeError, AssertionError) as error:
        yield f"devices   JAX cannot start: {error}"
        return
    yield f"devices   {', '.join(f'{count} x {kind}' for kind, count in kinds.items())}"
    yield f"cpu       {_cpu()}. {selftest.obstacle()}".rstrip(". ")
    yield f"auto      {', then '.join(candidates('auto'))}"
    use_compile_cache()
    for engine in engines:
        yield f"{engine:<10}{_verdict(engine)}"


def processors() -> str:
    """Name what training runs on, such as "8 cores with NEON"."""
    return hardware.device().device_kind if hardware.has_accelerator() else _cpu()


def _cpu() -> str:
    cores = hardware.usable_cores()
    return f"{cores} {'cores' if cores > 1 else 'core'} with {selftest.instruction_set()}"


def _cards() -> str:
    """As the driver sees them, which JAX may not."""
    query = ["nvidia-smi", "--query-gpu=name,driver_version,memory.free", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    return "; ".join((answer.stdout + answer.stderr).strip().splitlines())


def _verdict(engine: str) -> str:
    ant = task_config(
        "ant", engine, {"integrator": "euler", "substeps": 10, "line_search_iterations": 8}
    )
    try:
        with jax.default_device(device_for(engine)):
            envs = 4096 if hardware.has_accelerator() else 256
            simulation = make_environment(ant.task, engine).simulation
            assert simulation
            starts = jax.tree.map(
                lambda x: np.stack([x] * 16), initial_physics(simulation.engine.model)
            )
            found = examine(simulation.engine, Inputs(starts, None, {}), envs)
            device = hardware.device().device_kind
    except Exception as error:  # Whatever it is, it belongs in the report.
        return f"does not start. {type(error).__name__}: {' '.join(str(error).split())[:500]}"
    agrees = "DIFFERS from" if found.fault else "agrees with"
    return (
        f"starts, and {agrees} MuJoCo C (median error {found.median_error:.0e}); "
        f"{found.steps_per_second:,.0f} steps/s with {envs:,} Ants on {device}. {found.fault}"
    ).rstrip(". ")
