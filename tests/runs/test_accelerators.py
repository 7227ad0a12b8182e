"""What can be shown of a GPU or a TPU without one."""

import functools
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mcpjax
from benchmarks.accelerator.__main__ import main as benchmark
from benchmarks.portability import KINDS, faults, lowered
from mcpjax import hardware
from mcpjax.cli.main import main
from mcpjax.errors import EngineFailure
from mcpjax.methods.evaluator import Evaluator
from mcpjax.physics import choice
from mcpjax.runs.doctor import diagnosis
from mcpjax.runs.folder import RunFolder
from mcpjax.runs.program import CompiledUpdate
from tests import probes

slow = functools.partial(pytest.param, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("kind", "engine", "platform"),
    [
        ("instinct", "vector", "cuda"),
        *(slow(kind, "vector", "cuda") for kind in KINDS if kind != "instinct"),
        # A TPU has the same updates on another engine, so one case for each learner is enough.
        *(slow(kind, "mjx", "tpu") for kind in ("flat", "sac", "evolution")),
        slow("instinct", "mjx", "cuda"),
    ],
)
def test_each_kind_of_update_lowers(kind, engine, platform):
    text = lowered(kind, engine, platform).as_text()
    assert faults(text) == []
    has_physics = KINDS[kind][0].startswith(("ant", "point"))
    assert ("xla.gpu.ptx" in text) == (has_physics and engine == "vector")


def test_each_fault_would_be_found():
    def faulty(x):
        on_host = jax.pure_callback(np.sin, x, x)
        return jnp.linalg.cholesky(on_host @ x), x.astype(jnp.float64)

    with jax.enable_x64():
        text = jax.jit(faulty).lower(np.eye(2, dtype="f")).as_text()
    assert len(faults(text)) == 5


@pytest.mark.slow
def test_the_native_engine_and_the_code_for_a_cpu_are_found():
    assert faults(lowered("instinct", "native", "cpu").as_text()) == [
        "calls the host",
        "calls code for a CPU",
    ]


@pytest.mark.slow
def test_a_lower_precision_reaches_the_networks_alone():
    """The novelty bonus subtracts products that nearly cancel."""
    lines = lowered("discovery", "mjx", "cuda", precision="default").as_text().splitlines()
    precisions = {"HIGHEST" in line for line in lines if "dot_general" in line}
    assert precisions == {True, False}


def pretend(monkeypatch, kind, platform_version, capability=None, warp=True):
    client = SimpleNamespace(platform_version=platform_version)
    device = SimpleNamespace(device_kind=kind, client=client, compute_capability=capability)
    monkeypatch.setattr(hardware, "has_accelerator", lambda: True)
    monkeypatch.setattr(hardware, "device", lambda: device)
    monkeypatch.setattr(choice, "is_installed", lambda engine: warp or engine != "warp")


def test_the_order_in_which_auto_tries_the_engines(monkeypatch):
    assert (choice.candidates("auto"), choice.candidates("mjx")) == (["vector", "native"], ["mjx"])
    pretend(monkeypatch, "TPU v5 lite", "PJRT C API\nTFRT TPU")
    assert choice.candidates("auto") == ["mjx", "native"]
    pretend(monkeypatch, "Tesla T4", "PJRT C API\ncuda 12090", "7.5")
    assert choice.candidates("auto") == ["vector", "warp", "mjx", "native"]
    pretend(monkeypatch, "Tesla T4", "cuda 12090", "7.5", warp=False)
    assert choice.candidates("auto") == ["vector", "mjx", "native"]


@pytest.mark.parametrize(
    ("engine", "machine", "reason"),
    [
        ("vector", ("TPU v5 lite", "TPU"), "JAX is on TPU v5 lite"),
        ("vector", ("Tesla V100", "cuda", "7.0"), "7.5 or more, and JAX is on Tesla V100"),
        ("warp", ("Tesla V100", "cuda", "7.0"), "7.5 or more, and JAX is on Tesla V100"),
        ("warp", ("Tesla T4", "cuda", "7.5"), "driver 580 or later"),
        ("warp", ("Tesla T4", "cuda", "7.5", False), r"pip install 'mujoco-mjx\[warp\]'"),
    ],
)
def test_an_engine_says_why_it_cannot_start(monkeypatch, engine, machine, reason):
    pretend(monkeypatch, *machine)
    monkeypatch.setattr("warp.is_cuda_available", lambda: False)
    with pytest.raises(EngineFailure, match=reason):
        choice.require(engine)


