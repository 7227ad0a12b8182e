"""The devices that JAX computes on. It is loaded only for the questions that need it."""

from __future__ import annotations

import importlib.util
import os
from typing import TYPE_CHECKING, Any

from mcpjax.errors import UsageError

if TYPE_CHECKING:
    import jax

OLDEST_CARD = 75
"""The least compute capability, both for the generated PTX and for Warp's kernels."""


def share_gpu_memory() -> None:
    """JAX would take three quarters at its start, from Warp and from every other process."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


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
            f"MuJoCo C and the scores need JAX's CPU back end, which JAX_PLATFORMS={platforms} "
            f"leaves out. Set it to {platforms},cpu."
        ) from None
