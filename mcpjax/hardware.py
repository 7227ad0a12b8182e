"""The devices that JAX computes on. It is loaded only for the questions that need it."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mcpjax.errors import UsageError

if TYPE_CHECKING:
    import jax

OLDEST_CARD = 75
"""The least compute capability, both for the generated PTX and for Warp's kernels."""


def share_gpu_memory() -> None:
    """Stop JAX from preallocating 75% of the GPU's memory, which Warp and other processes need."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def usable_cores() -> int:
    """Return the cores that this process may use, within its affinity and any container's quota."""
    affinity = getattr(os, "sched_getaffinity", None)
    return min([len(affinity(0)) if affinity else os.cpu_count() or 1, *_quotas()])


def _quotas(root: Path = Path("/")) -> Iterator[int]:
    """Yield the limit, in cores, of each of Linux's control groups that this process is within."""
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
            own = Path(group.lstrip("/"))
            for folder in (root / "sys/fs/cgroup" / controllers / x for x in (own, *own.parents)):
                # A group without a limit has no such file, or has "max" or -1 in it.
                with contextlib.suppress(OSError, ValueError):
                    words = " ".join((folder / name).read_text() for name in files).split()
                    if (cores := int(words[0]) / int(words[1])) > 0:
                        yield math.ceil(cores)


@functools.cache
def core_devices(count: int) -> list[jax.Device]:
    """Return so many CPU devices, each of which runs its share of a program on a thread.

    They belong to a client of our own. So it does not matter whether JAX has already started, and
    `jax.devices()` stays as the user has it.
    """
    from jaxlib import xla_client

    # XLA would size its thread pool by the affinity alone, and take no notice of a quota.
    is_given = "PJRT_NPROC" in os.environ
    os.environ.setdefault("PJRT_NPROC", str(count))
    try:
        client: Any = xla_client.make_cpu_client(num_devices=count)
        return list(client.devices())
    finally:
        if not is_given:
            del os.environ["PJRT_NPROC"]


def has_accelerator() -> bool:
    """Whether JAX now computes on a GPU or TPU."""
    plugins = any(importlib.util.find_spec(name) for name in ("jax_plugins", "libtpu"))
    return plugins and os.environ.get("JAX_PLATFORMS") != "cpu" and device().platform != "cpu"


def device() -> jax.Device:
    """JAX's first, or the one that `jax.default_device` has put in its place."""
    import jax

    chosen: Any = jax.config.values["jax_default_device"]
    return chosen if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)[0]


def compute_capability() -> int | None:
    """Such as 90 for sm_90, if JAX now computes on an NVIDIA card."""
    if not has_accelerator() or "cuda" not in device().client.platform_version.lower():
        return None
    return int(device().compute_capability.replace(".", ""))


def cpu() -> jax.Device:
    import jax

    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        platforms = jax.config.values["jax_platforms"]
        raise UsageError(
            "The native engine (MuJoCo C) and evaluations need JAX's CPU back end, which "
            f"JAX_PLATFORMS={platforms} leaves out. Set it to {platforms},cpu."
        ) from None
