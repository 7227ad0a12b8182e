"""The native function that XLA calls: it shares the blocks of a batch among threads.

There is no C compiler to lay out XLA's structs, so their offsets are written down here.
"""

API_VERSION = (0, 3)
METADATA = 1
"""The type of the extension with which XLA asks for a handler's version, and runs nothing."""
OFFSETS = {
    "XLA_FFI_CallFrame": {
        "extension_start": 8,
        "api": 16,
        "ctx": 24,
        "args.size": 56,
        "args.args": 72,
        "rets.size": 96,
        "rets.rets": 112,
        "future": 168,
    },
    "XLA_FFI_Metadata_Extension": {"extension_base.type": 8, "metadata": 24},
    "XLA_FFI_Metadata": {"api_version.major_version": 24, "api_version.minor_version": 28},
    "XLA_FFI_Buffer": {"data": 24, "rank": 32, "dims": 40},
    "XLA_FFI_Api": {
        "XLA_FFI_ThreadPool_Schedule": 136,
        "XLA_FFI_ThreadPool_NumThreads": 144,
        "XLA_FFI_Future_Create": 152,
        "XLA_FFI_Future_SetAvailable": 160,
    },
}
"""In bytes, from jaxlib's xla/ffi/api/c_api.h. A test compares them with that header."""
ARGUMENTS = {
    "XLA_FFI_ThreadPool_Schedule_Args": {"ctx": 16, "task": 24, "data": 32},
    "XLA_FFI_ThreadPool_NumThreads_Args": {"ctx": 16, "num_threads": 24},
    "XLA_FFI_Future_Create_Args": {"future": 16},
    "XLA_FFI_Future_SetAvailable_Args": {"future": 16},
}
"""The same for the structs that XLA's functions take. Each begins with its size and a null."""
ALIGNMENT = 64


def handler_source(block_size: int, scratch_bytes: int, threaded: bool) -> str:
    """`@handler` in LLVM IR. It runs a `@task` for each `block_size` words of the first argument.

    A task gets the addresses of the arguments and then of the results, its block's number, the
    size of the first argument, and scratch memory.

    Each thread takes the next block until none is left. No thread waits for another, which could
    deadlock XLA's pool: the one that completes the last block fulfils a future. A thread that
    starts after that touches only the job, and the last one to leave the job frees it.
    """
    frame, buffer = "XLA_FFI_CallFrame", "XLA_FFI_Buffer"
    return f"""
%Job = type {{ {", ".join(_JOB.values())} }}
declare ptr @malloc(i64)
declare void @free(ptr)

define ptr @handler(ptr %frame) {{
  {_get("extension", "ptr", "frame", frame, "extension_start")}
  %executing = icmp eq ptr %extension, null
  br i1 %executing, label %execute, label %extended
extended:
  {_get("type", "i32", "extension", "XLA_FFI_Metadata_Extension", "extension_base.type")}
  %asking = icmp eq i32 %type, {METADATA}
  br i1 %asking, label %describe, label %execute
describe:
  {_get("metadata", "ptr", "extension", "XLA_FFI_Metadata_Extension", "metadata")}
  {_set(f"i32 {API_VERSION[0]}", "metadata", "XLA_FFI_Metadata", "api_version.major_version")}
  {_set(f"i32 {API_VERSION[1]}", "metadata", "XLA_FFI_Metadata", "api_version.minor_version")}
  ret ptr null
execute:
  {_get("api", "ptr", "frame", frame, "api")}
  {_get("ctx", "ptr", "frame", frame, "ctx")}
  {_get("args", "ptr", "frame", frame, "args.args")}
  {_get("rets", "ptr", "frame", frame, "rets.rets")}
  %arg = load ptr, ptr %args
  {_get("inputs", "i64", "frame", frame, "args.size")}
  {_get("outputs", "i64", "frame", frame, "rets.size")}
  {_get("rank", "i64", "arg", buffer, "rank")}
  {_get("dims", "ptr", "arg", buffer, "dims")}
  %threads.at = alloca i64
  {_arguments("ask", 4)}
  {_arguments("create", 3)}
  {_arguments("schedule", 5)}
  br label %count
count:
  %axis = phi i64 [0, %execute], [%axis.next, %count]
  %so.far = phi i64 [1, %execute], [%size, %count]
  %dim.at = getelementptr i64, ptr %dims, i64 %axis
  %dim = load i64, ptr %dim.at
  %size = mul i64 %so.far, %dim
  %axis.next = add i64 %axis, 1
  %more.axes = icmp slt i64 %axis.next, %rank
  br i1 %more.axes, label %count, label %counted
counted:
  %rounded = add i64 %size, {block_size - 1}
  %blocks = udiv i64 %rounded, {block_size}
  %empty = icmp eq i64 %size, 0
  br i1 %empty, label %done, label %start
start:
  store i64 1, ptr %threads.at
  {_call("ask", "ThreadPool_NumThreads", "%ctx", "%threads.at")}
  %pool = load i64, ptr %threads.at
  %threads = call i64 @llvm.smin.i64(i64 %pool, i64 {"%blocks" if threaded else 1})
  {_call("create", "Future_Create", "null")}
  %future = load ptr, ptr %create.future
  {_set("ptr %future", "frame", frame, "future")}
  %arrays = add i64 %inputs, %outputs
  %words = add i64 %arrays, {len(_JOB)}
  %bytes = mul i64 %words, 8
  %job = call ptr @malloc(i64 %bytes)
  {_fill_job(unfinished="%blocks", users="%threads", next="0")}
  br label %list
list:
  %i = phi i64 [0, %start], [%i.next, %list]
  %j = sub i64 %i, %inputs
  %as.input = getelementptr ptr, ptr %args, i64 %i
  %as.output = getelementptr ptr, ptr %rets, i64 %j
  %is.input = icmp slt i64 %j, 0
  %array.at = select i1 %is.input, ptr %as.input, ptr %as.output
  %array = load ptr, ptr %array.at
  {_get("data", "ptr", "array", buffer, "data")}
  %entry = getelementptr ptr, ptr %buffers, i64 %i
  store ptr %data, ptr %entry
  %i.next = add i64 %i, 1
  %more.arrays = icmp slt i64 %i.next, %arrays
  br i1 %more.arrays, label %list, label %recruit
recruit:
  %recruited = phi i64 [1, %list], [%recruited.next, %another]
  %short = icmp slt i64 %recruited, %threads
  br i1 %short, label %another, label %join
another:
  {_call("schedule", "ThreadPool_Schedule", "%ctx", "@work", "%job")}
  %recruited.next = add i64 %recruited, 1
  br label %recruit
join:
  call void @work(ptr %job)
  br label %done
done:
  ret ptr null
}}

define internal void @work(ptr %job) {{
entry:
  {_arguments("fulfil", 3)}
  {_read_job()}
  %memory = call ptr @malloc(i64 {scratch_bytes + ALIGNMENT})
  %past = getelementptr i8, ptr %memory, i64 {ALIGNMENT - 1}
  %scratch = call ptr @llvm.ptrmask.p0.i64(ptr %past, i64 -{ALIGNMENT})
  br label %take
take:
  %block = atomicrmw add ptr %next.at, i64 1 monotonic
  %taken = icmp slt i64 %block, %blocks
  br i1 %taken, label %run, label %leave
run:
  call void @task(ptr %buffers, i64 %block, i64 %size, ptr %scratch)
  %unfinished = atomicrmw sub ptr %unfinished.at, i64 1 acq_rel
  %last = icmp eq i64 %unfinished, 1
  br i1 %last, label %leave, label %take
leave:
  %completed = phi i1 [false, %take], [true, %run]
  call void @free(ptr %memory)
  %users = atomicrmw sub ptr %users.at, i64 1 acq_rel
  %alone = icmp eq i64 %users, 1
  %garbage = select i1 %alone, ptr %job, ptr null
  call void @free(ptr %garbage)
  br i1 %completed, label %announce, label %done
announce:
  {_call("fulfil", "Future_SetAvailable", "%future")}
  br label %done
done:
  ret void
}}"""


