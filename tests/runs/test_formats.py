"""Runs as earlier releases stored them. A fixture is never made again: a new format adds one."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import mcpjax
from mcpjax.runs.folder import FORMAT

FIXTURES = Path(__file__).parent.parent / "fixtures"
OBS = np.linspace(-1, 1, 29)
ACTIONS = {
    "format-1-mcp": [-0.18117, 0.703529, 0.434486],
    "format-1-mlp": [0.001095, -0.004463, -0.001545],
    "format-1-transfer": [0.368658, 0.86685, 0.472582],
}


def test_the_present_format_has_a_fixture():
    assert f"format-{FORMAT}-mcp" in ACTIONS


@pytest.mark.parametrize("name", ACTIONS)
def test_it_opens_and_acts_as_it_did(name):
    run = mcpjax.Run(FIXTURES / name)
    assert run.config.ppo.envs == 2
    assert [row["step"] for row in run.metrics] == [16, 32]
    action, _ = run.policy("latest").predict(OBS, deterministic=True)
    np.testing.assert_allclose(action[:3], ACTIONS[name], atol=1e-5)


@pytest.mark.parametrize("name", ACTIONS)
def test_it_resumes(name):
    shutil.copytree(FIXTURES / name, "run")
    run = mcpjax.train("run/config.toml", "run", steps=48, eval={"every": 0})
    assert run.metrics[:2] == mcpjax.Run(FIXTURES / name).metrics
    assert [row["step"] for row in run.metrics] == [16, 32, 48]
    with np.load("run/policies/latest.npz") as policy:
        assert policy["observations/samples"].tolist() == [0, 48]
