"""Several seeds in one program, each an ordinary run."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import mcpjax
from mcpjax import TrainingError, UsageError
from mcpjax.cli.main import main
from mcpjax.config.files import read_settings
from mcpjax.learning.trainer import Trainer
from mcpjax.runs.checkpoints import save_checkpoint
from mcpjax.runs.experiments import interval
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.reuse import forget_programs
from tests import probes
from tests.probes import SMALL, UPDATE
from tests.runs.test_resume import assert_same_run, interrupt, last_checkpoint


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    return probes.train(tmp_path_factory.mktemp("seeds") / "runs", seeds=3)


def assert_close(run, reference):
    with np.load(Path(run, "policies/latest.npz")) as ours:
        for name, array in np.load(Path(reference, "policies/latest.npz")).items():
            np.testing.assert_allclose(ours[name], array, rtol=1e-3, atol=1e-4, err_msg=name)


def test_each_is_the_run_that_its_seed_gives_alone(seeds, finished):
    assert [(run.path.name, run.config.seed) for run in seeds] == [
        ("seed-0", 0),
        ("seed-1", 1),
        ("seed-2", 2),
    ]
    assert_close(seeds[0], finished)
    assert_close(seeds[2], probes.train("alone", seed=2, eval={"every": 0}))
    assert probes.arrays(seeds[0]) != probes.arrays(seeds[1])


@pytest.mark.slow
def test_they_share_one_update_and_resume_with_the_same_bits(seeds, monkeypatch):
    interrupt("runs", after=4, seeds=3)
    forget_programs()
    traced, update = [], Trainer.update
    monkeypatch.setattr(Trainer, "update", lambda *given: traced.append(1) or update(*given))
    for run, reference in zip(probes.train("runs", seeds=3), seeds, strict=True):
        assert_same_run(run, reference)
    assert len(traced) == 1


@pytest.mark.slow
def test_one_goes_on_alone_and_the_others_and_a_new_one_catch_up(seeds):
    shutil.copytree(seeds[0].path.parent, "runs")
    probes.train("runs/seed-1", steps=11 * UPDATE, eval={"every": 0})
    for run in probes.train("runs", seeds=4, steps=12 * UPDATE, eval={"every": 0}):
        assert [row["step"] for row in run.metrics] == list(range(UPDATE, 13 * UPDATE, UPDATE))


@pytest.mark.slow
def test_one_that_fails_does_not_stop_the_others(seeds):
    shutil.copytree(seeds[0].path.parent, "runs")
    saved = last_checkpoint(folder := RunFolder.open("runs/seed-1"))
    saved.state.params["value/output/bias"] = saved.state.params["value/output/bias"] * np.nan
    shutil.rmtree(folder.checkpoints)
    save_checkpoint(folder, saved)
    with pytest.raises(TrainingError, match=r"^Seed 1 failed\. The weights stopped being finite"):
        probes.train("runs", seeds=3, steps=13 * UPDATE, eval={"every": 0})
    steps = [run.checkpoint_steps()[-1] for run in RunFolder(Path("runs")).seeds()]
    assert steps == [832, 640, 832]


@pytest.mark.slow
def test_each_trains_its_own_earlier_stage(ship_recipe):
    settings = read_settings(SMALL) | {"steps": 2 * UPDATE, "eval.every": 0}
    ship_recipe("first", settings)
    ship_recipe("second", {"recipe": "first", "stage.init": "first"})
    for seed, run in enumerate(mcpjax.train("second", seeds=2, seed=7), start=7):
        stage = mcpjax.Run(run.path / "stages/init")
        assert stage.config.seed == seed
        assert probes.arrays(run.path / "parts/init", "best") == probes.arrays(stage)


@pytest.mark.slow
def test_seeds_that_draw_other_masks_each_get_their_own():
    settings = probes.on_field("masks", steps=UPDATE, eval={"every": 0})
    settings |= {"discovery.masks": "random_window", "discovery.window": 1, "discovery.skills": 2}
    settings["discovery.features"] = ["xy", "velocity"]
    _, second = probes.train("runs", seeds=2, **settings)
    assert probes.arrays(second) == probes.arrays(probes.train("alone", seed=1, **settings))


def test_students_interval():
    assert interval([1, 2, 3]) == pytest.approx((-0.4841, 4.4841), abs=1e-4)


@pytest.mark.slow
def test_eval_and_report_give_intervals(seeds, capsys):
    folder = str(seeds[0].path.parent)
    assert main(["eval", str(seeds[1].path), "--json"]) == main(["eval", folder, "--json"]) == 0
    one, pooled = map(json.loads, capsys.readouterr().out.splitlines())
    returns = [scores["return_mean"] for scores in pooled["seeds"].values()]
    assert (pooled["seeds"]["1"], pooled["episodes"]) == (one, 96)
    assert pooled["return_mean"] == pytest.approx(np.mean(returns))
    assert pooled["intervals"]["return_mean"] == pytest.approx(interval(returns))
    assert main(["eval", folder]) == main(["report", folder, "--out", "report"]) == 0
    assert "(95% interval" in capsys.readouterr().out
    assert "over 3 seeds, with a 95% interval" in Path("report/index.html").read_text()


def test_mistakes_change_nothing(seeds, finished):
    folder = seeds[0].path.parent
    before = probes.contents(folder)
    Path("notes.txt").touch()
    for message, out, settings in [
        ("Give --seeds 3 to resume", folder, {}),
        ("ppo.gamma: 0.99 in the folder", folder, {"seeds": 4, "ppo": {"gamma": 0.5}}),
        ("holds one run", finished, {"seeds": 2}),
        (r"such as notes\.txt", ".", {"seeds": 2}),
        ("seeds must be", "new", {"seeds": 0}),
        ("seed must be", "new", {"seeds": 2, "seed": 2**32 - 1}),
    ]:
        with pytest.raises(UsageError, match=message):
            probes.train(out, **settings)
    with pytest.raises(UsageError, match=r"Give one of them, such as .*seed-0"):
        mcpjax.load(folder)
    assert probes.contents(folder) == before
    assert not Path("new").exists()


@pytest.mark.slow
def test_seeds_that_were_killed_between_their_checkpoints_end_with_the_same_bits(seeds):
    interrupt("runs", after=2, seeds=3, log={"checkpoint_seconds": 0})
    for late in (1, 2):
        shutil.rmtree(f"runs/seed-{late}/checkpoints/{3 * UPDATE}")
    for run, whole in zip(probes.train("runs", seeds=3), seeds, strict=True):
        assert_same_run(run, whole)
