import asyncio
import csv
import functools
import re
import struct
from pathlib import Path

import jax
import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

import mcpjax
from mcpjax import TrainingError
from mcpjax.learning.trainer import Trainer
from mcpjax.runs.folder import RunFolder
from tests import probes
from tests.carts import cart
from tests.probes import SMALL, UPDATE


def test_best_is_the_highest_evaluation(finished):
    assert [x["step"] / UPDATE for x in finished.metrics if "eval_return" in x] == [2, 4, 6, 8, 10]
    best = max(finished.metrics, key=lambda row: row.get("eval_return", -np.inf))
    with np.load(finished.path / "policies/best.npz") as archive:
        assert archive["step"] == best["step"]
        assert archive["score"] == pytest.approx(best["eval_return"])


@pytest.mark.slow
def test_a_seed_gives_the_same_bits_in_a_notebook_and_another_seed_does_not(finished):
    async def cell():
        # A notebook runs its cells inside an event loop.
        return probes.train("notebook")

    assert probes.arrays(asyncio.run(cell())) == probes.arrays(finished)
    assert probes.arrays(probes.train("other", seed=2**32 - 1)) != probes.arrays(finished)


def test_an_update_in_which_no_episode_ends_has_no_episode_metrics(finished):
    # Episodes take 12 steps and a rollout 8.
    assert ["episode_return" in row for row in finished.metrics[:4]] == [False, True, True, False]
    with (finished.path / "metrics.csv").open() as file:
        first = next(csv.DictReader(file))
    assert (first["episodes"], first["episode_return"], first["episode_length"]) == ("0", "", "")


def test_tensorboard_has_the_same_metrics(finished):
    (path,) = (finished.path / "tensorboard").glob("events.out.tfevents.*")
    data, logged = path.read_bytes(), []
    while data:
        (size,) = struct.unpack("<Q", data[:8])
        event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
        if event.summary.value:
            logged.append(
                {"step": event.step} | {v.tag: v.simple_value for v in event.summary.value}
            )
    assert logged == [pytest.approx(row, rel=1e-6) for row in finished.metrics]


@pytest.mark.slow
def test_when_all_diverge_the_last_good_checkpoint_stays():
    settings = {"task.blow_up_at": 10, "log.checkpoint_seconds": 0, "eval.every": 0}
    with pytest.raises(TrainingError, match="8 times in 8 environments"):
        probes.train("run", **settings)
    assert RunFolder.open("run").checkpoint_steps() == [UPDATE]
    assert np.isfinite(mcpjax.load("run").predict([100, 1])[0]).all()


@pytest.mark.slow
def test_weights_that_are_not_finite_are_never_saved():
    with pytest.raises(TrainingError, match=r"lower ppo\.learning_rate"):
        probes.train("run", ppo={"learning_rate": 1e38}, eval={"every": 0})
    assert not list(Path("run").rglob("*.npz"))


def test_the_update_is_traced_once_and_the_run_is_announced_before(monkeypatch, capsys):
    said_by_then, update = [], Trainer.update

    def counted(*arguments):
        said_by_then.append(capsys.readouterr().err)
        return update(*arguments)

    monkeypatch.setattr(Trainer, "update", counted)
    run = probes.train("run", steps=2 * UPDATE + 1)
    assert [row["step"] for row in run.metrics] == [64, 128, 192], "the budget is rounded up"
    assert "eval_return" in run.metrics[-1], "the last update is evaluated"
    assert len(said_by_then) == 1
    assert re.search(r"Training small in run, on \d+ cores? with (AVX|NEON|SSE)", said_by_then[0])


@pytest.mark.slow
def test_a_new_process_gives_the_same_bits_and_the_next_uses_its_compilations(finished, tmp_path):
    env = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "JAX_LOG_COMPILES": "1"}
    train = functools.partial(probes.command, "train", SMALL, "--out", "run", env=env)
    logs = [train().stderr]
    assert probes.arrays("run") == probes.arrays(finished)
    logs.append(train("--steps", 11 * UPDATE, "--eval.every", 0).stderr)
    assert [log.count("Compiling jit(update_all)") for log in logs] == [1, 1]
    assert ["cache hit for 'jit_update_all'" in log for log in logs] == [False, True]


def test_running_out_of_device_memory_names_the_settings(monkeypatch):
    def exhausted(*_):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")

    monkeypatch.setattr(Trainer, "update", exhausted)
    with pytest.raises(mcpjax.UsageError, match=r"out of memory.*Try ppo\.envs 4"):
        probes.train("run")


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["mjx", "warp"])
def test_a_robot_trains_on_the_engines_that_no_other_test_trains_on(engine, own_catalogue):
    run = probes.train("run", task=cart(), engine=engine, steps=128, eval={"every": 0})
    last = run.metrics[-1]
    assert RunFolder(run.path).manifest()["engine"] == engine
    assert (last["step"], last["reward_rent"], last["episode_length"]) == (128, -1, 12)
    assert last["diverged"] == last["overflowed"] == 0 < last["kl"]
