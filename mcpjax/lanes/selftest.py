"""Whether generated code may run on this machine. If it may not, everything runs in plain JAX."""

import functools
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core.primitives import threefry2x32_p

from mcpjax import hardware
from mcpjax.errors import EngineFailure
from mcpjax.lanes import compiler, cpu, dense
from mcpjax.lanes.threefry import threefry

SWITCH = "MCPJAX_NO_GENERATED_CODE"
"""The environment variable that turns generated code off."""


def switched_off() -> str:
    """Return a sentence that says so, if the user has turned generated code off."""
    return f"{SWITCH} is set." if os.environ.get(SWITCH, "0") not in ("", "0") else ""


def obstacle() -> str:
    """Say why generated code cannot run on this CPU. The answer is empty if it can."""
    return switched_off() or _failure()


def instruction_set() -> str:
    """Return the name of what training computes with on this CPU, such as AVX2."""
    return "plain JAX" if obstacle() else cpu.host().vectors[0]


@functools.cache
def _failure() -> str:
    try:
        sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
        machine = cpu.host(), compiler.llvm().llvm_version_info, jax.__version__, sources
        # The caller may be tracing, and a new thread is not.
        with ThreadPoolExecutor(1) as thread:
            name = f"passed-{compiler.digest(repr(machine))}"
            compiler.cached(name, lambda: thread.submit(_compare).result())
    except EngineFailure as error:
        return str(error)
    except (RuntimeError, OSError) as error:
        return "Generated code fails on this machine: " + str(error).strip().partition("\n")[0]
    return ""


def _compare() -> bytes:
    """Compare a small layer, its gradient and some random bits with JAX's own."""
    random = np.random.default_rng(0)
    x, kernel, bias = (random.normal(size=s).astype("f") for s in ((32, 3), (1, 3, 16), (1, 16)))
    words = random.integers(2**32, size=(4, 19), dtype=np.uint32)

    def results(layer: Any, draw: Any, *weights: Any) -> Any:
        y, pull_back = jax.vjp(layer, *weights)
        return y, pull_back(y), draw(*words)

    def generated(kernel: Any, bias: Any) -> Any:
        return dense.layers(jnp.asarray(x), [(kernel, bias)], ["tanh"])[:, 0]

    def plain(kernel: Any, bias: Any) -> Any:
        return jnp.tanh(x @ kernel[0] + bias)

    def both(*weights: Any) -> Any:
        expected = results(plain, threefry2x32_p.bind, *weights)
        return results(generated, threefry, *weights), expected

    with jax.default_device(hardware.cpu()):
        options = {"xla_backend_optimization_level": 0}
        found, expected = map(
            jax.tree.leaves, jax.jit(both, compiler_options=options)(kernel, bias)
        )
    pairs = zip(found, expected, strict=True)
    if not all(np.allclose(np.float64(a), np.float64(b), rtol=0, atol=1e-3) for a, b in pairs):
        raise EngineFailure("Generated code gives other results than JAX on this machine.")
    return b""
