"""On Windows, another program may hold a file of the run open."""

import contextlib
from pathlib import Path

import pytest

from mcpjax.runs import files
from mcpjax.runs.files import MetricsFile, read_metrics, write_atomically

PATH = Path("metrics.csv")


@contextlib.contextmanager
def open_in_excel(monkeypatch):
    def opening(path, mode="r", *arguments, usual=Path.open, **options):
        if path == PATH and mode[0] != "r":
            raise PermissionError
        return usual(path, mode, *arguments, **options)

    def replacing(path, target, usual=Path.replace):
        if target == PATH:
            raise PermissionError
        return usual(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", opening)
        patch.setattr(Path, "replace", replacing)
        patch.setattr(files, "PATIENCE", 0.1)
        yield


@pytest.mark.parametrize("resumes", [False, True])
@pytest.mark.parametrize("second", [{"step": 2, "a": 2}, {"step": 2, "new": 2}])
def test_no_row_is_lost_while_the_metrics_are_locked(second, resumes, monkeypatch):
    rows = [{"step": 1, "a": 1}, second, {"step": 3, "b": 3}, {"step": 4, "a": 4}]
    (metrics := MetricsFile(PATH, 0)).write(rows[0])
    with open_in_excel(monkeypatch):
        metrics.write(rows[1])
        metrics.write(rows[2])
        assert read_metrics(PATH) == rows[:3] and len(PATH.read_text().splitlines()) == 2
    (MetricsFile(PATH, 3) if resumes else metrics).write(rows[3])
    assert list(Path().iterdir()) == [PATH] and read_metrics(PATH) == rows


def test_a_file_is_replaced_once_its_reader_has_closed_it(monkeypatch):
    refusals = [PermissionError] * 3

    def replacing(path, target, usual=Path.replace):
        if refusals:
            raise refusals.pop()
        return usual(path, target)

    monkeypatch.setattr(Path, "replace", replacing)
    write_atomically(Path("best.npz"), "new")
    assert Path("best.npz").read_text() == "new"
    with open_in_excel(monkeypatch), pytest.raises(PermissionError):
        write_atomically(PATH, "")
