import shutil
import subprocess

import jax
import llvmlite.binding as llvm
import numpy as np
import pytest

from benchmarks.robots import ROBOTS
from mcpjax.caches import cache_folder
from mcpjax.lanes import compiler, cpu, handler, lowering
from mcpjax.physics.engine import initial_physics
from mcpjax.physics.vector.engine import VectorEngine


@pytest.mark.skipif(not shutil.which("cc"), reason="only a C compiler can read the header")
def test_the_offsets_are_those_of_jaxlibs_header(tmp_path):
    major, minor = handler.API_VERSION
    claims = [f"XLA_FFI_API_MAJOR == {major} && XLA_FFI_API_MINOR >= {minor}"]
    claims += [f"XLA_FFI_Extension_Metadata == {handler.METADATA}"]
    for struct, fields in (handler.OFFSETS | handler.ARGUMENTS).items():
        claims += [f"offsetof({struct}, {field}) == {offset}" for field, offset in fields.items()]
    lines = ["#include <stddef.h>", '#include "xla/ffi/api/c_api.h"']
    lines += [f'static_assert({claim}, "");' for claim in claims]
    (source := tmp_path / "offsets.cc").write_text("\n".join(lines))
    command = ["cc", "-fsyntax-only", "-std=c++17", "-I", jax.ffi.include_dir(), source]
    compiled = subprocess.run(command, capture_output=True, text=True)
    assert compiled.returncode == 0, compiled.stderr


@pytest.mark.parametrize(
    ("features", "vectors"),
    [
        ("+sse2,+avx2,+avx512f", ("AVX-512", 16)),
        ("+sse2,+avx2,-avx512f", ("AVX2", 8)),
        ("+sse2,+avx,-avx2", ("SSE", 4)),
        ("+neon,+fp-armv8", ("NEON", 4)),
    ],
)
def test_the_lanes_follow_the_processor(features, vectors):
    assert cpu.Processor("any", features).vectors == vectors


@pytest.mark.slow
@pytest.mark.parametrize(
    ("triple", "processor", "register"),
    [
        ("x86_64-linux-gnu", cpu.Processor("znver4", "+avx512f"), "zmm"),
        ("aarch64-linux-gnu", cpu.Processor("generic", "+neon"), ".4s"),
    ],
)
def test_the_step_compiles_for_other_processors(triple, processor, register, monkeypatch):
    sources = []
    monkeypatch.setattr(cpu, "_load", lambda name, source, *_: sources.append(source))
    monkeypatch.setattr(cpu, "_LOADED", {})
    model = ROBOTS["hopper"]().model
    jax.jit(VectorEngine(model, 3, processor).step).lower(initial_physics(model), np.zeros(3))
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(triple).create_target_machine(*processor, opt=1)
    assert register in machine.emit_assembly(llvm.parse_assembly(sources[0]))


def test_code_is_cached_and_a_damaged_file_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert compiler.cached("name.o", lambda: b"first") == b"first"
    assert compiler.cached("name.o", lambda: b"second") == b"first"
    path = cache_folder() / "name.o"
    path.write_bytes(path.read_bytes()[:-1])
    assert compiler.cached("name.o", lambda: b"third") == b"third"


def test_random_bits_are_jaxs_own():
    def draws(key):
        keys = jax.random.split(jax.random.fold_in(key, 7), 13)
        return keys, jax.vmap(lambda key: jax.random.bits(key, (5, 3)))(keys), jax.random.bits(key)

    key = jax.random.PRNGKey(2**31 - 5)
    lowered = lowering.lower(jax.jit(draws).trace(key))
    assert "custom_call @lanes_" in lowered.as_text()
    assert "custom_call" not in jax.jit(draws).lower(key).as_text()
    jax.tree.map(np.testing.assert_array_equal, lowered.compile()(key), draws(key))


@pytest.mark.parametrize("shape", [(45,), (2, 45)])
def test_a_split_gives_the_same_pieces(shape):
    def pieces(x):
        return jax.lax.split(x, range(1, 10), axis=x.ndim - 1)

    x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    lowered = lowering.lower(jax.jit(pieces).trace(x))
    assert ("custom_call" in lowered.as_text()) == (x.ndim == 1)
    jax.tree.map(np.testing.assert_array_equal, lowered.compile()(x), pieces(x))
