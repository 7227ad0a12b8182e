"""The benchmark of published models, on a small terrain of our own."""

import json
from pathlib import Path

import numpy as np
import pytest

from benchmarks.models import episodes, sources
from benchmarks.models.__main__ import main
from tests.probes import ROOT

HILL = """<mujoco><asset><hfield name="hill" nrow="2" ncol="2" size="5 5 2 1" elevation="0 1 0 1"/>
    </asset><worldbody><geom type="hfield" hfield="hill"/>
    <body pos="0 0 .1"><freejoint/><geom size=".1"/></body></worldbody>{}</mujoco>"""


def test_episodes_start_all_over_a_terrain_and_just_above_it(monkeypatch):
    Path("hill.xml").write_text(HILL.format(""))
    monkeypatch.setattr(episodes, "EPISODE_STEPS", 1)
    x, y, z = episodes.visited(sources.load("hill.xml"), 32).physics.qpos[:, :3].T
    assert min(np.ptp(x), np.ptp(y)) > 5
    np.testing.assert_allclose(z - (x + 5) / 5, 0.11, atol=0.011)


@pytest.mark.slow
def test_a_folder_is_measured_once_and_then_only_shown(monkeypatch, capsys):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    Path("mine").mkdir()
    Path("mine/hill.xml").write_text(HILL.format(""))
    Path("mine/hill.json").write_text('{"substeps": 2}')
    Path("mine/timed.xml").write_text(HILL.format("<sensor><clock/></sensor>"))
    main(["mine", "--states", "64", "--out", "found.json"])
    first, found = capsys.readouterr().out, json.loads(Path("found.json").read_text())["models"]
    assert found["mine/hill"]["substeps"] == 2 and found["mine/hill"]["close_if_stable"] > 0.95
    assert "refused: the sensor clock" in first and "| 1 of 2 |" in first
    monkeypatch.setattr("benchmarks.models.__main__.measured", None)
    main(["mine", "--out", "found.json"])
    assert capsys.readouterr().out == first
