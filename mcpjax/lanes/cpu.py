"""A traced function as machine code for this processor, which JAX calls with no Python between."""

import contextlib
import ctypes
import functools
import hashlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import llvmlite
import llvmlite.binding as llvm
import numpy as np

from mcpjax.cache import cache_folder
from mcpjax.lanes.handler import handler_source
from mcpjax.lanes.memory import flatten, load_inputs, store_outputs, unflatten
from mcpjax.lanes.program import Program, tracing

_LOADED: dict[str, Any] = {}
"""XLA keeps the address of each handler for good, so its code is never freed."""


class Processor(NamedTuple):
    name: str
    features: str
    """As LLVM spells them: "+avx2,+fma"."""

    @property
    def vectors(self) -> tuple[str, int]:
        """The widest instruction set that it has, and the lanes of that."""
        known = {"+avx512f": ("AVX-512", 16), "+avx2": ("AVX2", 8), "+sse2": ("SSE", 4)}
        present = [found for flag, found in known.items() if flag in self.features.split(",")]
        return present[0] if present else ("NEON", 4)


@functools.cache
def host() -> Processor:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return Processor(llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


class Kernel:
    """`function` as a JAX function of float32 pytrees. Under `vmap`, each lane takes a row.

    `function` is traced once, with arrays of traced scalars in the shapes of `examples`.
    """

    def __init__(
        self, function: Callable[..., Any], *examples: Any, processor: Processor | None = None
    ) -> None:
        processor = processor or host()
        inputs = sum(math.prod(x.shape) for x in jax.tree.leaves(examples))
        with tracing(processor.vectors[1]) as program:
            results = function(*unflatten(examples, load_inputs(inputs)))
            store_outputs(flat := flatten(results))
        self._shapes, self._structure = jax.tree.flatten(results)
        self._shapes, self._outputs = [np.shape(x) for x in self._shapes], len(flat)
        self._name = register(program, inputs, len(flat), processor)

    def __call__(self, *arguments: Any) -> Any:
        row = jnp.concatenate([jnp.ravel(x) for x in jax.tree.leaves(arguments)], dtype=jnp.float32)
        result = jax.ShapeDtypeStruct((self._outputs,), jnp.float32)
        flat = jax.ffi.ffi_call(self._name, result, vmap_method="broadcast_all")(row)
        parts = jax.lax.split(flat, [math.prod(shape) for shape in self._shapes])
        return self._structure.unflatten(map(jnp.reshape, parts, self._shapes))


def register(
    program: Program, inputs: int, outputs: int, processor: Processor, threaded: bool = True
) -> str:
    """The name by which `jax.ffi.ffi_call` finds it. It maps rows of 32-bit words to rows."""
    source = (
        f"{program.constants}\n"
        "define internal void @block(ptr noalias %in, ptr noalias %out, ptr noalias %scratch)"
        f' noinline "min-legal-vector-width"="{32 * program.width}" {{\n'
        f"{program.body}\nret void\n}}\n"
        + handler_source(program.width, inputs, outputs, program.scratch_size, threaded)
    )
    # Named by all that it is made from, so that both our cache and JAX's stay right.
    made_from = repr((source, processor, llvmlite.__version__))
    name = f"lanes_{hashlib.sha256(made_from.encode()).hexdigest()[:32]}"
    if name not in _LOADED:
        _load(name, source, processor)
    return name


def object_code(source: str, machine: llvm.TargetMachine) -> bytes:
    module = llvm.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    # Tracing has already folded constants and shared subexpressions. LLVM's other passes would
    # take seconds to find little more.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_aggressive_dce_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(1)))
    return bytes(machine.emit_object(module))


def _load(name: str, source: str, processor: Processor) -> None:
    host()
    target = llvm.Target.from_default_triple()
    machine = target.create_target_machine(processor.name, processor.features, opt=1, jit=True)
    code = _cached(name, lambda: object_code(source, machine))
    loader = _LOADED[name] = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    loader.add_object_file(llvm.ObjectFileRef.from_data(code))
    loader.finalize_object()
    handler = ctypes.CFUNCTYPE(None)(loader.get_function_address("handler"))
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler), platform="cpu")


def _cached(name: str, make: Callable[[], bytes]) -> bytes:
    """A file begins with the digest of its code, so that one that is cut short is never run."""
    if not (folder := cache_folder()):
        return make()
    path = folder / f"{name}.o"
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:
            return stored[32:]
    code = make()
    with contextlib.suppress(OSError):
        path.write_bytes(hashlib.sha256(code).digest() + code)
    return code
