"""Keeping compiled programs from one process to the next."""

import os

import jax
from jax.experimental.compilation_cache import compilation_cache

from mcpjax.cache import cache_folder


def use_compile_cache() -> None:
    """Turn on JAX's persistent cache in the user's cache folder, unless they have chosen one."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    if directory := cache_folder():
        compilation_cache.set_cache_dir(str(directory))
        if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
        # JAX decides on its first compilation whether there is a cache.
        compilation_cache.reset_cache()
