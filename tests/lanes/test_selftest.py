"""Training goes on in plain JAX wherever generated code cannot be trusted."""

import builtins

import pytest

from mcpjax.lanes import cpu, dense, selftest
from mcpjax.runs.folder import RunFolder
from tests import probes


@pytest.fixture(autouse=True)
def new_machine(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    forgotten = selftest._failure, cpu.host, dense._forward
    yield [cached.cache_clear() for cached in forgotten]
    for cached in forgotten:
        cached.cache_clear()


def blocked_library(monkeypatch):
    def load(name, *arguments, usual=builtins.__import__, **options):
        if name == "llvmlite.binding":
            raise OSError("The DLL was blocked by a policy.")
        return usual(name, *arguments, **options)

    monkeypatch.setattr(builtins, "__import__", load)
    return "LLVM, which does not load: The DLL was blocked by a policy."


def wrong_code(monkeypatch):
    _, gradient = dense.ACTIVATIONS["tanh"]
    monkeypatch.setitem(dense.ACTIVATIONS, "tanh", (lambda x: x, gradient))
    return "other results than JAX"


def switched_off(monkeypatch):
    monkeypatch.setenv("MCPJAX_NO_GENERATED_CODE", "1")
    return "MCPJAX_NO_GENERATED_CODE is set."


def test_the_check_runs_once_on_a_machine(monkeypatch):
    assert selftest.obstacle() == ""
    selftest._failure.cache_clear()
    monkeypatch.setattr(selftest, "_compare", lambda: 1 / 0)
    assert selftest.obstacle() == ""


@pytest.mark.parametrize("spoil", [blocked_library, wrong_code, switched_off])
def test_each_obstacle_is_named(spoil, monkeypatch):
    assert spoil(monkeypatch) in selftest.obstacle()
    assert selftest.instruction_set() == "plain JAX"


@pytest.mark.slow
def test_a_robot_trains_without_llvm(monkeypatch, capsys):
    """Its task reads frames and its layers are large, so all would be generated code."""
    reason = blocked_library(monkeypatch)
    sizes = {"ppo.envs": 8, "ppo.rollout_steps": 8, "policy.hidden": [128, 128], "steps": 128}
    settings = {"task.name": "go1-joystick", "task.episode_steps": 10, "engine": "auto"}
    run = probes.train("run", **settings | sizes)
    said = " ".join("".join(capsys.readouterr()).split())
    assert "with plain JAX" in said and "slower without generated code" in said and reason in said
    assert RunFolder(run.path).manifest()["engine"] == "native" and run.metrics[-1]["step"] >= 128


@pytest.mark.parametrize("triple", ["arm64-apple-darwin24.0.0", "aarch64-unknown-linux-gnu"])
def test_an_arm_that_lists_no_features_has_neon(triple, monkeypatch):
    llvm = cpu.compiler.llvm()
    monkeypatch.setattr(llvm, "get_process_triple", lambda: triple)
    monkeypatch.setattr(llvm, "get_host_cpu_features", llvm.targets.FeatureMap)
    assert cpu.host().vectors == ("NEON", 4)
