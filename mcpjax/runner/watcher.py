"""The user's callback, which may stop a run."""

from collections.abc import Callable

from mcpjax.storage.metrics_file import Row

Callback = Callable[[Row], object]


class Watcher:
    """What the callback raises waits until the run is saved, and passes for no error of ours."""

    def __init__(self, callback: Callback | None = None) -> None:
        self._callback, self.stops = callback, False
        self._error: BaseException | None = None

    def see(self, row: Row, seed: int) -> None:
        if self._callback and not self._error:
            try:
                answer = self._callback(row | {"seed": seed})
            except BaseException as error:
                answer, self._error = True, error
            # A lambda may hand on whatever it called, such as the count of a file's write.
            self.stops |= getattr(answer, "tolist", lambda: answer)() is True

    def raise_any(self) -> None:
        if self._error:
            raise self._error
