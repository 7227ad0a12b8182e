import queue

import pytest

from mcpjax.waits import shown_by, waiting


@pytest.fixture
def lines(monkeypatch):
    monkeypatch.setattr("mcpjax.waits.PATIENCE", 0.0)
    with shown_by((said := queue.Queue()).put):
        yield said


def test_the_innermost_work_is_named_and_later_named_again(lines, monkeypatch):
    with waiting("Building"):
        assert lines.get(timeout=60) == "Building..."
        with waiting("Compiling"):
            assert lines.get(timeout=60) == "Compiling..."
            monkeypatch.setattr("mcpjax.waits.REMINDER", 0.0)
            assert lines.get(timeout=60).endswith(" s so far.")


def test_work_that_shows_its_progress_is_no_wait_but_may_hold_one(lines):
    with waiting(""):
        with pytest.raises(queue.Empty):
            lines.get(timeout=0.25)
        with waiting("Saving"):
            assert lines.get(timeout=60) == "Saving..."


def test_short_work_says_nothing(capsys):
    with waiting("Building"):
        pass
    assert not capsys.readouterr().err
