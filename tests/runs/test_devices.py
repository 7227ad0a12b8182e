"""Training on two fake devices, and in two processes."""

import contextlib
import functools
import signal
import socket
import threading
from pathlib import Path

import jax
import numpy as np
import pytest

import mcpjax
from mcpjax.cli.main import main
from mcpjax.learning.rollout import as_numbers
from mcpjax.methods import scheme_of
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.plan import make_plan
from mcpjax.runs.program import choose_mesh
from mcpjax.runs.request import Request
from mcpjax.task.engines import make_environment
from tests import probes
from tests.probes import SMALL, UPDATE

METHODS = {
    "metra": probes.on_field("metra"),
    "mi": probes.on_field("mi", discovery={"novelty": 1}),
    "instinct": probes.at_crossing(
        safety={"method": "instinct", "turn_updates": 1, "random_action_fraction": 0.5},
        trains=["policy", "instinct"],
    ),
    "lagrangian": probes.at_crossing(safety={"method": "lagrangian"}),
}


@pytest.fixture(scope="module")
def on_two(tmp_path_factory):
    return probes.train(tmp_path_factory.mktemp("on_two") / "run", devices=2)


def outcome(run):
    """Return what must be the same, bit for bit, however the run was spread or stopped."""
    timed = ("wall_time", "steps_per_second")
    rows = [{k: x for k, x in row.items() if k not in timed} for row in mcpjax.Run(run).metrics]
    return rows, probes.arrays(run), probes.arrays(run, "best")


def updated(**settings):
    """Return the state and the metrics after two updates."""
    scheme = make_plan(Request.read(SMALL, settings), RunFolder(Path("run"))).scheme
    env = make_environment(scheme.config.task, "native")
    stack = scheme.stack(env.spaces)
    updater = scheme.updater(scheme.course(env, stack.agent), choose_mesh(scheme, "native", print))
    arrays = updater.course.arrays()
    state = jax.device_get(jax.jit(updater.init)(jax.random.PRNGKey(0), stack.given, arrays))

    @jax.jit
    def twice(state):
        update = functools.partial(updater.update, arrays=arrays)
        return jax.lax.scan(update, state, np.float32([9, 8]))

    state, metrics = twice(state)
    return state, jax.tree.map(lambda x: np.asarray(x)[-1], metrics)


@pytest.mark.parametrize(
    "method",
    [pytest.param(x, marks=() if x == "lagrangian" else pytest.mark.slow) for x in METHODS],
)
def test_the_devices_keep_one_learner_and_their_own_environments(method):
    state, _ = updated(devices=2, **METHODS[method])
    for path, array in jax.tree.leaves_with_path(state):
        first, second = (shard.data for shard in array.addressable_shards)
        if array.is_fully_replicated:
            np.testing.assert_array_equal(first, second, err_msg=jax.tree_util.keystr(path))
    first, second = (shard.data for shard in state.envs.episodes.key.addressable_shards)
    assert len(first) == 4
    assert not np.array_equal(first, second)


@pytest.mark.parametrize("method", ["plain", pytest.param("masks", marks=pytest.mark.slow)])
def test_the_random_numbers_do_not_depend_on_the_devices(method):
    settings = (
        probes.on_field("masks", discovery={"window": 1, "skills": 2, "redraw_steps": 3})
        if method == "masks"
        else {}
    )
    one, two = (updated(devices=n, **settings)[0] for n in (1, 2))
    for name, x in one.params.items():
        np.testing.assert_allclose(two.params[name], x, rtol=1e-3, atol=1e-5, err_msg=name)


@pytest.fixture
def four_cores(monkeypatch):
    """JAX has started with one device, as it does for most users."""
    first = jax.devices()[:1]
    monkeypatch.setattr(jax, "devices", lambda *_: first)
    monkeypatch.setattr("mcpjax.hardware.usable_cores", lambda: 4)


@pytest.mark.parametrize(
    ("engine", "settings", "count"),
    [
        ("vector", {"ppo.envs": 1024}, 4),
        ("vector", {"ppo.envs": 384}, 3),
        ("vector", {"ppo.envs": 256}, 2),
        ("vector", {"ppo.envs": 128}, 1),
        ("vector", {"ppo.envs": 1024, "devices": 1}, 1),
        ("vector", {"ppo.envs": 1024, "devices": 64}, 4),
        ("native", {"ppo.envs": 1024}, 1),
    ],
)
def test_each_core_with_enough_work_gets_a_share(engine, settings, count, four_cores, capsys):
    config = probes.config(**{"devices": 0, "steps": "1M"} | settings)
    mesh = choose_mesh(scheme_of(config), engine, print)
    assert (mesh.size if mesh else 1) == count
    assert not capsys.readouterr().out


