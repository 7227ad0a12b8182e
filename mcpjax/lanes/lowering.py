"""Native code in place of two of JAX's operations, in the programs that training compiles on a CPU.

The results are the same. XLA compiles a kernel for each piece of a split, and about ten for each
random draw, and those are half of an update's.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core.primitives import threefry2x32_p
from jax.interpreters import mlir
from jaxtyping import Array

from mcpjax.lanes import cpu, selftest
from mcpjax.lanes.memory import Pointer
from mcpjax.lanes.program import tracing
from mcpjax.lanes.threefry import threefry

_MANY_PIECES = 8


def lower(traced: jax.stages.Traced) -> jax.stages.Lowered:
    """`traced.lower()`, with those two replaced. Nothing else that the process compiles changes."""
    if jax.default_backend() != "cpu" or selftest.obstacle():
        return traced.lower()
    replaced: dict[Any, Any] = {threefry2x32_p: threefry, jax.lax.split_p: _split}
    rules: Any = tuple((primitive, mlir.lower_fun(own)) for primitive, own in replaced.items())
    return traced.lower(_private_parameters=mlir.LoweringParameters(override_lowering_rules=rules))


def _split(x: Array, *, sizes: Sequence[int], axis: int) -> Any:
    sizes = tuple(map(int, sizes))
    if x.ndim > 1 or x.dtype != jnp.float32 or len(sizes) < _MANY_PIECES or not all(sizes):
        bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
        return [jax.lax.slice_in_dim(x, start, end, axis=axis) for start, end in bounds]
    pieces = [jax.ShapeDtypeStruct((size,), x.dtype) for size in sizes]
    return jax.ffi.ffi_call(_splitter(sizes), pieces)(x)


@functools.cache
def _splitter(sizes: tuple[int, ...]) -> str:
    with tracing(1) as program:
        whole, *pieces = itertools.islice(Pointer.buffers(), 1 + len(sizes))
        for piece, size in zip(pieces, sizes, strict=True):
            piece.copy(whole, size)
            whole += size
    return cpu.register(program, sum(sizes), threaded=False)
