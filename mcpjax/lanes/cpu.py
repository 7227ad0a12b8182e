"""A traced function as machine code for this processor, which JAX calls with no Python between."""

import contextlib
import contextvars
import ctypes
import functools
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax

from mcpjax.lanes import compiler
from mcpjax.lanes.handler import handler_source
from mcpjax.lanes.program import Program, Symbol
from mcpjax.waits import waiting

_LOADED: dict[str, Any] = {}
"""XLA keeps the address of each handler for good, so its code is never freed."""
_PENDING = contextvars.ContextVar[contextlib.ExitStack | None]("pending", default=None)
_LOADING = threading.Lock()
_SYMBOLS: dict[str, Symbol] = {}
"""What that code refers to. Addresses are filled in on loading, so cached code stays valid."""


class Processor(NamedTuple):
    name: str
    features: str
    """As LLVM spells them: "+avx2,+fma"."""

    @property
    def vectors(self) -> tuple[str, int]:
        """The widest instruction set that it has, and the lanes of that."""
        known = {"+avx512f": ("AVX-512", 16), "+avx2": ("AVX2", 8), "+sse2": ("SSE", 4)}
        known |= {"+neon": ("NEON", 4)}
        present = [found for flag, found in known.items() if flag in self.features.split(",")]
        return present[0] if present else ("no vector instructions", 1)


@functools.cache
def host() -> Processor:
    llvm = compiler.llvm()
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()
    # Every 64-bit Arm has NEON, but LLVM reports no features at all on a Mac.
    if llvm.get_process_triple().startswith(("arm64", "aarch64")) and "+neon" not in features:
        features = f"{features},+neon".lstrip(",")
    return Processor(llvm.get_host_cpu_name(), features)


def register(
    program: Program, block_size: int, processor: Processor | None = None, threaded: bool = True
) -> str:
    """The name for `jax.ffi.ffi_call` of a task on each `block_size` words of the first array."""
    processor = processor or host()
    symbols = {name: Symbol(x.ctypes.data, x) for name, x in program.arrays.items()}
    symbols |= program.symbols
    declarations = [f"@{name} = external global i8" for name in symbols]
    source = (
        "\n".join([*declarations, *program.definitions.values(), ""])
        + "define internal void @task(ptr %buffers, i64 %block, i64 %size, ptr noalias %scratch)"
        f' noinline "min-legal-vector-width"="{32 * program.width}" {{\n'
        f"{program.variables}\n{program.instructions}\nret void\n}}\n"
        + handler_source(block_size, 4 * program.width * program.scratch_size, threaded)
    )
    # Named by its source, so that JAX's cache stays right and like hosts compile one program.
    name = f"lanes_{compiler.digest(source)}"

    @waiting("Compiling generated code")
    def load() -> None:
        with _LOADING:
            if name not in _LOADED:
                _load(name, source, processor, symbols)

    if (pending := _PENDING.get()) is None:
        load()
    else:
        pending.callback(load)
    return name


@contextlib.contextmanager
def compiling_afterwards() -> Iterator[None]:
    """Let tracing go on while another thread has the compiler. Nothing in here may run the code."""
    with contextlib.ExitStack() as pending:
        pending.callback(_PENDING.reset, _PENDING.set(pending))
        yield


def _load(name: str, source: str, processor: Processor, symbols: dict[str, Symbol]) -> None:
    host()
    llvm = compiler.llvm()
    target = llvm.Target.from_default_triple()
    machine = target.create_target_machine(processor.name, processor.features, opt=1, jit=True)
    file = f"{name}-{compiler.digest(repr((processor, llvm.llvm_version_info)))}.o"
    code = compiler.cached(file, lambda: machine.emit_object(compiler.tidied(source, machine)))
    for symbol, found in symbols.items():
        llvm.add_symbol(symbol, _SYMBOLS.setdefault(symbol, found).address)
    loader = _LOADED[name] = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    loader.add_object_file(llvm.ObjectFileRef.from_data(code))
    loader.finalize_object()
    handler = ctypes.CFUNCTYPE(None)(loader.get_function_address("handler"))
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler), platform="cpu")
