"""LLVM, and the cache of what it makes. It is imported only when there is code to compile."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mcpjax.caches import cache_folder
from mcpjax.errors import EngineFailure


def llvm() -> Any:
    try:
        import llvmlite.binding
    except ImportError:
        raise EngineFailure("Generating code needs LLVM: pip install llvmlite.") from None
    except OSError as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise EngineFailure(f"Generating code needs LLVM, which does not load: {reason}.") from None
    return llvmlite.binding


def tidied(source: str, machine: Any) -> Any:
    """A module for that machine, with its variables in registers and no dead code."""
    binding = llvm()
    module = binding.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    # Tracing has already folded constants and shared subexpressions. LLVM's other passes would
    # take seconds to find little more.
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_aggressive_dce_pass()
    tuning = binding.create_pipeline_tuning_options(1)
    passes.run(module, binding.create_pass_builder(machine, tuning))
    return module


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def cache_file(name: str) -> Path | None:
    folder = cache_folder()
    return folder and folder / name


def cached(name: str, make: Callable[[], bytes]) -> bytes:
    """A file begins with the digest of its code, so that one that is cut short is never run."""
    if not (path := cache_file(name)):
        return make()
    with contextlib.suppress(OSError):
        heading, _, code = path.read_bytes().partition(b"\n")
        if heading == _heading(code):
            return code
    code = make()
    with contextlib.suppress(OSError):
        path.write_bytes(_heading(code) + b"\n" + code)
    return code


def _heading(code: bytes) -> bytes:
    """To ptxas it is a comment."""
    return f"// sha256 {hashlib.sha256(code).hexdigest()}".encode()
