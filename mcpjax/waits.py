"""Telling the user what a long wait is for. A short wait prints nothing."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from mcpjax.errors import say

PATIENCE, REMINDER = 1.5, 10.0
"""The seconds of silence before the work is named, and before the same work is named again."""


class _Waits(threading.local):
    def __init__(self) -> None:
        self.labels: list[str] = []
        """What this thread is doing, with the innermost last. An empty label is no wait."""
        self.show: Callable[[str], None] = say


_own = _Waits()


@contextlib.contextmanager
def waiting(label: str) -> Iterator[None]:
    """Name the work in here if it takes long. Work that shows its progress has an empty label."""
    with contextlib.ExitStack() as stack:
        if label and not (_own.labels and _own.labels[-1]):
            labels, over = _own.labels, threading.Event()
            arguments = labels, len(labels), _own.show, over
            threading.Thread(target=_watch, args=arguments, daemon=True).start()
            stack.callback(over.set)
        _own.labels.append(label)
        stack.callback(_own.labels.pop)
        yield


@contextlib.contextmanager
def shown_by(show: Callable[[str], None]) -> Iterator[None]:
    """Give the lines about waits that begin in here to `show`, and not to stderr."""
    before, _own.show = _own.show, show
    try:
        with waiting(""):
            yield
    finally:
        _own.show = before


def _watch(
    labels: list[str], depth: int, show: Callable[[str], None], over: threading.Event
) -> None:
    """Name the innermost work. An empty label within it pauses this watch."""
    began = said = time.monotonic()
    named = ""
    while not over.wait(0.1):
        now, inner = time.monotonic(), labels[depth:]
        if not (inner and all(inner)):
            began = said = now
        elif now - said >= (REMINDER if inner[-1] == named else PATIENCE):
            again = f" {now - began:.0f} s so far." if inner[-1] == named else ""
            show(f"{inner[-1]}...{again}")
            named, said = inner[-1], now
