"""Keeping compiled programs from one process to the next."""

import jax
from jax.experimental.compilation_cache import compilation_cache

from mcpjax.cache import cache_folder


def use_compile_cache() -> None:
    """Turn on JAX's persistent cache in the user's cache folder, unless they have chosen one."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    if directory := cache_folder():
        compilation_cache.set_cache_dir(str(directory))
        # JAX decides on its first compilation whether there is a cache.
        compilation_cache.reset_cache()
