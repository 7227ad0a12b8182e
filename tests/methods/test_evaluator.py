import json

import pytest

from mcpjax.cli.main import main


def test_eval_repeats_itself_and_does_not_replay_the_episodes_that_chose_the_best(finished, capsys):
    def mean_return(*flags):
        assert main(["eval", str(finished.path), "--json", "--episodes", "4", *flags]) == 0
        return json.loads(capsys.readouterr().out)["return_mean"]

    best = pytest.approx(max(row.get("eval_return", 0) for row in finished.metrics), rel=1e-5)
    assert mean_return("--seed", "0") == best
    assert best != mean_return() == mean_return()
