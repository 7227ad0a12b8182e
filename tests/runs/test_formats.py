"""Runs as earlier releases stored them. A fixture is never made again: a new format adds one."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import mcpjax
from mcpjax.runs.folder import FORMAT

FIXTURES = Path(__file__).parent.parent / "fixtures"
ACTIONS = {
    "format-1-mcp": [-0.18117, 0.703529, 0.434486],
    "format-1-mlp": [0.001095, -0.004463, -0.001545],
    "format-1-transfer": [0.368658, 0.86685, 0.472582],
    "format-1-skills": [0.02853, 0.013931, 0.007668],
    "format-1-sac": [0.08574],
    "format-1-hierarchy": [0.022065, 0.011903, 0.006845],
}
OBS_SIZES = {"format-1-skills": 27, "format-1-sac": 2, "format-1-hierarchy": 32}


def test_the_present_format_has_a_fixture():
    assert f"format-{FORMAT}-mcp" in ACTIONS


@pytest.mark.parametrize("name", ACTIONS)
def test_it_opens_and_acts_as_it_did(name):
    run = mcpjax.Run(FIXTURES / name)
    assert run.config.ppo.envs == 2
    assert [row["step"] for row in run.metrics] == [16, 32]
    policy, obs = run.policy("latest"), np.linspace(-1, 1, OBS_SIZES.get(name, 29))
    action, _ = policy.predict(obs, deterministic=True, skill=1 if policy.skills else None)
    np.testing.assert_allclose(action[:3], ACTIONS[name], atol=1e-5)


@pytest.mark.parametrize("name", ACTIONS)
def test_it_resumes(name):
    shutil.copytree(FIXTURES / name, "run")
    run = mcpjax.train("run/config.toml", "run", steps=48, eval={"every": 0})
    assert run.metrics[:2] == mcpjax.Run(FIXTURES / name).metrics
    assert [row["step"] for row in run.metrics] == [16, 32, 48]
    observed = 48 // run.config.skill_steps if run.config.skills else 48
    with np.load("run/policies/latest.npz") as policy:
        assert policy["observations/samples"].tolist() == [0, observed]
