"""What a figure was measured on."""

import importlib.metadata
import os
import platform
import re
from pathlib import Path


def describe() -> str:
    import jax

    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    versions = ", ".join(f"{n} {importlib.metadata.version(n)}" for n in ("jax", "mujoco-mjx"))
    return (
        f"{named[1] if named else platform.processor()}, {cores} cores; JAX on "
        f"{jax.devices()[0].device_kind}; Python {platform.python_version()}, {versions}"
    )


if __name__ == "__main__":
    print(describe())
