"""A run that is stopped, however it is stopped, goes on as if it had not been."""

import errno
import os
import shutil
import signal
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mcpjax
from mcpjax import TrainingError, UsageError
from mcpjax.config.files import read_settings
from mcpjax.runs import checkpoints
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.progress import Display
from tests import probes
from tests.probes import SMALL, UPDATE


def untimed(run):
    timed = ("wall_time", "steps_per_second")
    return [{k: x for k, x in row.items() if k not in timed} for row in mcpjax.Run(run).metrics]


def assert_same_run(run, reference):
    assert untimed(run) == untimed(reference)
    assert probes.arrays(run) == probes.arrays(reference)
    if Path(reference, "policies/best.npz").exists():
        assert probes.arrays(run, "best") == probes.arrays(reference, "best")


def interrupt(out, after, how=lambda: signal.raise_signal(signal.SIGINT), **settings):
    """Train, and call `how` once the update numbered `after` is logged."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            Display, "show", lambda _, row, *rest: row["step"] == after * UPDATE and how()
        )
        probes.train(out, **settings)


def last_checkpoint(folder):
    like = jax.eval_shape(probes.trainer(folder.config()).init, jax.random.PRNGKey(0))
    return checkpoints.load_checkpoint(folder, like, new=None)


def crash():
    raise KeyboardInterrupt


@pytest.mark.slow
def test_ctrl_c_saves_and_the_run_finishes_with_the_same_bits(finished):
    interrupt("run", after=4)
    assert RunFolder.open("run").checkpoint_steps() == [UPDATE, 5 * UPDATE]
    assert_same_run(probes.train("run"), finished)
    times = [row["wall_time"] for row in mcpjax.Run("run").metrics]
    assert times == sorted(times)


@pytest.mark.slow
def test_the_ant_on_the_vector_engine_resumes_with_its_annealed_entropy_bonus():
    """64 environments fill the tiles of the fused layers."""
    settings = {"task.name": "ant", "ppo.envs": 64, "ppo.rollout_steps": 1, "ppo.minibatches": 1}
    settings |= {"ppo.entropy_bonus": 0.1, "ppo.final_entropy_fraction": 0.5, "eval.every": 0}
    whole = probes.train("whole", **settings)
    interrupt("run", after=4, **settings)
    assert_same_run(probes.train("run", **settings), whole)
    assert RunFolder(whole.path).manifest()["engine"] == "vector"
    bonuses = [row["entropy_bonus"] for row in whole.metrics]
    assert bonuses == pytest.approx(np.arange(100, 50, -5) / 1000)


def test_after_a_crash_no_row_is_repeated_or_lost(finished):
    interrupt("run", after=7, how=crash)
    assert RunFolder.open("run").checkpoint_steps() == [UPDATE]
    with Path("run/metrics.csv").open("a") as file:
        file.write("512,3.")
    assert_same_run(probes.train("run"), finished)


@pytest.mark.slow
def test_a_better_earlier_score_survives(finished):
    shutil.copytree(finished, "run")
    with np.load("run/policies/best.npz") as archive:
        np.savez("best.npz", **dict(archive) | {"score": 1e9})
    best = Path(shutil.move("best.npz", "run/policies/best.npz")).read_bytes()
    probes.train("run", steps=12 * UPDATE)
    assert Path("run/policies/best.npz").read_bytes() == best


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_saves_first(number):
    process = probes.start("train", SMALL, "--out", "run", "--steps", "1G", "--eval.every", 0)
    while "steps/s" not in process.stderr.readline():
        assert process.poll() is None
    with pytest.raises(UsageError, match="Another process is training"):
        probes.train("run")
    time.sleep(0.2)
    if number == signal.SIGHUP:
        process.stderr.close()
    process.send_signal(number)
    assert process.wait(timeout=60) == -number
    assert process.stderr.closed or "The same command resumes it" in process.stderr.read()
    assert RunFolder.open("run").checkpoint_steps()[-1] == untimed("run")[-1]["step"] > UPDATE


KILLED_IN_A_SAVE = """
import os, signal, sys
from tests import probes
def kill_before_the_rename(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith("192"):
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(kill_before_the_rename)
probes.allow_ignored_settings()
probes.train("run", log={"checkpoint_seconds": 0})
"""


@pytest.mark.slow
def test_killed_during_a_save(finished):
    assert probes.command(program=("-c", KILLED_IN_A_SAVE)).returncode == -signal.SIGKILL
    assert RunFolder.open("run").checkpoint_steps() == [64, 128]
    assert_same_run(probes.train("run"), finished)
    assert sorted(path.name for path in Path("run/checkpoints").iterdir()) == ["576", "640"]


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["policy", "checkpoint"])
def test_a_full_disk_keeps_the_previous_checkpoint(finished, monkeypatch, victim):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    shutil.copytree(finished, "run")
    with monkeypatch.context() as patch, pytest.raises(TrainingError, match="No space left"):
        if victim == "policy":
            patch.setattr(Display, "show", lambda *_: patch.setattr(os, "fsync", full))
        else:
            patch.setattr(checkpoints.import_orbax().StandardCheckpointHandler, "finalize", full)
        probes.train("run", steps=12 * UPDATE)
    assert RunFolder.open("run").checkpoint_steps()[-1] == 10 * UPDATE
    assert mcpjax.load("run", "latest").predict([100, 1])[0].shape == (1,)
    rows = probes.train("run", steps=12 * UPDATE).metrics
    assert [row["step"] for row in rows[-3:]] == [640, 704, 768]


def test_more_steps_stretch_the_schedule_over_the_new_budget(finished):
    shutil.copytree(finished, "run")
    interrupt("run", after=11, how=crash, steps=20 * UPDATE)
    rates = [row["learning_rate"] for row in probes.train("run", steps=20 * UPDATE).metrics]
    assert rates[:10] == pytest.approx([1e-3 - 9e-5 * n for n in range(10)], rel=1e-4)
    assert rates[10:] == pytest.approx([1e-3 - 4.5e-5 * n for n in range(10, 20)], rel=1e-4)


def test_a_finished_run_is_left_alone(finished, capsys):
    before = probes.contents(finished)
    probes.train(finished)
    assert "already has 640 steps" in capsys.readouterr().err
    assert probes.contents(finished) == before


def test_other_settings_are_refused_by_name(finished):
    before = probes.contents(finished)
    with pytest.raises(UsageError) as error:
        probes.train(finished, seed=3, steps=128, ppo={"gamma": 0.5}, engine="mjx")
    assert str(error.value).splitlines()[1:-1] == [
        "  steps: 640 in the folder, 128 asked for",
        "  seed: 0 in the folder, 3 asked for",
        "  ppo.gamma: 0.99 in the folder, 0.5 asked for",
    ]
    with pytest.raises(UsageError, match="recipe: small in the folder, ant-mlp asked for"):
        mcpjax.train("ant-mlp", finished)
    assert probes.contents(finished) == before


@pytest.mark.slow
def test_the_folders_config_wins_over_a_retuned_recipe(ship_recipe):
    recipe = read_settings(SMALL) | {"eval.every": 0}
    ship_recipe("probe", recipe)
    mcpjax.train("probe")
    ship_recipe("probe", recipe | {"cpu.ppo.envs": 16})
    run = mcpjax.train("probe", steps=11 * UPDATE)
    assert run.path == Path("runs/probe").resolve()
    assert (run.config.ppo.envs, run.metrics[-1]["step"]) == (8, 704)


@pytest.mark.slow
def test_counts_keep_rising_past_2_to_the_31(finished):
    folder = RunFolder.open(shutil.copytree(finished, "run"))
    state, start = last_checkpoint(folder).state, 2**31 - 100
    state.params["observations/samples"] = jnp.array([0, start], jnp.uint32)
    checkpoint = checkpoints.Checkpoint(state, start, 9.0)
    checkpoints.save_checkpoint(folder, checkpoint)
    rows = probes.train("run", steps=start + 2 * UPDATE).metrics[-2:]
    assert [row["step"] for row in rows] == [2**31 - 36, 2**31 + 28]
    assert [row["learning_rate"] for row in rows] == pytest.approx([1e-4, 1e-4], rel=1e-3)
    with np.load("run/policies/latest.npz") as archive:
        assert archive["observations/samples"].tolist() == [0, 2**31 + 28]
