"""A task of one lane as a CUDA kernel, with a thread for each block of its work.

Threads take their own branches, so none of them visits a contact that only its neighbours have.
"""

import math
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from mcpjax.errors import EngineFailure
from mcpjax.hardware import OLDEST_CARD
from mcpjax.lanes import compiler
from mcpjax.lanes.program import Program

THREADS = 32
_OPTIONS = ("--nvptx-prec-divf32=0", "--nvptx-prec-sqrtf32=0")
"""The card's own quotients and roots are within 2 ulp. Exact ones are calls of a subroutine."""


def ptx(program: Program) -> str:
    """From the cache if it is there, in which case llvmlite is not needed."""
    source, name = _source(program), ptx_file(program)
    try:
        return compiler.cached(name, lambda: _assembly(source).encode()).decode()
    except EngineFailure as error:
        raise EngineFailure(
            f"{error} Or run `mcpjax ptx` on a machine that has it, and copy its file to "
            f"{compiler.cache_file(name) or name}."
        ) from None


def ptx_file(program: Program) -> str:
    """Its name in the cache, which is the same on every machine."""
    return f"lanes_{compiler.digest(repr((_source(program), OLDEST_CARD, _OPTIONS)))}.ptx"


def launch_shape(rows: int) -> tuple[int, int]:
    """Return the number of blocks, and of threads in each."""
    return -(-rows // THREADS), THREADS


def launch(code: str, rows: Float[Array, "*rows inputs"], results: jax.ShapeDtypeStruct) -> Any:
    """XLA loads the code itself, so that the launch can be part of a CUDA graph."""
    count = math.prod(rows.shape[:-1])
    blocks, threads = launch_shape(count)
    sizes = {"grid_x": blocks, "block_x": threads, "shared_mem_bytes": 0}
    sizes |= dict.fromkeys(("grid_y", "grid_z", "block_y", "block_z"), 1)
    call = jax.ffi.ffi_call("__gpu$xla.gpu.ptx", results)
    attributes = {name: np.int32(size) for name, size in sizes.items()}
    kernel = {"name": "rows", "kernel_type": "ptx", "kernel_data": code}
    return call(rows, np.array([count], np.int32), **kernel, **attributes)


def _source(program: Program) -> str:
    if program.symbols:
        raise EngineFailure("A CUDA kernel cannot call MuJoCo C, as this model's step does.")
    constants = "\n".join(
        f"@{name} = private constant [{x.size} x i32] "
        f"[{', '.join(f'i32 {word}' for word in x.view(np.int32).flat)}]"
        for name, x in program.arrays.items()
    )
    return f"""{constants}
define ptx_kernel void @rows(ptr noalias readonly %argument, ptr %count.at, ptr noalias %result)
    "denormal-fp-math-f32"="preserve-sign" "nvvm.maxntid"="{THREADS}" {{
  %buffers = alloca [2 x ptr]
  %scratch = alloca [{program.scratch_size} x float], align 16
  {program.variables}
  %result.at = getelementptr ptr, ptr %buffers, i64 1
  store ptr %argument, ptr %buffers
  store ptr %result, ptr %result.at
  %group = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %threads = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %first = mul i32 %group, %threads
  %row = add i32 %first, %thread
  %block = zext i32 %row to i64
  %count = load i32, ptr %count.at
  %needed = icmp ult i32 %row, %count
  br i1 %needed, label %work, label %done
work:
  {program.instructions}
  br label %done
done:
  ret void
}}"""


def _assembly(source: str) -> str:
    llvm = compiler.llvm()
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    for option in _OPTIONS:
        llvm.set_option("", option)
    target = llvm.Target.from_triple("nvptx64-nvidia-cuda")
    machine = target.create_target_machine(f"sm_{OLDEST_CARD}", opt=2)
    return str(machine.emit_assembly(compiler.tidied(source, machine)))
