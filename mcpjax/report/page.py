"""One HTML page that needs no other file, and its figures as PNGs beside it."""

import base64
import html
import math
import re
from collections.abc import Sequence
from pathlib import Path

from mcpjax.config.files import read_text
from mcpjax.evaluation.fit import warn_if_changed
from mcpjax.evaluation.intervals import interval
from mcpjax.evaluation.trajectories import TrajectoryRecorder
from mcpjax.loggers.progress import brief
from mcpjax.render.defaults import HAZARD_STEPS, STEPS
from mcpjax.report.behaviour import PANELS
from mcpjax.report.curves import learning_curves
from mcpjax.report.figures import Panel, as_png
from mcpjax.report.safety import cost_against_return
from mcpjax.report.spread import measure_spread, states_by_run, states_by_skill
from mcpjax.report.subject import Subject
from mcpjax.storage.atomic import write_atomically
from mcpjax.storage.experiments import Experiment
from mcpjax.storage.folder import RunFolder
from mcpjax.storage.metrics_file import read_metrics
from mcpjax.storage.policies import best_score, load_policy

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1020px; margin: 2em auto; padding: 0 1em }
img { max-width: 100% } figure { margin: 1.5em 0 } figcaption, summary { color: #555 }
table { border-collapse: collapse } th, td { padding: .2em .8em; text-align: right }
tr { border-bottom: 1px solid #ddd } th:first-child, td:first-child { text-align: left }
"""
_COLUMNS = ("run", "seed", "task", "engine", "steps", "earlier steps", "seconds", "best score")


def write_report(experiments: Sequence[Experiment], out: Path) -> Path:
    """Nothing is written until every figure has been drawn."""
    files: dict[str, bytes] = {}

    def shown(panel: Panel | None, prefix: str = "") -> str:
        if panel is None:
            return ""
        png = files[f"{prefix}{panel.name}.png"] = as_png(panel.figure)
        image = _tag("img", src=f"data:image/png;base64,{base64.b64encode(png).decode()}")
        return _tag("figure", image, _text("figcaption", panel.caption))

    title = ", ".join(experiment.label for experiment in experiments)
    body = [_text("h1", title), _table(experiments), *map(_over_seeds, experiments)]
    body.append(shown(learning_curves(experiments)))
    body.append(shown(cost_against_return(experiments)))
    spreads = [measure_spread(experiment) for experiment in experiments]
    body.append(shown(states_by_run([spread for spread in spreads if spread])))
    for number, (experiment, spread) in enumerate(zip(experiments, spreads, strict=True), start=1):
        prefix = f"{number}-{_slug(experiment.label)}-" if len(experiments) > 1 else ""
        run = experiment.runs[0]
        about, panels = _behaviour(run)
        panels.append(states_by_skill(spread))
        settings = _text("summary", "config.toml") + _text("pre", read_text(run.config_file))
        body += [_text("h2", experiment.label), _text("p", about)]
        body += [*(shown(panel, prefix) for panel in panels), _tag("details", settings)]
    head = _tag("meta", charset="utf-8") + _text("title", title) + _tag("style", _STYLE)
    page = "<!doctype html>" + _tag("html", _tag("head", head), _tag("body", *body), lang="en")
    out.mkdir(parents=True, exist_ok=True)
    for name, content in (files | {"index.html": page.encode(errors="replace")}).items():
        write_atomically(out / name, content)
    return out / "index.html"


def _behaviour(run: RunFolder) -> tuple[str, list[Panel | None]]:
    if not any(run.policies.glob("*.npz")):
        return "It has no policy yet.", []
    warn_if_changed(run)
    config, policy = run.config(), load_policy(run, "best")
    steps = HAZARD_STEPS if config.task.has_cost else STEPS
    subject = Subject(
        TrajectoryRecorder(policy.agent, config.task.reference(), steps), policy.params
    )
    about = f"The best policy of seed {config.seed}, from step {policy.step:,}."
    return about, [panel(subject) for panel in PANELS]


def _table(experiments: Sequence[Experiment]) -> str:
    rows = [[each.label, *_figures(run)] for each in experiments for run in each.runs]
    header = _tag("tr", *(_text("th", name) for name in _COLUMNS))
    return _tag("table", header, *(_tag("tr", *(_text("td", x) for x in row)) for row in rows))


def _over_seeds(experiment: Experiment) -> str:
    scores = [score for run in experiment.runs if math.isfinite(score := best_score(run))]
    if len(scores) < 2:
        return ""
    mean, low, high = map(brief, (sum(scores) / len(scores), *interval(scores)))
    return _text(
        "p",
        f"{experiment.label}: a mean best score of {mean} over {len(scores)} seeds, with a 95% "
        f"interval of {low} to {high}.",
    )


def _figures(run: RunFolder) -> list[str]:
    config, manifest, rows = run.config(), run.manifest(), read_metrics(run.metrics_file)
    last = rows[-1] if rows else {}
    best = score if math.isfinite(score := best_score(run)) else None
    numbers = last.get("step"), run.earlier_steps() or None, last.get("wall_time"), best
    names = str(config.seed), config.task.name, str(manifest.get("engine", ""))
    return [*names, *("" if x is None else brief(x) for x in numbers)]


def _slug(label: str) -> str:
    return re.sub(r"[^\w.]+", "-", label).strip("-")[:40]


def _text(name: str, text: str) -> str:
    """The one way that text gets into the page."""
    return _tag(name, html.escape(text))


def _tag(name: str, *markup: str, **attributes: str) -> str:
    opening = "".join(f' {key}="{html.escape(value)}"' for key, value in attributes.items())
    return f"<{name}{opening}>" + ("".join(markup) + f"</{name}>\n" if markup else "")
