"""Keeping compiled programs from one process to the next."""

import os
from pathlib import Path

import jax
from jax.experimental.compilation_cache import compilation_cache


def use_compile_cache() -> None:
    """Turn on JAX's persistent cache in the user's cache folder, unless they have chosen one."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    try:
        directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mcpjax"
        directory.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return
    if os.access(directory, os.W_OK):
        compilation_cache.set_cache_dir(str(directory))
        # JAX decides on its first compilation whether there is a cache.
        compilation_cache.reset_cache()
