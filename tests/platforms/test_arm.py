"""NEON code under qemu, as a Mac and as Linux would load it. `.ci/platforms arm` runs these.

JAX runs on this machine, and hands each call of generated code to `arm_driver.py`.
"""

import os
import pickle
import subprocess
import threading
from pathlib import Path

import jax
import llvmlite.binding as llvm
import numpy as np
import pytest

from mcpjax.lanes import compiler, cpu, dense, handler, selftest, threefry
from tests.lanes.test_dense import assert_as_in_plain_jax
from tests.platforms.robots import CASES, assert_steps_as_mujoco

pytestmark = pytest.mark.emulated
SYSTEMS = {
    "mac": ("arm64-apple-darwin24.0.0", cpu.Processor("apple-m1", "+neon")),
    "linux": ("aarch64-unknown-linux-gnu", cpu.Processor("neoverse-n1", "+neon")),
}


class Emulator:
    def __init__(self, process):
        self._process, self._lock, self._objects, self.calls = process, threading.Lock(), {}, 0
        pickle.dump((handler.OFFSETS, handler.ARGUMENTS), process.stdin)

    def load(self, triple, name, source, processor, symbols):
        machine = llvm.Target.from_triple(triple).create_target_machine(*processor, opt=1, jit=True)
        arrays = tuple((symbol, x.owner.tobytes()) for symbol, x in symbols.items())
        code = machine.emit_object(compiler.tidied(source, machine))
        cpu._LOADED[name] = self._objects[name] = triple, code, arrays

    def ffi_call(self, name, results, **_):
        shapes, structure = jax.tree.flatten(results)

        def run(*arguments):
            blanks = [np.full(x.shape, np.nan, "f") for x in shapes]
            buffers = [
                [(x.shape, np.asarray(x).tobytes()) for x in side] for side in (arguments, blanks)
            ]
            with self._lock:
                pickle.dump((*self._objects[name], *buffers), self._process.stdin)
                self._process.stdin.flush()
                answer, self.calls = pickle.load(self._process.stdout), self.calls + 1
            pairs = zip(answer, shapes, strict=True)
            return structure.unflatten(np.frombuffer(b, x.dtype).reshape(x.shape) for b, x in pairs)

        return lambda *arguments: jax.pure_callback(run, results, *arguments)


def forget_generated_code():
    for cached in (dense._forward, dense._backward, threefry._target):
        cached.cache_clear()
    jax.clear_caches()


@pytest.fixture
def arm(request, monkeypatch):
    triple, processor = SYSTEMS[getattr(request, "param", "mac")]
    python = Path(os.environ["PLATFORMS"], "arm")
    qemu = ["qemu-aarch64-static", "-cpu", "max", "-L", "/usr/aarch64-linux-gnu"]
    command = [*qemu, "-E", f"LD_LIBRARY_PATH={python}/lib", python / "bin/python3.11", "-I"]
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [*command, Path(__file__).with_name("arm_driver.py")], **pipes
    ) as process:
        emulator = Emulator(process)
        monkeypatch.setattr(cpu, "host", lambda: processor)
        monkeypatch.setattr(cpu, "_load", lambda *code: emulator.load(triple, *code))
        monkeypatch.setattr(cpu, "_LOADED", {})
        monkeypatch.setattr(jax.ffi, "ffi_call", emulator.ffi_call)
        monkeypatch.setattr("mcpjax.physics.vector.engine._KERNELS", {})
        forget_generated_code()
        yield
        forget_generated_code()
    assert emulator.calls and process.returncode == 0


@pytest.mark.parametrize("name", CASES)
def test_a_mac_steps_as_mujoco_does(name, arm):
    assert_steps_as_mujoco(name)


@pytest.mark.parametrize("arm", ["linux"], indirect=True)
def test_linux_steps_as_mujoco_does(arm):
    assert_steps_as_mujoco("ant")


@pytest.mark.parametrize("arm", SYSTEMS, indirect=True)
def test_the_dense_layers_and_the_random_bits_are_jaxs(arm):
    assert_as_in_plain_jax(70, [(1, 27, 48), (1, 48, 18), (3, 6, 2)], ["elu", "tanh", "silu"])
    assert selftest._compare() == b""
