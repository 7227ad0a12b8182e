"""JAX's random bits from one native function, where XLA makes each draw a loop of its own."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from mcpjax.lanes import cpu
from mcpjax.lanes.program import current
from mcpjax.lanes.rows import over_rows
from mcpjax.lanes.values import Value

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = 0x1BD11BDA


def threefry(*key_and_counter: Array) -> tuple[Array, Array]:
    words = jnp.stack(jnp.broadcast_arrays(*key_and_counter), axis=-1)
    result = jax.ShapeDtypeStruct((*words.shape[:-1], 2), jnp.uint32)
    bits: Any = jax.ffi.ffi_call(_target(), result)(words)
    return bits[..., 0], bits[..., 1]


@functools.cache
def _target() -> str:
    # Waking another thread would take longer than the work.
    width = cpu.host().vectors[1]
    return cpu.register(over_rows(_rounds, 4, width), 4 * width, threaded=False)


def _rounds(row: Sequence[Value]) -> list[Value]:
    """Threefry-2x32 with 20 rounds (Salmon et al. 2011)."""
    program = current()
    words = f"<{program.width} x i32>"

    def op(name: str, a: str, b: str | int) -> str:
        b = b if isinstance(b, str) else f"splat (i32 {b})"
        return program.compute(f"{name} {words} {a}, {b}")

    k0, k1, a, b = (program.compute(f"bitcast {program.floats} {x.name} to {words}") for x in row)
    keys = k0, k1, op("xor", op("xor", k0, k1), _PARITY)
    a, b = op("add", a, k0), op("add", b, k1)
    for group in range(1, 6):
        for bits in _ROTATIONS[(group - 1) % 2]:
            a = op("add", a, b)
            b = op("xor", a, op("or", op("shl", b, bits), op("lshr", b, 32 - bits)))
        a = op("add", a, keys[group % 3])
        b = op("add", op("add", b, keys[(group + 1) % 3]), group)
    return [Value(program.compute(f"bitcast {words} {x} to {program.floats}")) for x in (a, b)]
