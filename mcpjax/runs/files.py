"""Writing a run's files: atomic replacement, and metrics.csv with a row for each update."""

import csv
import io
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from mcpjax.errors import UsageError

PARTIAL = ".partial"
PATIENCE = 3.0
"""The seconds to wait for another program to close a file."""
Result = TypeVar("Result")
Row = dict[str, float]


def patiently(rename: Callable[[Path], Result], target: Path) -> Result:
    """Windows refuses to rename or replace a file while another program is reading it."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return rename(target)
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(0.05)


def write_atomically(path: Path, content: bytes | str) -> None:
    partial = path.with_name(path.name + PARTIAL)
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        patiently(partial.replace, path)
    finally:
        partial.unlink(missing_ok=True)


class MetricsFile:
    """While a program such as Excel locks the file, new rows wait in another file beside it."""

    def __init__(self, path: Path, resumed_at: int) -> None:
        """Drop the rows after step `resumed_at`: those updates are about to be made again."""
        self._path = path
        self._waiting: _Table | None = None
        self._start([row for row in read_metrics(path) if row["step"] <= resumed_at])

    def write(self, row: Row) -> None:
        try:
            if not self._waiting:
                return self._table.append(row)
            # This fails at once if the file is still locked.
            self._path.open("ab").close()
            self._start([*read_metrics(self._path), row])
        except PermissionError:
            self._waiting = self._waiting or _Table(_waiting_rows(self._path), [])
            self._waiting.append(row)

    def _start(self, rows: list[Row]) -> None:
        self._table = _Table(self._path, rows)
        self._waiting = None
        _waiting_rows(self._path).unlink(missing_ok=True)


class _Table:
    def __init__(self, path: Path, rows: list[Row]) -> None:
        self._path = path
        self._rewrite(rows)

    def append(self, row: Row) -> None:
        if row.keys() - set(self._columns):
            self._rewrite([*_read(self._path), row])
            return
        with self._path.open("a", encoding="utf-8", newline="") as file:
            csv.DictWriter(file, self._columns, lineterminator="\n").writerow(_cells(row))

    def _rewrite(self, rows: list[Row]) -> None:
        names = ["step", "wall_time", *(name for row in rows for name in row)]
        columns, text = list(dict.fromkeys(names)), io.StringIO()
        writer = csv.DictWriter(text, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(map(_cells, rows))
        write_atomically(self._path, text.getvalue())
        self._columns = columns


def read_metrics(path: Path) -> list[Row]:
    rows = _read(path)
    last = rows[-1]["step"] if rows else -1
    return rows + [row for row in _read(_waiting_rows(path)) if row["step"] > last]


def _waiting_rows(path: Path) -> Path:
    return path.with_suffix(".waiting.csv")


def _read(path: Path) -> list[Row]:
    if not path.exists():
        return []
    try:
        text = path.read_text(encoding="utf-8-sig")
        cells = list(csv.DictReader(io.StringIO(text)))
        if cells and not text.endswith("\n") and not _is_whole(cells[-1]):
            # It was cut short, or is being written.
            cells.pop()
        rows = [{name: _number(cell) for name, cell in row.items() if cell} for row in cells]
        if all("step" in row for row in rows):
            return rows
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, AttributeError, csv.Error):
        pass
    raise UsageError(f"{path} is damaged: it should hold a header and rows of numbers, in UTF-8.")


def _is_whole(cells: dict[str, str]) -> bool:
    """A missing cell is None."""
    try:
        for cell in cells.values():
            float(0 if cell == "" else cell)
    except (ValueError, TypeError):
        return False
    return True


def _cells(row: Row) -> dict[str, str]:
    # Nine digits hold a float32 exactly.
    return {name: str(x) if isinstance(x, int) else f"{x:.9g}" for name, x in row.items()}


def _number(cell: str) -> float:
    return int(cell) if cell.isdecimal() else float(cell)
