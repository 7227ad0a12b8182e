"""Runs under qemu, in a Python for Arm. It loads generated code and calls it as XLA would.

Each request on its input is a pickle of an object file, the arrays that this refers to, and the
shapes and bytes of the arguments and of the results. The answer is the bytes of the results.
"""

import ctypes
import functools
import pickle
import sys

import llvmlite.binding as llvm

OFFSETS, ARGUMENTS = pickle.load(sys.stdin.buffer)
KEPT = []
"""All that the loaded code has the address of."""


def address(content):
    KEPT.append(memory := ctypes.create_string_buffer(content, len(content) + 1))
    return ctypes.addressof(memory)


def words(*numbers):
    return address(b"".join(number.to_bytes(8, "little") for number in numbers))


def struct(name, fields):
    content = [0] * 32
    for field, value in fields.items():
        content[OFFSETS[name][field] // 8] = value
    return words(*content)


def function(body):
    KEPT.append(callback := ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(body))
    return ctypes.cast(callback, ctypes.c_void_p).value


def one_thread(arguments):
    place = arguments + ARGUMENTS["XLA_FFI_ThreadPool_NumThreads_Args"]["num_threads"]
    ctypes.c_int64.from_address(ctypes.c_uint64.from_address(place).value).value = 1


@functools.cache
def load(triple, code, arrays):
    libc, prefix = ctypes.CDLL(None), "_" if "apple" in triple else ""
    for name in ("malloc", "free", "memcpy", "memset", "bzero"):
        llvm.add_symbol(prefix + name, ctypes.cast(getattr(libc, name), ctypes.c_void_p).value)
    for name, content in arrays:
        llvm.add_symbol(prefix + name, address(content))
    machine = llvm.Target.from_triple(triple).create_target_machine(opt=1, jit=True)
    KEPT.append(loader := llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine))
    loader.add_object_file(llvm.ObjectFileRef.from_data(code))
    loader.finalize_object()
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(loader.get_function_address("handler"))


def call(handler, arguments, results):
    finished, frame, places = [], {}, []
    for side, buffers in (("args", arguments), ("rets", results)):
        places = [address(content) for _, content in buffers]
        described = [
            struct("XLA_FFI_Buffer", {"data": place, "rank": len(shape), "dims": words(*shape)})
            for place, (shape, _) in zip(places, buffers, strict=True)
        ]
        frame |= {f"{side}.size": len(buffers), f"{side}.{side}": words(*described)}
    api = {
        "XLA_FFI_ThreadPool_NumThreads": function(one_thread),
        "XLA_FFI_Future_Create": function(lambda _: None),
        "XLA_FFI_Future_SetAvailable": function(finished.append),
    }
    handler(struct("XLA_FFI_CallFrame", frame | {"api": struct("XLA_FFI_Api", api)}))
    assert len(finished) == 1
    return [ctypes.string_at(at, len(x)) for at, (_, x) in zip(places, results, strict=True)]


llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
while sys.stdin.buffer.peek(1):
    *code, arguments, results = pickle.load(sys.stdin.buffer)
    pickle.dump(call(load(*code), arguments, results), sys.stdout.buffer)
    sys.stdout.flush()
