"""Runs as earlier releases stored them. A fixture is never made again: a new format adds one."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import mcpjax
from mcpjax.storage.folder import FORMAT

FIXTURES = Path(__file__).parent.parent / "fixtures"
ACTIONS = {
    "format-1-mcp": [-0.18117, 0.703529, 0.434486],
    "format-1-annealed": [-0.221899, 0.678545, 0.432879],
    "format-1-mlp": [0.001095, -0.004463, -0.001545],
    "format-1-transfer": [0.368658, 0.86685, 0.472582],
    "format-1-skills": [0.02853, 0.013931, 0.007668],
    "format-1-sac": [0.08574],
    "format-1-hierarchy": [0.022065, 0.011903, 0.006845],
    "format-1-instinct": [-0.007888, 0.020961],
    "format-1-lagrangian": [-0.031442, -0.008138],
    "format-1-es": [0.013503, -0.006736],
    "format-1-ga": [-0.011114, 0.00696],
}
UPDATES = {"format-1-es": 312, "format-1-ga": 312}
"""The steps in one, where that is not 16."""
OBS_SIZES = {"format-1-skills": 27, "format-1-sac": 2, "format-1-hierarchy": 32}
OBS_SIZES |= {"format-1-instinct": 92, "format-1-lagrangian": 6, "format-1-es": 6, "format-1-ga": 6}


def test_the_present_format_has_a_fixture():
    assert f"format-{FORMAT}-mcp" in ACTIONS


@pytest.mark.parametrize("name", ACTIONS)
def test_it_opens_and_acts_as_it_did(name):
    run = mcpjax.Run(FIXTURES / name)
    assert run.config.ppo.envs == 2
    assert [row["step"] / UPDATES.get(name, 16) for row in run.metrics] == [1, 2]
    policy, obs = run.policy("latest"), np.linspace(-1, 1, OBS_SIZES.get(name, 29))
    action, _ = policy.predict(obs, deterministic=True, skill=1 if policy.skills else None)
    np.testing.assert_allclose(action[:3], ACTIONS[name], atol=1e-5)


@pytest.mark.parametrize("name", ACTIONS)
def test_it_resumes(name):
    shutil.copytree(FIXTURES / name, "run")
    update = UPDATES.get(name, 16)
    run = mcpjax.train("run/config.toml", "run", steps=3 * update, eval={"every": 0})
    assert run.metrics[:2] == mcpjax.Run(FIXTURES / name).metrics
    assert [row["step"] / update for row in run.metrics] == [1, 2, 3]
    observed = {"hierarchy": 24, "instinct": 16, "es": 0, "ga": 0}.get(name.split("-")[-1], 48)
    with np.load("run/policies/latest.npz") as policy:
        assert policy["observations/samples"].tolist() == [0, observed]
