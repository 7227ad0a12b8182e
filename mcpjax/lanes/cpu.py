"""A traced function as machine code for this processor, which JAX calls with no Python between."""

import contextlib
import ctypes
import functools
import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import llvmlite
import llvmlite.binding as llvm
import numpy as np

from mcpjax.cache import cache_folder
from mcpjax.lanes.control import loop
from mcpjax.lanes.handler import handler_source
from mcpjax.lanes.memory import Pointer, flatten, unflatten
from mcpjax.lanes.program import Program, tracing
from mcpjax.lanes.values import BLOCK, SIZE, Value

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
        self._structure: Any = None

        def on_row(row: Sequence[Value]) -> list[Any]:
            results = function(*unflatten(examples, row))
            leaves, self._structure = jax.tree.flatten(results)
            self._shapes = [np.shape(x) for x in leaves]
            return flatten(results)

        inputs = sum(math.prod(x.shape) for x in jax.tree.leaves(examples))
        self._name = register_rows(on_row, inputs, processor)

    def __call__(self, *arguments: Any) -> Any:
        row = jnp.concatenate([jnp.ravel(x) for x in jax.tree.leaves(arguments)], dtype=jnp.float32)
        sizes = [math.prod(shape) for shape in self._shapes]
        result = jax.ShapeDtypeStruct((sum(sizes),), jnp.float32)
        flat = jax.ffi.ffi_call(self._name, result, vmap_method="broadcast_all")(row)
        parts = jax.lax.split(flat, sizes)
        return self._structure.unflatten(map(jnp.reshape, parts, self._shapes))


def register_rows(
    function: Callable[[Sequence[Value]], Sequence[Any]],
    inputs: int,
    processor: Processor | None = None,
    threaded: bool = True,
) -> str:
    """A target that maps each row of `inputs` words to a row of results, a row in each lane."""
    width = (processor or host()).vectors[1]

    def each_word(array: Pointer, lanes: Pointer, columns: int) -> Iterator[tuple[Any, Any]]:
        # Lanes past the end of the batch repeat its last row.
        for lane in loop(width):
            row = (BLOCK * width + lane).at_most(SIZE // inputs + -1)
            for column in loop(columns):
                yield array + (row * columns + column), lanes + (column * width + lane)

    with tracing(width) as program:
        buffers, lanes = Pointer.buffers(), Pointer.scratch(inputs * width)
        for in_row, in_lane in each_word(next(buffers), lanes, inputs):
            in_lane.copy(in_row)
        results = function([(lanes + i * width).vector() for i in range(inputs)])
        lanes = Pointer.scratch(len(results) * width)
        for i, result in enumerate(results):
            (lanes + i * width).store(result)
        for in_row, in_lane in each_word(next(buffers), lanes, len(results)):
            in_row.copy(in_lane)
    return register(program, width * inputs, processor, threaded)


def register(
    program: Program, block_size: int, processor: Processor | None = None, threaded: bool = True
) -> str:
    """The name for `jax.ffi.ffi_call` of a task on each `block_size` words of the first array."""
    processor = processor or host()
    source = (
        f"{program.constants}\n"
        "define internal void @task(ptr %buffers, i64 %block, i64 %size, ptr noalias %scratch)"
        f' noinline "min-legal-vector-width"="{32 * program.width}" {{\n'
        f"{program.body}\nret void\n}}\n"
        + handler_source(block_size, 4 * program.width * program.scratch_size, threaded)
    )
    # Named by its source, so that JAX's cache stays right and like hosts compile one program.
    name = f"lanes_{_digest(source)}"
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
    made_with = _digest(repr((processor, llvmlite.__version__)))
    code = _cached(f"{name}-{made_with}", lambda: object_code(source, machine))
    loader = _LOADED[name] = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    loader.add_object_file(llvm.ObjectFileRef.from_data(code))
    loader.finalize_object()
    handler = ctypes.CFUNCTYPE(None)(loader.get_function_address("handler"))
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler), platform="cpu")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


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
