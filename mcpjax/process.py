"""JAX in the caller's process: the options that they may have set, and a fork that broke it."""

import contextlib
import os
import sys
from collections.abc import Iterator

from mcpjax.errors import UsageError

_USUAL = {
    "enable_x64": False,
    "default_prng_impl": "threefry2x32",
    "numpy_dtype_promotion": "standard",
}
_forked = False


@contextlib.contextmanager
def usual_jax() -> Iterator[None]:
    """Set aside the options of JAX that would change our types or keys. It loads JAX only if so."""
    with contextlib.ExitStack() as stack:
        if "jax" in sys.modules or any(f"JAX_{name.upper()}" in os.environ for name in _USUAL):
            import jax

            for name, usual in _USUAL.items():
                if (option := getattr(jax, name)).value != usual:
                    stack.enter_context(option(usual))
        yield


def is_forked() -> bool:
    """Whether this is a fork of a process in which JAX was running. Here it would hang."""
    return _forked


def refuse_if_forked(what: str) -> None:
    if _forked:
        raise UsageError(
            f"{what} would hang in this process, which is a fork of one that had started JAX. "
            'Start it with multiprocessing.get_context("spawn").'
        )


def _after_fork() -> None:
    global _forked
    # Asking JAX would take a lock, which a thread of the parent may have held.
    _forked = bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
