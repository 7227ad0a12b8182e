from mcpjax.runs.progress import Display

ROW = {"step": 1_000_000, "steps_per_second": 10_000.0, "episodes": 2, "episode_return": 1234.0}
LINE = "1.00M/2.00M  10,000 steps/s  return 1,234  0:01:40 left"


def shown(capsys, enabled=True):
    display = Display(enabled)
    display.show(ROW, total=2_000_000)
    display.close()
    printed = capsys.readouterr()
    assert printed.out == ""
    return printed.err


def test_plain_lines_when_not_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "0")
    assert shown(capsys) == LINE + "\n"


def test_a_bar_on_a_terminal(capsys, monkeypatch):
    for name, value in {"TTY_COMPATIBLE": "1", "TERM": "xterm", "COLUMNS": "80"}.items():
        monkeypatch.setenv(name, value)
    printed = shown(capsys)
    assert LINE in printed
    assert "\u2501" in printed


def test_nothing_when_switched_off(capsys):
    assert shown(capsys, enabled=False) == ""
