import base64
import html.parser
import shutil
from pathlib import Path

import numpy as np
import pytest

import mcpjax
from mcpjax.cli.main import main
from mcpjax.reports import curves
from mcpjax.runs.experiments import experiments
from tests import probes


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.slow
def test_the_page_holds_every_png_and_needs_no_other_file(finished, capsys):
    assert main(["report", "pretrained:ant-mcp", str(finished.path)]) == 0
    assert capsys.readouterr().out.strip() == str(Path("report/index.html"))
    pngs = {path.name: path.read_bytes() for path in Path("report").glob("*.png")}
    panels = {f"1-ant-mcp-{name}.png" for name in ("gate-weights", "paths", "primitives")}
    assert pngs.keys() == {"learning-curves.png", "metrics.png", "learner.png", *panels}
    assert all(Path("report", name).with_suffix(".csv").exists() for name in pngs)
    sources = Page("report/index.html").sources
    embedded = {base64.b64decode(s.removeprefix("data:image/png;base64,")) for s in sources}
    assert embedded == set(pngs.values())


def test_names_stay_text(finished):
    name = '_<script>alert("$\\x{$")&amp;'
    shutil.copytree(finished, name)
    config = Path(name, "config.toml")
    config.write_text(config.read_text().replace('"small"', '"</pre><iframe>"'))
    assert main(["report", name]) == 0
    page = Page(Path(name, "report/index.html"))
    assert not page.tags & {"script", "iframe"}
    assert name in page.text and "</pre><iframe>" in page.text


def test_seeds_are_one_experiment(finished):
    for seed in (0, 1, 2):
        probes.as_seed(finished, f"sweep/seed-{seed}", seed)
    for place in ("a/run", "b/run"):
        shutil.copytree(mcpjax.Run("pretrained:car-skills"), place)
    found = experiments(["sweep", "a/run", "b/run", "sweep/seed-1"])
    assert [(e.label, len(e.runs)) for e in found] == [("sweep", 3), ("a/run", 1), ("b/run", 1)]


def test_a_band_spans_the_seeds_that_reach_each_point():
    grid, low, mean, high = curves.band([([0, 2, 4], [0, 2, 4]), ([1, 2], [3, 6])])
    assert np.array([grid, low, mean, high]).T.tolist() == [[1, 1, 2, 3], [2, 2, 4, 6], [4] * 4]


def test_each_training_episode_counts_once(monkeypatch):
    monkeypatch.setattr(curves, "TRAINING_POINTS", 1)
    rows = [{"step": 1, "episode_return": 10, "episodes": 3}, {"step": 2, "episodes": 0}]
    rows.append({"step": 3, "episode_return": 30, "episodes": 1})
    assert np.array(curves.curve(rows, "step", "episode_return")).tolist() == [[3], [15]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("nowhere", "not a folder"),
        ("run --out run/run.json", "is a file"),
        ("run --out run", "is a run's folder"),
    ],
)
def test_a_mistake_writes_nothing(line, message, finished, capsys):
    shutil.copytree(finished, "run")
    before = probes.contents(".")
    assert main(["report", *line.split()]) == 2
    assert message in capsys.readouterr().err
    assert probes.contents(".") == before


def test_the_curves_include_the_runs_whose_weights_were_kept(finished):
    shutil.copytree(finished, "run")
    for steps in (128, 192):
        probes.train("run", keep_weights=True, steps=steps)
    ((_, _, (rows,)),) = curves.histories(experiments(["run"]))
    assert sorted({row["step"] for row in rows}) == list(range(0, 640 + 128 + 192 + 1, 64))
    assert (np.diff([row["wall_time"] for row in rows]) >= 0).all()
