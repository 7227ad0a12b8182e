import json
import sys
from pathlib import Path

import jax
import numpy as np
import onnxruntime
import pytest

import mcpjax
from mcpjax.agents.adapted import AdaptedAgent
from mcpjax.agents.agent import POLICIES, Agent
from mcpjax.agents.instinct import GuardedAgent, Instinct
from mcpjax.agents.selector import HierarchyAgent
from mcpjax.agents.source import Source
from mcpjax.agents.transfer import TransferAgent
from mcpjax.cli.main import main
from mcpjax.config.schema import NormalizeConfig, PolicyConfig
from mcpjax.export.model import to_onnx
from mcpjax.spaces import Group, Spaces
from tests import probes

RANDOM = np.random.default_rng(0)
STATE, GOAL = Group("state", 3), Group("goal", 2, normalize=False, goal=True)


def plain(groups=(STATE, GOAL), frames=1, clip=10, skills=0, **policy):
    sizes = {"hidden": (6,), "head_size": 5, "primitives": 3}
    spaces = Spaces(groups, (-0.5, -2.0), (0.5, 1.0))
    normalize = NormalizeConfig(frames=frames, clip=clip)
    return Agent(PolicyConfig(**sizes | policy), normalize, spaces, skills)


def transfer(**policy):
    sources = [Source(plain(), False), *(Source(plain(kind="mlp"), x) for x in (False, True))]
    like = plain((STATE, GOAL, Group("distance", 1, goal=True)), primitives=5, **policy)
    return TransferAgent(like.policy, like.normalize, like.spaces, sources)


def hierarchy(frames=1):
    like, skills = (plain(frames=frames, kind="mlp", skills=count) for count in (0, 4))
    return HierarchyAgent(like.policy, like.normalize, like.spaces, Source(skills, False), 3)


def guarded(**options):
    like = plain(**options)
    common = like.policy, like.normalize, like.spaces
    return GuardedAgent(*common, Instinct.new(*common))


def evolved(instinct):
    like = plain(kind="mlp", squash=True)
    return AdaptedAgent.new(like.policy, like.normalize, like.spaces, instinct)


AGENTS = {
    **{kind: lambda kind=kind: plain(kind=kind) for kind in POLICIES},
    "relu, no goal, no clipping": lambda: plain((STATE,), clip=0, activation="relu"),
    "elu, one log-std": lambda: plain(activation="elu", single_log_std=True),
    "silu, three frames": lambda: plain(frames=3, activation="silu"),
    "transfer": transfer,
    "transfer in weight space": lambda: transfer(explore="weights"),
    "skills": lambda: plain(kind="mlp", skills=4),
    "squashed skills, two frames": lambda: plain(kind="mlp", skills=4, squash=True, frames=2),
    "hierarchy": hierarchy,
    "hierarchy, two frames": lambda: hierarchy(frames=2),
    "instinct": lambda: guarded(kind="mlp"),
    "instinct over an mcp, two frames": lambda: guarded(frames=2),
    "evolved": lambda: evolved(instinct=False),
    "evolved with an instinct": lambda: evolved(instinct=True),
}


@pytest.mark.parametrize("name", AGENTS)
def test_every_kind_of_agent_exports_for_any_batch_size(name):
    agent = AGENTS[name]()
    params = {k: np.float32(RANDOM.normal(0, 0.5, shape)) for k, shape in agent.shapes.items()}
    params |= {k: np.abs(x) for k, x in params.items() if k.endswith("/var")}
    session = onnxruntime.InferenceSession(to_onnx(agent, params))
    for rows in (1, 50):
        obs = np.float32(RANDOM.normal(0, 3, (rows, agent.spaces.obs_size)))
        feeds, carry, first = {"obs": obs}, agent.initial_carry(rows), RANDOM.random(rows) < 0.5
        if carry is not None:
            carry = np.float32(RANDOM.integers(0, 3, carry.shape))
            feeds |= {"state": carry, "episode_start": first}
        if agent.skills:
            feeds["skill"] = RANDOM.integers(0, agent.skills, rows)
        acted = jax.jit(agent.act)(params, carry, obs, first, None, feeds.get("skill"))
        expected = jax.tree.leaves(acted[:2])
        for ours, theirs in zip(expected, session.run(None, feeds), strict=True):
            np.testing.assert_allclose(theirs, ours, atol=1e-5)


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
