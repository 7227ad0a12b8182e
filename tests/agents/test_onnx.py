import json
import sys
from pathlib import Path

import jax
import numpy as np
import onnxruntime
import pytest

import mcpjax
from mcpjax.agents.agent import agent_from_spec
from mcpjax.agents.onnx import to_onnx
from mcpjax.cli.main import main
from tests import probes
from tests.agents.stacks import AGENTS

RANDOM = np.random.default_rng(0)


QUICK = ("instinct over an mcp, two frames", "hierarchy", "squashed skills, two frames")
COVERED = ("mlp", "mcp", "instinct over mcp skills", "instinct over a hierarchy, two frames")
"""Other agents have all of their parts."""


@pytest.mark.parametrize(
    "name",
    [
        *QUICK,
        *(pytest.param(x, marks=pytest.mark.slow) for x in AGENTS if x not in QUICK + COVERED),
    ],
)
def test_every_kind_of_agent_exports_for_any_batch_size(name):
    agent = agent_from_spec(json.loads(json.dumps(AGENTS[name]().spec)))
    params = probes.random_arrays(agent.shapes)
    session = onnxruntime.InferenceSession(to_onnx(agent, params))
    obs = np.float32(RANDOM.normal(0, 3, (50, agent.spaces.obs_size)))
    feeds = {"obs": obs}
    if agent.state_size:
        feeds["state"] = np.float32(RANDOM.integers(0, 3, (50, agent.state_size)))
        feeds["episode_start"] = RANDOM.random(50) < 0.5
    if agent.skills:
        size = agent.skill_space.dimensions
        directions = np.float32(RANDOM.normal(size=(50, size)))
        feeds["skill"] = directions if size else RANDOM.integers(0, agent.skills, 50)

    @jax.jit
    def act(params, feeds):
        given = agent.unpack(feeds.get("state")), agent.spaces.split(feeds["obs"])
        first, skill = feeds.get("episode_start"), feeds.get("skill")
        action, memories, _ = agent.act(params, *given, first, None, skill)
        return action, agent.pack(memories)

    expected = jax.tree.leaves(jax.device_get(act(params, feeds)))
    for rows in (1, 50):
        found = session.run(None, {name: x[:rows] for name, x in feeds.items()})
        for ours, theirs in zip(expected, found, strict=True):
            np.testing.assert_allclose(theirs, ours[:rows], atol=1e-5)
    for skill in (-1, agent.skills) if agent.skills and not agent.skill_space.dimensions else ():
        with pytest.raises(Exception, match="out of data bounds"):
            session.run(None, feeds | {"skill": np.full(50, skill)})


@pytest.mark.slow
def test_onnxruntime_without_jax_matches_predict():
    assert main(["export", "pretrained:ant-mcp", "--onnx", "new/ant.onnx"]) == 0
    obs = np.float32(RANDOM.normal(0, 2, (1000, 29)))
    np.save("obs.npy", obs)
    script = """
import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession("new/ant.onnx")
print(session.run(["action"], {"obs": numpy.load("obs.npy")})[0].tolist())
assert "jax" not in sys.modules
"""
    result = probes.command(program=("-c", script))
    assert result.returncode == 0, result.stderr
    expected, _ = mcpjax.load("pretrained:ant-mcp").predict(obs, deterministic=True)
    np.testing.assert_allclose(json.loads(result.stdout), expected, atol=1e-5, rtol=0)


def test_the_missing_extra_is_named(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert main(["export", "pretrained:ant-mcp", "--onnx", "ant.onnx"]) == 2
    assert "pip install" in capsys.readouterr().err
    assert not Path("ant.onnx").exists()
