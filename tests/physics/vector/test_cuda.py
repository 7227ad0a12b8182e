"""The CUDA kernel, as far as it can be tested without a card."""

import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from benchmarks.robots import ROBOTS
from mcpjax.cli.main import main
from mcpjax.config.settings import task_config
from mcpjax.errors import EngineFailure
from mcpjax.physics.engine import initial_physics
from mcpjax.physics.vector import engine
from mcpjax.task.engines import choose_engine
from mcpjax.task.environment import Pool
from tests import probes
from tests.carts import XML, cart


def for_cuda(model, substeps, *batch, **overrides):
    step = engine.VectorEngine(model, substeps).step
    for _ in batch:
        step = jax.vmap(step)
    arguments = initial_physics(model), np.zeros(model.nu, "f"), overrides
    arguments = jax.tree.map(lambda x: jax.ShapeDtypeStruct((*batch, *x.shape), "f"), arguments)
    return jax.jit(step).trace(*arguments).lower(lowering_platforms=("cuda",)).as_text()


def test_nested_batches_with_models_of_their_own_are_one_launch():
    model = ROBOTS["point-push"]().model
    text = for_cuda(model, 2, 3, 50, geom_friction=model.geom_friction)
    assert text.count("xla.gpu.ptx") == 1 and "dense<150> : tensor<1xi32>" in text


@pytest.mark.slow
def test_ptx_made_on_one_machine_serves_another_that_lacks_llvmlite(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(engine, "_KERNELS", {})
    assert main(["ptx", "ant-mcp", "--task.integrator", "euler", "--task.substeps", "2"]) == 0
    (made,) = map(Path, capsys.readouterr().out.split())
    assert ".target sm_75" in made.read_text()
    model = probes.environment("ant", integrator="euler", substeps=2).simulation.engine.model

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setitem(sys.modules, "llvmlite.binding", None)
    monkeypatch.setattr("mcpjax.lanes.kernel.has_accelerator", lambda: True)
    monkeypatch.setattr(engine, "_KERNELS", {})
    with pytest.raises(EngineFailure, match=f"mcpjax ptx.* {tmp_path}/mcpjax/{made.name}"):
        for_cuda(model, 2, 4)
    (tmp_path / "mcpjax" / made.name).write_bytes(made.read_bytes())
    assert "xla.gpu.ptx" in for_cuda(model, 2, 4)


@pytest.mark.slow
def test_a_pair_that_needs_mujoco_c_is_refused_by_name_on_a_card(monkeypatch, capsys):
    can = '<worldbody><geom type="cylinder" size=".1 .1" pos="1 0 0"/>'
    name = cart(mjcf=XML.replace("<worldbody>", can))
    assert main(["ptx", "mlp", "--task.name", name]) == 2
    assert "cylinder-box" in capsys.readouterr().err
    monkeypatch.setattr(engine, "has_accelerator", lambda: True)
    choice = choose_engine(task_config(name, "auto", {}).task, "auto", Pool.TRAINING)
    assert choice.engine == "native" and "cylinder-box" in choice.failures