@pytest.fixture
def first_update_fails(monkeypatch):
    """On an accelerator of no known make, where `auto` is mjx and then native."""
    options = choice.compiler_options("vector")
    monkeypatch.setattr(hardware, "has_accelerator", lambda: True)
    monkeypatch.setattr("mcpjax.runs.program.compiler_options", lambda _: options)
    errors, try_out = ["INTERNAL: no kernel image is available\nmore"], CompiledUpdate.try_out

    def failing(program, states):
        assert not list(Path("run").glob("[!.]*"))
        if errors:
            raise jax.errors.JaxRuntimeError(errors.pop())
        try_out(program, states)

    monkeypatch.setattr(CompiledUpdate, "try_out", failing)


@pytest.mark.slow
def test_auto_takes_the_next_engine_and_the_trial_leaves_no_trace(
    finished, first_update_fails, capsys
):
    run = probes.train("run")
    said = " ".join("".join(capsys.readouterr()).split())
    assert "The mjx engine cannot start on this machine: INTERNAL: no kernel image" in said
    assert RunFolder(run.path).manifest()["engine"] == "native"
    assert probes.arrays(run) == probes.arrays(finished)


@pytest.mark.slow
def test_an_engine_that_was_asked_for_is_not_replaced(first_update_fails):
    with pytest.raises(mcpjax.UsageError, match=r"mjx engine cannot start .* is available\.$"):
        probes.train("run", engine="mjx")


def test_an_evaluation_is_tried_before_the_first_update(monkeypatch):
    monkeypatch.setattr(hardware, "has_accelerator", lambda: True)
    monkeypatch.setattr(Evaluator, "__call__", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        probes.train("run")
    assert not Path("run/metrics.csv").exists()


def test_training_without_a_cpu_back_end_is_refused_at_once(monkeypatch):
    def devices(backend=None, usual=jax.local_devices):
        if backend == "cpu":
            raise RuntimeError("Unknown backend cpu")
        return usual()

    monkeypatch.setattr(jax, "local_devices", devices)
    with pytest.raises(mcpjax.UsageError, match=r"JAX_PLATFORMS=\S+ leaves out. Set it to \S+,cpu"):
        probes.train("run")
    assert not Path("run/metrics.csv").exists()


def test_jax_takes_memory_as_it_needs_it_unless_told_otherwise():
    name = "XLA_PYTHON_CLIENT_PREALLOCATE"
    command = [sys.executable, "-c", f"import os, mcpjax; print(os.environ['{name}'])"]
    bare = {key: value for key, value in os.environ.items() if key != name}
    for given, taken in (({}, "false"), ({name: "true"}, "true")):
        assert subprocess.check_output(command, env=bare | given, text=True).strip() == taken


@pytest.mark.slow
def test_the_doctor_reports_an_engine_that_works_and_one_that_does_not(monkeypatch, capsys):
    monkeypatch.setattr("mcpjax.cli.commands.ENGINES", ("warp", "vector"))
    monkeypatch.setattr(choice, "is_installed", lambda engine: engine != "warp")
    assert main(["doctor"]) == 0
    lines = dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())
    assert f"jax {jax.__version__}" in lines["packages"] and lines["devices"] == "2 x cpu"
    assert re.fullmatch(r"\d+ cores? with (AVX2|AVX-512|SSE|NEON)", lines["cpu"])
    assert lines["warp"].startswith("does not start.") and "pip install" in lines["warp"]
    assert lines["vector"].startswith("starts, and agrees with MuJoCo C")


def test_the_doctor_warns_of_two_cuda_plugins(monkeypatch):
    plugins = [SimpleNamespace(name=f"jax_cuda{x}_pjrt", version="0.11.1") for x in (12, 13)]
    monkeypatch.setattr("importlib.metadata.distributions", lambda: plugins)
    assert "both jax-cuda12-pjrt and jax-cuda13-pjrt" in "".join(diagnosis([]))
    plugins.pop()
    assert "both" not in "".join(diagnosis([]))


@pytest.mark.slow
def test_the_benchmark_takes_its_measurements_on_a_cpu(monkeypatch):
    """The measurements that train are left out, since each takes as long as many tests."""
    monkeypatch.setenv("PYTHONPATH", str(probes.ROOT))
    module = "benchmarks.accelerator.__main__"
    monkeypatch.setattr(f"{module}.is_installed", lambda name: name != "warp")
    monkeypatch.setattr(f"{module}.time_to_target", lambda seconds: {})
    job = {"part": "agreement", "engine": "vector", "model": "point"}
    monkeypatch.setattr(f"{module}.plan", lambda trainers: [job])
    benchmark(["--out", "found.json", "--trainers", "vector", "warp"])
    _, warp, agreement = json.loads(Path("found.json").read_text())["measurements"]
    assert warp["skipped"] == "not installed"
    assert agreement["close_positions"] > 0.98
