"""Describe the machine that a result was measured on."""

import importlib.metadata
import os
import platform
import re
from pathlib import Path


def cores() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def describe() -> str:
    import jax

    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    version, device = importlib.metadata.version, jax.devices()[0]
    accelerator = "no accelerator" if device.platform == "cpu" else device.device_kind
    return (
        f"{named[1] if named else platform.processor()} ({os.cpu_count()} cores, {accelerator}) "
        f"with JAX {version('jax')} and MuJoCo {version('mujoco')}"
    )


if __name__ == "__main__":
    print(describe())
