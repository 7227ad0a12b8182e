"""Runs as earlier releases stored them. A fixture is never made again: a new format adds one."""

import numpy as np
import pytest

import mcpjax
from mcpjax.agents.normalization import RunningStats
from mcpjax.runs.folder import FORMAT, pretrained_names
from tests import golden

RUNS = sorted(path.name for path in golden.FIXTURES.glob("format-*"))
RETIRED = sorted(path.name for path in golden.FIXTURES.glob("retired-*"))
"""Pretrained policies that better ones have replaced. Users' runs hold copies of them."""
RECORDED = golden.recorded()
CORRECTED = {"format-1-lagrangian": ("penalty",)}
"""Its multiplier moved before any episode had ended."""


def test_the_present_format_has_a_fixture():
    assert any(name.startswith(f"format-{FORMAT}-") for name in RUNS)


@pytest.mark.parametrize("name", RUNS + RETIRED + pretrained_names())
def test_it_opens_and_acts_as_it_did(name, monkeypatch):
    # The recorded observations are random, even in inputs that were constant in training. Those
    # inputs saturated the networks then, and the next test covers what they do now.
    monkeypatch.setattr(RunningStats, "varies", property(lambda stats: stats.var >= 0))
    ((key, found),) = golden.behaviour(name).items()
    np.testing.assert_allclose(found.ravel(), RECORDED[key], atol=1e-4)


@pytest.mark.parametrize("name", ["pretrained:stack-2-bricks", "pretrained:point-buttons"])
def test_ignoring_constant_inputs_changes_no_action_on_the_task(name, monkeypatch):
    (episode,) = mcpjax.rollout(name, steps=50)
    monkeypatch.setattr(RunningStats, "varies", property(lambda stats: stats.var >= 0))
    before, _ = mcpjax.load(name).predict(episode.obs, deterministic=True)
    np.testing.assert_allclose(episode.action, before, atol=1e-3)


@pytest.mark.parametrize("name", RUNS)
def test_it_resumes_and_repeats_to_the_weights_that_it_did(name, tmp_path):
    found = golden.trained(name, tmp_path)
    assert mcpjax.Run("resumed").metrics[:-1] == golden.opened(name).metrics
    for run in ("resumed", "again"):
        keys = [key for key in RECORDED if key.startswith(f"{name}/{run}/")]
        keys = [key for key in keys if not key.endswith(CORRECTED.get(name, ()))]
        close = [np.isclose(found[key], RECORDED[key], rtol=1e-3, atol=1e-4) for key in keys]
        # Adam takes a whole step by the sign of a gradient that is all rounding.
        assert np.concatenate(close).mean() > 0.98, run
