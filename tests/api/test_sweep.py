import csv
from pathlib import Path

import numpy as np
import pytest

import mcpjax
from mcpjax.api.launch import read_requests
from mcpjax.cli.main import main
from tests import probes
from tests.probes import SMALL


class Bonus(probes.Target, name="bonus"):
    """The bonus raises the return, and says nothing of how good a policy is."""

    bonus: float = 0.0

    def reward(self, before, action, after):
        return super().reward(before, action, after) + self.bonus


def folders(sweep, seeds=None, **settings):
    return [x.as_posix() for x in read_requests(SMALL, None, seeds, settings, sweep=sweep)]


def test_each_combination_and_seed_has_a_folder_named_by_its_values():
    assert folders({"ppo.learning-rate": ["1e-3"], "policy": {"hidden": ["8,8", [4]]}}) == [
        "runs/small-sweep/ppo.learning_rate=0.001,policy.hidden=8_8",
        "runs/small-sweep/ppo.learning_rate=0.001,policy.hidden=4",
    ]
    assert folders({"ppo.clip": np.array([0.5])}, seeds=2) == [
        "runs/small-sweep/ppo.clip=0.5/seed-0",
        "runs/small-sweep/ppo.clip=0.5/seed-1",
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("ppo.clip", "takes a setting and then its values"),
        ("ppo.clp 0.1", "Did you mean 'ppo.clip'"),
        ("ppo.clip 0.1 wide", "wide"),
        ("ppo.clip 0.1 1e-1", "has ppo.clip=0.1 twice"),
        ("ppo.clip 0.1 --sweep ppo.clip 0.2", "names a setting twice"),
        ("ppo.clip 0.1 --ppo.clip 0.2", "both swept and given one value"),
        ("seed 1 2", "Give --seeds instead"),
        ("ppo.minibatches 2 7", "must divide"),
        (" --sweep ".join(f"ppo.{x} {'1 ' * 11}" for x in ("clip", "gamma", "envs")), "1,000"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_run_trains(flags, message, capsys):
    assert main(["train", str(SMALL), "--sweep", *flags.split()]) == 2
    assert message in capsys.readouterr().err
    assert not Path("runs").exists()


def test_a_sweep_does_not_go_into_a_run_or_among_other_files(finished):
    Path("notes").mkdir()
    Path("notes/todo.txt").touch()
    for out, message in ((finished, "holds one run"), ("notes", "such as todo.txt")):
        with pytest.raises(mcpjax.UsageError, match=message):
            probes.train(out, sweep={"ppo.clip": [0.1]})


@pytest.mark.slow
def test_the_report_ranks_a_sweep_on_a_common_reward(monkeypatch, capsys):
    monkeypatch.setattr("mcpjax.reports.page.PANELS", [])
    monkeypatch.setattr("mcpjax.reports.page.logged", lambda runs: [])
    sweep = {"ppo.learning_rate": [1e-6, 0.01], "task.bonus": [0, 1000]}
    settings = {"task": "bonus", "steps": 3200, "ppo.gamma": 0, "eval.every": 3200}
    runs = probes.train("sweep", sweep=sweep, **settings)
    assert [run.config.task.bonus for run in runs] == [0, 1000, 0, 1000]
    before = probes.contents("sweep")
    probes.train("sweep", sweep=sweep, **settings)
    assert probes.contents("sweep") == before

    assert main(["report", "sweep"]) == 0
    assert "task.bonus  ppo.learning_rate" in capsys.readouterr().err
    with Path("sweep/report/ranking.csv").open() as file:
        rows = list(csv.DictReader(file))
    best = rows[0]
    assert (best["rank"], best["run"]) == ("1", "ppo.learning_rate=0.01,task.bonus=0.0")
    assert 1150 < float(best["score"]) <= 1200
    assert (
        "all played with the default task.bonus = 0.0"
        in Path("sweep/report/index.html").read_text()
    )


@pytest.mark.slow
def test_a_run_that_fails_stops_no_other():
    with pytest.raises(mcpjax.TrainingError, match=r"task\.bonus=1e\+20 failed"):
        probes.train("sweep", task="bonus", steps=6400, sweep={"task.bonus": [1e20, 1]})
    assert mcpjax.Run("sweep/task.bonus=1.0").metrics[-1]["step"] == 6400