_JOB = {"api": "ptr", "future": "ptr", "size": "i64", "blocks": "i64"}
_COUNTERS = ("next", "unfinished", "users")
_JOB |= dict.fromkeys(_COUNTERS, "i64")


def _job_fields() -> list[str]:
    """The addresses of the arrays follow them."""
    fields = [f"%{x}.at = getelementptr %Job, ptr %job, i64 0, i32 {i}" for i, x in enumerate(_JOB)]
    return [*fields, "%buffers = getelementptr %Job, ptr %job, i64 1"]


def _fill_job(**counters: str) -> str:
    stores = [f"store {kind} {counters.get(x, f'%{x}')}, ptr %{x}.at" for x, kind in _JOB.items()]
    return "\n".join(_job_fields() + stores)


def _read_job() -> str:
    loads = [f"%{x} = load {kind}, ptr %{x}.at" for x, kind in _JOB.items() if x not in _COUNTERS]
    return "\n".join(_job_fields() + loads)


def _get(name: str, kind: str, base: str, struct: str, field: str) -> str:
    address = f"%{name}.field = getelementptr i8, ptr %{base}, i64 {OFFSETS[struct][field]}"
    return f"{address}\n%{name} = load {kind}, ptr %{name}.field"


def _set(value: str, base: str, struct: str, field: str) -> str:
    address = f"%{base}.{field} = getelementptr i8, ptr %{base}, i64 {OFFSETS[struct][field]}"
    return f"{address}\nstore {value}, ptr %{base}.{field}"


def _arguments(name: str, words: int) -> str:
    return f"%{name} = alloca [{words} x ptr]"


def _call(name: str, function: str, *pointers: str) -> str:
    lines = [f"store <2 x i64> <i64 {8 * (2 + len(pointers))}, i64 0>, ptr %{name}, align 8"]
    fields = ARGUMENTS[f"XLA_FFI_{function}_Args"]
    for (field, offset), pointer in zip(fields.items(), pointers, strict=True):
        lines.append(f"%{name}.{field} = getelementptr i8, ptr %{name}, i64 {offset}")
        lines.append(f"store ptr {pointer}, ptr %{name}.{field}")
    lines.append(_get(f"{name}.function", "ptr", "api", "XLA_FFI_Api", f"XLA_FFI_{function}"))
    return "\n".join([*lines, f"call ptr %{name}.function(ptr %{name})"])
