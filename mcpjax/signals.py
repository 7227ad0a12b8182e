"""Ctrl-C, SIGTERM and a closed terminal: held back while a run is saved, and never lost."""

import _thread
import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

_STOPS = [getattr(signal, x) for x in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, x)]
_interrupted: list[bool] = []


@contextlib.contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Gather signals in the list, and deliver the first of them when the block ends."""
    received: list[int] = []
    if _interrupted:
        raise KeyboardInterrupt
    with contextlib.ExitStack() as stack:
        for number in _STOPS:
            stack.enter_context(_handling(number, lambda n, _: received.append(n)))
        yield received
    if received:
        signal.raise_signal(received[0])


@contextlib.contextmanager
def insistent_interrupts() -> Iterator[None]:
    """After Ctrl-C the block ends in KeyboardInterrupt, whatever swallows or disguises that.

    Python drops an exception that is raised in a callback of the garbage collector, and JAX has
    one. Compiled code turns it into an error of its own.
    """
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    usual_hook, timers = sys.unraisablehook, list[threading.Timer]()

    def interrupt(*_: object) -> None:
        _interrupted.append(True)
        raise KeyboardInterrupt

    def again(unraisable: Any) -> None:
        if unraisable.exc_type is not KeyboardInterrupt:
            return usual_hook(unraisable)
        timers.append(threading.Timer(0.02, _thread.interrupt_main))
        timers[-1].start()

    try:
        with _handling(signal.SIGINT, interrupt):
            sys.unraisablehook = again
            yield
    finally:
        for timer in timers:
            timer.cancel()
        if sys.unraisablehook is again:
            sys.unraisablehook = usual_hook
        if _interrupted:
            _interrupted.clear()
            raise KeyboardInterrupt from None


@contextlib.contextmanager
def _handling(number: int, handler: Callable[[int, Any], None]) -> Iterator[None]:
    """One that the process was told to ignore, as by nohup, stays ignored."""
    before = signal.getsignal(number)
    if threading.current_thread() is not threading.main_thread() or before in (
        None,
        signal.SIG_IGN,
    ):
        yield
        return
    signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, before)