@pytest.mark.slow
def test_a_run_on_four_cores_resumes_exactly_and_then_on_two(four_cores, monkeypatch):
    monkeypatch.setattr("mcpjax.runs.program.STEPS_PER_CORE", 16)
    whole = probes.train("whole", devices=0)
    assert RunFolder(whole.path).manifest()["device"] == "4 x cpu"
    probes.train("run", devices=0, callback=lambda row: row["step"] == 4 * UPDATE)
    assert outcome(probes.train("run", devices=0)) == outcome(whole)
    monkeypatch.setattr("mcpjax.hardware.usable_cores", lambda: 2)
    assert probes.train("run", devices=0, steps=12 * UPDATE).metrics[-1]["step"] == 12 * UPDATE
    assert RunFolder.open("run").manifest()["device"] == "2 x cpu"


@pytest.mark.slow
def test_a_generation_on_two_devices_is_that_on_one():
    settings = {"task.name": "navigation", "evolution.algorithm": "es", "evolution.population": 4}
    one, two = (updated(devices=n, steps="1M", **settings)[1] for n in (1, 2))
    assert as_numbers(two) == pytest.approx(as_numbers(one), rel=1e-4)


@pytest.mark.slow
def test_metrics_are_those_of_the_whole_batch(on_two, finished):
    assert RunFolder(on_two.path).manifest()["device"] == "2 x cpu"
    for name in ("step", "episodes", "episode_length", "learning_rate"):
        ours, theirs = ([row.get(name) for row in run.metrics] for run in (on_two, finished))
        assert ours == pytest.approx(theirs)
    assert probes.arrays(on_two)["observations/samples"] == np.uint32([0, 640]).tobytes()


@pytest.mark.slow
def test_two_seeds_on_two_devices_learn():
    settings = {"steps": 100 * UPDATE, "ppo.learning_rate": 0.01, "ppo.gamma": 0, "eval.every": 0}
    obs = np.array([[50, 1], [150, -1]])
    for run in probes.train("runs", devices=2, seeds=2, **settings):
        action, _ = run.policy().predict(obs, deterministic=True)
        np.testing.assert_allclose(action[:, 0], [0.3, -0.3], atol=0.1)


@pytest.mark.slow
def test_it_resumes_on_two_with_the_same_bits_and_then_on_one(on_two):
    stopped = probes.train("run", devices=2, callback=lambda row: row["step"] == 4 * UPDATE)
    assert len(stopped.metrics) == 4
    assert outcome(probes.train("run", devices=2)) == outcome(on_two)
    probes.train("run", devices=1, steps=12 * UPDATE)
    assert RunFolder.open("run").manifest()["device"] == "cpu"
    assert mcpjax.Run("run").metrics[-1]["step"] == 12 * UPDATE


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"ppo.envs": 7}, "divide evenly"),
        ({"ppo.minibatches": 64}, "divide evenly"),
        (probes.on_field(learner="sac"), "SAC"),
    ],
)
def test_what_cannot_be_split_uses_fewer_and_says_so(settings, reason, capsys):
    assert choose_mesh(scheme_of(probes.config(devices=0, **settings)), "native", print) is None
    assert "Using 1 of 2 devices" in (said := capsys.readouterr().out)
    assert reason in said


@contextlib.contextmanager
def two_processes(*flags):
    """The second is in a folder of its own, which it must leave empty."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    Path("second").mkdir(exist_ok=True)
    command = ("train", SMALL, "--out", "run", "--devices", 2, *flags, "--coordinator", address)
    processes = [
        probes.start(*command, "--processes", 2, "--process", index, cwd=folder)
        for index, folder in enumerate([".", "second"])
    ]
    # Reading the output of processes that wait for each other would never end.
    watchdog = threading.Timer(300, processes[0].kill)
    watchdog.start()
    try:
        yield processes
    finally:
        watchdog.cancel()
        for process in processes:
            process.kill()
            process.communicate()
    assert not any(Path("second").iterdir())


def wait_for_training(process):
    while "steps/s" not in process.stderr.readline():
        assert process.poll() is None


@pytest.mark.slow
def test_two_processes_train_as_two_devices_do_although_one_dies_and_one_is_interrupted():
    with two_processes("--steps", "1G") as (first, second):
        wait_for_training(first)
        second.kill()
        assert "Another process of this run has stopped" in first.communicate(timeout=60)[1]
        assert first.returncode == 1
    with two_processes("--steps", "1G") as (first, second):
        wait_for_training(first)
        second.send_signal(signal.SIGINT)
        assert "The same command resumes it" in first.communicate(timeout=60)[1]
        assert [first.returncode, second.wait(60)] == [130, 130]
    steps = [row["step"] for row in mcpjax.Run("run").metrics]
    assert steps == list(range(UPDATE, RunFolder.open("run").checkpoint_steps()[-1] + 1, UPDATE))
    assert len(steps) > 2
    alone = probes.train("alone", devices=2, steps="1G", callback=lambda x: x["step"] == steps[-1])
    assert outcome("run") == outcome(alone)


@pytest.mark.parametrize(
    ("flags", "message"),
    [("--process 1", "need --coordinator"), ("--coordinator here", "must be HOST:PORT")],
)
def test_incomplete_flags_are_refused(flags, message, capsys):
    assert main(["train", str(SMALL), *flags.split()]) == 2
    assert message in capsys.readouterr().err
