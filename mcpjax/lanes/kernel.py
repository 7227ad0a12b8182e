"""A traced function as an operation of JAX, compiled for the device that it is to run on."""

import contextlib
import functools
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir
from jaxtyping import Array, Float

from mcpjax.hardware import has_accelerator
from mcpjax.lanes import cpu, cuda
from mcpjax.lanes.memory import flatten, unflatten
from mcpjax.lanes.program import Program
from mcpjax.lanes.rows import over_rows
from mcpjax.lanes.values import Value
from mcpjax.waits import shown_by, waiting


class Kernel:
    """`function` as a JAX function of float32 pytrees. Under `vmap`, each lane takes a row.

    `function` is traced with arrays of traced scalars in the shapes of `examples`, once for each
    width of lanes. `processor` stands in for this machine's CPU. A kernel is not `threaded` if
    waking another thread would take longer than its work.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *examples: Any,
        processor: cpu.Processor | None = None,
        threaded: bool = True,
    ) -> None:
        self._threaded = threaded
        self._function, self._examples, self._processor = function, examples, processor
        self._inputs = sum(math.prod(x.shape) for x in jax.tree.leaves(examples))
        self._programs: dict[int, Program] = {}
        # The shapes of the results come from a trace, so it is the one most likely to be needed.
        self.program(1 if has_accelerator() else self._cpu_lanes)
        self._sizes = [math.prod(shape) for shape in self._shapes]

    def __call__(self, *arguments: Any) -> Any:
        row = jnp.concatenate([jnp.ravel(x) for x in jax.tree.leaves(arguments)], dtype=jnp.float32)
        parts = jax.lax.split(_rows_p.bind(row, kernel=self), self._sizes)
        return self._structure.unflatten(map(jnp.reshape, parts, self._shapes))

    @waiting("Generating code for the model")
    def program(self, width: int) -> Program:
        if width not in self._programs:
            self._programs[width] = over_rows(self._on_row, self._inputs, width)
        return self._programs[width]

    def compile_ahead(self) -> None:
        """Begin to compile it for the CPU on another thread. LLVM lets Python run meanwhile."""
        if not has_accelerator():
            threading.Thread(target=self._try_to_compile).start()

    def _try_to_compile(self) -> None:
        # The thread that needs the kernel meets any failure again, and reports it.
        with contextlib.suppress(Exception), shown_by(lambda line: None):
            self._cpu_target  # noqa: B018

    def _on_row(self, row: Sequence[Value]) -> list[Any]:
        results = self._function(*unflatten(self._examples, row))
        leaves, structure = jax.tree.flatten(results)
        self._structure: Any = structure
        self._shapes = [np.shape(x) for x in leaves]
        return flatten(results)

    @property
    def _cpu_lanes(self) -> int:
        return (self._processor or cpu.host()).vectors[1]

    @functools.cached_property
    def _cpu_target(self) -> str:
        width = self._cpu_lanes
        return cpu.register(
            self.program(width), width * self._inputs, self._processor, self._threaded
        )

    def _results(self, rows: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((*rows.shape[:-1], sum(self._sizes)), jnp.float32)


def _on_cpu(rows: Float[Array, "*rows inputs"], kernel: Kernel) -> Any:
    return jax.ffi.ffi_call(kernel._cpu_target, kernel._results(rows))(rows)


def _on_cuda(rows: Float[Array, "*rows inputs"], kernel: Kernel) -> Any:
    return cuda.launch(cuda.ptx(kernel.program(1)), rows, kernel._results(rows))


def _batched(arguments: Any, axes: Any, kernel: Kernel) -> tuple[Array, int]:
    return _rows_p.bind(jnp.moveaxis(arguments[0], axes[0], 0), kernel=kernel), 0


_rows_p = Primitive("lanes")
_rows_p.def_impl(jax.jit(_rows_p.bind, static_argnames="kernel"))
_rows_p.def_abstract_eval(lambda rows, kernel: rows.update(shape=kernel._results(rows).shape))
batching.primitive_batchers[_rows_p] = _batched
mlir.register_lowering(_rows_p, mlir.lower_fun(_on_cpu, multiple_results=False), platform="cpu")
mlir.register_lowering(_rows_p, mlir.lower_fun(_on_cuda, multiple_results=False), platform="cuda")
