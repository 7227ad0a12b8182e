"""What the user watches: a bar on a terminal or in a notebook, and plain lines elsewhere."""

import collections
import contextlib
import datetime
import statistics
import time

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from mcpjax.errors import say, warn
from mcpjax.runs.files import Row

SECONDS_BETWEEN_LINES = 10.0
UPDATES_AVERAGED = 50


class Display:
    """Writes to stderr."""

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._console = Console(stderr=True)
        self._bar: Progress | None = None
        self._recent: collections.deque[Row] = collections.deque(maxlen=UPDATES_AVERAGED)
        self._score: float | None = None
        self._next_line = 0.0

    def say(self, message: str) -> None:
        if self._enabled:
            say(message)

    def note(self, work: str) -> None:
        """Name a wait: in the bar if there is one, and otherwise on a line."""
        if bar := self._bar:
            bar.update(bar.task_ids[0], description=work)
        else:
            self.say(work)

    def warn(self, message: str) -> None:
        """Log a warning, even when progress is not shown. A bar prints stderr above itself."""
        warn(message)

    def show(self, row: Row, total: int, score: float | None = None) -> None:
        self._recent.append(row)
        self._score = self._score if score is None else score
        if not self._enabled:
            return
        step = row["step"]
        if self._console.is_terminal or self._console.is_jupyter:
            bar = self._bar or self._start_bar(total)
            bar.update(bar.task_ids[0], completed=step, description=self._status(total))
        elif time.monotonic() >= self._next_line or step >= total:
            self._next_line = time.monotonic() + SECONDS_BETWEEN_LINES
            self.say(self._status(total))

    def close(self) -> None:
        if self._bar:
            # The terminal may have been closed.
            with contextlib.suppress(OSError):
                self._bar.stop()
            self._bar = None

    def _start_bar(self, total: int) -> Progress:
        columns = BarColumn(bar_width=None), TextColumn("{task.description}", markup=False)
        self._bar = Progress(*columns, console=self._console, refresh_per_second=2, expand=True)
        self._bar.add_task("", total=total)
        with contextlib.suppress(OSError):
            self._bar.start()
        return self._bar

    def _status(self, total: int) -> str:
        step = self._recent[-1]["step"]
        rate = statistics.harmonic_mean([row["steps_per_second"] for row in self._recent])
        left = datetime.timedelta(seconds=round(max(total - step, 0) / rate))
        parts = [f"{_short(step)}/{_short(total)}", f"{rate:,.0f} steps/s"]
        if ended := [row for row in self._recent if "episode_return" in row]:
            returns = [row["episode_return"] for row in ended]
            mean = statistics.fmean(returns, weights=[row["episodes"] for row in ended])
            parts.append(f"return {brief(mean)}")
        if self._score is not None:
            parts.append(f"eval {brief(self._score)}")
        return "  ".join([*parts, f"{left} left"])


def brief(score: float) -> str:
    return f"{score:,.{0 if abs(score) >= 10 else 1}f}"


def _short(steps: float) -> str:
    return f"{steps / 1e6:.2f}M" if steps >= 1e5 else f"{steps:,}"
