"""JAX in the caller's process: the options that the caller has set, and forks that break it."""

import contextlib
import os
import pickle
import subprocess
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any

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
            f"{what} would hang in this process, which was forked after JAX had started. "
            'Start the process with multiprocessing.get_context("spawn").'
        )


def _after_fork() -> None:
    global _forked
    # Asking JAX would take a lock, which a thread of the parent may have held.
    _forked = bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


_HELPER = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    "from mcpjax.process import serve; serve()"
)


class PerProcess:
    """`build(*arguments)`, made on its first use in each process. It must keep no state.

    In a fork where JAX would hang, it is made in a new process, which is then called.
    """

    def __init__(self, build: Callable[..., Any], *arguments: Any) -> None:
        self._recipe = build, arguments
        self._built: dict[int, Any] = {}
        """By process. A fork leaves its parent's alone, since even freeing that could hang."""

    def __reduce__(self) -> tuple[Any, ...]:
        return PerProcess, (self._recipe[0], *self._recipe[1])

    @property
    def arguments(self) -> tuple[Any, ...]:
        return self._recipe[1]

    def call(self, method: str, *arguments: Any) -> Any:
        with usual_jax():
            if (process := os.getpid()) not in self._built:
                build, given = self._recipe
                self._built[process] = _Helper(build, given) if is_forked() else build(*given)
            return getattr(self._built[process], method)(*arguments)

    def close(self) -> None:
        if os.getpid() in self._built:
            self.call("close")


class _Helper:
    def __init__(self, build: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen([sys.executable, "-P", "-c", _HELPER], **pipes)
        weakref.finalize(self, self._process.communicate)
        pickle.dump(sys.path, self._process.stdin)  # type: ignore[arg-type]
        self._ask(build, arguments)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return lambda *arguments: self._ask(method, arguments)

    def _ask(self, *request: Any) -> Any:
        process: Any = self._process
        pickle.dump(request, process.stdin)
        process.stdin.flush()
        result, error = pickle.load(process.stdout)
        if error:
            raise error
        return result


def serve() -> None:
    """The first request builds the object, and the others call it. It ends with its input."""
    import jax

    # What the user's code prints must not get into the answers.
    answers, built = os.fdopen(os.dup(1), "wb"), None
    os.dup2(2, 1)
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        result = failure = None
        try:
            what, arguments = pickle.load(sys.stdin.buffer)
            with usual_jax():
                if built is None:
                    built = what(*arguments)
                else:
                    result = jax.device_get(getattr(built, what)(*arguments))
        except Exception as error:
            failure = error
        pickle.dump((result, failure), answers)
        answers.flush()
