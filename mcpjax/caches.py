"""The folder that keeps compiled programs from one process to the next."""

import contextlib
import os
from pathlib import Path
from typing import Any

import jax
from jax._src import compilation_cache as entries
from jax.experimental.compilation_cache import compilation_cache

MOST_BYTES = 2 * 10**9
"""Beyond this size, the programs that have been unused for longest are deleted."""

_read_entry = entries.get_executable_and_time


def use_compile_cache() -> None:
    """Turn on JAX's persistent cache in the user's cache folder, unless they have chosen one."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    if directory := cache_folder():
        prune(directory, MOST_BYTES)
        compilation_cache.set_cache_dir(str(directory))
        if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
        entries.get_executable_and_time = _read_or_discard
        # JAX decides on its first compilation whether there is a cache.
        compilation_cache.reset_cache()


def prune(directory: Path, most_bytes: int) -> None:
    """Delete the least recently used programs, until the others fit in `most_bytes`."""
    # Another process may be pruning too.
    with contextlib.suppress(OSError):
        found = {path: path.stat() for path in directory.glob("*-cache")}
        for path in sorted(found, key=lambda path: -found[path].st_mtime):
            most_bytes -= found[path].st_size
            if most_bytes < 0:
                path.unlink()


def _read_or_discard(cache_key: str, *arguments: Any, **options: Any) -> Any:
    """Read an entry as JAX does, but delete a damaged one, which JAX would never write again."""
    path = Path(jax.config.values["jax_compilation_cache_dir"] or "", f"{cache_key}-cache")
    try:
        entry = _read_entry(cache_key, *arguments, **options)
    except Exception:  # Each decompressor has its own error, and so has XLA.
        path.unlink(missing_ok=True)
        return None, None
    with contextlib.suppress(OSError):
        os.utime(path)
    return entry


def cache_folder() -> Path | None:
    """None if there is nowhere to write."""
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mcpjax"
        folder.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return None
    return folder if os.access(folder, os.W_OK) else None
