"""How messages reach the user."""

import logging

from mcpjax.errors import say, warn


def test_a_caller_can_filter_warnings(capsys, caplog):
    warn("shown")
    with caplog.at_level(logging.ERROR, logger="mcpjax"):
        warn("hidden")
    assert capsys.readouterr().err == "shown\n"


def test_escape_codes_do_not_reach_the_terminal(capsys):
    say("a\x1b[2J\nb")
    assert capsys.readouterr().err == "a\\x1b[2J\nb\n"
