"""A run keeps a copy of the files that its task's settings name, and knows them by content."""

import shutil
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest

import mcpjax
from tests import probes

PRIZES = mcpjax.Files(".txt")


class Prized(probes.Constant, name="prized"):
    prizes: Annotated[str, PRIZES] = ""

    def load_data(self, random):
        return {"prize": sum(np.loadtxt(file) for file in PRIZES.at(self.prizes))}

    def reward(self, before, action, after):
        return after.data["prize"]


def train(prizes, **settings):
    return probes.train(
        "run", task={"name": "prized", "prizes": prizes}, **{"steps": 64} | settings
    )


def prize_of(run):
    return mcpjax.evaluate(run, episodes=1)["return_mean"] / 12


@pytest.fixture(autouse=True)
def files(elsewhere):
    Path("both").mkdir()
    for name, text in {"one.txt": 1, "two.txt": 2, "notes.md": "x", "._one.txt": "x"}.items():
        Path("both", name).write_text(str(text))


def test_a_run_outlives_its_files_and_does_not_say_where_they_were(tmp_path):
    train(tmp_path / "both")
    shutil.rmtree("both")
    moved = shutil.move("run", "moved")
    assert prize_of(moved) == 3
    assert sorted(x.name for x in Path("moved/parts/task.prizes").iterdir()) == [
        "one.txt",
        "two.txt",
    ]
    assert not any(str(tmp_path) in Path(moved, x).read_text() for x in ("run.json", "config.toml"))


def test_a_run_resumes_with_the_same_contents_under_any_name_and_with_no_others():
    train("both/one.txt")
    shutil.copy("both/one.txt", "renamed.txt")
    assert train("renamed.txt", steps=128).metrics[-1]["step"] == 128
    Path("both/one.txt").write_text("5")
    with pytest.raises(mcpjax.UsageError, match="whose contents differ"):
        train("both/one.txt", steps=192)
    assert prize_of(train("both/one.txt", keep_weights=True)) == 5
    assert prize_of("run/earlier/1") == 1


def test_a_runs_own_config_restarts_it_from_the_copy():
    train("both/two.txt")
    shutil.rmtree("both")
    assert prize_of(mcpjax.train("run/config.toml", "run", restart=True)) == 2


def test_seeds_with_their_own_copies_are_one_experiment():
    train("both", seeds=2)
    assert mcpjax.evaluate("run", episodes=1)["seeds"].keys() == {"0", "1"}


def test_a_missing_or_empty_or_huge_input_is_refused(monkeypatch):
    Path("empty").mkdir()
    monkeypatch.setattr("mcpjax.config.inputs.MOST_BYTES", 1)
    for path, message in (("none", "No such file"), ("empty", "no .txt file"), ("both", "limit")):
        with pytest.raises(mcpjax.UsageError, match=message):
            train(path)
    assert not Path("run").exists()
